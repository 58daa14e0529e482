"""What the NRI plugin adds to a container's start, and its memory. This script stands in for containerd."""

import re
import socket
import statistics
import struct
import subprocess
import time
from pathlib import Path

from lab import BINARY, heading, ip, isolated, row

CONFIG = b"interfaces: [{match: {name: ens*}, mtu: 3498}]"
SOCKET = Path("/run/nri/nri.sock")
PODS = 10, 250
ENVIRONMENT = [f"SERVICE_{number}_PORT=tcp://198.51.100.1:443".encode() for number in range(200)]
CHUNK = 4096


def field(number: int, value: bytes) -> bytes:
    length, encoded = len(value), [number << 3 | 2]
    while length > 0x7F:
        encoded.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*encoded, length]) + value


def pod_and_container(namespace: bytes, name: bytes) -> bytes:
    environment = b"".join(field(8, entry) for entry in ENVIRONMENT)
    return field(1, field(4, namespace)) + field(2, field(3, name) + environment)


def receive(plugin: socket.socket) -> bytes:
    _, length = struct.unpack("!II", plugin.recv(8, socket.MSG_WAITALL))
    return plugin.recv(length, socket.MSG_WAITALL)


def call(plugin: socket.socket, method: bytes, payload: bytes) -> tuple[float, bytes]:
    """Gives the milliseconds from the first byte sent to the last one received, and the answer."""
    request = field(2, method) + field(3, payload)
    frame = struct.pack("!IIBB", len(request), 1, 1, 0) + request
    chunks = (frame[start : start + CHUNK] for start in range(0, len(frame), CHUNK))
    data = b"".join(struct.pack("!II", 1, len(chunk)) + chunk for chunk in chunks)
    started = time.perf_counter()
    plugin.sendall(data)
    answer = receive(plugin)
    return 1000 * (time.perf_counter() - started), answer


def creations(plugin: socket.socket, namespace: bytes, name: bytes, count: int) -> str:
    calls = [call(plugin, b"CreateContainer", pod_and_container(namespace, name)) for _ in range(count)]
    assert all((b"3498" in answer) == (name == b"aws-node") for _, answer in calls)
    times = [milliseconds for milliseconds, _ in calls]
    return f"{statistics.median(times):.2f} ms, {statistics.quantiles(times, n=100)[98]:.2f} ms"


def report(plugin: socket.socket, pid: int, pods: int) -> None:
    receive(plugin)
    call(plugin, b"Configure", b"")
    call(plugin, b"Synchronize", pods * pod_and_container(b"default", b"web"))
    any_container = creations(plugin, b"default", b"web", 5000)
    aws_node = creations(plugin, b"kube-system", b"aws-node", 200)
    kilobytes = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text()))
    megabytes = [int(kilobytes[name]) * 1024 / 1e6 for name in ("RssAnon", "VmRSS")]
    row(pods, any_container, aws_node, *(f"{size:.1f} MB" for size in megabytes))


def measure(pods: int) -> None:
    pairs = (f"link add eni{number} type veth peer name eth{number} netns pods" for number in range(pods))
    ip(["netns add pods", "link add ens5 up mtu 9001 type veth peer name far", *pairs])
    subprocess.run([BINARY, "apply", "-c", "-"], input=CONFIG, stdout=subprocess.DEVNULL, check=True)
    SOCKET.parent.mkdir()
    with socket.create_server(str(SOCKET), family=socket.AF_UNIX) as listener:
        command = ["setpriv", "--bounding-set=-all", BINARY, "nri"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                report(listener.accept()[0], process.pid, pods)
            finally:
                process.terminate()


heading("Pods", "Any container: median, p99", "aws-node: median, p99", "Own memory", "Resident")
for number_of_pods in PODS:
    isolated(measure, number_of_pods)
