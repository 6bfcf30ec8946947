"""Rewriting the store's file, since DuckDB keeps the bytes of deleted rows even after VACUUM."""

from pathlib import Path

from flywheel.core.files import sync_folder
from flywheel.store.database import Store, connected_to_write


def rewrite(store: Store) -> None:
    """Writers wait throughout, and readers only while the files are swapped."""
    fresh = store.path.with_suffix(".rewritten")
    with store.without_writers():
        for leftover in fresh.parent.glob(f"{fresh.name}*"):
            leftover.unlink()
        with store.lock(), connected_to_write(store.path) as connection:
            connection.execute("CHECKPOINT")  # a killed writer's log must not outlive the file it belongs to
        _copy(store.path, fresh)
        with store.lock():
            fresh.replace(store.path)
            sync_folder(store.path.parent)


def _copy(source: Path, target: Path) -> None:
    quoted = str(source).replace("'", "''")
    with connected_to_write(target) as connection:
        connection.execute(f"SET temp_directory = '{quoted}.tmp'")  # the store's own, which is closed to others
        connection.execute(f"ATTACH '{quoted}' AS old (READ_ONLY)")
        connection.execute(f'COPY FROM DATABASE old TO "{target.stem}"')
