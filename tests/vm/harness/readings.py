"""What the guest reports, as values."""

import json
import re
from dataclasses import dataclass

XDP_MODES = {1: "native", 2: "generic", 3: "offload", 4: "multiple"}


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str

    def json(self):
        return json.loads(self.stdout)


@dataclass(frozen=True)
class Link:
    name: str
    mac: str
    up: bool
    mtu: int
    combined: int | None
    addresses: list[str]
    """IPv4 only."""
    carrier_changes: int
    xdp: str | None

    @classmethod
    def parse(cls, line: str) -> "Link":
        """Takes a line of the guest's read-links."""
        reading = json.loads(line)
        [link], [addresses] = reading["link"], reading["addresses"]
        combined = re.search(r"Current hardware settings:.*Combined: +(\d+)", reading["channels"])
        return cls(
            name=link["ifname"],
            mac=link["address"],
            up="UP" in link["flags"],
            mtu=link["mtu"],
            combined=int(combined[1]) if combined else None,
            addresses=[address["local"] for address in addresses["addr_info"] if (address["family"], address["scope"]) == ("inet", "global")],
            carrier_changes=link["stats64"]["tx"]["carrier_changes"],
            xdp=XDP_MODES[link["xdp"]["mode"]] if "xdp" in link else None,
        )


@dataclass(frozen=True)
class KubeletStart:
    monotonic: int
    """Microseconds, as in systemd's ...TimestampMonotonic properties."""
    links: dict[str, Link]

    @classmethod
    def parse(cls, record: str) -> "KubeletStart":
        monotonic, *lines = record.splitlines()
        return cls(int(monotonic), {link.name: link for link in map(Link.parse, lines)})
