"""An EKS node, as a scenario sees it."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from shlex import quote

from . import overlay, xdp
from .card import CARDS, Card
from .paths import SCRATCH
from .qemu import Qemu
from .readings import KubeletStart, Link, Result
from .waiting import BOOT_TIMEOUT, TIMEOUT, wait_until

KUBELET_RECORD = "/run/stand-ins/kubelet-start"
NODEADM_RECORD = "/run/stand-ins/nodeadm-runs"
READ_LINKS = "/usr/lib/harness/read-links"

# How much longer than a command's own deadline the agent may take to report.
AGENT_GRACE = 30

# The first line of the kernel's report, and enough of the rest for its call trace.
KERNEL_CRASH = re.compile(r"^.*(BUG:|kernel BUG at|Oops|\[#1\]|Kernel panic).*\n(.*\n){,50}", re.MULTILINE)


class Node:
    """Powers on when entered and off when left. An exception that leaves it gains the guest's journal.

    `card` holds further ena-lab properties for each of the `cards` present at boot. `files` maps paths
    in the guest to their content, and `bake` is a shell command that fills $ROOT as an image build would.
    With `real_kubelet` it runs the real kubelet and containerd, and its user data should name a `Cluster`.
    """

    def __init__(
        self,
        user_data: str | bytes,
        *,
        ami: str = "new",
        kernel: str = "6.12",
        queues: int = 4,
        cards: int = 1,
        card: dict | None = None,
        files: dict[str, str | bytes] | None = None,
        bake: str = "",
        real_kubelet: bool = False,
    ):
        self._kernel = kernel
        self._queues = queues
        self._cards = {each: {"queues": queues} | (card or {}) for each in CARDS[:cards]}
        self._directory = tempfile.TemporaryDirectory(dir=SCRATCH)
        directory = Path(self._directory.name)
        self._disk, self._console = directory / "disk.img", directory / "console"
        self._overlay = overlay.build(directory, layers=[ami] + real_kubelet * ["cluster"], user_data=user_data, files=files or {}, bake=bake)

    def __enter__(self) -> "Node":
        base = Path(os.environ["PREJOIN_VM_IMAGE"]) / "disk.img"
        subprocess.run(["cp", "--sparse=always", base, self._disk], check=True)
        self._power_on([self._disk, self._overlay])
        return self

    def __exit__(self, _kind, error, _traceback) -> None:
        if error:
            error.add_note(self._evidence())
        self._qemu.stop()
        self._directory.cleanup()

    # Booting

    def wait_for_boot(self) -> None:
        """Returns once systemd has no job left, whether the node has joined or is held."""
        self.sh(
            f"""
            until [[ $(systemctl is-system-running --wait) =~ running|degraded ]]; do sleep 1; done
            while [ -n "$(systemctl list-jobs --no-legend)" ]; do sleep 0.5; done
            while systemctl --quiet is-active kubelet && [ ! -e {KUBELET_RECORD} ]; do sleep 0.5; done
            """,
            timeout=BOOT_TIMEOUT,
        )

    def reboot(self) -> None:
        """Shuts down cleanly, and waits for the next boot. Disk, instance and cards stay the same."""
        self.sh("systemctl --no-block reboot")
        self._qemu.wait_for_exit(BOOT_TIMEOUT)
        self._qemu.stop()
        self._power_on([self._disk])
        self.wait_for_boot()

    # Commands

    def sh(self, command: str, *, check: bool = True, timeout: float = TIMEOUT) -> Result:
        """Runs as root, in bash with -e and pipefail."""
        reply = self._qemu.agent.call({"command": command, "timeout": timeout}, timeout + AGENT_GRACE)
        result = Result(**reply)
        if result.status is None:
            raise TimeoutError(f"`{command}` was killed after {timeout:.0f} s\n{result.stdout}{result.stderr}")
        if check and result.status != 0:
            raise AssertionError(f"`{command}` exited with {result.status}\n{result.stdout}{result.stderr}")
        return result

    def wait_until(self, condition: str | Callable[[], object], *, timeout: float = TIMEOUT) -> None:
        """Waits for a shell command to succeed, or for a function to return something true."""
        if isinstance(condition, str):
            wait_until(lambda: self.sh(condition, check=False).status == 0, f"`{condition}`", timeout)
        else:
            wait_until(condition, "the condition", timeout)

    # Readings, all of this boot

    def console(self) -> str:
        return self._qemu.console()

    def journal(self, unit: str | None = None) -> str:
        only = f"--unit={quote(unit)}" if unit else ""
        return self.sh(f"journalctl --sync; journalctl --boot --quiet --output=short-monotonic {only}").stdout

    def unit(self, name: str) -> dict[str, str]:
        lines = self.sh(f"systemctl show --all {quote(name)}").stdout.splitlines()
        return dict(line.split("=", 1) for line in lines if "=" in line)

    def link(self, name: str = "ens5") -> Link:
        return Link.parse(self.sh(f"{READ_LINKS} {name}").stdout)

    @property
    def joined(self) -> bool:
        """Whether kubelet has started."""
        return self.sh(f"test -e {KUBELET_RECORD}", check=False).status == 0

    @property
    def at_kubelet_start(self) -> KubeletStart:
        assert self.joined, "kubelet has not started"
        return KubeletStart.parse(self.sh(f"cat {KUBELET_RECORD}").stdout)

    @property
    def nodeadm_runs(self) -> list[str]:
        """The phases that nodeadm began, in order: ["config", "run"] for a join."""
        return self.sh(f"cat {NODEADM_RECORD}", check=False).stdout.split()

    # XDP, in driver mode

    def try_xdp(self, link: str = "ens5") -> str | None:
        """Returns the kernel's refusal, or None if a program attached. That is detached again."""
        attempt = self.sh(_attach_command(link), check=False)
        if attempt.status != 0:
            return attempt.stderr.strip()
        self.detach_xdp(link)
        return None

    def attach_xdp(self, link: str = "ens5") -> None:
        self.sh(_attach_command(link))

    def detach_xdp(self, link: str = "ens5") -> None:
        self.sh(f"ip link set dev {link} xdpdrv off")

    # Cards. Keywords are ena-lab's properties, with _ for -.

    def plug_card(self, **properties) -> str:
        """Hot-plugs a card, and returns its link's name once udev has renamed it."""
        card = next(card for card in CARDS if card not in self._cards)
        self._cards[card] = {"queues": self._queues} | properties
        self._qemu.plug(card, self._cards[card])
        self.wait_until(f"test -e /sys/class/net/{card.link}")
        return card.link

    def unplug_card(self, link: str) -> None:
        card = self._card(link)
        self._qemu.unplug(card)
        del self._cards[card]

    def set_card(self, link: str = "ens5", **properties) -> None:
        for name, value in properties.items():
            self._qemu.set(self._card(link), name, value)

    def reset_card(self, link: str = "ens5") -> None:
        """Withholds keep-alives until the driver has reset the card. The link must be up."""
        count = "dmesg | grep -c 'Device reset completed'"
        before = int(self.sh(count, check=False).stdout)
        self.set_card(link, keep_alive=False)
        self.wait_until(f"(($({count}) > {before}))")

    def _card(self, link: str) -> Card:
        return {card.link: card for card in self._cards}[link]

    def _power_on(self, disks: list[Path]) -> None:
        # The driver offers no more queues than there are CPUs.
        self._qemu = Qemu(kernel=self._kernel, cpus=self._queues, disks=disks, cards=self._cards, console=self._console)

    def _evidence(self) -> str:
        try:
            self.sh("true", timeout=10)
            journal = self.journal()
        except (OSError, AssertionError):
            console = self.console()
            # First, because whatever shows a long log may cut its middle.
            crash = found[0] if (found := KERNEL_CRASH.search(console)) else "the kernel reported no crash\n"
            return f"--- the guest does not answer, and {self._qemu.fate()}\n{crash}--- its console\n{console}"
        return f"--- the guest's journal\n{journal}"


def _attach_command(link: str) -> str:
    return f"ip link set dev {link} xdpdrv object {xdp.GUEST_PATH} section xdp"
