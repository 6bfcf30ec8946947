"""`flywheel restore`: verify a backup, unpack it aside, and only then put it in the workspace's place."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import duckdb

from flywheel.erasure.requests import pending_count, request_erasure
from flywheel.erasure.stage import finish_erasures
from flywheel.errors import FlywheelError
from flywheel.files import sync_folder
from flywheel.keys import key_path, read_key
from flywheel.locks import locked
from flywheel.operations.archive import Archive, in_megabytes, opened_archive
from flywheel.operations.backup import RESTORING, SPOOL, STORE, erased_pseudonyms, scratch_folder
from flywheel.progress import progress, say
from flywheel.store.database import DUCKDB_CONFIG, Store
from flywheel.workspace import Workspace

# What the stages wrote goes even if the backup has none. Other files go only if the backup has them.
_STATE = (
    *(f"{STORE}.wal", "store.new*", "store.rewritten*", SPOOL, f"{SPOOL}-wal", f"{SPOOL}-shm", "argilla"),
    *("sets", "runs", "baselines", "flow_runs", "alerts.jsonl", "demo.json"),
)
_NOT_DATA = {"locks", "lost+found", RESTORING}
_SETTINGS = "flywheel.toml"


def check(path: Path, *, without_key: bool = False) -> None:
    with opened_archive(path) as archive:
        _verify(archive, without_key)
        say(f"{path} is whole: {_describe(archive)}.")


def restore(
    path: Path, home: Path, *, replace: bool = False, without_key: bool = False, erasures_from: Path | None = None
) -> None:
    with opened_archive(path) as archive:
        manifest = archive.manifest
        with _unused(home):
            _refuse_to_overwrite(home, path, replace)
        has_key = _verify(archive, without_key)
        erased = _erased_in(erasures_from, manifest.key_fingerprint) if erasures_from else set()
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _unused(home, "serve", "store-writer", "store"), scratch_folder(home / RESTORING) as unpacked:
            _refuse_to_overwrite(home, path, replace)
            erased |= _erased_in_replaced(home, manifest.key_fingerprint)
            _unpack(archive, unpacked)
            if since := erased.difference(manifest.erased):
                # Written down first, so that the restored workspace never exists without it.
                with Store(unpacked / STORE).writing() as connection:
                    request_erasure(connection, since, keep_out=True)
            _swap(unpacked, home)
            _place_settings(unpacked / _SETTINGS, home / _SETTINGS, replace)
        say(f"Restored {_describe(archive)}, to {home}.")
    # Even a workspace that was asked may be a new or older one, which never heard of an erasure.
    known = "unless the replaced workspace or --erasures-from knew of it"
    say(f"Anyone who was erased after that time is back, {known}. Repeat `flywheel erase` from your own record.")
    _finish_erasures(Workspace(home), has_key)


def _finish_erasures(workspace: Workspace, has_key: bool) -> None:
    """Those since the backup, and any that was asked for and not finished when the backup was taken."""
    with workspace.store.reading() as connection:
        if not pending_count(connection):
            return
    if has_key:
        say(f"Conversations erased again: {finish_erasures(workspace).conversations:,}.")
    else:
        say("Some erasures cannot be finished without the key, so those people are back too.")


def _describe(archive: Archive) -> str:
    manifest = archive.manifest
    return f"{manifest.steps:,} steps and {len(manifest.files):,} files, as of {manifest.created_at:%Y-%m-%d %H:%M} UTC"


def _verify(archive: Archive, without_key: bool) -> bool:
    """Says whether its key is at hand."""
    fingerprint = archive.manifest.key_fingerprint
    path = key_path(fingerprint)
    if has_key := path.is_file() and read_key(path).fingerprint == fingerprint:
        archive.verify_signature(read_key(path))
    elif without_key:
        say("Without the key, only checksums are verified, and the workspace cannot receive, review or erase.")
    else:
        raise FlywheelError(
            f"{path} is missing or is not the key of this backup (fingerprint {fingerprint}). A backup never holds "
            "its key. Put the key there, or set FLYWHEEL_KEY_FILE to where it is. If it is lost, add --without-key."
        )
    archive.verify_files()
    return has_key


def _refuse_to_overwrite(home: Path, backup: Path, replace: bool) -> None:
    if not home.exists() or {path.name for path in home.iterdir()} <= {*_NOT_DATA, _SETTINGS}:
        return
    if not any((home / name).exists() for name in (_SETTINGS, "key.fingerprint")):
        raise FlywheelError(f"{home} holds files, and is not a workspace. Set FLYWHEEL_HOME to a new or empty folder.")
    if not replace:
        raise FlywheelError(
            f"{home} is a workspace already. Set FLYWHEEL_HOME to a new folder, or add --replace to delete its data "
            f"and put that of {backup} in its place."
        )


@contextmanager
def _unused(home: Path, *also: str) -> Iterator[None]:
    """Hold every lock of the workspace, so that a command which starts now waits."""
    with ExitStack() as held:
        try:
            for lock in {*home.glob("locks/*"), *(home / "locks" / name for name in also)}:
                held.enter_context(locked(lock, wait=False))
            if (home / SPOOL).exists():  # an idle receiver holds only SQLite's own lock
                fcntl.lockf(held.enter_context((home / SPOOL).open("r+b")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FlywheelError(
                f"{home} is being served, or a command is using it. Stop that first, or restore to a new folder."
            ) from None
        yield


def _erased_in(source: Path, fingerprint: str) -> set[str]:
    """Pseudonyms mean the same only under the same key."""
    if source.is_file():
        with opened_archive(source) as later:
            if later.manifest.key_fingerprint == fingerprint:
                return set(later.manifest.erased)
    elif _has_store(source, fingerprint):
        with Store(source / STORE).reading() as connection:
            return set(erased_pseudonyms(connection))
    raise FlywheelError(f"{source} is not a workspace or a backup with this backup's key. Check --erasures-from.")


def _erased_in_replaced(home: Path, fingerprint: str) -> set[str]:
    if not _has_store(home, fingerprint):
        return set()
    try:
        # Not through Store, whose locks we hold.
        with duckdb.connect(home / STORE, read_only=True, config=DUCKDB_CONFIG) as connection:
            return set(erased_pseudonyms(connection))
    except duckdb.Error:
        say(f"{home / STORE} cannot be read, so its erasures cannot be repeated.")
        return set()


def _has_store(home: Path, fingerprint: str) -> bool:
    marker = home / "key.fingerprint"
    return (home / STORE).exists() and marker.exists() and marker.read_text().strip() == fingerprint


def _unpack(archive: Archive, folder: Path) -> None:
    size = archive.manifest.size
    if size > shutil.disk_usage(folder).free:
        raise FlywheelError(f"{folder.parent} needs {size / 2**20:,.0f} MB free for the backup. Nothing was changed.")
    with progress("Unpacking", "MB", total=round(size / 2**20)) as bar:
        for name in archive.manifest.files:
            path = folder / name
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
            with path.open("wb") as file:
                archive.extract(name, file, in_megabytes(bar.update))
                file.flush()
                os.fsync(file.fileno())


def _swap(unpacked: Path, home: Path) -> None:
    """Entry by entry, since the workspace may be a mounted volume. The store is never absent, for its erasures."""
    new = {path.name for path in unpacked.iterdir()} - {*_NOT_DATA, _SETTINGS}
    for path in [path for pattern in _STATE for path in home.glob(pattern)]:
        _remove(path)
    for name in sorted(new, key=lambda name: name != "key.fingerprint"):
        _merge(unpacked / name, home / name)
    sync_folder(home)


def _merge(new: Path, old: Path) -> None:
    """Files that only the old folder has stay. A link is replaced, so nothing outside the workspace is written."""
    if new.is_dir() and old.is_dir() and not old.is_symlink():
        for child in list(new.iterdir()):
            _merge(child, old / child.name)
        return
    if new.is_dir() or old.is_dir():
        _remove(old)
    new.replace(old)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _place_settings(restored: Path, present: Path, replace: bool) -> None:
    """Settings that were put in an empty folder on purpose stay, and so do those that are mounted there."""
    if replace or not present.exists():
        with suppress(OSError):
            restored.replace(present)
    if restored.exists() and present.read_bytes() != restored.read_bytes():
        say(f"{present} stays as it was. The backup's is {restored.replace(present.with_suffix('.restored.toml'))}.")
    sync_folder(present.parent)
