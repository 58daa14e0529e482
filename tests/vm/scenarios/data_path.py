"""XDP's data path, the operator's program, and flow steering, on the real ena driver. They share one boot."""

import re

from harness import GATEWAY, Node
from harness.catalogue import repeat
from harness.node import KERNEL_CRASH

from ._prejoin import SMALLEST, baked, compiled, readiness
from ._steering import HOOKS, assert_hooks_ran_at_boot, assert_steering_lives_its_whole_life, statistic

WITH_PROGRAM = "onFailure: block\ninterfaces: [{match: {driver: ena}, program: {object: /opt/count.o}}]\n" + HOOKS
CHECKS = ("pass", "drop", "tx", "redirect", "afXdp", "zeroCopy")


def _counted_for_ten_pings(node: Node) -> int:
    def counted() -> int:
        return int(re.findall(r"^0: (\d+)", node.sh("cat /sys/fs/bpf/prejoin/maps/count/packets").stdout, re.M)[0])

    before = counted()
    node.sh(f"ping -q -c 10 -i 0.05 -w 30 {GATEWAY}")
    return counted() - before


def _program_id(node: Node, link: str = "ens5") -> int | None:
    return node.sh(f"ip -j link show {link}").json()[0].get("xdp", {}).get("prog", {}).get("id")


def _assert_the_program_is_kept(node: Node) -> None:
    ens5 = node.at_kubelet_start.links["ens5"]
    assert (ens5.mtu, ens5.combined, ens5.xdp) == (3498, 2, "native")
    restarts = statistic(node, "interface_up") - 1
    assert restarts == 2
    assert readiness(node) == (True, None)
    assert _counted_for_ten_pings(node) >= 10
    program = _program_id(node)

    late = node.plug_card()
    node.sh(f"ip link set {late} mtu 3498 up")
    node.wait_until(lambda: _program_id(node, late) == program)
    node.unplug_card(late)

    node.reset_card()
    node.sh("cp /usr/local/bin/prejoin /root/newer; echo >>/root/newer; /root/newer install --now")
    node.wait_for_boot()
    assert _program_id(node) == program and _counted_for_ten_pings(node) >= 10
    # The reset has made the hook due.
    node.wait_until(lambda: readiness(node) == (True, None))

    starts = statistic(node, "interface_up")
    undone = node.sh("cp /opt/drop.o /opt/count.o; prejoin apply", check=False)
    assert undone.status == 1 and f"{GATEWAY} stopped answering" in undone.stderr
    assert _program_id(node) == program and _counted_for_ten_pings(node) >= 10
    assert statistic(node, "interface_up") == starts


def _assert_each_check_works_and_can_fail(node: Node) -> None:
    def probe() -> tuple[int, list[str]]:
        run = node.sh("prejoin probe ens5 --prove all --allow-disruption --json", check=False)
        return run.status, [run.json()["links"][0]["checks"][check] for check in CHECKS]

    node.sh(f"prejoin revert --allow-disruption; prejoin apply --allow-disruption -c - <<<'{SMALLEST}'")
    node.wait_until(f"ping -c 1 -W 1 {GATEWAY}")
    starts = statistic(node, "interface_up")
    assert probe() == (0, ["works"] * 5 + ["unsupported"])
    assert statistic(node, "interface_up") - starts == 2

    node.set_card(first_lossy_queue=2)
    assert probe() == (1, ["works", "works", "failed", "failed", "works", "unsupported"])
    node.set_card(first_lossy_queue=0)
    assert probe() == (1, ["not-tried"] * 6)
    node.set_card(first_lossy_queue=32)

    # A detach zeroes the driver's counters, so they are read while a probe stays attached.
    watch = "prejoin probe ens5 --prove drop,tx,redirect,af-xdp --duration 5m --allow-disruption"
    watcher = node.sh(f"{watch} >/dev/null 2>&1 & echo $!").stdout.strip()
    node.wait_until(lambda: statistic(node, "rx_xdp_redirect") > 16)
    assert statistic(node, "rx_xdp_drop") >= 1 and statistic(node, "rx_xdp_tx") == 16
    node.sh(f"kill -KILL {watcher}")
    node.wait_until(lambda: _program_id(node) is None)


def _assert_the_growth_of_allowances_is_shown(node: Node) -> None:
    def count_while_it_grows(start: int, flags: str) -> None:
        node.set_card(pps_exceeded=start)
        # The guest's agent is a unit, so the log would go to the journal.
        probe = f"env -u JOURNAL_STREAM prejoin -v probe ens5 --duration 5m --allow-disruption {flags}"
        watcher = node.sh(f"rm -f /root/log; {probe} >/root/report 2>/root/log & echo $!").stdout.strip()
        node.wait_until("grep 'counting traffic on' /root/log")
        node.set_card(pps_exceeded=start + 7)
        node.sh(f"kill {watcher}; tail --pid={watcher} -f /dev/null")

    node.set_card(bw_in_exceeded=3)
    count_while_it_grows(5, "--json")
    grown = node.sh("cat /root/report").json()["links"][0]["allowancesExceeded"]
    assert (grown["pps"], grown["bw_in"]) == (7, 0)
    count_while_it_grows(20, "")
    shown = node.sh("cat /root/report").stdout
    assert re.search(r"allowances that were exceeded:\n +pps +\+7 ", shown) and "bw_in" not in shown


def _the_data_path_works(kernel: str) -> None:
    files = {"/opt/count.o": compiled("count.c"), "/opt/drop.o": compiled("count.c", "-DVERDICT=XDP_DROP")}
    with baked(WITH_PROGRAM, kernel=kernel, files=files) as node:
        node.wait_for_boot()
        assert_hooks_ran_at_boot(node)
        _assert_the_program_is_kept(node)
        _assert_each_check_works_and_can_fail(node)
        _assert_the_growth_of_allowances_is_shown(node)
        assert_steering_lives_its_whole_life(node)
        assert not KERNEL_CRASH.search(node.sh("dmesg").stdout)


@repeat
def the_data_path_works_on_linux_6_1() -> None:
    _the_data_path_works("6.1")


def the_data_path_works_on_linux_6_12() -> None:
    _the_data_path_works("6.12")
