"""Nodes that join, with their cards ready."""

from harness import Node, mime, node_config, script

from ._prejoin import SMALLEST, assert_joined_ready_for_xdp, baked, config, generated_parts, installed, launched_with, rpm, wait_for_networkd

HOOKS = """
    onFailure: block
    hooks:
      - {name: first-boot, once: true, run: 'echo once >>/root/log'}
      - {name: every-boot, run: 'echo "before $PREJOIN_PRIMARY_INTERFACE $(systemctl is-active kubelet)" | tee -a /root/log'}
      - {name: late, when: afterKubelet, run: 'echo "after $(systemctl is-active kubelet)" >>/root/log'}
"""


def _assert_holds_through_networkd_and_a_reboot(node, *, queues):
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
    node.reboot()
    assert_joined_ready_for_xdp(node, queues=queues)


def the_smallest_config_holds_on_the_old_ami():
    with installed(SMALLEST, flags="", ami="old", kernel="6.1", queues=8) as node:
        assert_joined_ready_for_xdp(node, queues=4)
        _assert_holds_through_networkd_and_a_reboot(node, queues=4)


def settings_and_hooks_hold_on_the_new_ami_until_uninstall():
    with launched_with(generated_parts(config(SMALLEST, HOOKS)), ami="new", kernel="6.12", queues=4) as node:
        assert_joined_ready_for_xdp(node, queues=2)
        assert "before ens5" in node.sh("journalctl -t every-boot").stdout
        _assert_holds_through_networkd_and_a_reboot(node, queues=2)
        log = node.sh("cat /root/log").stdout.splitlines()
        assert log == ["once"] + 2 * ["before ens5 inactive", "after active"]

        assert node.sh("prejoin uninstall --revert", check=False).status == 3
        node.sh("prejoin uninstall --revert --allow-disruption")
        ens5 = node.link()
        assert (ens5.mtu, ens5.combined, ens5.addresses) == (9001, 4, ["192.0.2.10"])
        assert node.sh("find /etc/systemd /run/systemd/network /usr/local -name '*prejoin*'").stdout == ""
        node.reboot()
        assert node.at_kubelet_start.links["ens5"].mtu == 9001


def a_baked_image_of_the_old_ami_tunes_every_card():
    with baked(SMALLEST, ami="old", kernel="6.12", queues=8, cards=2) as node:
        assert_joined_ready_for_xdp(node, queues=4)
        assert node.try_xdp("ens6") is None
        _assert_holds_through_networkd_and_a_reboot(node, queues=4)


def a_baked_image_of_the_new_ami_is_not_disturbed_once_it_serves():
    with baked(SMALLEST, ami="new", kernel="6.1", queues=4) as node:
        assert_joined_ready_for_xdp(node, queues=2)
        before, networkd_log = node.link(), node.journal("systemd-networkd")
        assert node.sh("prejoin apply --json").json()["result"] == "unchanged"
        # Without the drop-in's marker, systemd's word on kubelet must do.
        node.sh("rm /run/prejoin/serving")
        for command in "probe", "revert", "apply -c - <<<'interfaces: [{match: {driver: ena}, mtu: 1500}]'":
            assert node.sh(f"prejoin {command}", check=False).status == 3
        assert (node.link(), node.journal("systemd-networkd")) == (before, networkd_log)

        node.sh("prejoin revert --allow-disruption")
        refused = node.sh("prejoin probe --allow-disruption", check=False).stderr
        assert "its MTU is 9001, and the limit is 3498; it uses 4 of 4 queues, and the limit is 2" in refused
        assert "kernel: ena: Failed to set xdp program" in refused

        node.sh("ip link set ens5 down; ip netns add pod; ip link set ens5 netns pod")
        assert "can crash" in node.sh("ip netns exec pod prejoin plan", check=False).stderr


def the_rpm_is_installed_from_user_data_and_then_upgraded_and_removed():
    # dpkg, not rpm, knows that the guest has a /bin/sh.
    install = "rpm --upgrade --replacepkgs --nodeps /root/prejoin.rpm"
    user_data = mime(node_config(annotation=SMALLEST), script(f"{install}\nprejoin install --on-failure block"))
    with Node(user_data, files={"/root/prejoin.rpm": rpm()}) as node:
        assert_joined_ready_for_xdp(node, queues=2)
        before, kubelet, daemon = node.link(), node.unit("kubelet.service"), node.unit("prejoin-daemon.service")
        assert (daemon["ActiveState"], daemon["FragmentPath"][-42:]) == ("active", "/lib/systemd/system/prejoin-daemon.service")

        node.sh(install)
        node.wait_until(f"systemctl -q is-active prejoin-daemon && [ $(systemctl show -P MainPID prejoin-daemon) != {daemon['MainPID']} ]")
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
