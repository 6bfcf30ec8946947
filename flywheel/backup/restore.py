"""`flywheel restore`: verify a backup, unpack it aside, and only then put it in the workspace's place."""

import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from flywheel.access.protection import DIGEST, GITIGNORE, RESTORING, SPILL, protect
from flywheel.backup.archive import Archive, in_megabytes, opened_archive
from flywheel.backup.checking import ARGILLA, SPOOL, STORE, damage_in_copies, damage_in_files
from flywheel.backup.create import scratch_folder
from flywheel.backup.later_erasures import LaterErasures
from flywheel.core.errors import FlywheelError
from flywheel.core.files import sync_folder
from flywheel.core.locks import locked
from flywheel.core.progress import progress, say
from flywheel.erasure import stage
from flywheel.erasure.record import request_again
from flywheel.store.damage import remember_damage
from flywheel.store.database import Store
from flywheel.store.erasures import pending_count
from flywheel.workspace import Workspace

# What the stages wrote goes even if the backup has none. Other files go only if the backup has them.
# A project may have a `runs` or `sets` folder too, so these name files, and never a whole folder of that kind.
_STATE = (
    *(
        f"{STORE}.wal",
        f"{STORE}.damaged",
        "store.new",
        "store.new.wal",
        "store.rewritten*",
        SPOOL,
        f"{SPOOL}-wal",
        f"{SPOOL}-shm",
    ),
    *(f"{ARGILLA}*", "argilla/server.log", "argilla/url", "argilla/scratch"),
    *(f"sets/cases/{DIGEST}.json", f"sets/tools/{DIGEST}.json", f"sets/versions/{'[0-9a-f]' * 12}.json"),
    *(f"runs/{DIGEST}.partial", "sets/**/.*.part", "runs/.*.part", "baselines/.*.part"),
    *("flow_runs/*.json", "alerts.jsonl", "demo.json"),
)
# A project's files may have these names as well. Ours begin with their format version.
_VERSIONED_STATE = ("sets/current.json", "sets/training.json", "sets/exports.json", "runs/*.jsonl", "baselines/*.jsonl")
_FORMAT_VERSION = re.compile(rb'{\s*"format":\s*\d')
_NOT_DATA = {"locks", "lost+found", RESTORING, SPILL}
_SETTINGS = "flywheel.toml"


def check(path: Path, *, without_key: bool = False) -> None:
    with opened_archive(path) as archive:
        _verify(archive, without_key)
        with tempfile.TemporaryDirectory() as folder:
            _unpack(archive, Path(folder))
            damage = [*damage_in_copies(Path(folder), "its ").values(), *damage_in_files(Path(folder), Path())]
        if damage:
            raise FlywheelError(
                "\n".join([f"{path} was made from a damaged workspace. Use an earlier backup.", *damage])
            )
        say(f"{path} is whole: {_describe(archive)}.")


def restore(
    path: Path,
    home: Path,
    *,
    replace: bool = False,
    without_key: bool = False,
    erasures_from: Path | None = None,
    erase_users: Sequence[str] = (),
    erase_conversations: Sequence[str] = (),
    no_later_erasures: bool = False,
) -> None:
    with opened_archive(path) as archive:
        with _unused(home):
            _refuse_to_overwrite(home, path, replace)
        is_typed = bool(erase_users or erase_conversations)
        _verify(archive, without_key and not is_typed)
        later = _later_erasures(archive, home, erasures_from)
        if not (later.are_known or is_typed or no_later_erasures):
            raise FlywheelError(
                f"who was erased or refused consent after {later.known_until:%Y-%m-%d %H:%M} UTC is not known here, "
                "and they would be back. Nothing was changed. Add one of these:\n"
                f"  --erasures-from PATH   the old workspace, its last backup, or {later.record_path.name} from beside "
                "its key\n"
                "  --erase-user ID        for each of them, or --erase-conversation ID\n"
                "  --no-later-erasures    if there was nobody"
            )
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _unused(home, "serve", "store-writer", "store"), scratch_folder(home / RESTORING) as unpacked:
            _refuse_to_overwrite(home, path, replace)
            later.add_workspace(home, is_replaced=True)  # again, since it was free meanwhile
            has_own_gitignore = (home / GITIGNORE).exists()
            protect(home)
            _unpack(archive, unpacked)
            damage = damage_in_copies(unpacked, "its ")
            if damage and (home / STORE).exists():
                raise FlywheelError(
                    f"{path} was made from a damaged workspace: {' '.join(damage.values())} Nothing was changed. Use "
                    "an earlier backup, or restore this one to a new folder to save what can be read."
                )
            # Written down first, so that the restored workspace never exists without them.
            if later.found:
                with Store(unpacked / STORE).writing() as connection:
                    request_again(connection, later.found)
            if later.found.erased and archive.key:
                stage.search_again(Workspace(unpacked), later.found.erased)
            if is_typed:
                stage.request(Workspace(unpacked), users=erase_users, conversations=erase_conversations, force=True)
            if not archive.key:
                _drop_what_needs_the_key(unpacked)
            if has_own_gitignore:
                _remove(unpacked / GITIGNORE)
            _swap(unpacked, home)
            _place_settings(unpacked / _SETTINGS, home / _SETTINGS, replace)
        say(f"Restored {_describe(archive)}, to {home}.")
    if damage:
        remember_damage(home / STORE, damage.get(STORE, "").replace("its ", f"{home}/", 1))
        raise FlywheelError(
            f"{path} was made from a damaged workspace: {' '.join(damage.values())} Use an earlier one."
        )
    _finish_erasures(Workspace(home), has_key=bool(archive.key))


def _later_erasures(archive: Archive, home: Path, named: Path | None) -> LaterErasures:
    later = LaterErasures(archive)
    if named:
        later.add_named(named)
    with _unused(home):
        later.add_workspace(home, is_replaced=True)
    if archive.manifest.home:
        later.add_workspace(archive.manifest.home, is_replaced=False)
    later.add_waiting_refusals()
    return later


def _drop_what_needs_the_key(unpacked: Path) -> None:
    """Without the key, nobody can be erased from the spool or from Argilla, and neither can be used."""
    with Store(unpacked / STORE).reading() as connection:
        if pending_count(connection):
            say("The spool and Argilla's data stay in the backup, since they may hold people who were erased.")
            _remove(unpacked / SPOOL)
            _remove(unpacked / "argilla")


def _finish_erasures(workspace: Workspace, *, has_key: bool) -> None:
    """Those since the backup, any that was not finished when it was taken, and those that retention has made since."""
    try:
        receipt = stage.apply_retention(workspace, for_a_person=True)
    except FlywheelError as error:
        if has_key:
            raise
        say(f"Some erasures wait for the key: {error}")
    else:
        if receipt.conversations or receipt.cases:
            say(f"Erased again: {receipt.conversations:,} conversations and {receipt.cases:,} cases.")


def _describe(archive: Archive) -> str:
    manifest = archive.manifest
    return f"{manifest.steps:,} steps and {len(manifest.files):,} files, as of {manifest.created_at:%Y-%m-%d %H:%M} UTC"


def _verify(archive: Archive, without_key: bool) -> None:
    if without_key and not archive.key:
        say("Without the key, only checksums are verified, and the workspace cannot receive or review.")
    else:
        archive.require_key()
    archive.verify_files()


def _refuse_to_overwrite(home: Path, backup: Path, replace: bool) -> None:
    if not home.exists() or {path.name for path in home.iterdir()} <= {*_NOT_DATA, _SETTINGS, GITIGNORE}:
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
    for path in _state_in(home):
        _remove(path)
    for name in sorted(new, key=lambda name: name != "key.fingerprint"):
        _merge(unpacked / name, home / name)
    sync_folder(home)


def _state_in(home: Path) -> set[Path]:
    """Where a link leads to a file, it is the link that goes, so that nothing outside the workspace is deleted."""
    paths = [path for pattern in _STATE for path in home.glob(pattern)]
    paths += [path for pattern in _VERSIONED_STATE for path in home.glob(pattern) if _is_versioned(path)]
    state = set()
    for path in paths:
        folders = [home / folder for folder in reversed(path.relative_to(home).parents[:-1])]
        state.add(next(filter(Path.is_symlink, folders), path))
    return state


def _is_versioned(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return bool(_FORMAT_VERSION.match(file.read(32)))
    return False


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
