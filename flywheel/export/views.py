"""The documented views, over a private copy of the store, so that no query or reader can hold up ingest."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from flywheel.core.errors import FlywheelError
from flywheel.core.progress import progress
from flywheel.regression.baseline import list_baselines
from flywheel.regression.runs import list_runs
from flywheel.store.database import DUCKDB_CONFIG, Connection
from flywheel.workspace import Workspace

VIEWS = ("steps", "conversations", "replies", "messages", "calls", "findings", "labels", "clusters", "picks", "runs")


@contextmanager
def opened_views(workspace: Workspace) -> Iterator[Connection]:
    # What DuckDB spilled to disk would be a copy of trace text that erasure does not know of.
    with duckdb.connect(config=DUCKDB_CONFIG | {"temp_directory": ""}) as connection:
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        _attach_copy(workspace, connection)
        connection.execute(Path(__file__).with_suffix(".sql").read_text())
        baselines = {header.id for header in list_baselines(workspace)}
        if runs := [(header.model_dump_json(), header.id in baselines) for header in list_runs(workspace)]:
            connection.executemany("INSERT INTO files.run_headers VALUES (?, ?)", runs)
        yield connection


def _attach_copy(workspace: Workspace, connection: Connection) -> None:
    """The copy loses its name once it is open, so it is gone when this process is, however that ends."""
    store = workspace.store
    with store.reading():  # makes or migrates it
        pass
    # Should we be killed while copying, the next erasure deletes whatever has a name like its own rewrite's.
    copy = store.path.with_suffix(".rewritten-for-sql")
    log, copied_log = Path(f"{store.path}.wal"), Path(f"{copy}.wal")
    with store.without_writers():
        try:
            copied_log.unlink(missing_ok=True)
            copy.touch(mode=0o600)
            shutil.copyfile(store.path, copy)
            if log.exists():  # of a writer that was killed
                copied_log.touch(mode=0o600)
                shutil.copyfile(log, copied_log)
            quoted = str(copy).replace("'", "''")
            connection.execute(f"ATTACH '{quoted}' AS store (READ_ONLY)")
        finally:
            copy.unlink(missing_ok=True)
            copied_log.unlink(missing_ok=True)


def export_parquet(workspace: Workspace, folder: Path) -> dict[str, int]:
    """Write each view to FOLDER/NAME.parquet, and count its rows. An earlier export there is replaced."""
    folder = folder.expanduser().resolve()
    if folder.is_relative_to(workspace.home):
        raise FlywheelError(f"{folder} is inside the workspace, where erasure would miss it. Choose another folder.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    parts = {view: folder / f".{view}.part" for view in VIEWS}
    rows = {}
    try:
        with opened_views(workspace) as connection:
            for view, part in progress("Exporting", "views", parts.items()):
                part.touch(mode=0o600)
                copy = f"COPY {view} TO ? (FORMAT parquet, COMPRESSION zstd, USE_TMP_FILE false)"
                [(rows[view],)] = connection.execute(copy, [str(part)]).fetchall()
        for view, part in parts.items():
            part.replace(folder / f"{view}.parquet")
    except (duckdb.IOException, duckdb.OutOfMemoryException):
        raise FlywheelError(f"{folder}: the export ran out of disk or memory. Free some, and run it again.") from None
    finally:
        for part in parts.values():
            part.unlink(missing_ok=True)
    return rows
