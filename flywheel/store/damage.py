"""Telling a damaged database from other faults, and remembering that the store is one."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from flywheel.core.errors import UnavailableError
from flywheel.core.files import write_atomically

WAY_BACK = (
    "Check the disk, stop `flywheel serve`, and copy the workspace's folder aside. Then run "
    "`flywheel restore --replace FILE` with the newest backup that passes `flywheel restore --check FILE`."
)
SPOOL_WAY_BACK = (
    "Check the disk, stop `flywheel serve`, and move spool.sqlite* out of the workspace. A new spool is made. That "
    "loses the spans and refusals of consent that were not ingested yet, and nothing in the store."
)
# DuckDB has no class for these. The other classes are left out, since their messages may quote a value.
_CLASSES = (duckdb.Error, duckdb.IOException, duckdb.FatalException, duckdb.TransactionException, OSError)
_SIGNS = {
    "Corrupt database file": "a block does not match its checksum",
    "not a valid DuckDB database file": "it does not begin like a store",
    "Could not read enough bytes": "it is cut short",
    "Corrupt WAL|replaying WAL": "its write-ahead log cannot be replayed",
    "Could not read from file.*Input/output error": "the disk cannot read it",
}


class DamagedError(UnavailableError):
    """No fault of the data at hand, which therefore waits as it would in an outage."""

    def __init__(self, damage: str, way_back: str = WAY_BACK) -> None:
        super().__init__(f"{damage} {way_back}")
        self.damage = damage


def damage_shown_by(error: BaseException) -> str | None:
    signs = _SIGNS.items() if type(error) in _CLASSES else ()
    return next((words for sign, words in signs if re.search(sign, str(error))), None)


def is_sqlite_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@contextmanager
def naming_damage(store: Path) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError) as error:
        if not (cause := damage_shown_by(error)):
            raise
        damage = f"{store} is damaged: {cause}."
        if not known_damage(store):
            remember_damage(store, damage)
        raise DamagedError(damage) from None


def remember_damage(store: Path, damage: str | None) -> None:
    """For `status` and the dashboard, which read too little of the store to meet it."""
    with suppress(OSError):  # the disk may be failing
        if damage:
            write_atomically(_note_of(store), damage.encode(errors="replace"))
        else:
            _note_of(store).unlink(missing_ok=True)


def known_damage(store: Path) -> str | None:
    with suppress(FileNotFoundError):
        return _note_of(store).read_text(encoding="utf-8", errors="replace")
    return None


def _note_of(store: Path) -> Path:
    return store.with_name(f"{store.name}.damaged")
