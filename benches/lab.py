"""A private network and mount namespace to measure in."""

import multiprocessing
import os
import subprocess
import sys
from ctypes import CDLL, get_errno

BINARY = os.environ["PREJOIN_BINARY"]
CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000


def isolated(function, *arguments) -> None:
    """Runs it in a child that has a /run, a /sys and links of its own."""

    def child():
        if CDLL(None, use_errno=True).unshare(CLONE_NEWNS | CLONE_NEWNET) != 0:
            raise OSError(get_errno(), "cannot make namespaces")
        sh("mount --make-rprivate /; mount -t tmpfs tmpfs /run; mount -t sysfs sysfs /sys")
        function(*arguments)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    if process.exitcode != 0:
        sys.exit(1)


def sh(script: str) -> str:
    return subprocess.check_output(["sh", "-ec", script], text=True)


def ip(lines, *options: str) -> None:
    subprocess.run(["ip", *options, "-batch", "-"], input="\n".join(lines), text=True, check=True)


def row(*cells) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells) -> None:
    row(*cells)
    print("|---" * len(cells) + "|", flush=True)
