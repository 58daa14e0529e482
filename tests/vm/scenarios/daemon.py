"""The daemon, in its sandbox, on a node that serves."""

import re

from ._prejoin import SMALLEST, assert_joined_ready_for_xdp, baked, installed, wait_for_networkd

METRICS = "/run/prejoin/metrics/prejoin.prom"


def the_daemon_tunes_late_cards_and_leaves_a_serving_node_alone():
    with installed(SMALLEST, ami="new", kernel="6.12") as node:
        assert_joined_ready_for_xdp(node, queues=2)
        kubelet = node.unit("kubelet.service")["InvocationID"]
        exposure = node.sh("systemd-analyze security prejoin-daemon.service | tail -1").stdout
        assert float(re.search(r": (\d+\.\d)", exposure)[1]) <= 3.0

        # A stand-in for the CNI raises the card, as it would once it has attached an ENI.
        late = node.plug_card()
        node.wait_until(lambda: node.link(late).combined == 2)
        assert not node.link(late).up
        node.sh(f"ip link set {late} up")
        node.attach_xdp(late)

        node.set_card(bw_in_exceeded=7)
        node.reset_card()
        ens5 = node.link()
        assert (ens5.mtu, ens5.combined) == (3498, 2)
        status = node.sh("prejoin status --json").json()
        assert status["inSync"] and status["daemonRunning"] and status["serving"]
        assert [status["links"][0]["counters"][name] for name in ("bw_in_allowance_exceeded", "wd_expired")] == [7, 1]
        assert status["links"][1]["xdp"]["program"]["mode"] == "driver"

        before = [node.link(), node.link(late)]
        upgrade = "cp /root/prejoin /root/newer; echo >>/root/newer; /root/newer install --now"
        for action in "systemctl restart prejoin-daemon", "systemctl kill -s KILL prejoin-daemon", upgrade:
            old = node.unit("prejoin-daemon.service")["MainPID"]
            node.sh(action)
            node.wait_until(f"systemctl -q is-active prejoin-daemon && [ $(systemctl show -P MainPID prejoin-daemon) != {old} ]")
        assert [node.link(), node.link(late)] == before
        assert node.unit("kubelet.service")["InvocationID"] == kubelet
        assert node.journal("prejoin.service").count("The gate passed") == 1
        node.sh(f"""grep -Fx 'prejoin_ena_allowance_exceeded_total{{link="ens5",allowance="bw_in"}} 7' {METRICS}""")

        node.unplug_card(late)
        node.wait_until(f"! grep {late} {METRICS}")

        # The stand-in for the CNI again, now with its default MTU, on the primary and then on each new card.
        node.sh("ip link set ens5 mtu 9001")
        node.wait_until("journalctl -u prejoin-daemon | grep AWS_VPC_ENI_MTU=3498")
        late = node.plug_card()
        node.sh(f"ip link set {late} mtu 9001 up")
        node.wait_until(f"journalctl -u prejoin-daemon | grep 'mtu on {late} is 9001, not 3498; most likely the CNI'")
        assert (node.link().mtu, node.link(late).mtu) == (9001, 9001)
        assert node.sh("prejoin status", check=False).status == 1
        assert "error" not in node.journal("prejoin-daemon.service")


def a_late_card_that_networkd_takes_gets_a_drop_in_under_its_lasting_name():
    by_name = """
        interfaces:
          - {match: {name: eth*}, queues: {combined: 1}, required: false}
          - {match: {driver: ena}, xdp: native}
    """
    network = "[Match]\nName=ens6\n[Link]\nMTUBytes=9001\n[Network]\nDHCP=ipv4\n[DHCPv4]\nRouteMetric=600\n"
    with baked(by_name, ami="old", kernel="6.1", files={"/etc/systemd/network/10-late.network": network}) as node:
        node.wait_for_boot()
        late = node.plug_card()
        node.wait_until("journalctl -u prejoin-daemon | grep 'drop-in for 10-late.network'")
        node.sh(f"networkctl reconfigure {late}")
        wait_for_networkd(node, late)
        card = node.link(late)
        assert (card.mtu, card.combined, card.addresses) == (3498, 2, ["192.0.2.11"])
        assert node.try_xdp(late) is None
        node.sh("prejoin status")
