"""Reading all of a database, to find the damage that no command has met yet."""

import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb

from flywheel.core.progress import progress
from flywheel.store.damage import DamagedError, damage_shown_by, is_sqlite_damage
from flywheel.store.database import DUCKDB_CONFIG, Connection, Store, column
from flywheel.store.views import attach_copy

_TABLES = "SELECT table_name FROM duckdb_tables() WHERE database_name = 'store' ORDER BY ALL"


def damage_in_store(store: Store) -> str | None:
    """It reads a copy, so writers wait only while that is made."""
    with duckdb.connect(config=DUCKDB_CONFIG | {"temp_directory": ""}) as connection:
        try:
            attach_copy(store, connection)
        except DamagedError as error:
            return error.damage
        return _damage_in_tables(connection, str(store.path))


def damage_in_store_file(path: Path, name: str) -> str | None:
    """Of a file that nobody else uses, in any format version. The sentence calls it `name`."""
    with duckdb.connect(config=DUCKDB_CONFIG | {"temp_directory": ""}) as connection:
        try:
            quoted = str(path).replace("'", "''")
            connection.execute(f"ATTACH '{quoted}' AS store (READ_ONLY)")
        except duckdb.Error as error:
            if not (cause := damage_shown_by(error)):
                raise
            return f"{name} is damaged: {cause}."
        return _damage_in_tables(connection, name)


def _damage_in_tables(connection: Connection, name: str) -> str | None:
    connection.execute("SET enable_progress_bar = false")
    causes = {}
    for table in progress("Checking the store", "tables", column(connection, _TABLES)):
        try:
            connection.execute(f'SELECT max(hash(COLUMNS(*))) FROM store."{table}"').fetchall()
        except duckdb.Error as error:
            if not (cause := damage_shown_by(error)):
                raise
            causes[table] = cause
    if not causes:
        return None
    tables = f"table{'s' * (len(causes) > 1)} {', '.join(causes)}"
    return f"{name} is damaged: {' and '.join(sorted(set(causes.values())))}, in the {tables}."


def damage_in_sqlite(path: Path, name: str) -> str | None:
    """A reader holds up no writer, since both of our SQLite files keep a write-ahead log."""
    if not path.exists():
        return None
    try:
        with closing(sqlite3.connect(path, timeout=60)) as connection:
            if connection.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]:
                return None
    except sqlite3.DatabaseError as error:
        if not is_sqlite_damage(error):
            raise
    return f"{name} is damaged: it fails SQLite's integrity check."
