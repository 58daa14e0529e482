"""Nodes that join, with their cards ready."""

import os
from pathlib import Path
from shlex import quote

from harness import GATEWAY, Node, mime, network, node_config, script
from harness.card import PRIMARY
from harness.paths import CHECKOUT

from ._offline import assert_the_offline_plan_is_the_live_one
from ._prejoin import (
    METRICS,
    SMALLEST,
    assert_joined_ready_for_xdp,
    baked,
    config,
    generated_parts,
    installed,
    launched_with,
    previous_release,
    read_settings,
    readiness,
    rpm,
    wait_for_networkd,
)

EVERY_SETTING = CHECKOUT / "tests/state/1-ena/config.yaml"
DROP_IN = "/run/systemd/network/70-eks-ens5.network.d/zz-prejoin.conf"
ORIGINALS = {
    "rings": "1024 1024",
    "adaptive": "off",
    "tx-usecs": "64",
    "gro": "on",
    "length": "1000",
    "irq": "0 1 2 3",
    "rps": "0 0 0 0",
    "xps": "0 0 0 0",
}

HOOKS = """
    onFailure: block
    hooks:
      - {name: network, run: '(ip -6 route show default; ip -4 route show default; ip address show ens5) >/run/first-hook'}
      - {name: first-boot, once: true, run: 'echo once >>/root/log'}
      - {name: every-boot, run: 'echo "before $PREJOIN_PRIMARY_INTERFACE $(systemctl is-active kubelet)" | tee -a /root/log'}
      - {name: late, when: afterKubelet, run: 'echo "after $(systemctl is-active kubelet)" >>/root/log'}
"""


def _assert_holds_through_networkd(node, *, queues):
    someone_elses_drop_in = """
        file=$(networkctl status ens5 | grep -o '[^/]*\\.network$')
        mkdir -p /run/systemd/network/$file.d
        printf '[Network]\\nDescription=other\\n' >/run/systemd/network/$file.d/other.conf
    """
    for action in f"{someone_elses_drop_in} networkctl reload", "networkctl reconfigure ens5", "systemctl restart systemd-networkd":
        node.sh(action)
        wait_for_networkd(node)
        ens5 = node.link()
        assert (ens5.mtu, ens5.combined, ens5.addresses) == (3498, queues, ["192.0.2.10"])


def _assert_a_late_card_that_networkd_takes_gets_a_drop_in_under_its_lasting_name(node, *, queues):
    by_name = """
        interfaces:
          - {match: {name: eth*}, queues: {combined: 1}, required: false}
          - {match: {driver: ena}, xdp: native}
    """
    node.sh(f"prejoin apply -c - <<<{quote(config(by_name))}")
    late = node.plug_card()
    node.wait_until("journalctl -u prejoin-daemon | grep 'drop-in for 10-late.network'")
    node.sh(f"networkctl reconfigure {late}")
    wait_for_networkd(node, late)
    card = node.link(late)
    assert (card.mtu, card.combined, card.addresses) == (3498, queues, ["192.0.2.11"])
    assert node.try_xdp(late) is None
    node.sh("prejoin status")


def _assert_the_first_hook_had_the_network(node):
    seen = node.sh("cat /run/first-hook").stdout
    assert f"inet {PRIMARY.address}/" in seen and f"default via {GATEWAY} " in seen
    assert f"inet6 {PRIMARY.ipv6_address}/" in seen
    assert "default via fe80:" in seen


def _wait_for_another_daemon(node, pid):
    node.wait_until(f"systemctl -q is-active prejoin-daemon && [ $(systemctl show -P MainPID prejoin-daemon) != {pid} ]")


def _assert_an_upgrade_from_the_release_disturbs_nothing(node):
    def witnesses():
        attaches = node.sh("dmesg | grep -c 'XDP program is set'").stdout
        return node.link(), read_settings(node), attaches, node.journal("systemd-networkd"), node.unit("kubelet.service")["InvocationID"]

    # With a drop-in that is newer than networkd's last read, a reload would show in its journal.
    node.sh(f"touch {DROP_IN}")
    before, daemon = witnesses(), node.unit("prejoin-daemon.service")["MainPID"]
    hash_before = node.sh("prejoin status --json").json()["configHash"]
    assert node.sh("prejoin --version").stdout == "prejoin 0.1.0\n"
    node.sh("chmod +x /root/newer; /root/newer install --now; cmp /root/newer /usr/local/bin/prejoin")
    _wait_for_another_daemon(node, daemon)
    node.wait_until(f"""grep -Fx 'prejoin_link_in_sync{{link="ens5"}} 1' {METRICS}""")

    status = node.sh("prejoin status --json").json()
    assert status["daemonRunning"] and status["gate"]["result"] == "passed" and status["links"][0]["xdp"]["proved"]
    assert readiness(node) == (True, None) and status["configHash"] == hash_before
    assert node.sh("prejoin apply --json").json()["result"] == "unchanged"
    assert node.sh("prejoin gate --after-kubelet --json").json()["hooks"][0]["result"] == "already-done"
    assert witnesses() == before
    assert node.journal("prejoin.service").count("The gate passed") == 1


def the_smallest_config_holds_on_the_old_ami():
    late = "[Match]\nName=ens6\n[Link]\nMTUBytes=9001\n[Network]\nDHCP=ipv4\n[DHCPv4]\nRouteMetric=600\n"
    with installed(SMALLEST, flags="", ami="old", kernel="6.1", queues=8, files={"/etc/systemd/network/10-late.network": late}) as node:
        assert_joined_ready_for_xdp(node, queues=4)
        _assert_holds_through_networkd(node, queues=4)
        node.reboot()
        assert_joined_ready_for_xdp(node, queues=4)
        _assert_a_late_card_that_networkd_takes_gets_a_drop_in_under_its_lasting_name(node, queues=4)


def settings_and_hooks_hold_on_the_new_ami_until_uninstall():
    # Longer than the probe, which would otherwise hide that the gate does not wait for the IPv6 route.
    network.router_delay = 6
    with launched_with(generated_parts(config(SMALLEST, HOOKS)), ami="new", kernel="6.12", queues=4) as node:
        assert_joined_ready_for_xdp(node, queues=2)
        _assert_the_first_hook_had_the_network(node)
        network.router_delay = 0
        assert "before ens5" in node.sh("journalctl -t every-boot").stdout
        _assert_holds_through_networkd(node, queues=2)
        node.reboot()
        assert_joined_ready_for_xdp(node, queues=2)
        log = node.sh("cat /root/log").stdout.splitlines()
        assert log == ["once"] + 2 * ["before ens5 inactive", "after active"]

        assert node.sh("prejoin uninstall --revert", check=False).status == 3
        node.sh(f"test -e {METRICS}; prejoin uninstall --revert --allow-disruption")
        node.sh(f"! test -e {METRICS}")
        ens5 = node.link()
        assert (ens5.mtu, ens5.combined, ens5.addresses) == (9001, 4, ["192.0.2.10"])
        assert node.sh("find /etc/systemd /run/systemd/network /usr/local -name '*prejoin*'").stdout == ""
        node.reboot()
        assert node.at_kubelet_start.links["ens5"].mtu == 9001


def a_baked_image_of_the_old_ami_tunes_every_card():
    with baked(SMALLEST, ami="old", kernel="6.12", queues=8, cards=2) as node:
        assert_joined_ready_for_xdp(node, queues=4)
        assert node.try_xdp("ens6") is None
        _assert_holds_through_networkd(node, queues=4)
        node.sh("prejoin revert --allow-disruption")
        assert_the_offline_plan_is_the_live_one(node, "c5.2xlarge")


def a_node_that_serves_is_disturbed_neither_by_an_upgrade_from_the_previous_release_nor_after_it():
    user_data = mime(node_config(annotation=EVERY_SETTING.read_text()))
    bake = f'"{previous_release("prejoin")}" install --root "$ROOT"'
    newer = {"/root/newer": Path(os.environ["PREJOIN_BINARY"]).read_bytes()}
    with Node(user_data, bake=bake, files=newer, ami="new", kernel="6.1", queues=4) as node:
        assert_joined_ready_for_xdp(node, queues=2)
        _assert_an_upgrade_from_the_release_disturbs_nothing(node)

        before, networkd_log = node.link(), node.journal("systemd-networkd")
        assert node.sh("prejoin apply --json").json()["result"] == "unchanged"
        # Without the drop-in's marker, systemd's word on kubelet must do.
        node.sh("rm /run/prejoin/serving")
        for command in "probe", "revert", "apply -c - <<<'interfaces: [{match: {driver: ena}, mtu: 1500}]'":
            assert node.sh(f"prejoin {command}", check=False).status == 3
        assert (node.link(), node.journal("systemd-networkd")) == (before, networkd_log)

        node.sh("prejoin revert --allow-disruption")
        assert (node.link().mtu, node.link().combined, read_settings(node)) == (9001, 4, ORIGINALS)
        node.sh(f"! test -e {DROP_IN}")
        refused = node.sh("prejoin probe --allow-disruption", check=False).stderr
        assert "its MTU is 9001, and the limit is 3498; it uses 4 of 4 queues, and the limit is 2" in refused
        assert "kernel: ena: Failed to set xdp program" in refused

        node.sh("ip link set ens5 down; ip netns add pod; ip link set ens5 netns pod")
        assert "can crash" in node.sh("ip netns exec pod prejoin plan", check=False).stderr


def the_rpm_is_installed_from_user_data_and_then_rolled_back_upgraded_and_removed():
    # dpkg, not rpm, knows that the guest has a /bin/sh.
    install = "rpm --upgrade --nodeps /root/prejoin.rpm"
    user_data = mime(node_config(annotation=SMALLEST), script(f"{install}\nprejoin install --on-failure block"))
    packages = {"/root/prejoin.rpm": rpm(), "/root/previous.rpm": previous_release("prejoin.rpm").read_bytes()}
    with Node(user_data, files=packages) as node:
        assert_joined_ready_for_xdp(node, queues=2)
        before, kubelet, daemon = node.link(), node.unit("kubelet.service"), node.unit("prejoin-daemon.service")
        assert (daemon["ActiveState"], daemon["FragmentPath"][-42:]) == ("active", "/lib/systemd/system/prejoin-daemon.service")

        for command in "rpm --upgrade --oldpackage --nodeps /root/previous.rpm", install:
            version, pid = node.sh("prejoin --version").stdout, node.unit("prejoin-daemon.service")["MainPID"]
            node.sh(command)
            _wait_for_another_daemon(node, pid)
            assert node.sh("prejoin --version").stdout != version and readiness(node) == (True, None)
            assert "PREJOIN_ON_FAILURE=block" in node.unit("nodeadm-run.service")["Environment"]

        node.sh("rpm --erase prejoin")
        assert "prejoin" not in node.sh("systemctl list-units --all; systemctl cat nodeadm-run; ps -e").stdout
        assert node.sh("find /etc/systemd /usr -name '*prejoin*'").stdout == ""
        assert (node.link(), node.unit("kubelet.service")["InvocationID"]) == (before, kubelet["InvocationID"])


def a_one_queue_card_that_is_not_required_joins_under_block():
    optional = "onFailure: block\ninterfaces: [{match: {driver: ena}, xdp: native, required: false}]"
    with installed(optional, flags="--now --on-failure block", queues=1) as node:
        node.wait_for_boot()
        assert node.at_kubelet_start.links["ens5"].mtu == 3498
        assert "warning: ens5 cannot run XDP in driver mode: it has one queue" in node.journal("prejoin.service")
        node.sh("prejoin revert --allow-disruption")
        assert_the_offline_plan_is_the_live_one(node, "m7g.medium")
