"""Finds the scenarios: every public function that a file in scenarios/ defines."""

import importlib
import inspect
from collections.abc import Callable

from .paths import VM_DIR


def repeat(scenario: Callable[[], None]) -> Callable[[], None]:
    """Marks a scenario that makes another's assertions again, on another kernel or AMI. Only --all runs it."""
    scenario.is_repeat = True
    return scenario


def scenarios() -> dict[str, Callable[[], None]]:
    found = {}
    for file in sorted((VM_DIR / "scenarios").glob("[!_]*.py")):
        module = importlib.import_module(f"scenarios.{file.stem}")
        for name, value in vars(module).items():
            if inspect.isfunction(value) and value.__module__ == module.__name__ and name[0] != "_":
                if name in found:
                    raise ValueError(f"two scenarios are named {name}")
                found[name] = value
    return found
