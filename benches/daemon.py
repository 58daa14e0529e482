"""The daemon's delays and costs, on veth links."""

import array
import fcntl
import json
import os
import socket
import struct
import subprocess
import time
from pathlib import Path

from lab import BINARY, heading, ip, isolated, row

CONFIG = b"interfaces: [{match: {name: ens*}, mtu: 3498, queues: {rx: half}}]"
POD_PAIRS = 10, 250, 1_000, 10_000
CARDS = 100
EVENTS = 10_000
IDLE_SECONDS = 60
SIOCGIFMTU, SIOCSIFMTU, SIOCETHTOOL = 0x8921, 0x8922, 0x8946
ETHTOOL_GCHANNELS, ETHTOOL_SCHANNELS = 0x3C, 0x3D


class Links:
    """Reads and drifts links by ioctl, which is quick enough to time with."""

    def __init__(self):
        self.socket = socket.socket(type=socket.SOCK_DGRAM)

    def mtu(self, name, new=None):
        request = struct.pack("16si20x", name.encode(), new or 0)
        return struct.unpack("16si20x", fcntl.ioctl(self.socket, SIOCSIFMTU if new else SIOCGIFMTU, request))[1]

    def rx_queues(self, name, new=None):
        channels = array.array("I", [ETHTOOL_SCHANNELS if new else ETHTOOL_GCHANNELS, 0, 0, 0, 0, new or 0, 4, 0, 0])
        fcntl.ioctl(self.socket, SIOCETHTOOL, struct.pack("16sP16x", name.encode(), channels.buffer_info()[0]))
        return channels[5]

    def milliseconds_until_tuned(self, name, action):
        start = time.perf_counter()
        action()
        while not (self.mtu(name) == 3498 and self.rx_queues(name) == 2):
            assert time.perf_counter() < start + 10, f"{name} was not tuned"
            time.sleep(0.0001)
        return 1000 * (time.perf_counter() - start)


def card(number):
    return f"link add ens{number} mtu 9001 numrxqueues 4 numtxqueues 4 type veth peer name far{number}"


def cpu_microseconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1000


def resident_megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def p99(samples):
    return sorted(samples)[len(samples) * 99 // 100 - 1]


def measure(pairs):
    pods = (f"link add pod{n} mtu 3400 type veth peer name peer{n} mtu 3400 netns pods" for n in range(pairs))
    ip(["netns add pods", card(0), *pods])
    subprocess.run([BINARY, "apply", "-c", "-"], input=CONFIG, stdout=subprocess.DEVNULL, check=True)
    with open("/run/log", "w") as log, subprocess.Popen([BINARY, "daemon"], stderr=log) as daemon:
        try:
            report(Links(), daemon, pairs)
        finally:
            daemon.terminate()


def report(links, daemon, pairs):
    pid = daemon.pid
    while "watching" not in Path("/run/log").read_text():
        assert daemon.poll() is None, Path("/run/log").read_text()
        time.sleep(0.1)

    memory_before, cpu = resident_megabytes(pid), cpu_microseconds(pid)
    for event in range(EVENTS):
        links.mtu("pod0", 3399 + event % 2)
        time.sleep(0.0002)
    per_event, memory_after = (cpu_microseconds(pid) - cpu) / EVENTS, resident_megabytes(pid)

    cpu = cpu_microseconds(pid)
    time.sleep(IDLE_SECONDS)
    idle = f"{(cpu_microseconds(pid) - cpu) / IDLE_SECONDS / 1e4:.3f}%"

    # Many cards, because the daemon backs off after three repairs of one setting. A new link's time includes `ip`.
    names = {f"ens{number}": number for number in range(1, CARDS + 1)}
    new = [links.milliseconds_until_tuned(name, lambda: ip([card(number)])) for name, number in names.items()]
    drifts = [lambda name: links.mtu(name, 9001), lambda name: links.rx_queues(name, 4)] * 3
    drift = [links.milliseconds_until_tuned(name, lambda: drift(name)) for drift in drifts for name in names]

    listing = json.loads(subprocess.check_output(["ip", "-j", "link"]))
    touched = sum(link["mtu"] != 3400 for link in listing if link["ifname"].startswith("pod"))
    memory = f"{memory_before:.1f} MB, {memory_after:.1f} MB"
    row(f"{pairs:,}", f"{p99(drift):.1f} ms", f"{p99(new):.1f} ms", f"{per_event:.0f} µs", memory, idle, touched)


heading("Pod pairs", "Drift, p99", "New interface, p99", "CPU per pod event", "Resident before, after", "Idle CPU", "Pod interfaces touched")
for pairs in POD_PAIRS:
    isolated(measure, pairs)
