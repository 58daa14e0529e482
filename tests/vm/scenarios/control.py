"""The fault that prejoin exists for, shown without prejoin."""

from harness import Node, mime, node_config, script

TUNE_BY_HAND = """
    ip link set ens5 mtu 3498
    ethtool -L ens5 combined 2
    cat /sys/class/net/ens5/mtu >/run/mtu-after-script
"""


def a_plain_script_loses_its_mtu_before_kubelet_starts():
    with Node(mime(node_config(), script(TUNE_BY_HAND)), ami="old", kernel="6.1") as node:
        node.wait_for_boot()
        assert node.sh("cat /run/mtu-after-script").stdout == "3498\n"

        ens5 = node.at_kubelet_start.links["ens5"]
        assert (ens5.mtu, ens5.combined) == (9001, 2)

        refusal = node.try_xdp("ens5")
        assert refusal and "the current MTU is larger than the maximum allowed MTU" in refusal
