"""`flywheel backup`: the workspace at one moment, while everything goes on."""

import os
import shutil
import sqlite3
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

from flywheel.access.keys import key_path
from flywheel.access.protection import BACKING_UP, RESTORING
from flywheel.backup.archive import FORMAT, ArchiveWriter, Manifest, in_megabytes
from flywheel.core.clock import now
from flywheel.core.errors import FlywheelError
from flywheel.core.files import sync_folder
from flywheel.core.locks import locked
from flywheel.core.progress import progress, say
from flywheel.erasure.record import read_erasures, update_record
from flywheel.store.backups import lineage_of
from flywheel.store.counts import read_counts
from flywheel.store.database import STORE_FORMAT
from flywheel.workspace import Workspace

STORE, SPOOL, ARGILLA = "store.duckdb", "spool.sqlite", "argilla/argilla.db"

# The databases are copied in their own ways. Anything not named here is the user's or a stage's, and is kept.
_NOT_AS_FILES = (
    *("store.duckdb*", "store.new*", "store.rewritten*", "spool.sqlite*", "argilla"),
    *("locks", "logs", "prefect", RESTORING, BACKING_UP, ".*.part", "*/.*.part"),
    *("__pycache__", "*/__pycache__"),
)
# In the order in which the stages themselves take them. Each keeps two places in step: an erasure all of them,
# review the store and Argilla, and the others a set's or a baseline's files.
_STAGES = {"erasure": "an erasure", "review": "a push or pull", "sets": "a set version", "baselines": "a baseline"}


def back_up(home: Path, path: Path) -> Manifest:
    if not (home / "flywheel.toml").exists():  # or a job in the wrong folder would back up nothing, night after night
        raise FlywheelError(f"{home} is not a workspace. Set FLYWHEEL_HOME to the one to back up.")
    workspace, path = Workspace(home), path.expanduser().resolve()
    if path.is_relative_to(workspace.home):
        raise FlywheelError(f"{path} is inside the workspace, and would be lost with it. Choose another place.")
    if path.exists():
        raise FlywheelError(f"{path} exists already. Name a new file.")
    key = workspace.key
    with workspace.store.reading():  # makes or migrates it
        pass
    # Workspaces that share a key may back up into one folder at the same time.
    scratch = path.parent / f".flywheel-{key.pseudonym('backup', str(workspace.home))}"
    with workspace.exclusively("backup"), scratch_folder(scratch):
        part = scratch / "backup.part"
        part.touch(mode=0o600)
        with part.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive, progress("Backing up", "MB") as bar:
                writer = ArchiveWriter(archive, key, in_megabytes(bar.update))
                manifest = _write_workspace(workspace, writer, scratch)
                writer.seal(manifest)
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
        sync_folder(path.parent)
    update_record(workspace, is_backed_up=True)
    say(f"Backed up {manifest.steps:,} steps and {len(manifest.files):,} files to {path}.")
    say(f"THE KEY IS NOT IN THE BACKUP, and nothing else decrypts it. Keep a copy of {key_path(key.fingerprint)}")
    return manifest


@contextmanager
def scratch_folder(folder: Path) -> Iterator[Path]:
    """Its name is always the same, so what a killed command left is deleted by the next."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700, parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _write_workspace(workspace: Workspace, writer: ArchiveWriter, scratch: Path) -> Manifest:
    home = workspace.home
    with ExitStack() as stages:
        for stage, words in _STAGES.items():
            stages.enter_context(_waiting_for(workspace, stage, words))
        # In the workspace, so that nothing in the clear touches the backup's disk.
        copies = stages.enter_context(scratch_folder(home / BACKING_UP))
        # Between two batches, a span either waits in the spool or is in the store. The receiver carries on.
        with _waiting_for(workspace, "drain", "a batch of ingest"), workspace.store.without_writers():
            created_at = now()
            databases = {name: _copy_sqlite(home / name, copies) for name in (SPOOL, ARGILLA)}
            with workspace.store.reading() as connection:
                steps = read_counts(connection)["steps"]
                lineage, erasures = lineage_of(connection), read_erasures(connection)
            for name in (STORE, f"{STORE}.wal"):  # a log is left only by a writer that was killed
                if (home / name).exists():
                    writer.add(name, home / name)
        _add_files(workspace, writer, scratch)
        _add_files(workspace, writer, scratch)  # a run that ended meanwhile has changed its file's name
        for name, copy in databases.items():
            if copy:
                writer.add(name, copy)
    return Manifest(
        format=FORMAT,
        store_format=STORE_FORMAT,
        created_at=created_at,
        key_fingerprint=workspace.key.fingerprint,
        steps=steps,
        home=home,
        lineage=lineage,
        **dict(erasures),
        files=writer.files,
    )


@contextmanager
def _waiting_for(workspace: Workspace, stage: str, words: str) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(workspace.home / "locks" / stage, wait=False))
        except BlockingIOError:
            say(f"Waiting for {words} to be finished.")
            stack.enter_context(workspace.exclusively(stage))
        yield


def _copy_sqlite(path: Path, scratch: Path) -> Path | None:
    """In one read transaction, which sees the write-ahead log too."""
    if not path.exists():
        return None
    copy = scratch / path.name
    try:
        with closing(sqlite3.connect(path, timeout=60)) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
    except sqlite3.DatabaseError as error:
        raise FlywheelError(
            f"{path} could not be copied: {error}. Check the disk, and free some space on it."
        ) from None
    return copy


def _add_files(workspace: Workspace, writer: ArchiveWriter, scratch: Path) -> None:
    never = {key_path(workspace.key.fingerprint).resolve(), scratch}
    for name, path in _files_in(workspace.home, "", never):
        if name not in writer.files:
            with suppress(FileNotFoundError):
                writer.add(name, path)


def _files_in(folder: Path, prefix: str, never: set[Path]) -> Iterator[tuple[str, Path]]:
    """Links are followed, since rules and prompts often live in a repository."""
    never = never | {folder.resolve()}
    for path in sorted(folder.iterdir()):
        name = prefix + path.name
        if any(fnmatch(name, pattern) for pattern in _NOT_AS_FILES) or not path.exists() or path.resolve() in never:
            continue
        if path.is_dir():
            yield from _files_in(path, f"{name}/", never)
        elif path.is_file():
            yield name, path
