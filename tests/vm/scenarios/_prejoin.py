"""Ways to get prejoin onto a node, and what every tuned node must show."""

from textwrap import dedent

from harness import BINARY_URL, GATEWAY, Node, mime, node_config, script

SMALLEST = "interfaces: [{match: {driver: ena}, xdp: native}]\n"


def config(*pieces: str) -> str:
    return "".join(dedent(piece).strip("\n") + "\n" for piece in pieces)


def installed(annotation: str, *, flags: str = "--now", then: str = "", cluster_name: str | None = "example", **node) -> Node:
    """A node that installs prejoin from its user data, in the middle of its first boot."""
    installer = f"curl -fsS -o /root/prejoin {BINARY_URL}\nchmod +x /root/prejoin\n/root/prejoin install {flags}\n{then}"
    return Node(mime(node_config(annotation=annotation, cluster_name=cluster_name), script(installer)), **node)


def baked(annotation: str, *, flags: str = "", then: str = "", **node) -> Node:
    bake = f'"$PREJOIN_BINARY" install --root "$ROOT" {flags}\n{then}'
    return Node(mime(node_config(annotation=annotation)), bake=bake, **node)


def assert_joined_ready_for_xdp(node: Node, *, queues: int) -> None:
    node.wait_for_boot()
    gate, kubelet = node.unit("prejoin.service"), node.at_kubelet_start
    assert gate["Result"] == "success"
    assert 0 < int(gate["ExecMainExitTimestampMonotonic"]) < kubelet.monotonic

    ens5 = kubelet.links["ens5"]
    assert (ens5.mtu, ens5.combined, ens5.addresses, ens5.xdp) == (3498, queues, ["192.0.2.10"], None)
    assert node.try_xdp() is None
    assert node.nodeadm_runs == ["config", "run"]
    assert "ordering cycle" not in node.journal()
    assert f"with a reply from {GATEWAY}" in node.journal("prejoin.service")


def wait_for_networkd(node: Node, link: str = "ens5") -> None:
    node.sh(f"sleep 1; /usr/lib/systemd/systemd-networkd-wait-online --interface={link}")
