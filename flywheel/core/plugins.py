"""Connectors, found through entry points. Ours register just as a third party's do."""

from functools import cache
from importlib.metadata import entry_points
from typing import Any

from flywheel.core.errors import FlywheelError


def names_in(group: str) -> list[str]:
    return sorted(entry_points(group=f"flywheel.{group}").names)


def load_named(group: str, name: str) -> Any:
    found = entry_points(group=f"flywheel.{group}")
    if name not in found.names:
        raise FlywheelError(
            f"'{name}' is not among the installed {group}. Use one of: {', '.join(sorted(found.names))}."
        )
    try:
        return found[name].load()
    except ModuleNotFoundError as error:
        if not found[name].module.startswith("flywheel."):
            raise
        raise FlywheelError(
            f"{group} '{name}' needs the package {error.name}, which the server extra installs. "
            'In a checkout of Flywheel, run: pip install ".[server]"'
        ) from None


@cache
def load_all(group: str) -> tuple[Any, ...]:
    """Every connector of a group, third parties' first. An entry point names one connector or a tuple of them."""
    entries = sorted(entry_points(group=f"flywheel.{group}"), key=lambda entry: (entry.name == "builtin", entry.name))
    loaded = [entry.load() for entry in entries]
    return tuple(connector for item in loaded for connector in (item if isinstance(item, tuple) else [item]))
