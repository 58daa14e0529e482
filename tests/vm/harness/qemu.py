"""One boot of the guest: a QEMU process, which exits when the guest reboots."""

import json
import os
import re
import subprocess
from pathlib import Path

from .card import Card
from .channel import Channel
from .waiting import TIMEOUT, wait_until

KERNEL_ARGUMENTS = [
    "console=ttyS0",
    "panic=-1",
    # Only errors, as plain text. systemd's progress display would run into other programs' lines.
    "loglevel=4 systemd.show_status=error TERM=dumb",
    # An overloaded host can starve the emulated timer, which the kernel would take for a fault.
    "no_timer_check tsc=reliable",
    # Only for speed.
    "mitigations=off cryptomgr.notests nokaslr norandmaps init_on_alloc=0 nowatchdog audit=0 apparmor=0",
]


class Qemu:
    def __init__(self, *, kernel: str, cpus: int, disks: list[Path], cards: dict[Card, dict], console: Path):
        image = Path(os.environ["PREJOIN_VM_IMAGE"])
        self.agent = Channel("the guest")
        self._qmp = Channel("QEMU")
        self._console = console
        agent_fd, qmp_fd = self.agent.far_end.fileno(), self._qmp.far_end.fileno()

        command = [os.environ["PREJOIN_VM_QEMU"], "-nodefaults", "-no-reboot", "-display", "none"]
        # With a thread per CPU, a CPU can run stale code while the kernel patches itself, and the guest panics.
        command += ["-accel", "tcg,thread=single", "-smp", str(cpus), "-m", "1024"]
        # Without RDRAND, the boot waits for entropy.
        command += ["-cpu", "qemu64,+rdrand"]
        command += ["-kernel", image / f"vmlinuz-{kernel}", "-initrd", image / f"initrd-{kernel}"]
        command += ["-append", " ".join(KERNEL_ARGUMENTS), "-serial", f"file:{console}"]
        command += ["-chardev", f"socket,id=qmp,fd={qmp_fd}", "-mon", "qmp,mode=control"]
        command += ["-chardev", f"socket,id=agent,fd={agent_fd}"]
        # Slots well clear of the cards'.
        command += ["-device", "virtio-serial-pci,addr=0x10", "-device", "virtserialport,chardev=agent"]
        for number, disk in enumerate(disks):
            command += ["-drive", f"if=none,id=disk{number},format=raw,file={disk}"]
            command += ["-device", f"virtio-blk-pci,drive=disk{number},addr={0x11 + number:#x}"]
        for card, properties in cards.items():
            command += ["-netdev", ",".join(f"{key}={value}" for key, value in _tap(card).items())]
            command += ["-device", json.dumps(_ena_device(card, properties))]

        self._process = subprocess.Popen(command, pass_fds=(agent_fd, qmp_fd))
        self.agent.far_end.close()
        self._qmp.far_end.close()
        self._execute("qmp_capabilities")

    def plug(self, card: Card, properties: dict) -> None:
        self._execute("netdev_add", **_tap(card))
        self._execute("device_add", **_ena_device(card, properties))

    def unplug(self, card: Card) -> None:
        self._execute("device_del", id=card.link)
        wait_until(lambda: card.link not in self._device_ids(), f"the guest to let go of {card.link}")
        self._execute("netdev_del", id=card.tap)

    def set(self, card: Card, name: str, value) -> None:
        self._execute("qom-set", path=card.link, property=_qemu_name(name), value=value)

    def console(self) -> str:
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self._console.read_bytes().decode(errors="replace"))

    def fate(self) -> str:
        """A guest that panics reboots, which ends QEMU with status 0."""
        try:
            # Its sockets close a moment before it is gone.
            return f"QEMU has exited with status {self._process.wait(5)}"
        except subprocess.TimeoutExpired:
            return "QEMU is running"

    def wait_for_exit(self, timeout: float) -> None:
        self._process.wait(timeout)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self.agent.close()
        self._qmp.close()

    def _device_ids(self) -> list[str]:
        return [child["name"] for child in self._execute("qom-list", path="/machine/peripheral")]

    def _execute(self, command: str, **arguments):
        return self._qmp.call({"execute": command, "arguments": arguments}, TIMEOUT)


def _tap(card: Card) -> dict:
    return {"type": "tap", "id": card.tap, "ifname": card.tap, "script": "no", "downscript": "no"}


def _ena_device(card: Card, properties: dict) -> dict:
    identity = {"driver": "ena", "id": card.link, "netdev": card.tap, "mac": card.mac, "addr": f"{card.slot:#x}"}
    return identity | {_qemu_name(name): value for name, value in properties.items() if value is not None}


def _qemu_name(keyword: str) -> str:
    return keyword.replace("_", "-")
