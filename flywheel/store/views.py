"""The documented views, over a private copy of the store, so that no query or reader can hold up ingest."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from flywheel.core.errors import FlywheelError
from flywheel.store.damage import naming_damage
from flywheel.store.database import DUCKDB_CONFIG, Connection, Store, scalar

VIEWS = ("steps", "conversations", "replies", "messages", "calls", "findings", "labels", "clusters", "picks", "runs")


@contextmanager
def connected_to_views(store: Store, runs: Sequence[tuple[str, bool]]) -> Iterator[Connection]:
    """`runs` has each run's header as JSON, and whether the run is a baseline."""
    # What DuckDB spilled to disk would be a copy of trace text that erasure does not know of.
    with naming_damage(store.path), duckdb.connect(config=DUCKDB_CONFIG | {"temp_directory": ""}) as connection:
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        attach_copy(store, connection)
        connection.execute(Path(__file__).with_suffix(".sql").read_text())
        if runs:
            connection.executemany("INSERT INTO files.run_headers VALUES (?, ?)", runs)
        yield connection


def run_select(connection: Connection, query: str) -> Connection:
    """Run a user's query, which may read the views and nothing else. The connection stays locked down."""
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")
    if [statement.type for statement in connection.extract_statements(query)] != [duckdb.StatementType.SELECT]:
        raise FlywheelError(
            "give one statement that only reads: SELECT, FROM, WITH, DESCRIBE, SUMMARIZE, SHOW, or PIVOT with its IN "
            "list. To save a result, add --csv or --json and redirect it, or use `flywheel export parquet`."
        )
    return connection.execute(query)


def write_parquet(connection: Connection, view: str, path: Path) -> int:
    """Returns the number of rows."""
    query = f"COPY {view} TO ? (FORMAT parquet, COMPRESSION zstd, USE_TMP_FILE false)"
    return int(scalar(connection, query, [str(path)]))


def attach_copy(store: Store, connection: Connection) -> None:
    """The copy loses its name once it is open, so it is gone when this process is, however that ends."""
    # Should we be killed while copying, the next erasure deletes whatever has a name like its own rewrite's.
    copy = store.path.with_suffix(".rewritten-for-sql")
    log, copied_log = Path(f"{store.path}.wal"), Path(f"{copy}.wal")
    with store.frozen():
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
