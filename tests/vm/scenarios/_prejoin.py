"""Ways to get prejoin onto a node, and what every tuned node must show."""

import email
import hashlib
import os
import re
import subprocess
from pathlib import Path
from textwrap import dedent

from harness import BINARY_URL, GATEWAY, Node, mime, node_config, script
from harness.card import PRIMARY
from harness.network import CERTIFICATE, SECURE_BINARY_URL
from harness.paths import CHECKOUT, SCRATCH
from harness.user_data import PLACEHOLDER_CA, Part

SMALLEST = "interfaces: [{match: {driver: ena}, xdp: native}]\n"
METRICS = "/run/prejoin/metrics/prejoin.prom"

READ_SETTINGS = """
    cd /sys/class/net/LINK
    echo rings $(ethtool -g LINK | sed -n '/^Current/,$p' | awk '/^[RT]X:/ {print $2}')
    ethtool -c LINK | awk '/^Adaptive RX/ {print "adaptive", $3} /^tx-usecs:/ {print "tx-usecs", $2}'
    ethtool -k LINK | awk '/^generic-receive/ {print "gro", $2}'
    echo length $(cat tx_queue_len)
    echo irq $(for irq in $(awk -F: '/LINK-Tx-Rx-/ {print $1}' /proc/interrupts); do cat /proc/irq/$irq/smp_affinity_list; done)
    echo rps $(cat queues/rx-*/rps_cpus | sed -E 's/^[0,]+(.)/\\1/')
    echo xps $(cat queues/tx-*/xps_cpus | sed -E 's/^[0,]+(.)/\\1/')
"""


def config(*pieces: str) -> str:
    return "".join(dedent(piece).strip("\n") + "\n" for piece in pieces)


def installed(annotation: str, *, flags: str = "--now", then: str = "", cluster_name: str | None = "example", **node) -> Node:
    """A node that installs prejoin from its user data, in the middle of its first boot."""
    installer = f"curl -fsS -o /root/prejoin {BINARY_URL}\nchmod +x /root/prejoin\n/root/prejoin install {flags}\n{then}"
    return Node(mime(node_config(annotation=annotation, cluster_name=cluster_name), script(installer)), **node)


def baked(annotation: str, *, flags: str = "", then: str = "", **node) -> Node:
    bake = f'"$PREJOIN_BINARY" install --root "$ROOT" {flags}\n{then}'
    return Node(mime(node_config(annotation=annotation)), bake=bake, **node)


def generated_parts(config: str, *, url: str = SECURE_BINARY_URL, checksum: str = "") -> list[Part]:
    """The NodeConfig and the installer that `prejoin user-data` prints."""
    binary = os.environ["PREJOIN_BINARY"]
    checksum = checksum or hashlib.sha256(Path(binary).read_bytes()).hexdigest()
    command = [binary, "user-data", "-c", "-", "--binary", url, "--sha256", f"x86_64={checksum}"]
    document = subprocess.run(command, input=config, text=True, capture_output=True, check=True).stdout
    return [Part(part.get_content_type(), part.get_payload()) for part in email.message_from_string(document).get_payload()]


def launched_with(parts: list[Part], *, ca: str = PLACEHOLDER_CA, **node) -> Node:
    """The cluster's NodeConfig comes first, as in a managed node group."""
    return Node(mime(node_config(ca=ca), *parts), files={"/etc/ssl/certs/ca-certificates.crt": CERTIFICATE.read_text()}, **node)


def rpm() -> bytes:
    subprocess.run([CHECKOUT / "packaging/build-rpm", SCRATCH, "x86_64", os.environ["PREJOIN_BINARY"]], stdout=subprocess.DEVNULL, check=True)
    [package] = SCRATCH.glob("*.rpm")
    return package.read_bytes()


def compiled(source: str, *flags: str) -> bytes:
    programs, output = CHECKOUT / "tests/programs", SCRATCH / "compiled.o"
    subprocess.run([programs / "compile", programs / source, output, *flags], check=True)
    return output.read_bytes()


def previous_release(file: str) -> Path:
    return Path(os.environ["PREJOIN_PREVIOUS"]) / file


def from_the_manual(task: str) -> str:
    """The command that the page on running a fleet gives in the row for `task`."""
    return re.search(rf"^\| {task} \|.*`(.+)` \|$", (CHECKOUT / "docs/fleet.md").read_text(), re.MULTILINE)[1]


def read_settings(node: Node, link: str = "ens5") -> dict[str, str]:
    lines = node.sh(READ_SETTINGS.replace("LINK", link)).stdout.splitlines()
    return {key: value for key, _, value in (line.partition(" ") for line in lines)}


def readiness(node: Node) -> tuple[bool, str | None]:
    status = node.sh("prejoin status --json", check=False).json()
    return status["ready"], status["reason"]


def assert_the_daemon_is_small(node: Node) -> None:
    status = node.sh("cat /proc/$(systemctl show -P MainPID prejoin-daemon)/status").stdout
    kilobytes = {name: int(size) for name, size in re.findall(r"(\w+):\s+(\d+) kB", status)}
    assert kilobytes["RssAnon"] <= 2000
    # The rest is the binary's pages, which the kernel maps 16 at a time.
    assert kilobytes["VmRSS"] <= 9500


def sockets_seen_by(node: Node, unit: str) -> list[str]:
    """From inside the unit's mount namespace."""
    # A socket that is bound in by itself has the type of a file in its directory, so each must be looked at.
    find = "find /run /var -path /var/lib/kubelet -prune -o -ignore_readdir_race -printf '%M %p\\n'"
    listed = node.sh(f"nsenter --mount --target $(systemctl show -P MainPID {unit}) {find}").stdout
    return sorted(line.split(" ", 1)[1] for line in listed.splitlines() if line.startswith("s"))


def first_cause(node: Node) -> dict:
    explanation = node.sh("prejoin explain --json", check=False).json()
    assert explanation["verdict"] == "failed"
    return explanation["findings"][0]


def assert_joined_ready_for_xdp(node: Node, *, queues: int) -> None:
    node.wait_for_boot()
    gate, kubelet = node.unit("prejoin.service"), node.at_kubelet_start
    assert gate["Result"] == "success"
    assert 0 < int(gate["ExecMainExitTimestampMonotonic"]) < kubelet.monotonic

    ens5 = kubelet.links["ens5"]
    assert (ens5.mtu, ens5.combined, ens5.addresses, ens5.xdp) == (3498, queues, ["192.0.2.10"], None)
    assert node.try_xdp() is None
    assert node.nodeadm_runs == ["config", "run"]
    assert "ordering cycle" not in node.journal()
    assert f"with a reply from {GATEWAY}" in node.journal("prejoin.service")


def wait_for_networkd(node: Node, link: str = "ens5") -> None:
    node.sh(f"sleep 1; /usr/lib/systemd/systemd-networkd-wait-online --interface={link}")
    if link == PRIMARY.link:
        # Whatever reconfigures the link next must not meet DHCPv6's reply, at which networkd 252 can stall.
        node.wait_until(f"ip -6 address show dev {link} scope global | grep inet6")
