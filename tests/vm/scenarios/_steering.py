"""`rss`, `napi`, `sysctl` and `eachLink` hooks, read back with ethtool, from sysfs, and from real UDP flows."""

import itertools
import re
import socket
import time

from harness import Node
from harness.card import PRIMARY

from ._prejoin import assert_the_daemon_is_small

# The hook writes where the daemon's sandbox could not.
HOOKS = """
hooks:
  - {name: note, when: eachLink, run: 'echo "$PREJOIN_INTERFACE $PREJOIN_EVENT" >>/root/events'}
"""
KEY = ":".join(f"{byte:02x}" for byte in range(101, 141))
CONFIG = f"""
interfaces:
  - {{match: {{driver: ena, instanceType: "c5.*"}}, rps: {{cpus: 90}}}}
  - match: {{driver: ena, instanceType: [m5n.xlarge]}}
    rss: {{queues: 1-2, key: "{KEY}"}}
    napi: {{deferHardIrqs: 2, groFlushTimeout: 200us, threaded: true}}
    sysctl: {{ipv4.arp_announce: 2}}
{HOOKS}
"""
READ = """
    ethtool -x LINK | awk '/^ *[0-9]+:  / {for (i = 2; i <= NF; i++) print $i}' | sort -u | paste -sd,
    ethtool -x LINK | grep -A1 'hash key' | tail -1
    cat /sys/class/net/LINK/{napi_defer_hard_irqs,gro_flush_timeout,threaded} /proc/sys/net/ipv4/conf/LINK/arp_announce
"""
WANTED = ["1,2", KEY, "2", "200000", "1", "2"]
# What sends no event goes first, so that the last line leads the daemon to it.
DRIFT = """
    ethtool -X ens5 weight 1 3
    echo 0 | tee /sys/class/net/ens5/{napi_defer_hard_irqs,gro_flush_timeout,threaded}
    echo 0 >/proc/sys/net/ipv4/conf/ens5/arp_announce
    ip link set ens5 txqueuelen 999
"""


def statistic(node: Node, name: str) -> int:
    """The sum over the queues."""
    return sum(map(int, re.findall(rf"[ _]{name}: (\d+)", node.sh("ethtool -S ens5").stdout)))


def assert_hooks_ran_at_boot(node: Node) -> None:
    assert _events(node) == ["ens5 boot"]
    assert float(node.sh("stat -c %.3Y /root/events").stdout) < float(
        node.sh("stat -c %.3Y /run/stand-ins/kubelet-start").stdout
    )


def assert_steering_lives_its_whole_life(node: Node) -> None:
    node.sh("prejoin revert --allow-disruption; rm /root/events")
    originals = _read(node)
    _apply(node, CONFIG)
    assert _read(node) == WANTED
    assert _queues_that_take_udp(node) == {1, 2}
    _wait_for_hooks(node, ["ens5 new"])
    assert re.search(r"rss.queues +1-2 +1-2 +ok", node.sh("prejoin status").stdout)
    node.sh(DRIFT)
    _wait_for(node, WANTED)
    _wait_for_hooks(node, ["ens5 new"])

    node.sh("ethtool -L ens5 combined 3")
    _wait_for(node, WANTED)
    _wait_for_hooks(node, ["ens5 new", "ens5 restart"])
    node.reset_card()
    _wait_for_hooks(node, ["ens5 new", "ens5 restart", "ens5 restart"])

    late = node.plug_card()
    node.wait_until("journalctl -u prejoin-daemon | grep 'rss waits for'")
    node.wait_until("prejoin status")
    node.sh(f"ip link set {late} up")
    _wait_for(node, WANTED, late)
    node.wait_until(lambda: _events(node)[3:] == [f"{late} new"])
    assert_the_daemon_is_small(node)
    _assert_no_order_of_changes_crashes(node, late)
    node.unplug_card(late)

    _assert_refusals_name_their_cause(node)
    # Our table uses queue 2, and this config says nothing of RSS.
    _apply(node, "interfaces: [{match: {driver: ena}, queues: {combined: 1}}]")
    node.sh("prejoin revert --allow-disruption; ethtool -L ens5 combined 2")
    _apply(node, CONFIG.replace("    rss:", "    queues: {combined: 4}\n    rss:"))
    node.sh("prejoin revert --allow-disruption; ethtool -L ens5 combined 1; ethtool -L ens5 combined 4")
    assert _read(node) == originals

    node.sh("ethtool -X ens5 weight 1 3")
    weighted = node.sh("ethtool -x ens5").stdout
    _apply(node, CONFIG)
    assert node.sh("prejoin revert >/dev/null; ethtool -x ens5").stdout == weighted


def _assert_no_order_of_changes_crashes(node: Node, link: str) -> None:
    """Someone else's second change of queues on a link that is down would itself crash, so each order ends up."""
    counts = itertools.cycle([3, 4])
    looks = "prejoin status; prejoin apply --allow-disruption -c /root/config"
    for order in ("down", "queues", "up"), ("queues", "down", "up"):
        for change in order:
            command = (
                f"ethtool -L {link} combined {next(counts)}" if change == "queues" else f"ip link set {link} {change}"
            )
            node.sh(f"{command}; {{ {looks}; }} || true")
        _wait_for(node, WANTED, link)
    node.sh(f"ip link set {link} down; ethtool -L {link} combined 3")
    assert "while it is down" in node.sh("prejoin revert --allow-disruption", check=False).stderr
    node.sh(f"ip link set {link} up; prejoin revert --allow-disruption")
    _apply(node, CONFIG)


def _assert_refusals_name_their_cause(node: Node) -> None:
    def refusal(rule: str) -> str:
        return node.sh(f"prejoin plan -c - <<<'interfaces: [{rule}]'", check=False).stderr

    assert "names queue 7, and ens5 has only 0-2" in refusal("{match: {name: ens5}, rss: {queues: 7}}")
    assert "rss.key has 2 bytes, and ens5 takes 40" in refusal("{match: {name: ens5}, rss: {key: beef}}")
    assert "ens5 has no rss.fields.udp4" in refusal("{match: {name: ens5}, rss: {fields: {udp4: sd}}}")
    plain = node.plug_card(rss_key=False)
    node.sh(f"ip link set {plain} up")
    assert f"{plain} has no rss.key" in refusal(f"{{match: {{name: {plain}}}, rss: {{key: beef}}}}")
    node.unplug_card(plain)


def _queues_that_take_udp(node: Node) -> set[int]:
    def received() -> list[int]:
        return [int(count) for count in re.findall(r"queue_\d+_rx_cnt: (\d+)", node.sh("ethtool -S ens5").stdout)]

    before = received()
    for _ in range(200):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as flow:
            flow.sendto(b"x", (PRIMARY.address, 9))
        time.sleep(0.002)
    node.wait_until(lambda: sum(received()) >= sum(before) + 200)
    # ARP has no hash, and may arrive anywhere.
    return {queue for queue, count in enumerate(received()) if count - before[queue] > 3}


def _apply(node: Node, config: str) -> None:
    node.sh(f"cat >/root/config <<'END'\n{config}\nEND\nprejoin apply --allow-disruption -c /root/config")


def _wait_for_hooks(node: Node, events: list[str]) -> None:
    """Until they are on record too, since a restart before that would count as theirs."""
    node.wait_until(lambda: _events(node) == events)
    node.wait_until("prejoin status")


def _events(node: Node) -> list[str]:
    return node.sh("cat /root/events", check=False).stdout.splitlines()


def _read(node: Node, link: str = "ens5") -> list[str]:
    return node.sh(READ.replace("LINK", link)).stdout.split()


def _wait_for(node: Node, wanted: list[str], link: str = "ens5") -> None:
    try:
        node.wait_until(lambda: _read(node, link) == wanted)
    except TimeoutError:
        raise AssertionError(f"{link} has {_read(node, link)}, not {wanted}") from None
