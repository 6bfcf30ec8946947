"""Rewriting the store's file, since DuckDB keeps the bytes of deleted rows even after VACUUM."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flywheel.core.files import sync_folder
from flywheel.store.damage import naming_damage, remember_damage
from flywheel.store.database import Store, connected_to_write
from flywheel.store.other_programs import once_free


def rewrite(store: Store) -> None:
    """Writers wait throughout, and readers only while the files are swapped."""
    fresh = store.path.with_suffix(".rewritten")
    with once_free(store.path, lambda: _checkpointed(store)):
        for leftover in fresh.parent.glob(f"{fresh.name}*"):
            leftover.unlink()
        _copy(store.path, fresh)
        with store.lock():
            fresh.replace(store.path)
            sync_folder(store.path.parent)
    remember_damage(store.path, None)  # every table was read


@contextmanager
def _checkpointed(store: Store) -> Iterator[None]:
    with store.without_writers():
        with store.lock(), connected_to_write(store.path) as connection:
            connection.execute("CHECKPOINT")  # a killed writer's log must not outlive the file it belongs to
        yield


def _copy(source: Path, target: Path) -> None:
    quoted = str(source).replace("'", "''")
    with connected_to_write(target) as connection, naming_damage(source):
        connection.execute(f"SET temp_directory = '{quoted}.tmp'")  # the store's own, which is closed to others
        connection.execute(f"ATTACH '{quoted}' AS old (READ_ONLY)")
        connection.execute(f'COPY FROM DATABASE old TO "{target.stem}"')
