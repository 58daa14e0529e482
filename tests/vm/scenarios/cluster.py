"""Nodes with the real kubelet and containerd, in a real cluster. The results are read with kubectl."""

import json
import re
import time
from collections.abc import Callable
from datetime import datetime
from shlex import quote
from typing import Any

from harness import BINARY_URL, Node, mime, node_config, script
from harness.catalogue import repeat
from harness.cluster import NODE_NAME, Cluster
from harness.overlay import SEED

from ._prejoin import (
    METRICS,
    SMALLEST,
    assert_joined_ready_for_xdp,
    assert_the_daemon_is_small,
    config,
    first_cause,
    generated_parts,
    launched_with,
    sockets_seen_by,
)

OUR_TAINT = "readiness.k8s.io/prejoin=failed:NoSchedule"
KARPENTERS = "kubelet: {config: {registerWithTaints: [{key: karpenter.sh/unregistered, effect: NoExecute}]}}"
MANAGED_GROUPS = "kubelet: {flags: ['--node-labels=team=net', '--register-with-taints=dedicated=xdp:NoSchedule']}"
FAILS_UNTIL_FIXED = "onFailure: taint\nhooks: [{name: licence, command: [test, -e, /root/licence]}]"
ENVIRONMENT = "/etc/eks/kubelet/environment"
TRIED = "/var/lib/prejoin/publish/tried"
START_AS_BOOT_DOES = "systemctl reset-failed; systemctl start --job-mode=ignore-requirements nodeadm-run"


def _condition(node: dict[str, Any] | None, kind: str = "PrejoinReady") -> tuple[str, str] | None:
    conditions = node["status"]["conditions"] if node else []
    return next(((each["status"], each["reason"]) for each in conditions if each["type"] == kind), None)


def _labels(node: dict[str, Any]) -> dict[str, str]:
    return {key: value for key, value in node["metadata"]["labels"].items() if "kubernetes.io" not in key}


def _taints(node: dict[str, Any]) -> list[str]:
    """Without those that Kubernetes itself puts on a new Node."""
    written = (f"{each['key']}={each.get('value', '')}:{each['effect']}" for each in node["spec"].get("taints", []))
    return [taint for taint in written if "kubernetes.io" not in taint]


def _shows(cluster: Cluster, status: str, reason: str) -> Callable[[], bool]:
    def check() -> bool:
        node = cluster.node()
        return bool(node and _condition(node) == (status, reason) and _labels(node)["prejoin/ready"] == status.lower())

    return check


def _register_anew(node: Node, cluster: Cluster) -> dict[str, Any]:
    node.sh("systemctl stop kubelet")
    cluster.delete_node()
    node.sh("systemctl start kubelet")
    return cluster.wait_for_node()


def _assert_kubelet_has_only_nodeadms_arguments(node: Node) -> None:
    node.wait_until("grep -q ^/opt/kubelet /proc/$(systemctl show -P MainPID kubelet)/cmdline")
    running = node.sh("cat /proc/$(systemctl show -P MainPID kubelet)/cmdline").stdout.split("\0")[1:-1]
    assert running == node.sh(f"cut -d= -f2- {ENVIRONMENT}").stdout.split()


def _assert_labelled_by_kubelet_after_the_gate(node: Node, cluster: Cluster) -> None:
    registered = cluster.wait_for_node()
    status = node.sh("prejoin status --json").json()
    assert _labels(registered) == {
        "prejoin/ready": "true",
        "prejoin/xdp": "native",
        "prejoin/config": status["configHash"],
        "prejoin/program": "none",
    }
    owners = [
        each["manager"] for each in registered["metadata"]["managedFields"] if "f:prejoin/ready" in json.dumps(each)
    ]
    assert owners == ["kubelet"]
    assert datetime.fromisoformat(registered["metadata"]["creationTimestamp"]) > datetime.fromisoformat(
        status["gate"]["startedAt"]
    )
    node.wait_until(_shows(cluster, "True", "Ready"))
    node.wait_until(lambda: cluster.requests("prejoin")[-1]["verb"] == "create")
    # kubelet's start makes it look again, and so does kubelet's own write between a get and a patch.
    verbs = " ".join(request["verb"] for request in cluster.requests("prejoin"))
    assert re.fullmatch(r"get watch( get)?( get patch)+ create", verbs), verbs


def _assert_the_publisher_is_sandboxed(node: Node) -> None:
    exposure = re.search(r": (\d+\.\d)", node.sh("systemd-analyze security prejoin-publish.service | tail -1").stdout)
    assert exposure and float(exposure[1]) <= 3.0
    node.sh(
        "test -e /lib/x86_64-linux-gnu/libnss_hesiod.so.2; ! grep libnss /proc/$(systemctl show -P MainPID prejoin-publish)/maps"
    )
    assert "node-token" not in node.journal()
    # It started before containerd. What is in kubelet's directory, it can see and cannot connect to.
    node.sh("test -S /run/containerd/containerd.sock; test -S /run/nri/nri.sock")
    assert sockets_seen_by(node, "prejoin-publish") == []
    node.sh(
        f"""
        cp /usr/bin/aws /usr/bin/aws.real
        printf '#!/bin/sh\\npython3 -c "import socket; socket.socket(socket.AF_UNIX)" 2>{TRIED}; exec aws.real\\n' >/usr/bin/aws
        systemctl restart prejoin-publish
        """
    )
    node.wait_until(f"grep 'Address family not supported' {TRIED}")
    # The wrapper may have yet to run aws.real.
    node.sh("ln -f /usr/bin/aws.real /usr/bin/aws")
    assert_the_daemon_is_small(node)


def _assert_only_a_daemon_that_stays_away_ends_readiness(node: Node, cluster: Cluster) -> None:
    def patches() -> int:
        return sum(request["verb"] == "patch" for request in cluster.requests("prejoin"))

    before, daemon = patches(), node.unit("prejoin-daemon.service")["MainPID"]
    node.sh("systemctl kill -s KILL prejoin-daemon")
    node.wait_until(
        f"systemctl -q is-active prejoin-daemon && [ $(systemctl show -P MainPID prejoin-daemon) != {daemon} ]"
    )
    node.sh(f"grep -Fx 'prejoin_ready 1' {METRICS}; systemctl stop prejoin-daemon")
    assert patches() == before
    node.wait_until(_shows(cluster, "False", "NotWatched"))
    node.wait_until(f"grep -Fx 'prejoin_ready 0' {METRICS}")
    node.sh("systemctl start prejoin-daemon")
    node.wait_until(_shows(cluster, "True", "Ready"))


def _assert_an_outage_and_a_deletion_are_ridden_out(node: Node, cluster: Cluster) -> None:
    cluster.stop_api_server()
    late = node.plug_card()
    node.wait_until(lambda: node.link(late).combined == 2)
    node.sh("ip link set ens5 mtu 9001")
    node.wait_until("journalctl -u prejoin-publish | grep 'cannot reach the API server'")
    cluster.start_api_server()
    node.wait_until(_shows(cluster, "False", "SettingDrifted"))

    cluster.delete_node()
    node.sh("ip link set ens5 mtu 3498")
    node.wait_until(lambda: cluster.requests("prejoin")[-1]["verb"] == "watch")
    sent = cluster.requests("prejoin")
    time.sleep(10)
    assert cluster.requests("prejoin") == sent
    node.sh("systemctl restart kubelet")
    node.wait_until(_shows(cluster, "True", "Ready"))


def _assert_explain_names_real_kubelets_failures(node: Node) -> None:
    node.sh(f"cp {ENVIRONMENT} /root/environment")
    for flag, rule in (
        ("--node-labels=node-role.kubernetes.io/xdp=", "kubelet-label"),
        ("--network-plugin=cni", "kubelet-flag"),
    ):
        since = node.sh("journalctl -n0 --show-cursor").stdout.split("cursor: ")[1].strip()
        node.sh(f"echo $(cat /root/environment) {flag} >{ENVIRONMENT}; systemctl restart kubelet")
        excerpt = f"journalctl --after-cursor={quote(since)}"
        node.wait_until(f"{excerpt} | grep 'kubelet.service: Failed with result'")
        node.sh("systemctl stop kubelet")
        assert node.sh(f"{excerpt} | prejoin explain --json -", check=False).json()["findings"][0]["rule"] == rule
    assert first_cause(node)["rule"] in ("kubelet-label", "kubelet-flag")
    node.sh(f"cp /root/environment {ENVIRONMENT}")


def the_node_shows_the_report_from_its_registration_until_uninstall() -> None:
    cluster = Cluster()
    parts = generated_parts(SMALLEST)
    with launched_with(parts, ca=cluster.certificate_authority, real_kubelet=True) as node:
        assert_joined_ready_for_xdp(node, queues=2)
        _assert_labelled_by_kubelet_after_the_gate(node, cluster)
        node.wait_until(lambda: _condition(cluster.node(), "Ready") == ("True", "KubeletReady"))
        assert node.sh("prejoin explain --json").json()["verdict"] == "healthy"

        node.sh("ip link set ens5 mtu 9001")
        node.wait_until(_shows(cluster, "False", "SettingDrifted"))
        node.sh("prejoin apply --allow-disruption")
        node.wait_until(_shows(cluster, "True", "Ready"))
        assert "SettingDrifted: mtu on ens5 is 9001, not 3498" in cluster.kubectl("describe", "node", NODE_NAME)
        _assert_the_publisher_is_sandboxed(node)
        _assert_only_a_daemon_that_stays_away_ends_readiness(node, cluster)
        _assert_an_outage_and_a_deletion_are_ridden_out(node, cluster)
        _assert_explain_names_real_kubelets_failures(node)

        # The Node is there already, so a failure now can show only in the labels and the condition.
        node.sh(f"mkdir -p /etc/prejoin; echo {quote(config(FAILS_UNTIL_FIXED, SMALLEST))} >/etc/prejoin/config.yaml")
        node.reboot()
        node.wait_until(_shows(cluster, "False", "HookFailed"))
        assert node.joined and _taints(cluster.wait_for_node()) == []

        node.sh("prejoin uninstall")
        left = cluster.wait_for_node()
        assert (_labels(left), _condition(left)) == ({}, None) and _condition(left, "Ready")
        assert (
            node.sh("find /etc/systemd -name '*prejoin*'; systemctl list-units --all --no-legend 'prejoin*'").stdout
            == ""
        )


def _a_failed_gate_taints_the_node(ami: str) -> None:
    cluster = Cluster()

    def user_data(spec: str) -> str:
        annotation = config("publish: false", FAILS_UNTIL_FIXED, SMALLEST)
        own = node_config(annotation=annotation, spec=spec, ca=cluster.certificate_authority)
        install = (
            f"curl -fsS -o /root/prejoin {BINARY_URL}; chmod +x /root/prejoin; /root/prejoin install --on-failure taint"
        )
        return mime(own, script(f"{install}; rm /usr/local/bin/prejoin"))

    with Node(user_data(KARPENTERS), ami=ami, real_kubelet=True) as node:
        node.wait_for_boot()
        assert not node.joined and cluster.node() is None
        assert "prejoin: the gate left no verdict" in node.console() and "prejoin: the join is held" in node.console()

        other_command = "/etc/systemd/system/kubelet.service.d/other.conf"
        node.sh(
            f"printf '[Service]\\nExecStart=\\nExecStart=/usr/bin/kubelet\\n' >{other_command}; /root/prejoin install"
        )
        assert node.sh(START_AS_BOOT_DOES, check=False).status != 0
        assert "may take its taints from somewhere other" in node.console()
        assert node.sh("prejoin status --json", check=False).json()["held"]

        node.sh(f"rm {other_command} /run/prejoin/verdict; systemctl daemon-reload; {START_AS_BOOT_DOES}")
        assert _taints(cluster.wait_for_node()) == ["karpenter.sh/unregistered=:NoExecute", OUR_TAINT]
        assert node.at_kubelet_start.links["ens5"].mtu == 3498

        # Each registration after this stands in for a further node.
        node.sh(f"echo {quote(user_data(MANAGED_GROUPS))} >{SEED}/user-data; nodeadm init --skip run")
        registered = _register_anew(node, cluster)
        assert (_taints(registered), _labels(registered)) == (["dedicated=xdp:NoSchedule", OUR_TAINT], {"team": "net"})

        node.sh("systemctl stop kubelet; mv /usr/local/bin/prejoin /run/prejoin/serving /root")
        assert node.sh("systemctl start kubelet", check=False).status != 0
        assert "the taint could not be set" in node.console()
        node.sh(
            "systemctl stop kubelet; mv /root/prejoin /usr/local/bin; touch /root/licence; prejoin gate --allow-disruption"
        )
        assert _taints(_register_anew(node, cluster)) == ["dedicated=xdp:NoSchedule"]
        _assert_kubelet_has_only_nodeadms_arguments(node)
        assert cluster.requests("prejoin") == []


def a_failed_gate_taints_the_node_on_the_new_ami() -> None:
    _a_failed_gate_taints_the_node("new")


@repeat
def a_failed_gate_taints_the_node_on_the_old_ami() -> None:
    _a_failed_gate_taints_the_node("old")
