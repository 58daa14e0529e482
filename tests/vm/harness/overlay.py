"""Our files, as an archive that the initrd unpacks over the base image before the first boot."""

import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

from . import xdp
from .card import PRIMARY
from .paths import VM_DIR
from .waiting import TIMEOUT

SEED = "/var/lib/cloud/seed/nocloud"
META_DATA = {
    "instance-id": "i-0123456789abcdef0",
    "local-hostname": f"ip-{PRIMARY.address.replace('.', '-')}",
    "mac": PRIMARY.mac,
}


def build(directory: Path, *, layers: list[str], user_data: str | bytes, files: dict[str, str | bytes], bake: str) -> Path:
    root = directory / "root"
    for layer in "common", *layers:
        shutil.copytree(VM_DIR / "guest" / layer, root, symlinks=True, dirs_exist_ok=True)
    generated = {
        f"{SEED}/user-data": user_data,
        f"{SEED}/meta-data": json.dumps(META_DATA),
        xdp.GUEST_PATH: xdp.pass_program(),
    }
    for path, content in (generated | files).items():
        _write(root / path.lstrip("/"), content.encode() if isinstance(content, str) else content)
    if bake:
        environment = os.environ | {"ROOT": str(root)}
        subprocess.run(["bash", "-euo", "pipefail", "-c", bake], env=environment, stdout=subprocess.DEVNULL, timeout=TIMEOUT, check=True)

    archive = directory / "overlay.tar"
    with tarfile.open(archive, "w") as tar:
        tar.add(root, ".", filter=_owned_by_root)
    return archive


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    file.chmod(0o755 if content.startswith(b"#!") else 0o644)


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    return member
