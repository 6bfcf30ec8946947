"""The spool: a SQLite file of encrypted chunks that any number of receivers and workers share."""

import json
import math
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple, Self

from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.core.files import sync_folder
from flywheel.core.locks import locked
from flywheel.store import spool_pieces
from flywheel.store.damage import SPOOL_WAY_BACK, DamagedError, is_sqlite_damage
from flywheel.store.refusals import Refusals, Standing, Subject, raise_to
from flywheel.store.spool_pieces import Piece

FORMAT_VERSION = 3

# Refusals on their way to the store's table of the same name.
_FORMAT_2 = """
    CREATE TABLE refusals (
        kind TEXT, pseudonym TEXT, person TEXT, standing INTEGER, PRIMARY KEY (kind, pseudonym, person, standing)
    ) WITHOUT ROWID;
    CREATE INDEX parcels_that_keep_out ON parcels (id) WHERE consent = 0;
    PRAGMA user_version = 2;
"""
_FORMAT_3 = f"""
    {spool_pieces.TABLES}
    CREATE TABLE IF NOT EXISTS over_limit (day TEXT PRIMARY KEY, records INTEGER NOT NULL) WITHOUT ROWID;
    PRAGMA user_version = 3;
"""
_PRAGMAS = """
    PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 4194304;
    PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON;
"""
_AMONG = "IN (SELECT value FROM json_each(?))"
_JOINING = "kind != 'user'"


class Link(NamedTuple):
    """Chunks that share a trace, a conversation or a step belong together. Users are only looked up, for erasure."""

    kind: str  # "trace", "conversation", "user" or "step"
    pseudonym: str


@dataclass(slots=True, kw_only=True)
class Chunk:
    """One trace's part of one request, or a stored conversation. The table `parcels` holds them."""

    links: set[Link]
    sealed: bytes
    size: int  # before compression
    trace: str
    spans: int
    consent: bool | None  # False on an empty chunk, which keeps out what it is linked to
    pieces: Sequence[Piece] = ()  # the text that it shares with its trace's other chunks, which `size` leaves out


class Entry(NamedTuple):
    """What is known of a chunk without opening it."""

    id: int
    state: str
    since: float
    trace: str
    spans: int
    size: int
    consent: bool | None
    deaths: int


class Spool:
    """Every method needs an open `transaction`. Threads may share one spool."""

    def __init__(self, home: Path, late_seconds: float) -> None:
        self.path = home / "spool.sqlite"
        self._lock = home / "locks" / "spool"
        self._late_seconds = late_seconds
        with self._turn():
            self.path.touch(mode=0o600)
            self._database = sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)
            self._database.executescript(_PRAGMAS)
            version = self._number("PRAGMA user_version")
            if version == 0:
                self._database.executescript(f"BEGIN; {Path(__file__).with_suffix('.sql').read_text()} COMMIT;")
                sync_folder(home)
            if version < 2:
                self._database.executescript(f"BEGIN; {_FORMAT_2} COMMIT;")
            if version < 3:
                self._database.executescript(f"BEGIN; {_FORMAT_3} COMMIT;")
        if version > FORMAT_VERSION:
            raise FlywheelError(
                f"{self.path} has format version {version}, and this Flywheel reads up to {FORMAT_VERSION}. "
                "Upgrade Flywheel."
            )
        self.expire()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._turn():
            self._database.close()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        # SQLite's own lock is polled, so a busy receiver could starve the worker.
        try:
            with locked(self._lock):
                yield
        except sqlite3.DatabaseError as error:
            if is_sqlite_damage(error):
                raise DamagedError(f"{self.path} is damaged: {error}.", SPOOL_WAY_BACK) from None
            raise UnavailableError(f"{self.path}: {error}. Check the disk, and free some space on it.") from None

    @contextmanager
    def transaction(self, *, leave_no_copy: bool = False) -> Iterator[None]:
        """All of it is synced to disk, or none. With `leave_no_copy`, deleted data leaves SQLite's log too."""
        with self._turn():
            changes = self._database.total_changes
            with self._database:
                self._database.execute("BEGIN IMMEDIATE")
                yield
            if leave_no_copy and self._database.total_changes > changes:
                self.rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def expire(self) -> None:
        """Delete what was kept for late spans once its time is up, unless one of them is waiting. Has its own turn."""
        with self.transaction(leave_no_copy=True):
            self.rows(
                f"""DELETE FROM parcels WHERE state = 'stored' AND since <= ? AND consent IS NOT 0 AND NOT EXISTS (
                        SELECT 1 FROM links own CROSS JOIN links other USING (pseudonym)
                        CROSS JOIN parcels late ON late.id = other.parcel
                        WHERE own.parcel = parcels.id AND own.{_JOINING} AND late.state = 'waiting')""",
                time.time() - self._late_seconds,
            )

    def rows(self, query: str, *parameters: Any) -> list[Any]:
        return self._database.execute(query, parameters).fetchall()

    def _number(self, query: str, *parameters: Any) -> int:
        return int(self.rows(query, *parameters)[0][0])

    def add(
        self, chunk: Chunk, state: str, *, since: float | None = None, from_file: bool = False, room: float = math.inf
    ) -> bool:
        """False, and nothing is added, if the chunk and those of its pieces that are new take more than `room`."""
        known = spool_pieces.known_ids(self._database, chunk.pieces) if chunk.pieces else {}
        size = chunk.size + sum(piece.size for piece in chunk.pieces if piece.digest not in known)
        if size > room:
            return False
        number = self._database.execute(
            "INSERT INTO parcels (state, since, trace, spans, size, consent, from_file) VALUES (?,?,?,?,?,?,?)",
            (state, since or time.time(), chunk.trace, chunk.spans, size, chunk.consent, from_file),
        ).lastrowid
        assert number is not None
        self.rows("INSERT INTO bodies VALUES (?, ?)", number, chunk.sealed)
        self.add_links(number, chunk.links)
        if chunk.pieces:
            spool_pieces.use(self._database, number, chunk.trace, chunk.pieces, known)
        return True

    def add_links(self, chunk: int, links: Iterable[Link]) -> None:
        self._database.executemany("INSERT OR IGNORE INTO links VALUES (?, ?, ?)", [(chunk, *link) for link in links])

    def remove(self, ids: Collection[int]) -> None:
        traces = spool_pieces.traces_with_pieces(self._database, ids)
        self.rows(f"DELETE FROM parcels WHERE id {_AMONG}", _listed(ids))
        spool_pieces.delete_unused(self._database, traces)

    def set_aside(self, ids: Collection[int], problem: str) -> None:
        self.rows(f"UPDATE parcels SET state = 'aside', problem = ? WHERE id {_AMONG}", problem, _listed(ids))
        # The failed attempt noted its neighbours' steps too, and those go on without it.
        self.rows(f"DELETE FROM links WHERE parcel {_AMONG} AND kind = 'step'", _listed(ids))

    def retry(self) -> None:
        self.rows("UPDATE parcels SET state = 'waiting', problem = NULL, deaths = 0 WHERE state = 'aside'")

    def add_deaths(self, ids: Collection[int], number: int) -> None:
        self.rows(f"UPDATE parcels SET deaths = deaths + ? WHERE id {_AMONG}", number, _listed(ids))

    def ids(self) -> list[int]:
        return [number for (number,) in self.rows("SELECT id FROM parcels")]

    def replace_bodies(self, chunks: Mapping[int, Chunk]) -> None:
        """With less than they held. Their links and states stay, and their sizes, which may count others' pieces."""
        traces = spool_pieces.traces_with_pieces(self._database, chunks)
        for number, chunk in chunks.items():
            self.rows("UPDATE bodies SET sealed = ? WHERE parcel = ?", chunk.sealed, number)
            self.rows("UPDATE parcels SET spans = ? WHERE id = ?", chunk.spans, number)
            known = spool_pieces.known_ids(self._database, chunk.pieces)
            spool_pieces.use(self._database, number, chunk.trace, chunk.pieces, known)
        spool_pieces.delete_unused(self._database, traces)

    def status(self) -> dict[str, int]:
        """The backlog and the counts. Those that begin with `sdk_` are summed over the SDK's processes."""
        [(waiting, oldest)] = self.rows("SELECT total(spans), min(since) FROM parcels WHERE state = 'waiting'")
        counted = self.rows("SELECT iif(sender = '', name, 'sdk_' || name), total(value) FROM counts GROUP BY 1")
        return {name: int(value) for name, value in counted} | {
            "spans_waiting": int(waiting),
            "oldest_waiting_seconds": int(time.time() - oldest) if oldest else 0,
            "traces_set_aside": self._number("SELECT count(DISTINCT trace) FROM parcels WHERE state = 'aside'"),
            "spool_bytes": self.size_on_disk(),
        }

    def commonest_problems(self) -> list[tuple[int, str]]:
        """How many traces were set aside, and why."""
        return self.rows(
            """SELECT count(DISTINCT trace), problem FROM parcels WHERE state = 'aside'
               GROUP BY problem ORDER BY 1 DESC LIMIT 10"""
        )

    def size_on_disk(self) -> int:
        pages = self._number("PRAGMA page_count") - self._number("PRAGMA freelist_count")
        return pages * self._number("PRAGMA page_size")

    def make_room(self, limit: float) -> bool:
        """Get under the limit if that can be done by giving up late joins, oldest first."""
        while self.size_on_disk() >= limit:
            oldest = self.rows(
                "SELECT id FROM parcels WHERE state = 'stored' AND consent IS NOT 0 ORDER BY since LIMIT 8"
            )
            if not oldest:
                return False
            self.remove([number for (number,) in oldest])
        return True

    def waiting_of_trace(self, trace: str) -> tuple[int, int]:
        """How many spans, and how many bytes."""
        query = "SELECT total(spans), total(size) FROM parcels WHERE trace = ? AND state = 'waiting'"
        [(spans, size)] = self.rows(query, trace)
        return int(spans), int(size)

    def waiting(self, *, only_files: bool) -> list[int]:
        """Oldest first. What a worker has died on comes last, in case it was the cause."""
        query = "SELECT id FROM parcels WHERE state = 'waiting' AND from_file >= ? ORDER BY deaths, id"
        return [number for (number,) in self.rows(query, only_files)]

    def entries(self, ids: Collection[int]) -> list[Entry]:
        query = f"SELECT {', '.join(Entry._fields)} FROM parcels WHERE id {_AMONG} ORDER BY id"
        return [Entry(*row) for row in self.rows(query, _listed(ids))]

    def bodies(self, ids: Collection[int]) -> dict[int, tuple[bytes, list[bytes]]]:
        """Each chunk's sealed body and sealed pieces, oldest first."""
        pieces = spool_pieces.sealed_pieces(self._database, ids)
        query = f"SELECT parcel, sealed FROM bodies WHERE parcel {_AMONG} ORDER BY parcel"
        return {number: (sealed, pieces.get(number, [])) for number, sealed in self.rows(query, _listed(ids))}

    def links(self, ids: Collection[int]) -> set[Link]:
        return {
            Link(*row) for row in self.rows(f"SELECT kind, pseudonym FROM links WHERE parcel {_AMONG}", _listed(ids))
        }

    def linked_to(self, pseudonyms: Collection[str]) -> set[int]:
        return {row[0] for row in self.rows(f"SELECT parcel FROM links WHERE pseudonym {_AMONG}", _listed(pseudonyms))}

    def connected(self, ids: Collection[int]) -> list[Entry]:
        """These chunks and all that a chain of shared traces, conversations and steps leads to."""
        found, newest, followed = set(ids), set(ids), set[str]()
        while newest:
            query = f"SELECT pseudonym FROM links WHERE parcel {_AMONG} AND {_JOINING}"
            pseudonyms = {pseudonym for (pseudonym,) in self.rows(query, _listed(newest))} - followed
            followed |= pseudonyms
            newest = self.linked_to(pseudonyms) - found
            found |= newest
        return self.entries(found)

    def add_refusals(self, refusals: Refusals) -> None:
        self._database.executemany("INSERT OR IGNORE INTO refusals VALUES (?, ?, ?, ?)", _refusal_rows(refusals))

    def refusals(self) -> tuple[Refusals, list[int]]:
        """With the empty chunks that stand for some: an erasure's, and format 1's, which do not say who sent them."""
        empty = [number for (number,) in self.rows("SELECT id FROM parcels WHERE consent = 0")]
        found = {
            Subject(*link): Standing.DOUBTFUL if link.kind == "trace" else Standing.ANONYMOUS
            for link in self.links(empty)
            if link.kind != "user"
        }
        for *subject, standing in self.rows("SELECT * FROM refusals"):
            raise_to(found, Subject(*subject), Standing(standing))
        return found, empty

    def forget_refusals(self, refusals: Refusals) -> None:
        query = "DELETE FROM refusals WHERE kind = ? AND pseudonym = ? AND person = ? AND standing <= ?"
        self._database.executemany(query, _refusal_rows(refusals))

    def count(self, increases: Mapping[str, int]) -> None:
        self._database.executemany(
            "INSERT INTO counts VALUES ('', ?, ?) ON CONFLICT DO UPDATE SET value = value + excluded.value",
            [item for item in increases.items() if item[1]],
        )

    def note_over_limit(self, records: int) -> None:
        if records:
            query = "INSERT INTO over_limit VALUES (date(), ?) ON CONFLICT DO UPDATE SET records = records + ?"
            self.rows(query, records, records)

    def over_limit_between(self, since: date, until: date) -> int:
        """How many spans and logs were refused on these days, in UTC, because their trace was too large."""
        query = "SELECT total(records) FROM over_limit WHERE day BETWEEN ? AND ?"
        return self._number(query, since.isoformat(), until.isoformat())

    def note_sdk_counts(self, totals: Mapping[tuple[str, str], int]) -> None:
        """Totals by sender and name. They only grow, so a resent or overtaken request changes nothing."""
        self._database.executemany(
            "INSERT INTO counts VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = max(value, excluded.value)",
            [(*sender_and_name, total) for sender_and_name, total in totals.items()],
        )


def _refusal_rows(refusals: Refusals) -> list[tuple[str, str, str, int]]:
    return [(*subject, int(standing)) for subject, standing in refusals.items()]


def _listed(values: Collection[int] | Collection[str]) -> str:
    return json.dumps(list(values))
