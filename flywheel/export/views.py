"""A workspace's documented views: opened for queries, or written to Parquet files."""

from contextlib import AbstractContextManager
from pathlib import Path

import duckdb

from flywheel.core.errors import FlywheelError
from flywheel.core.progress import progress
from flywheel.regression.baseline import list_baselines
from flywheel.regression.runs import list_runs
from flywheel.store.database import Connection
from flywheel.store.views import VIEWS, connected_to_views, write_parquet
from flywheel.workspace import Workspace


def opened_views(workspace: Workspace) -> AbstractContextManager[Connection]:
    baselines = {header.id for header in list_baselines(workspace)}
    runs = [(header.model_dump_json(), header.id in baselines) for header in list_runs(workspace)]
    return connected_to_views(workspace.store, runs)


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
                rows[view] = write_parquet(connection, view, part)
        for view, part in parts.items():
            part.replace(folder / f"{view}.parquet")
    except (duckdb.IOException, duckdb.OutOfMemoryException):
        raise FlywheelError(f"{folder}: the export ran out of disk or memory. Free some, and run it again.") from None
    finally:
        for part in parts.values():
            part.unlink(missing_ok=True)
    return rows
