"""Boots scenarios in QEMU, two at a time."""

import argparse
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass

from . import artifacts, catalogue

AT_ONCE = 2
SCENARIO_TIMEOUT = 1200

# The scenario is process 1 of its own namespace, so the kernel ends QEMU and the servers with it.
# It ends in turn with this process, however that dies.
ISOLATE = "setpriv --pdeathsig KILL unshare --net --mount --pid --mount-proc --kill-child".split()


@dataclass(frozen=True)
class Outcome:
    name: str
    passed: bool
    seconds: float
    output: str


def main() -> int:
    known = catalogue.scenarios()
    parser = argparse.ArgumentParser(prog="tests/vm/run", description=__doc__)
    parser.add_argument("--list", action="store_true", help="print the scenarios' names")
    parser.add_argument("--prepare", action="store_true", help="only build QEMU and the guest image")
    parser.add_argument("--all", action="store_true", help="also run the repeats on another kernel or AMI")
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every scenario but the repeats")
    arguments = parser.parse_args()

    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"no scenario is named {', '.join(unknown)}; see --list")
    names = arguments.names or [name for name in known if arguments.all or not hasattr(known[name], "is_repeat")]
    if arguments.list:
        print(*names, sep="\n")
        return 0
    if os.geteuid() != 0:
        parser.error("needs root, for namespaces and tap devices")

    try:
        if arguments.prepare:
            artifacts.prepare_vm()
            return 0
        environment = os.environ | artifacts.prepare()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot prepare the run: {error}")
    failed = run_all(names, environment)
    print(f"{len(names) - failed} passed, {failed} failed")
    return 1 if failed else 0


def run_all(names: list[str], environment: dict[str, str]) -> int:
    """Reports each outcome as it comes, and returns the number of failures."""
    pool = ThreadPoolExecutor(AT_ONCE)
    failed = 0
    for future in as_completed([pool.submit(run_one, name, environment) for name in names]):
        outcome = future.result()
        failed += not outcome.passed
        print(f"{'ok' if outcome.passed else 'FAILED':6} {outcome.seconds:4.0f} s  {outcome.name}")
        print(outcome.output, end="", flush=True)
    return failed


def run_one(name: str, environment: dict[str, str]) -> Outcome:
    """`name` is a scenario's, or any MODULE:FUNCTION."""
    started = time.monotonic()
    with subprocess.Popen(
        [*ISOLATE, sys.executable, "-BPu", "-m", "harness.sandbox", name],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as scenario:
        try:
            output = scenario.communicate(timeout=SCENARIO_TIMEOUT)[0]
        except subprocess.TimeoutExpired:
            scenario.kill()
            output = f"{scenario.communicate()[0]}killed after {SCENARIO_TIMEOUT} s\n"
    return Outcome(name, scenario.returncode == 0, time.monotonic() - started, output)


if __name__ == "__main__":
    # Python's own handler would wait for every queued scenario.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(main())
