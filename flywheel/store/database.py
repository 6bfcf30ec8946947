"""Opening the store briefly under a file lock, and migrating it."""

import os
import runpy
import secrets
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import duckdb

from flywheel.access.protection import close_to_others
from flywheel.core.clock import now
from flywheel.core.errors import FlywheelError
from flywheel.core.files import sync_folder
from flywheel.core.locks import locked_in_turn
from flywheel.core.starting_over import ErasedMeanwhileError
from flywheel.store.damage import WAY_BACK, DamagedError, naming_damage
from flywheel.store.other_programs import once_free
from flywheel.store.summaries import update_summaries

Connection = duckdb.DuckDBPyConnection

# Each file's number is the format version that it leads to. Add files; never edit a released one.
MIGRATIONS = {int(path.name[:3]): path for path in sorted((Path(__file__).parent / "migrations").glob("[0-9]*"))}
OLDEST_FORMAT, STORE_FORMAT = min(MIGRATIONS), max(MIGRATIONS)

DUCKDB_CONFIG: dict[str, Any] = {
    "storage_compatibility_version": "v1.4.0",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}

_held = threading.local()
_watching = threading.local()


class Store:
    """DuckDB lets one process hold the file, so do slow work first, then open, write and close."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._locks = path.parent / "locks"
        self._was_made = self._locks / "store-made"
        self._is_migrated = False

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        self._migrate()
        with once_free(self.path, self._opened_to_read) as connection:
            self._stop_if_erased()
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction: all of it is stored, or none."""
        self._migrate()
        with once_free(self.path, self._opened_to_write) as connection:
            self._stop_if_erased()
            connection.begin()
            yield connection
            update_summaries(connection)
            connection.commit()

    def frozen(self) -> AbstractContextManager[Connection]:
        """The file and its log do not change, so they can be copied. Readers carry on."""

        @contextmanager
        def opened() -> Iterator[Connection]:
            with self.without_writers(), self._opened_to_read() as connection:
                yield connection

        self._migrate()
        return once_free(self.path, opened)

    def without_writers(self) -> AbstractContextManager[None]:
        """Other writers wait here, where they are not in the readers' way."""
        self._refuse_nesting()
        return locked_in_turn(self._locks / "store-writer")

    @contextmanager
    def lock(self, *, shared: bool = False) -> Iterator[None]:
        self._refuse_nesting()
        with locked_in_turn(self._locks / "store", shared=shared):
            _held.path = self.path
            try:
                yield
            finally:
                _held.path = None

    @contextmanager
    def until_erasure(self) -> Iterator[None]:
        """After an erasure, this thread can no longer open the store, so it writes nothing about what has gone."""
        outer = getattr(_watching, "since", {})
        _watching.since = {self.path: self._last_erasure()} | outer
        try:
            yield
        finally:
            _watching.since = outer

    def note_erasure(self) -> None:
        """Call it in the transaction that deletes."""
        (self._locks / "last-erasure").write_text(secrets.token_hex(8))

    def _last_erasure(self) -> str:
        with suppress(FileNotFoundError):
            return (self._locks / "last-erasure").read_text()
        return ""

    def _stop_if_erased(self) -> None:
        since = getattr(_watching, "since", {}).get(self.path)
        if since is not None and since != self._last_erasure():
            raise ErasedMeanwhileError(self._locks / "erasure")

    def _refuse_nesting(self) -> None:
        if getattr(_held, "path", None) == self.path:
            raise RuntimeError("This thread already holds the store. Pass the open connection instead.")

    @contextmanager
    def _opened_to_read(self) -> Iterator[Connection]:
        with self.lock(shared=True), connected_to_read(self.path) as connection:
            yield connection

    @contextmanager
    def _opened_to_write(self) -> Iterator[Connection]:
        with self.without_writers(), self.lock(), connected_to_write(self.path) as connection:
            yield connection

    def _migrate(self) -> None:
        if self._is_migrated:
            return
        if not self._is_up_to_date():
            with self.without_writers(), self.lock():
                if not self.path.exists():
                    self._create()
            if not self._is_up_to_date():
                _apply_migrations(self.path, once_free(self.path, self._opened_to_write))
        if not self._was_made.exists():
            self._was_made.touch()
        self._is_migrated = True

    def _create(self) -> None:
        if self._was_made.exists():  # an empty store would pass every check, and be backed up night after night
            raise DamagedError(f"{self.path} is missing.", f"{WAY_BACK} To start empty, delete {self._was_made}.")
        # Built aside, since DuckDB cannot open a file that was killed before its header was written.
        part = self.path.with_suffix(".new")
        for leftover in (part, part.with_suffix(".new.wal")):
            leftover.unlink(missing_ok=True)
        _apply_migrations(part, connected_to_write(part))
        part.replace(self.path)
        sync_folder(self.path.parent)

    def _is_up_to_date(self) -> bool:
        """Asked as a reader, so that a command which only reads never queues behind writers."""
        try:
            with once_free(self.path, self._opened_to_read) as connection:
                return _format_of(connection) == STORE_FORMAT
        except duckdb.Error:  # not there yet, or a fault that migrating explains
            return False


@contextmanager
def connected_to_read(path: Path) -> Iterator[Connection]:
    """With no lock and no migration. Attaching the file to an idle DuckDB costs a sixth of starting one."""
    idle = _idle_instances(path, os.getpid())
    with naming_damage(path), ExitStack() as on_error:
        try:
            instance = idle.pop()
        except IndexError:
            instance = duckdb.connect(config=DUCKDB_CONFIG | {"temp_directory": f"{path}.tmp"})
        on_error.enter_context(instance)
        quoted = str(path).replace("'", "''")
        instance.execute(f"ATTACH '{quoted}' AS store (READ_ONLY)")
        with instance.cursor() as connection:
            yield connection.execute("USE store")
        instance.execute("DETACH store")
        on_error.pop_all()
    idle.append(instance)


@lru_cache(maxsize=2)
def _idle_instances(path: Path, process: int) -> list[Connection]:
    """Each spills beside its own store, and a forked process cannot use its parent's."""
    return []


@contextmanager
def connected_to_write(path: Path) -> Iterator[Connection]:
    """DuckDB would make the file and its log readable by all, so they are closed before anything is written."""
    log = path.with_name(f"{path.name}.wal")
    with naming_damage(path), duckdb.connect(path, config=DUCKDB_CONFIG) as connection:
        close_to_others(path)
        log.touch(mode=0o600)
        yield connection
    if log.exists() and not log.stat().st_size:
        log.unlink()


def _apply_migrations(path: Path, opening: AbstractContextManager[Connection]) -> None:
    with ExitStack() as stack:
        try:
            connection = stack.enter_context(opening)
        except duckdb.IOException as error:
            raise FlywheelError(f"{path} cannot be opened. DuckDB says: {error}") from None
        connection.execute("CREATE TABLE IF NOT EXISTS migrations (version INTEGER, applied_at TIMESTAMP)")
        version = _format_of(connection)
        if version > STORE_FORMAT:
            raise FlywheelError(
                f"{path} has format version {version}, and this Flywheel reads up to {STORE_FORMAT}. Upgrade Flywheel."
            )
        if 0 < version < OLDEST_FORMAT:
            raise FlywheelError(
                f"{path} has format version {version}, and this Flywheel reads {OLDEST_FORMAT} and later. "
                "Open it once with Flywheel at commit f200524, which upgrades it."
            )
        for number, script in MIGRATIONS.items():
            if number > version:
                connection.begin()
                if script.suffix == ".py":
                    runpy.run_path(str(script))["migrate"](connection)
                else:
                    connection.execute(script.read_text())
                connection.execute(f"INSERT INTO migrations VALUES ({number}, TIMESTAMP '{to_column(now())}')")
                connection.commit()


def _format_of(connection: Connection) -> int:
    return scalar(connection, "SELECT max(version) FROM migrations") or 0


def to_column(time: datetime | None) -> datetime | None:
    """TIMESTAMP columns hold UTC without a zone."""
    return time and time.astimezone(UTC).replace(tzinfo=None)


def from_column(time: datetime | None) -> datetime | None:
    return time and time.replace(tzinfo=UTC)


def scalar(connection: Connection, query: str, parameters: Sequence[Any] = ()) -> Any:
    # Not fetchone: it leaves the result unfinished, and DuckDB then refuses other work.
    rows = connection.execute(query, parameters).fetchall()
    return rows[0][0] if rows else None


def column(connection: Connection, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
    return [value for (value,) in connection.execute(query, parameters).fetchall()]


def dict_rows(connection: Connection, query: str, parameters: Sequence[Any] = ()) -> list[dict[str, Any]]:
    cursor = connection.execute(query, parameters)
    names = [description[0] for description in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


@contextmanager
def given(connection: Connection, name: str, **columns: Sequence[Any]) -> Iterator[None]:
    """Show Python lists to SQL as the table `name`. For long lists this is far faster than a list parameter."""
    import pyarrow

    # An empty list has no type of its own, and most hold ids.
    table = pyarrow.table(
        {key: pyarrow.array(items, None if len(items) else "string") for key, items in columns.items()}
    )
    connection.register(name, table)
    yield
    connection.unregister(name)


def rows_for(connection: Connection, query: str, parameters: Sequence[Any] = (), **wanted: Iterable[Any]) -> list[Any]:
    """The rows of a query that reads these columns as the table `wanted`."""
    with given(connection, "wanted", **{name: list(values) for name, values in wanted.items()}):
        return connection.execute(query, parameters).fetchall()


def delete_rows(connection: Connection, table: str, field: str, values: Iterable[Any]) -> int:
    """Delete the rows whose field has one of these values, and count them."""
    [(count,)] = rows_for(connection, f"DELETE FROM {table} WHERE {field} IN (FROM wanted)", value=values)
    return int(count)


def insert_rows(connection: Connection, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        with given(connection, "new_rows", **{name: [row[name] for row in rows] for name in rows[0]}):
            connection.execute(f"INSERT INTO {table} BY NAME SELECT * FROM new_rows")
