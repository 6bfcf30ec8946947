"""The state of each part of `flywheel serve`, kept in the workspace for any process to read."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import TypeAdapter

from flywheel.core.files import write_atomically
from flywheel.core.locks import locked
from flywheel.workspace import Workspace


@dataclass(frozen=True)
class PartState:
    is_up: bool
    restarts: int
    hangs: int = 0
    last_hang: datetime | None = None


_STATES = TypeAdapter(dict[str, PartState])


def part_states(workspace: Workspace) -> dict[str, PartState]:
    """Empty unless the workspace is being served."""
    with suppress(BlockingIOError), locked(parts_lock(workspace), shared=True, wait=False):
        return {}
    try:
        return _STATES.validate_json(_path(workspace).read_bytes())
    except FileNotFoundError:
        return {}


def write_part_states(workspace: Workspace, states: dict[str, PartState]) -> None:
    write_atomically(_path(workspace), _STATES.dump_json(states))


def parts_lock(workspace: Workspace) -> Path:
    """Held until the supervisor and all its parts are gone."""
    return workspace.home / "locks" / "parts"


def _path(workspace: Workspace) -> Path:
    return workspace.home / "logs" / "parts.json"
