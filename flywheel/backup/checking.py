"""Reading all of a workspace's data, or of a copy, to find damage. Each finding is a sentence."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from flywheel.core.errors import FlywheelError
from flywheel.core.locks import locked
from flywheel.core.progress import progress
from flywheel.regression.runs import read_run
from flywheel.regression.sets import CaseFiles, read_manifest
from flywheel.store.damage import SPOOL_WAY_BACK, WAY_BACK, remember_damage
from flywheel.store.integrity import damage_in_sqlite, damage_in_store, damage_in_store_file
from flywheel.workspace import Workspace

STORE, SPOOL, ARGILLA = "store.duckdb", "spool.sqlite", "argilla/argilla.db"
WAYS_BACK = {
    STORE: WAY_BACK,
    SPOOL: SPOOL_WAY_BACK,
    ARGILLA: "Check the disk, try `flywheel review pull`, stop `flywheel serve`, and move argilla/argilla.db* out of "
    "the workspace. The next push sends the open records again. That loses annotators' accounts, and the answers that "
    "were not pulled.",
}
_MOST_FILES_NAMED = 20


def damage_in_databases(workspace: Workspace) -> list[str]:
    """With the way back. It is safe while serving."""
    found = {STORE: damage_in_store(workspace.store)}
    remember_damage(workspace.store.path, found[STORE])
    for name in (SPOOL, ARGILLA):
        found[name] = damage_in_sqlite(workspace.home / name, str(workspace.home / name))
    return [f"{damage} {WAYS_BACK[name]}" for name, damage in found.items() if damage]


def damage_in_copies(folder: Path, prefix: str) -> dict[str, str]:
    """By database. `prefix` goes before its name."""
    checks = {STORE: damage_in_store_file, SPOOL: damage_in_sqlite, ARGILLA: damage_in_sqlite}
    return {name: damage for name, check in checks.items() if (damage := check(folder / name, prefix + name))}


def damage_in_own_files(workspace: Workspace) -> list[str]:
    with locked(workspace.lock_path("runs"), shared=True):  # an erasure deletes cases under it
        return damage_in_files(workspace.home, workspace.home)


def damage_in_files(folder: Path, shown_as: Path) -> list[str]:
    """In sets, finished runs and baselines."""
    found: dict[str, None] = {}
    for read in progress("Checking sets and runs", "files", list(_readers(folder))):
        try:
            read()
        except FlywheelError as error:
            found[str(error).replace(str(folder), str(shown_as))] = None
    more = len(found) - _MOST_FILES_NAMED
    return [*list(found)[:_MOST_FILES_NAMED], *[f"And {more:,} more."] * (more > 0)]


def _readers(folder: Path) -> Iterator[Callable[[], object]]:
    """A project may keep files of its own in these folders, so only names like ours count."""
    files, cases = CaseFiles(folder / "sets"), set()
    for path in sorted(folder.glob(f"sets/versions/{'[0-9a-f]' * 12}.json")):
        yield partial(read_manifest, path)
        with suppress(FlywheelError):
            cases |= {entry.hash for entry in read_manifest(path).live}
    yield from (partial(files.read, name) for name in sorted(cases))
    for path in sorted(folder.glob("runs/????????-??????-*.jsonl")):
        yield partial(read_run, path)
    for path in sorted(folder.glob("baselines/*.jsonl")):
        with path.open("rb") as file:
            if file.read(10) == b'{"format":':
                yield partial(read_run, path)
