"""`prejoin apply` against `ip` and `ethtool`, in turn on the same veth links."""

import json
import os
import random
import shutil
import statistics
import time
from pathlib import Path

from harness.xdp import pass_program
from lab import BINARY, heading, ip, isolated, row, sh

ROUNDS = 61
BOOTED, TUNED = (9001, 4), (3498, 2)
# Small, since the time that Python takes to pass it on is counted.
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "AWS_EC2_METADATA_DISABLED": "true"}
CONFIG, PROGRAM = Path("/run/config.yaml"), Path("/run/pass.o")


def add_cards(names: list[str]) -> None:
    """Each is up, and has a gateway that answers the probe."""
    sh("ip netns add vpc")
    for number, name in enumerate(names):
        gateway, own = (f"192.0.2.{4 * number + host}" for host in (1, 2))
        peer = f"far{number} numrxqueues 1 numtxqueues 1 netns vpc"
        ip([f"link add {name} numrxqueues 4 numtxqueues 4 type veth peer name {peer}"])
        ip([f"address add {gateway}/30 dev far{number}", f"link set far{number} up"], "-n", "vpc")
        ip([f"address add {own}/30 dev {name}", f"link set {name} up", f"route add default via {gateway} metric {number}"])


def tuning(names: list[str], mtu: int, queues: int) -> str:
    return "".join(f"ip link set {name} mtu {mtu}; ethtool -L {name} rx {queues} tx {queues}; " for name in names)


def is_tuned(name: str) -> bool:
    rx, tx = (len(list(Path(f"/sys/class/net/{name}/queues").glob(f"{way}-*"))) for way in ("rx", "tx"))
    return (json.loads(sh(f"ip -j link show {name}"))[0]["mtu"], rx) == TUNED and tx == rx


def milliseconds(command: list[str], names: list[str]) -> float:
    sh(tuning(names, *BOOTED))
    shutil.rmtree("/run/prejoin", ignore_errors=True)
    # Until the kernel has finished with what came before, it would be charged to this run. A fixed pause would start
    # every run at the same point between two timer ticks, on which RCU's grace periods depend.
    time.sleep(random.uniform(0.1, 0.14))
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(command[0], command, ENVIRONMENT, file_actions=quiet), 0)
    elapsed = time.perf_counter() - start
    assert status == 0 and all(map(is_tuned, names)), f"{command} did not tune the links"
    return 1000 * elapsed


def compare(links: int, with_probe: bool) -> None:
    names = [f"ens{number}" for number in range(links)]
    add_cards(names)
    rule, script = {"match": {"name": "ens*"}, "mtu": 3498, "queues": {"rx": 2, "tx": 2}}, tuning(names, *TUNED)
    if with_probe:
        rule["xdp"] = "native"
        PROGRAM.write_bytes(pass_program())
        script += "".join(f"ip link set {name} xdpdrv object {PROGRAM} section xdp; ip link set {name} xdpdrv off; " for name in names)
    CONFIG.write_text(json.dumps({"interfaces": [rule]}))

    rivals = [BINARY, "apply", "-c", str(CONFIG)], ["/bin/sh", "-ec", script]
    rounds = [[milliseconds(command, names) for command in rivals] for _ in range(ROUNDS)]
    prejoin, shell = map(statistics.median, zip(*rounds))
    job = "MTU, queues and the probe" if with_probe else "MTU and queues"
    row(job, links, f"{shell:.1f} ms", f"{prejoin:.1f} ms, {prejoin / shell:.2f}x")


heading("Job", "Interfaces", "`ip` and `ethtool`", "prejoin")
for with_probe in False, True:
    for links in 1, 16:
        isolated(compare, links, with_probe)
