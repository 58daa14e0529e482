"""The daemon, in its sandbox, on a node that serves."""

import re

from ._prejoin import METRICS, SMALLEST, assert_joined_ready_for_xdp, installed, readiness


def the_daemon_tunes_late_cards_and_leaves_a_serving_node_alone():
    with installed(SMALLEST, ami="new", kernel="6.12") as node:
        assert_joined_ready_for_xdp(node, queues=2)
        assert readiness(node) == (True, None)
        node.wait_until(f"grep -Fx 'prejoin_ready 1' {METRICS}")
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
        reinstall = "cp /root/prejoin /root/newer; echo >>/root/newer; /root/newer install --now"
        for action in "systemctl restart prejoin-daemon", "systemctl kill -s KILL prejoin-daemon", reinstall:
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
        node.wait_until("journalctl -u prejoin-daemon | grep 'mtu on ens5 is 9001, not 3498; most likely the CNI'")
        node.wait_until(f"grep -Fx 'prejoin_ready 0' {METRICS}")
        assert readiness(node) == (False, "SettingDrifted")
        late = node.plug_card()
        node.sh(f"ip link set {late} mtu 9001 up")
        node.wait_until(f"journalctl -u prejoin-daemon | grep 'mtu on {late} is 9001, not 3498; most likely the CNI'")
        assert (node.link().mtu, node.link(late).mtu) == (9001, 9001)
        assert node.sh("prejoin status", check=False).status == 1
        assert "error" not in node.journal("prejoin-daemon.service")
