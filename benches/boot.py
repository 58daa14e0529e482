"""Puts the same faults to a shell script, to systemd's own files and to prejoin, in the VM, and times the gate.

Every cell is what `ip` and `ethtool` showed. The script works out half of each card's queues. A .link file cannot,
and is written for the node's usual card, which has 4.
"""

import json
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from harness import Node, artifacts, mime, node_config, runner, script
from lab import heading, row
from scenarios._prejoin import SMALLEST, baked

# For a daemon to act, under emulation.
SETTLE_SECONDS = 10
TOO_MANY_QUEUES = 64
TIMED_BOOTS = 3

# Each fault starts from a tuned card, whatever the one before has left.
TUNE = "ip link set ens5 mtu 3498; ethtool -L ens5 combined 2"
DRIFT = "ip link set ens5 mtu 9001; ethtool -L ens5 combined 4"
SCRIPT = """
    for card in /sys/bus/pci/drivers/ena/*/net/*; do
        ip link set "${card##*/}" mtu 3498
        half=$(ethtool -l "${card##*/}" | awk '/^Combined/ && !seen++ {print int($2 / 2)}')
        ethtool -L "${card##*/}" combined QUEUES
    done
"""
LINK_FILE = "[Match]\nDriver=ena\n[Link]\nNamePolicy=keep kernel database onboard slot path\nMTUBytes=3498\nCombinedChannels=QUEUES\n"


def with_script(queues_asked: int | str = "$half", **node) -> Node:
    return Node(mime(node_config(), script(SCRIPT.replace("QUEUES", str(queues_asked)))), **node)


def with_systemd(queues_asked: int = 2, **node) -> Node:
    """Baked in, since udev has dealt with the primary card before user data runs."""
    files = {
        "/etc/systemd/network/10-ena.link": LINK_FILE.replace("QUEUES", str(queues_asked)),
        # The older AMI's file, and the newer one's.
        **{f"/etc/systemd/network/{name}.network.d/mtu.conf": "[Link]\nMTUBytes=3498\n" for name in ("80-ec2", "70-eks-ens5")},
    }
    return Node(mime(node_config()), files=files, **node)


def with_prejoin(queues_asked: int = 0, **node) -> Node:
    explicit = f"interfaces: [{{match: {{driver: ena}}, xdp: native, queues: {{combined: {queues_asked}}}}}]"
    return baked(explicit if queues_asked else SMALLEST, **node)


def observe(node: Node, link: str = "ens5", complaint: Callable[[], str] = str) -> str:
    time.sleep(SETTLE_SECONDS)
    # Before the attach, since the driver's refusal would pass for the tool's complaint.
    card, said = node.link(link), complaint()
    return f"{card.mtu}, {card.combined}: {'refused' if node.try_xdp(link) else '**XDP**'}{said}"


def where_said(pattern: str, console: str, logs: str) -> str:
    if re.search(pattern, console):
        return "; says so on the console"
    return "; says so in a log" if re.search(pattern, logs) else "; says nothing"


def drift(node: Node) -> str:
    node.sh(TUNE)
    known = len(node.journal())
    node.sh(DRIFT)
    return observe(node, complaint=lambda: where_said("ens5.*9001", "", node.journal()[known:]))


def impossible_value(launch) -> str:
    with launch(TOO_MANY_QUEUES) as node:
        node.wait_for_boot()
        logs = node.journal() + node.sh("cat /var/log/cloud-init-output.log", check=False).stdout
        pattern = "(?i)channel (count|param)|set channels|queues.combined"
        return observe(node, complaint=lambda: where_said(pattern, node.console(), logs))


def faults(launch):
    with launch(ami="old") as node:
        node.wait_for_boot()
        yield "First boot, on the older AMI", observe(node)

    with launch() as node:
        node.wait_for_boot()
        yield "Carrier changes before kubelet", node.at_kubelet_start.links["ens5"].carrier_changes
        yield "First boot", observe(node)

        node.sh(f"{TUNE}; mkdir -p /run/systemd/network/70-eks-ens5.network.d; cd $_; echo '[Network]' >other.conf; networkctl reload")
        yield "A networkd reload", observe(node)

        node.sh(TUNE)
        node.reset_card()
        yield "A driver reset", observe(node)

        late = node.plug_card()
        time.sleep(SETTLE_SECONDS)
        node.sh(f"ip link set {late} up")
        yield "A hot-plugged interface", observe(node, late)
        node.unplug_card(late)

        yield "Drift on a serving node", drift(node)
        if launch is with_prejoin:
            node.sh(f"(prejoin config; echo 'repair: all') | prejoin apply --allow-disruption -c -; {DRIFT}")
            yield "The same, with `repair: all`", observe(node)

        node.sh(TUNE)
        node.reboot()
        yield "A reboot", observe(node)

    with launch(card={"queues": 2}) as node:
        node.wait_for_boot()
        yield "An interface with at most 2 queues", observe(node)

    yield f"Asked for {TOO_MANY_QUEUES} queues", impossible_value(launch)


def boot_times(launch):
    """Seconds from the end of the user's scripts to the start of nodeadm-run's own command."""
    for boot in range(TIMED_BOOTS):
        with launch() as node:
            node.wait_for_boot()
            scripts_end = int(node.unit("cloud-final.service")["ExecMainExitTimestampMonotonic"])
            nodeadm_start = int(node.unit("nodeadm-run.service")["ExecMainStartTimestampMonotonic"])
            yield boot, (nodeadm_start - scripts_end) / 1e6


def in_sandbox():
    measure, launch = (globals()[name] for name in os.environ["PREJOIN_MEASURE"].split())
    print(json.dumps(dict(measure(launch))))


def main():
    environment = os.environ | artifacts.prepare()

    def run(measure, launch) -> dict:
        outcome = runner.run_one("boot:in_sandbox", environment | {"PREJOIN_MEASURE": f"{measure.__name__} {launch.__name__}"})
        return json.loads(outcome.output) if outcome.passed else sys.exit(outcome.output)

    columns = list(ThreadPoolExecutor(runner.AT_ONCE).map(run, 3 * [faults], [with_script, with_systemd, with_prejoin]))
    heading("Fault", "Shell script", "`.link` and drop-in", "prejoin")
    for fault in columns[-1]:
        row(fault, *(column.get(fault, "") for column in columns))

    print()
    heading("Node", "User scripts' end to nodeadm-run")
    # One at a time, so that each has the machine to itself.
    for name, launch in ("`.link` and drop-in", with_systemd), ("prejoin", with_prejoin):
        row(name, f"{statistics.median(run(boot_times, launch).values()):.1f} s")


if __name__ == "__main__":
    main()
