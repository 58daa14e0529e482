"""Runs one scenario, inside the namespaces that the runner made for it."""

import os
import pkgutil
import subprocess
import sys
import traceback

from . import catalogue, network
from .paths import SCRATCH


def main(name: str) -> int:
    if os.getpid() != 1:
        sys.exit("this changes mounts and links, so start it only through tests/vm/run")
    _shield_host()
    network.start()
    try:
        (catalogue.scenarios().get(name) or pkgutil.resolve_name(name))()
    except Exception as error:
        _report(error)
        return 1
    return 0


def _shield_host() -> None:
    """Baking runs the product out here, where a fault must not reach this machine's files or systemd."""
    subprocess.run(["mount", "-t", "tmpfs", "scratch", SCRATCH], check=True)
    for directory in "/etc", "/usr":
        subprocess.run(["mount", "--rbind", "-o", "ro", directory, directory], check=True)


def _report(error: Exception) -> None:
    """Adds the scenario's variables, since a bare `assert` does not show the values it compared."""
    traceback.print_exception(error)
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_globals["__name__"].startswith("scenarios."):
            print(f"--- variables of {frame.f_code.co_name}", file=sys.stderr)
            for name, value in frame.f_locals.items():
                print(f"{name} = {value!r:.2000}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
