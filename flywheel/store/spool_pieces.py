"""The pieces of text that a trace's chunks share. Each is kept once, and for just as long as a chunk uses it."""

import json
import sqlite3
import zlib
from array import array
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

TABLES = """
    CREATE TABLE IF NOT EXISTS pieces (
        id INTEGER PRIMARY KEY, trace TEXT NOT NULL, digest TEXT NOT NULL UNIQUE, sealed BLOB NOT NULL
    );
    CREATE INDEX IF NOT EXISTS pieces_by_trace ON pieces (trace);
    CREATE TABLE IF NOT EXISTS uses (
        parcel INTEGER PRIMARY KEY REFERENCES parcels ON DELETE CASCADE, ids BLOB NOT NULL
    );
"""
_AMONG = "IN (SELECT value FROM json_each(?))"


class Piece(NamedTuple):
    digest: str  # keyed, and different in each trace
    size: int
    seal: Callable[[], bytes]  # called only if the spool lacks it


def known_ids(database: sqlite3.Connection, pieces: Sequence[Piece]) -> dict[str, int]:
    digests = [piece.digest for piece in pieces]
    return dict(database.execute(f"SELECT digest, id FROM pieces WHERE digest {_AMONG}", [json.dumps(digests)]))


def use(database: sqlite3.Connection, parcel: int, trace: str, pieces: Sequence[Piece], known: dict[str, int]) -> None:
    ids = [0]
    for piece in pieces:
        if (number := known.get(piece.digest)) is None:
            row = trace, piece.digest, piece.seal()
            number = database.execute("INSERT INTO pieces VALUES (NULL, ?, ?, ?)", row).lastrowid
        ids.append(number or 0)
    # The gaps between ids are small and alike, so a row takes far less room than a row for each piece would.
    gaps = array("q", [after - before for before, after in pairwise(ids)])
    database.execute("INSERT OR REPLACE INTO uses VALUES (?, ?)", (parcel, zlib.compress(gaps, 1)))


def sealed_pieces(database: sqlite3.Connection, parcels: Collection[int]) -> dict[int, list[bytes]]:
    """Of each parcel that has any, in its own order. A piece that is missing is empty."""
    rows = database.execute(f"SELECT parcel, ids FROM uses WHERE parcel {_AMONG}", [json.dumps(list(parcels))])
    used = dict(rows)
    wanted = json.dumps(list(_all_ids(used.values())))
    sealed = dict(database.execute(f"SELECT id, sealed FROM pieces WHERE id {_AMONG}", [wanted]))
    return {parcel: [sealed.get(number, b"") for number in _ids(ids)] for parcel, ids in used.items()}


def traces_with_pieces(database: sqlite3.Connection, parcels: Collection[int]) -> list[str]:
    query = f"SELECT DISTINCT trace FROM uses JOIN parcels ON id = parcel WHERE parcel {_AMONG}"
    return [trace for (trace,) in database.execute(query, [json.dumps(list(parcels))])]


def delete_unused(database: sqlite3.Connection, traces: Iterable[str]) -> None:
    for trace in traces:
        rows = database.execute("SELECT ids FROM parcels JOIN uses ON id = parcel WHERE trace = ?", [trace])
        used = json.dumps(list(_all_ids(ids for (ids,) in rows)))
        database.execute(f"DELETE FROM pieces WHERE trace = ? AND id NOT {_AMONG}", (trace, used))


def _ids(stored: bytes) -> Iterable[int]:
    return accumulate(array("q", zlib.decompress(stored)))


def _all_ids(rows: Iterable[bytes]) -> set[int]:
    found: set[int] = set()
    for stored in rows:
        found.update(_ids(stored))
    return found
