"""Boots in which something goes wrong."""

import re
from shlex import quote

from harness import GATEWAY, Node, mime, node_config, script
from harness.paths import SCRATCH

from ._prejoin import SMALLEST, baked, config, first_cause, from_the_manual, generated_parts, installed, launched_with, readiness

FAILING_HOOK = "- {name: fails, run: 'echo no route to the licence server; exit 7'}"
HANGING_HOOK = "- {name: hangs, run: 'sleep 3600 & wait', timeout: 3s}"
LATE_HOOK = "- {name: late, when: afterKubelet, command: [touch, /run/late]}"
INVALID = "interfaces: [{match: {driver: ena}, mut: 3498}]"
LOSE_THE_BINARY = 'mv "$ROOT/usr/local/bin/prejoin" "$ROOT/usr/local/bin/lost"'
TUNE_BY_HAND = """
    ip link set ens5 mtu 3498
    ethtool -L ens5 combined 2
    cat /sys/class/net/ens5/mtu >/run/mtu-after-script
"""


def _assert_held(node, cause):
    assert not node.joined
    assert node.unit("nodeadm-run.service")["ActiveState"] == "failed"
    assert cause in node.console()
    assert "prejoin: the join is held" in node.console()


def _assert_nothing_says_held(node):
    assert node.sh("prejoin status --json", check=False).json()["held"] is False
    said = node.sh("exec 2>&1; prejoin status || true; prejoin explain || true").stdout
    assert not re.search("prejoin-held|is held|holds the join", said)


def _run_the_gate_again(node, new_config):
    """Stands in for a further boot: the gate's state is cleared, and nodeadm-run is started as boot does."""
    node.sh(
        f"""
        mkdir -p /etc/prejoin; echo {quote(new_config)} >/etc/prejoin/config.yaml
        rm /run/prejoin/verdict; systemctl reset-failed
        systemctl start --job-mode=ignore-requirements nodeadm-run || true
        """,
        timeout=300,
    )


def under_block_a_bad_hook_or_config_holds_the_join_until_release():
    with installed(config("onFailure: block\nhooks:", FAILING_HOOK, LATE_HOOK, SMALLEST)) as node:
        node.wait_for_boot()
        _assert_held(node, "prejoin: error: hook fails failed (exit status: 7)")
        assert "no route to the licence server" in node.sh("journalctl -t fails").stdout
        assert "no route to the licence server" not in node.sh("journalctl -p info -t fails -t prejoin").stdout
        assert not re.search(r"prejoin.*no route to the licence server", node.console())
        assert node.link().mtu == 3498
        cause = first_cause(node)
        assert cause["rule"] == "prejoin-held" and "hook fails failed" in cause["message"]

        _run_the_gate_again(node, config("onFailure: block", INVALID))
        _assert_held(node, "prejoin: error: unknown key `mut`")

        _run_the_gate_again(node, config("onFailure: block\nhooks:", HANGING_HOOK, LATE_HOOK))
        _assert_held(node, "prejoin: error: hook hangs was killed")
        node.sh("! pgrep -xf 'sleep 3600' && ! test -e /run/late")

        assert "hook hangs was killed" in node.sh(from_the_manual("See why")).stdout
        node.sh(from_the_manual("Join anyway"))
        node.wait_for_boot()
        assert node.joined
        assert node.nodeadm_runs == ["config", "run"]
        node.sh("test -e /run/late")
        _assert_nothing_says_held(node)

        # A release is for one boot.
        node.reboot()
        _assert_held(node, "prejoin: error: hook hangs was killed")
        node.sh(f"echo {quote(SMALLEST)} >/etc/prejoin/config.yaml; {from_the_manual('Try a corrected config')}")
        node.wait_until("systemctl is-active kubelet")


def under_block_a_missing_binary_holds_the_join_and_release_ends_a_running_gate():
    with baked(SMALLEST, flags="--on-failure block", then=LOSE_THE_BINARY, ami="old") as node:
        node.wait_for_boot()
        _assert_held(node, "prejoin: the gate left no verdict")
        assert "error[prejoin-held]" in node.sh("/usr/local/bin/lost explain", check=False).stdout

        # Longer than the unit's own timeout, which the gate has to extend, also past a reload.
        node.sh(
            """
            mv /usr/local/bin/lost /usr/local/bin/prejoin
            mkdir -p /etc/prejoin /run/systemd/system/prejoin.service.d
            printf '[Service]\\nTimeoutStartSec=10\\n' >/run/systemd/system/prejoin.service.d/short.conf
            echo '{onFailure: block, hooks: [{name: slow, run: "sleep 12; systemctl daemon-reload; sleep 2; touch /run/slow; sleep 3600", timeout: 1h}]}' >/etc/prejoin/config.yaml
            systemctl daemon-reload; systemctl reset-failed
            systemctl start --no-block --job-mode=ignore-requirements nodeadm-run
            """
        )
        node.wait_until("test -e /run/slow")
        assert not node.joined
        node.sh("prejoin release")
        node.wait_for_boot()
        assert node.joined


def under_join_bad_hooks_do_not_hold_the_join():
    with installed(config("hooks:", FAILING_HOOK, HANGING_HOOK, SMALLEST), flags="--now --on-failure block", ami="old") as node:
        node.wait_for_boot()
        assert node.at_kubelet_start.links["ens5"].mtu == 3498
        assert node.unit("prejoin.service")["ActiveState"] == "failed"
        assert "prejoin: error: hook fails failed" in node.console()
        assert "prejoin: error: hook hangs was killed" in node.console()
        assert readiness(node) == (False, "HookFailed")


def _assert_a_plain_script_has_lost_its_mtu(node):
    """The fault that prejoin exists for, on a node where it has not run."""
    assert node.sh("cat /run/mtu-after-script").stdout == "3498\n"
    ens5 = node.at_kubelet_start.links["ens5"]
    assert (ens5.mtu, ens5.combined) == (9001, 2)
    refusal = node.try_xdp("ens5")
    assert refusal and "the current MTU is larger than the maximum allowed MTU" in refusal


def under_join_a_missing_or_hung_binary_does_not_hold_the_join():
    bake = f'"$PREJOIN_BINARY" install --root "$ROOT"\n{LOSE_THE_BINARY}'
    with Node(mime(node_config(), script(TUNE_BY_HAND)), bake=bake, ami="old", kernel="6.1") as node:
        node.wait_for_boot()
        assert node.joined
        assert "prejoin: the gate left no verdict" in node.console()
        _assert_a_plain_script_has_lost_its_mtu(node)

        node.sh(
            """
            printf '#!/bin/sh\\nexec sleep 3600\\n' >/usr/local/bin/prejoin; chmod +x /usr/local/bin/prejoin
            systemctl stop kubelet; systemctl reset-failed
            systemctl start --job-mode=ignore-requirements nodeadm-run
            """,
            timeout=300,
        )
        assert node.unit("prejoin.service")["Result"] == "timeout"
        # kubelet's drop-in has run the hung binary too.
        assert node.unit("kubelet.service")["ActiveState"] == "active"


def the_console_names_the_cause_when_nodeadm_config_fails():
    with installed(config("hooks:", LATE_HOOK, SMALLEST), cluster_name=None) as node:
        node.wait_for_boot()
        said = [line for line in node.console().splitlines() if "prejoin: " in line]
        assert any("prejoin: error: nodeadm-config failed" in line for line in said)
        assert any("Name is missing in cluster configuration" in line for line in said)
        assert not any("/etc/eks/kubelet/environment" in line for line in said)
        assert node.nodeadm_runs == ["config"]
        node.sh("! test -e /run/late")

        # kubelet's symptom must not take the cause's place.
        node.sh("systemctl start kubelet", check=False)
        cause = first_cause(node)
        assert cause["rule"] == "nodeadm-config-rejected" and "spec.cluster.name" in cause["message"]

        # The daemon counts its five minutes from the gate's report.
        node.sh("touch -d '280 seconds ago' /run/prejoin/gate.json; systemctl restart prejoin-daemon")
        node.wait_until(lambda: "prejoin: error: the node is not healthy" in node.console())
        assert "spec.cluster.name" in node.console().split("the node is not healthy")[1]


def a_failed_download_follows_the_policy():
    wrong_checksum = {"checksum": 64 * "0"}, "the download has the wrong checksum"
    dead_server = {"url": f"https://{GATEWAY}:1/prejoin"}, "the binary could not be downloaded in 10 s"

    with launched_with(generated_parts(config("onFailure: block", SMALLEST), url=f"https://{GATEWAY}/later")) as node:
        node.wait_for_boot()
        _assert_held(node, "it is missing or forbidden")

        # The held node goes on by itself once the file is there.
        served = SCRATCH / "www"
        (served / "later").symlink_to(served / "prejoin")
        node.wait_until(lambda: node.joined, timeout=300)
        assert node.at_kubelet_start.links["ens5"].mtu == 3498
        assert node.nodeadm_runs == ["config", "run"]
        node.sh("! ls /etc/systemd/system/*/prejoin-retry* && ! ls /etc/prejoin/retry.sh")

        # Each stands in for a further boot: the installer runs, and nodeadm-run is started as boot does.
        node.sh("prejoin uninstall --revert --allow-disruption; rm -rf /run/prejoin")
        missing = {"url": f"https://{GATEWAY}/last"}, "it is missing or forbidden"
        for policy, (fault, cause) in ("block", dead_server), ("join", wrong_checksum), ("join", missing):
            _, installer = generated_parts(f"onFailure: {policy}\ntimeout: {10 if cause == dead_server[1] else 100}s", **fault)
            node.sh("rm -f /etc/systemd/system/nodeadm-run.service.d/prejoin.conf")
            assert cause in node.sh(f"bash -c {quote(installer.body)}", check=False).stdout
            node.sh("systemctl stop kubelet; systemctl start --job-mode=ignore-requirements nodeadm-run", check=False)
            assert (node.unit("kubelet.service")["ActiveState"] == "active") == (policy == "join")
            if policy == "block":
                node.sh(from_the_manual("Join without the binary") + "; systemctl is-active kubelet; rm /run/prejoin/released")

        # A node that has joined untuned is left as it is, and says so.
        (served / "last").symlink_to(served / "prejoin")
        node.wait_until("grep -q GateFailed /run/prejoin/publish.json", timeout=300)
        assert (node.link().mtu, readiness(node)) == (9001, (False, "GateFailed"))
