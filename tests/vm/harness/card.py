"""The ENA cards that a node can have. A card's device number decides all its names and addresses."""

from dataclasses import dataclass

PRIMARY_SLOT = 5


@dataclass(frozen=True)
class Card:
    device_number: int

    @property
    def slot(self) -> int:
        return PRIMARY_SLOT + self.device_number

    @property
    def link(self) -> str:
        """The name in the guest, which udev takes from the PCI slot. It is also QEMU's id."""
        return f"ens{self.slot}"

    @property
    def tap(self) -> str:
        return f"tap{self.device_number}"

    @property
    def mac(self) -> str:
        return f"02:00:00:00:01:{self.device_number:02x}"

    @property
    def address(self) -> str:
        return f"192.0.2.{10 + self.device_number}"

    @property
    def ipv6_address(self) -> str:
        return f"2001:db8::{10 + self.device_number}"


CARDS = [Card(device_number) for device_number in range(4)]
PRIMARY = CARDS[0]
