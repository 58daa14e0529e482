"""Every setting on the real ena driver, read back with ethtool and from procfs and sysfs."""

import re

from harness.catalogue import repeat

from ._prejoin import READ_SETTINGS, assert_joined_ready_for_xdp, baked, read_settings

CONFIG = """
    onFailure: block
    interfaces:
      - match: {driver: ena}
        xdp: native
        rings: {rx: 4096, tx: 512}
        coalesce: {adaptive-rx: false, tx-usecs: 32}
        offloads: {gro: false}
        txQueueLength: 10000
        irq: {cpus: 2-3}
        rps: {cpus: local}
        xps: {cpus: 0-1}
      - {match: {driver: virtio_net}, irq: {cpus: 1}, required: false}
"""

WANTED = {
    "rings": "4096 512",
    "adaptive": "off",
    "tx-usecs": "32",
    "gro": "off",
    "length": "10000",
    "irq": "2 3",
    "rps": "f f",
    "xps": "1 2",
}

# What sends no event goes first, so that the events of the rest lead the daemon to it.
DRIFT = """
    echo 0 >/proc/irq/$(awk -F: '/ens5-Tx-Rx-1/ {print $1 + 0}' /proc/interrupts)/smp_affinity_list
    echo 0 >/sys/class/net/ens5/queues/rx-0/rps_cpus
    echo 8 >/sys/class/net/ens5/queues/tx-1/xps_cpus
    ethtool -C ens5 adaptive-rx on tx-usecs 1
    ethtool -K ens5 gro on
    ip link set ens5 txqueuelen 7
"""


def _wait_for(node, wanted, link="ens5"):
    try:
        node.wait_until(lambda: read_settings(node, link) == wanted)
    except TimeoutError:
        raise AssertionError(f"{link} has {read_settings(node, link)}, not {wanted}") from None


def _every_setting_lives_its_whole_life(kernel):
    reader = "#!/bin/bash\n" + READ_SETTINGS.replace("LINK", "ens5")
    record_originals = "[Service]\nExecStartPre=/bin/sh -c '/root/read >/run/originals'\n"
    files = {"/root/read": reader, "/etc/systemd/system/prejoin.service.d/record.conf": record_originals}
    with baked(CONFIG, kernel=kernel, files=files) as node:
        assert_joined_ready_for_xdp(node, queues=2)
        _wait_for(node, WANTED)
        node.sh(DRIFT)
        _wait_for(node, WANTED)

        node.attach_xdp()
        _wait_for(node, WANTED | {"irq": "2 3 2 3"})
        node.reset_card()
        _wait_for(node, WANTED | {"irq": "2 3 2 3"})
        node.detach_xdp()
        _wait_for(node, WANTED)

        node.sh("(prejoin config; echo 'repair: all') | prejoin apply -c -; ethtool -G ens5 rx 256")
        _wait_for(node, WANTED)

        # Many flows, so that both queues get an interrupt, and the affinity takes effect.
        node.sh("for port in $(seq 1000 37 3000); do (: </dev/tcp/192.0.2.1/$port) 2>/dev/null || true; done")
        settings = node.sh("prejoin status --json").json()["links"][0]["settings"]
        assert [setting["effective"] for setting in settings if "effective" in setting] == ["2", "3"]

        late = node.plug_card()
        node.wait_until("journalctl -u prejoin-daemon | grep 'irq waits for'")
        node.wait_until("prejoin status")
        node.sh(f"ip link set {late} up")
        _wait_for(node, WANTED, late)

        virtio = node.plug_card(driver="virtio-net-pci", queues=None)
        affinities = f"cat /proc/irq/*/$(basename $(realpath /sys/class/net/{virtio}/device))-*put.0/../smp_affinity_list"
        node.wait_until(lambda: node.sh(affinities).stdout.split() == ["1", "1"])
        node.sh(f"prejoin probe --allow-disruption {virtio}; ip link set {virtio} up")
        node.attach_xdp(virtio)
        node.wait_until(lambda: node.sh(affinities).stdout.split() == ["1", "1"])

        _assert_refusals_are_explained(node)
        node.sh("prejoin revert --allow-disruption")
        reverted, originals = node.sh("/root/read").stdout, node.sh("cat /run/originals").stdout
        assert reverted == originals


def _assert_refusals_are_explained(node):
    def apply(settings):
        rule = f"interfaces: [{{match: {{name: ens5}}, {settings}}}]"
        return node.sh(f"prejoin apply --allow-disruption -c - <<<'{rule}'", check=False).stderr

    assert "use 512 or 1024" in apply("rings: {rx: 1000}")
    assert "use what the interface has: adaptive-rx, rx-usecs, tx-usecs" in apply("coalesce: {rx-frames: 8}")
    node.sh("ethtool -X ens5 equal 2")
    assert "ethtool -X ens5 default" in apply("queues: {combined: 1}")
    node.sh("ethtool -X ens5 default")

    # A stand-in for irqbalance: only its name and its arguments matter.
    irqbalance = "systemd-run --unit=irqbalance --service-type=exec /root/irqbalance -c 'sleep 600; exit' -"
    node.sh(f"cp /usr/bin/bash /root/irqbalance; {irqbalance}")
    bans = re.findall(r"--banirq=\d+", node.sh("prejoin plan").stderr)
    assert {f"--banirq={irq}" for irq in node.sh("ls /sys/class/net/ens5/device/msi_irqs").stdout.split()} <= set(bans)
    node.sh(f"systemctl is-active irqbalance; systemctl stop irqbalance; {irqbalance} {' '.join(bans)}")
    assert node.sh("prejoin plan").stderr == ""


@repeat
def every_setting_lives_its_whole_life_on_linux_6_1():
    _every_setting_lives_its_whole_life("6.1")


def every_setting_lives_its_whole_life_on_linux_6_12():
    _every_setting_lives_its_whole_life("6.12")
