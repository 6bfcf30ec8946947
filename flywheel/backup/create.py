"""`flywheel backup`: the workspace at one moment, while everything goes on."""

import os
import shutil
import sqlite3
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

from flywheel.access.keys import key_path
from flywheel.access.protection import BACKING_UP, RECEIPTS, RESTORING
from flywheel.backup.archive import FORMAT, ArchiveWriter, Manifest, in_megabytes
from flywheel.backup.checking import ARGILLA, SPOOL, STORE, WAYS_BACK, damage_in_copies, damage_in_files
from flywheel.core.clock import now
from flywheel.core.errors import FlywheelError
from flywheel.core.files import sync_folder
from flywheel.core.locks import locked_in_turn
from flywheel.core.progress import progress, say
from flywheel.erasure.record import read_erasures, update_record
from flywheel.store.backups import lineage_of
from flywheel.store.counts import read_counts
from flywheel.store.damage import DamagedError, is_sqlite_damage, remember_damage
from flywheel.store.database import STORE_FORMAT
from flywheel.workspace import Workspace

# The databases are copied in their own ways. Anything not named here is the user's or a stage's, and is kept.
_NOT_AS_FILES = (
    *("store.duckdb*", "store.new*", "store.rewritten*", "spool.sqlite*", "argilla"),
    *("locks", "logs", "prefect", RESTORING, BACKING_UP, ".*.part", "*/.*.part"),
    *("__pycache__", "*/__pycache__"),
)
# These refer to each other and to the store. A project may keep large files of its own in runs/.
_WITH_THE_DATABASES = ("sets/*", "baselines/*", "runs/????????-??????-*.jsonl", "runs/*.partial", f"{RECEIPTS}/*")
_NOT_WRITTEN = "No backup was written, so keep the earlier ones."


def back_up(home: Path, path: Path) -> Manifest:
    if not (home / "flywheel.toml").exists():  # or a job in the wrong folder would back up nothing, night after night
        raise FlywheelError(f"{home} is not a workspace. Set FLYWHEEL_HOME to the one to back up.")
    workspace, path = Workspace(home), path.expanduser().resolve()
    if path.is_relative_to(workspace.home):
        raise FlywheelError(f"{path} is inside the workspace, and would be lost with it. Choose another place.")
    if path.exists():
        raise FlywheelError(f"{path} exists already. Name a new file.")
    key = workspace.key
    # Workspaces that share a key may back up into one folder at the same time.
    scratch = path.parent / f".flywheel-{key.pseudonym('backup', str(workspace.home))}"
    # The copies are in the workspace, so that nothing in the clear touches the backup's disk.
    with (
        workspace.exclusively("backup"),
        scratch_folder(scratch),
        scratch_folder(workspace.home / BACKING_UP) as copies,
    ):
        try:
            manifest = _copy_one_moment(workspace, copies)
        except DamagedError as error:
            raise FlywheelError(f"{error}\n{_NOT_WRITTEN}") from None
        _refuse_damaged_databases(workspace, copies)
        damaged_files = damage_in_files(copies, workspace.home)
        part = scratch / "backup.part"
        part.touch(mode=0o600)
        with part.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive, progress("Backing up", "MB") as bar:
                writer = ArchiveWriter(archive, key, in_megabytes(bar.update))
                for copy in sorted(filter(Path.is_file, copies.rglob("*"))):
                    writer.add(copy.relative_to(copies).as_posix(), copy)
                _add_files(workspace, writer, scratch)
                manifest.files = writer.files
                writer.seal(manifest)
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
        sync_folder(path.parent)
    update_record(workspace, is_backed_up=True)
    say(f"Backed up {manifest.steps:,} steps and {len(manifest.files):,} files to {path}.")
    say(f"THE KEY IS NOT IN THE BACKUP, and nothing else decrypts it. Keep a copy of {key_path(key.fingerprint)}")
    if damaged_files:  # no reason to leave the labels without a backup, but a script must not delete the last one
        raise FlywheelError(
            "\n".join(["keep the earlier backups, since this one holds damaged files.", *damaged_files])
        )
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


def _copy_one_moment(workspace: Workspace, copies: Path) -> Manifest:
    """Others wait only for this, and not for the backup's disk. It is a moment at which they might have been killed."""
    home = workspace.home
    with locked_in_turn(workspace.lock_path("sets")), workspace.exclusively("baselines"):
        # Between two batches, a span either waits in the spool or is in the store. The receiver carries on.
        with workspace.exclusively("drain"), workspace.store.frozen() as connection:
            created_at = now()
            steps = read_counts(connection)["steps"]
            lineage, erasures = lineage_of(connection), read_erasures(connection)
            for name in (SPOOL, ARGILLA):
                _copy_sqlite(home / name, copies / name, WAYS_BACK[name])
            for name in (STORE, f"{STORE}.wal"):  # a log is left only by a writer that was killed
                _copy_file(home / name, copies / name)
        # Runs twice, since one that ended meanwhile has changed its file's name.
        for folder in ("sets", "baselines", RECEIPTS, "runs", "runs"):
            for name, path in _files_in(home / folder, f"{folder}/", _never(workspace)):
                if _goes_with_the_databases(name) and not (copies / name).exists():
                    _copy_file(path, copies / name)
    return Manifest(
        format=FORMAT,
        store_format=STORE_FORMAT,
        created_at=created_at,
        key_fingerprint=workspace.key.fingerprint,
        steps=steps,
        home=home,
        lineage=lineage,
        **dict(erasures),
        files={},
    )


def _refuse_damaged_databases(workspace: Workspace, copies: Path) -> None:
    damage = damage_in_copies(copies, f"{workspace.home}/")
    remember_damage(workspace.store.path, damage.get(STORE))
    if damage:
        found = (f"{words} {WAYS_BACK[name]}" for name, words in damage.items())
        raise FlywheelError("\n".join([*found, _NOT_WRITTEN]))


def _copy_file(path: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        shutil.copyfile(path, copy)
    except FileNotFoundError:
        pass
    except OSError as error:
        raise _not_copied(path, error.strerror) from None


def _copy_sqlite(path: Path, copy: Path, way_back: str) -> None:
    """In one read transaction, which sees the write-ahead log too."""
    if not path.exists():
        return
    copy.parent.mkdir(exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60)) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
    except sqlite3.DatabaseError as error:
        if is_sqlite_damage(error):
            raise DamagedError(f"{path} is damaged: {error}.", way_back) from None
        raise _not_copied(path, error) from None


def _not_copied(path: Path, cause: object) -> FlywheelError:
    return FlywheelError(
        f"{path} could not be copied: {cause}. Check the workspace's disk, which needs room for a copy of its data."
    )


def _add_files(workspace: Workspace, writer: ArchiveWriter, scratch: Path) -> None:
    for name, path in _files_in(workspace.home, "", _never(workspace) | {scratch}):
        if not _goes_with_the_databases(name):
            with suppress(FileNotFoundError):
                writer.add(name, path)


def _goes_with_the_databases(name: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in _WITH_THE_DATABASES)


def _never(workspace: Workspace) -> set[Path]:
    return {key_path(workspace.key.fingerprint).resolve(), workspace.home}


def _files_in(folder: Path, prefix: str, never: set[Path]) -> Iterator[tuple[str, Path]]:
    """Links are followed, since rules and prompts often live in a repository."""
    never = never | {folder.resolve()}
    for path in sorted(folder.iterdir() if folder.is_dir() else ()):
        name = prefix + path.name
        if any(fnmatch(name, pattern) for pattern in _NOT_AS_FILES) or not path.exists() or path.resolve() in never:
            continue
        if path.is_dir():
            yield from _files_in(path, f"{name}/", never)
        elif path.is_file():
            yield name, path
