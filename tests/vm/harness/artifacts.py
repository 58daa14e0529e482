"""Builds what every scenario needs, or finds it in the cache."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from .paths import CACHE, CHECKOUT, VM_DIR


def prepare() -> dict[str, str]:
    """Returns the environment variables through which a scenario finds the results."""
    previous = subprocess.check_output([CHECKOUT / "scripts/build-previous"], text=True).strip()
    return {"PREJOIN_BINARY": str(_binary()), "PREJOIN_PREVIOUS": previous} | prepare_vm()


def prepare_vm() -> dict[str, str]:
    """All but prejoin itself."""
    subprocess.run([CHECKOUT / "scripts/need-packages", "clang", "dnsmasq-base", "iproute2", "libbpf-dev", "openssl", "rpm"], check=True)
    programs = {"KUBERNETES_BIN": str(_from_conda("kubernetes")), "TOFU": str(_from_conda("opentofu") / "tofu")}
    return programs | {"PREJOIN_VM_QEMU": str(_qemu()), "PREJOIN_VM_IMAGE": str(_image())}


def _from_conda(name: str) -> Path:
    return Path(subprocess.check_output([CHECKOUT / "scripts/need-conda", name], text=True).strip())


def _binary() -> Path:
    if given := os.environ.get("PREJOIN_BINARY"):
        return Path(given).resolve(strict=True)
    return Path(subprocess.check_output([CHECKOUT / "packaging/build-static", "x86_64"], text=True).strip())


def _qemu() -> Path:
    build = [VM_DIR / "ena-lab/build", CACHE / "ena-lab"]
    return Path(subprocess.check_output(build, text=True).strip())


def _image() -> Path:
    recipe = b"".join(file.read_bytes() for file in sorted((VM_DIR / "image").iterdir()))
    image = CACHE / f"image-{hashlib.sha256(recipe).hexdigest()[:16]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "image.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            _build_image(image)
    return image


def _build_image(image: Path) -> None:
    unfinished, log = CACHE / "image.unfinished", CACHE / "image.log"
    print(f"building the guest image, which takes a few minutes; see {log}", file=sys.stderr)
    shutil.rmtree(unfinished, ignore_errors=True)
    with open(log, "w") as output:
        build = subprocess.run([VM_DIR / "image/build", unfinished], stdout=output, stderr=output)
    if build.returncode != 0:
        print(*log.read_text().splitlines()[-40:], sep="\n", file=sys.stderr)
    build.check_returncode()
    unfinished.rename(image)
