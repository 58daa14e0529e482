"""A stock cluster: real pods under real kubelet and containerd, and a stand-in for aws-node that asks for MTU 9001."""

import hashlib
import json
import re
from dataclasses import dataclass
from shlex import quote
from typing import Any

from harness import GATEWAY, Node, mime, node_config, xdp
from harness.cluster import Cluster
from harness.network import CERTIFICATE
from harness.paths import SCRATCH
from harness.pods import CNI_DIR, Pods
from harness.waiting import BOOT_TIMEOUT

from ._prejoin import (
    SMALLEST,
    compiled,
    first_cause,
    generated_parts,
    launched_with,
    readiness,
    sockets_seen_by,
    wait_for_networkd,
)

PLUGIN = "prejoin-nri.service"
WITH_PROGRAM = f"interfaces: [{{match: {{driver: ena}}, program: {{object: {xdp.GUEST_PATH}}}}}]\n"
# The Node must owe its being Ready to aws-node.
WITHOUT_A_CNI = f'rm "$ROOT"{CNI_DIR}/*'


@dataclass
class _Site:
    cluster: Cluster
    pods: Pods
    node: Node

    def is_node_ready(self) -> bool:
        conditions = (self.cluster.node() or {}).get("status", {}).get("conditions", [])
        return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)

    def cni(self) -> dict[str, Any]:
        return dict(self.node.sh("prejoin status --json", check=False).json()["cni"])

    def wait_for_plugin(self) -> None:
        self.node.wait_until(lambda: self.cni()["plugin"] == "connected")

    def wait_for_reason(self, reason: str | None) -> None:
        self.node.wait_until(lambda: readiness(self.node) == (reason is None, reason))

    def restart_aws_node(self) -> None:
        self.pods.replace_aws_node()
        self.node.sh(f"rm -f {CNI_DIR}/*")
        self.node.wait_until(f"test -e {CNI_DIR}/10-aws.conflist")

    def in_pod(self, name: str, command: str) -> str:
        is_its = f"ip -n $each -o address | grep -F ' {self.pods.address(name)}/' >/dev/null"
        each = "for each in $(ls /run/netns)"
        return self.node.sh(f"{each}; do if {is_its}; then ip netns exec $each {command}; fi; done").stdout.strip()

    def assert_holds(self, pod: str, links: list[str], *, mtu: int = 3498) -> None:
        self.node.wait_until(self.is_node_ready)
        assert self.pods.takes_a_megabyte(pod)
        assert self.in_pod(pod, "cat /sys/class/net/eth0/mtu") == str(mtu)
        for link in map(self.node.link, links):
            assert (link.up, link.mtu) == (True, mtu)
            assert mtu == 9001 or link.xdp == "native" or self.node.try_xdp(link.name) is None


def _assert_it_holds_from_the_start_and_through_restarts(site: _Site) -> tuple[str, list[str]]:
    node = site.node
    node.wait_for_boot()
    node.wait_until(site.is_node_ready, timeout=BOOT_TIMEOUT)
    assert site.pods.aws_node_status()["restartCount"] == 0
    links = ["ens5", node.plug_card()]
    node.wait_until(lambda: node.link(links[1]).up)
    pod = site.pods.start_receiver()
    site.assert_holds(pod, links)
    assert site.cni() == {
        "mode": "tell",
        "wanted": 3498,
        "plugin": "connected",
        "told": 3498,
        "awsNode": {"eniMtu": 3498, "podMtu": None},
    }

    site.restart_aws_node()
    site.assert_holds(pod, links)
    for unit in "containerd", "systemd-networkd", PLUGIN:
        node.sh(f"systemctl restart {unit}")
        wait_for_networkd(node)
        site.wait_for_plugin()
        site.assert_holds(pod, links)
    site.restart_aws_node()
    site.pods.delete(pod)
    pod = site.pods.start_receiver()
    site.assert_holds(pod, links)
    site.wait_for_reason(None)
    return pod, links


def _assert_the_plugin_and_the_daemon_are_sandboxed(node: Node) -> None:
    exposure = re.search(r": (\d+\.\d)", node.sh(f"systemd-analyze security {PLUGIN} | tail -1").stdout)
    assert exposure and float(exposure[1]) <= 2.0
    assert "CapEff:\t0000000000000000" in node.sh(f"cat /proc/$(systemctl show -P MainPID {PLUGIN})/status").stdout

    # Both started before containerd.
    node.sh("test -S /run/containerd/containerd.sock")
    of_plugin = sockets_seen_by(node, PLUGIN)
    assert of_plugin == ["/run/nri/nri.sock", "/run/systemd/journal/socket", "/run/systemd/notify"]
    of_daemon = sockets_seen_by(node, "prejoin-daemon")
    assert "/run/systemd/private" in of_daemon
    assert [path for path in of_daemon if not path.startswith(("/run/systemd/", "/run/dbus/", "/run/udev/"))] == []
    specs = "/run/containerd/io.containerd.runtime.v2.task/k8s.io/*/config.json"
    node.sh(f"grep -l AWS_VPC_ENI_MTU /proc/$(systemctl show -P MainPID prejoin-daemon)/root{specs}")
    node.sh("! (journalctl -u 'prejoin*'; cat /run/prejoin/*.json) | grep pod-secret")


def _assert_pods_that_got_9001_keep_it_until_consent(site: _Site, links: list[str]) -> None:
    node = site.node
    node.sh(f"systemctl stop {PLUGIN}")
    site.restart_aws_node()
    pod = site.pods.start_receiver()
    site.wait_for_reason("CniMtuDiffers")
    node.sh(f"systemctl start {PLUGIN}; systemctl restart systemd-networkd")
    site.wait_for_plugin()
    site.restart_aws_node()
    site.assert_holds(pod, links, mtu=9001)

    assert node.sh("prejoin apply", check=False).status == 3
    node.sh("prejoin apply --allow-disruption")
    assert not site.pods.takes_a_megabyte(pod, timeout=10)
    assert readiness(node) == (False, "PodMtuTooLarge")
    site.restart_aws_node()
    site.pods.delete(pod)
    site.assert_holds(site.pods.start_receiver(), links)
    site.wait_for_reason(None)


def _assert_revert_ends_the_plugin_and_adoption_starts_it(site: _Site) -> None:
    node = site.node
    node.sh("prejoin revert --allow-disruption")
    node.wait_until(lambda: node.unit(PLUGIN)["ActiveState"] == "inactive")
    node.sh("cp /usr/local/bin/prejoin /root; prejoin uninstall; rm -r /run/prejoin")
    node.sh("/root/prejoin install; prejoin apply --allow-disruption --save")
    site.wait_for_plugin()
    site.restart_aws_node()
    assert (site.cni()["told"], node.link().mtu) == (3498, 3498)


def _assert_aws_node_recovers_from_a_plugin_that_hung(site: _Site) -> None:
    node = site.node
    # The watchdog would otherwise end the hang before the emulated node has started a container.
    node.sh(f"systemctl service-watchdogs no; systemctl kill --signal=STOP {PLUGIN}")
    site.pods.replace_aws_node()
    node.wait_until(lambda: site.pods.aws_node_status().get("restartCount", 0) > 0)
    site.wait_for_reason("CniMtuDiffers")
    node.wait_until("journalctl -u prejoin-daemon | grep 'aws-node is being refused'")
    node.wait_until("journalctl -u kubelet | grep 'aws-node.*CrashLoopBackOff'")
    assert first_cause(node)["rule"] == "cni-mtu-refused"

    node.sh(f"systemctl service-watchdogs yes; systemctl restart {PLUGIN}")
    site.wait_for_reason(None)
    hung = node.unit(PLUGIN)["MainPID"]
    node.sh(f"kill -STOP {hung}")
    node.wait_until(lambda: node.unit(PLUGIN)["MainPID"] not in (hung, "0"))
    site.wait_for_plugin()


def _assert_a_fetched_update_cannot_cut_off_the_api_server(site: _Site) -> None:
    def publish(name: str, content: bytes, setup: str = "true") -> tuple[str, str]:
        (SCRATCH / "www" / name).write_bytes(content)
        checksum = hashlib.sha256(content).hexdigest()
        program = {"object": f"https://{GATEWAY}/{name}", "sha256": checksum, "setup": setup}
        config = json.dumps({"interfaces": [{"match": {"driver": "ena"}, "program": program}]})
        return f"prejoin apply -c - <<<{quote(config)}", checksum[:12]

    def witnesses() -> list[str]:
        link = site.node.sh("ip -j link show ens5").json()[0]
        return [link["xdp"]["prog"]["name"], site.node.sh("cat /sys/class/net/ens5/carrier_changes").stdout]

    name, restarts = witnesses()
    apply, _ = publish("firewall.o", compiled("firewall.c"))
    undone = site.node.sh(apply, check=False)
    assert undone.status == 1 and f"the API server at {GATEWAY}:6443 stopped answering" in undone.stderr
    assert witnesses() == [name, restarts]

    apply, short_hash = publish("count.o", compiled("count.c"), 'cat "$PREJOIN_MAPS/packets" >/root/before-the-attach')
    site.node.sh(apply)
    assert witnesses() == ["count", restarts]
    site.node.sh("grep -x '0: 0' /root/before-the-attach")
    site.node.wait_until(lambda: site.cluster.wait_for_node()["metadata"]["labels"]["prejoin/program"] == short_hash)


def the_smallest_config_holds_on_a_stock_cluster() -> None:
    cluster = Cluster()
    parts = generated_parts(SMALLEST)
    pods = Pods(cluster)
    with launched_with(parts, ca=cluster.certificate_authority, real_kubelet=True, bake=WITHOUT_A_CNI) as node:
        site = _Site(cluster, pods, node)
        pod, links = _assert_it_holds_from_the_start_and_through_restarts(site)
        _assert_the_plugin_and_the_daemon_are_sandboxed(node)
        pods.delete(pod)
        _assert_pods_that_got_9001_keep_it_until_consent(site, links)
        _assert_revert_ends_the_plugin_and_adoption_starts_it(site)


def a_plain_program_holds_on_a_stock_cluster() -> None:
    cluster = Cluster()
    pods = Pods(cluster)
    user_data = mime(node_config(annotation=WITH_PROGRAM, ca=cluster.certificate_authority))
    bake = f'"$PREJOIN_BINARY" install --root "$ROOT"; {WITHOUT_A_CNI}'
    files = {"/etc/ssl/certs/ca-certificates.crt": CERTIFICATE.read_text()}
    with Node(user_data, real_kubelet=True, bake=bake, files=files) as node:
        site = _Site(cluster, pods, node)
        pod, links = _assert_it_holds_from_the_start_and_through_restarts(site)
        assert [node.link(link).xdp for link in links] == ["native", "native"]
        _assert_a_fetched_update_cannot_cut_off_the_api_server(site)
        pods.delete(pod)
        _assert_aws_node_recovers_from_a_plugin_that_hung(site)

        node.unplug_card(links[1])
        node.reboot()
        site.assert_holds(pods.start_receiver(), ["ens5"])
        node.wait_until(lambda: site.cni()["told"] == 3498)
        site.wait_for_reason(None)

        node.sh("prejoin uninstall")
        assert node.sh("pgrep -f '^/usr/local/bin/prejoin nri'", check=False).status == 1
