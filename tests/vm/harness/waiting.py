"""Deadlines, in seconds. They are generous because emulation on a loaded machine is many times slower."""

import time
from collections.abc import Callable

TIMEOUT = 120
BOOT_TIMEOUT = 420


def wait_until(condition: Callable[[], object], what: str, timeout: float = TIMEOUT) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:.0f} s for {what}")
        time.sleep(0.5)
