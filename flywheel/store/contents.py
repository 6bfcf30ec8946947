"""Content addressing: each distinct message, tool list and output is stored once."""

import hashlib
import json
from collections.abc import Collection
from typing import Any

from flywheel.core.messages import recorded_json
from flywheel.store.database import Connection, insert_rows, rows_for, scalar

_to_json = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), check_circular=False, default=recorded_json
).encode


def encode(value: Any) -> bytes:
    # A lone surrogate, as a cut emoji leaves, becomes its JSON escape.
    return _to_json(value).encode(errors="backslashreplace")


class ContentBatch:
    """Values on their way into the store. Hashing happens here, before the store is locked."""

    def __init__(self) -> None:
        self._bodies: dict[bytes, bytes] = {}
        self._seen: dict[int, tuple[bytes, Any]] = {}  # holds each value, so that its id is not reused

    def add(self, value: Any) -> bytes:
        if seen := self._seen.get(id(value)):
            return seen[0]
        body = encode(value)
        digest = hashlib.sha256(body).digest()[:16]
        self._bodies.setdefault(digest, body)
        self._seen[id(value)] = digest, value
        return digest

    def store(self, connection: Connection) -> dict[bytes, int]:
        """Insert the new values, and give every hash's id."""
        query = "SELECT hash, id FROM contents SEMI JOIN wanted USING (hash)"
        ids = dict(rows_for(connection, query, hash=self._bodies))
        first = scalar(connection, "SELECT coalesce(max(id), 0) + 1 FROM contents")
        new = {digest: number for number, digest in enumerate((d for d in self._bodies if d not in ids), start=first)}
        rows = [{"id": number, "hash": digest, "body": self._bodies[digest].decode()} for digest, number in new.items()]
        insert_rows(connection, "contents", rows)
        return ids | new


def read_contents(connection: Connection, ids: Collection[int]) -> dict[int, Any]:
    if not ids:
        return {}
    # Ids follow arrival, so a batch is a few runs of them. Reading by range skips the rest of the table.
    ordered = sorted(ids)
    breaks = sorted(range(1, len(ordered)), key=lambda i: ordered[i - 1] - ordered[i])[:15]
    starts = [0, *sorted(i for i in breaks if ordered[i] - ordered[i - 1] > 5000)]
    ranges = [
        (ordered[start], ordered[end - 1]) for start, end in zip(starts, [*starts[1:], len(ordered)], strict=True)
    ]
    query = " UNION ALL ".join(
        f"SELECT id, body FROM contents SEMI JOIN wanted USING (id) WHERE id BETWEEN {low} AND {high}"
        for low, high in ranges
    )
    return {number: json.loads(body) for number, body in rows_for(connection, query, id=ordered)}


def delete_unused_contents(connection: Connection) -> None:
    connection.execute(
        """DELETE FROM contents WHERE id NOT IN (
               SELECT unnest(messages) FROM threads
               UNION SELECT output FROM steps UNION SELECT tools FROM steps WHERE tools IS NOT NULL)"""
    )
