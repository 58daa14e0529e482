"""File helpers of the nodeadm stand-in."""

import json
from pathlib import Path

# cloud-init's NoCloud seed takes the place of IMDS.
SEED = Path("/var/lib/cloud/seed/nocloud")


def user_data() -> bytes:
    return (SEED / "user-data").read_bytes()


def meta_data() -> dict:
    return json.loads((SEED / "meta-data").read_text())


def write(path: str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
