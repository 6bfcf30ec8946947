"""What the spool holds: spans and logs, compressed and encrypted, and the pseudonyms that say whose they are."""

import hmac
import os
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, NamedTuple

import msgpack  # type: ignore[import-untyped]
import zstandard
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from flywheel.access.keys import Key
from flywheel.core.errors import FlywheelError
from flywheel.intake.stubs import is_stub, merge_with_stub
from flywheel.spans.folding import Pool, folded
from flywheel.spans.merging import merge_spans, own_attributes
from flywheel.spans.records import Event, LogRecord, Span
from flywheel.store.spool import Chunk, Link
from flywheel.store.spool_pieces import Piece

# Of distinct text in one trace, and of as much of a conversation as is held in memory at once.
MAX_BYTES = 128 * 2**20

_SALT_BYTES = 16
_NONCE = bytes(12)  # every chunk and piece has a key of its own


class SamplingDecision(NamedTuple):
    """What sampling at the receiver decided for a trace."""

    key: str  # that was hashed
    is_kept: bool
    probability: float
    conversation_probability: float | None


@dataclass(slots=True)
class Contents:
    spans: list[Span] = field(default_factory=list)
    logs: list[LogRecord] = field(default_factory=list)
    sampling: dict[str, SamplingDecision] = field(default_factory=dict)  # by trace id
    unsampled: set[str] = field(default_factory=set)  # the ids of traces from files

    @property
    def records(self) -> list[Span | LogRecord]:
        return [*self.spans, *self.logs]


def links_to(key: Key, **raw_ids: Iterable[str | None]) -> set[Link]:
    return {Link(kind, key.pseudonym(kind, raw)) for kind, ids in raw_ids.items() for raw in set(ids) if raw}


def seal(key: Key, contents: Contents, links: set[Link], consent: bool | None, trace: str = "") -> Chunk:
    """The pieces of large records are shared with the trace's other chunks. A chunk of no one trace holds its own."""
    pool: Pool = {}
    spans, logs = [folded(span, pool) for span in contents.spans], [folded(log, pool) for log in contents.logs]
    numbers: dict[bytes, int] = {}

    def numbered(record: Any) -> dict[str, Any]:
        values = _fields_of(record)
        if bulk := values.pop("bulk", None):
            values["bulk"] = [[numbers.setdefault(piece, len(numbers)) for piece in pieces] for pieces in bulk]
        return values

    parts = [list(map(numbered, spans)), list(map(numbered, logs)), contents.sampling, sorted(contents.unsampled)]
    packed = _pack(parts if trace else [*parts, *numbers])
    secret = key.derive(f"spool pieces {trace}")
    pieces = [
        Piece(hmac.digest(secret, piece, "sha256")[:16].hex(), len(piece), partial(_encrypt, key, piece))
        for piece in (numbers if trace else ())
    ]
    sealed = _encrypt(key, packed)
    return Chunk(
        links=links, sealed=sealed, size=len(packed), trace=trace, spans=len(spans), consent=consent, pieces=pieces
    )


def unseal(key: Key, sealed: bytes, sealed_pieces: Sequence[bytes] = (), pool: Pool | None = None) -> Contents:
    """Large records stay folded. Chunks that are opened with one `pool` share their pieces, each decrypted once."""
    pool = {} if pool is None else pool
    packed = _decrypt(key, sealed)
    spans, logs, sampling, unsampled, *own = msgpack.unpackb(packed, unicode_errors="surrogatepass")
    for piece in sealed_pieces:
        if piece not in pool:
            plain = _decrypt(key, piece)
            pool[piece] = pool.setdefault(plain, plain)
    pieces = [pool.setdefault(piece, piece) for piece in own] or [pool[piece] for piece in sealed_pieces]
    for record in (*spans, *logs):
        record["bulk"] = tuple(tuple(map(pieces.__getitem__, numbers)) for numbers in record.get("bulk", ()))
    return Contents(
        [Span(**span | {"events": [Event(**event) for event in span["events"]]}) for span in spans],
        [LogRecord(**log) for log in logs],
        {trace_id: SamplingDecision(*decided) for trace_id, decided in sampling.items()},
        set(unsampled),
    )


def merge(parts: Iterable[Contents]) -> Contents:
    """Join chunks, oldest first, with one copy of what was sent twice."""
    spans: dict[tuple[str, str], Span] = {}
    merged = Contents()
    logs: dict[tuple[Hashable, int], LogRecord] = {}
    for part in parts:
        for span in part.spans:
            if first := spans.get(place := (span.trace_id, span.span_id)):
                span = (merge_with_stub if is_stub(first) or is_stub(span) else merge_spans)(first, span)
            spans[place] = span
        merged.sampling |= part.sampling
        merged.unsampled |= part.unsampled
        # Logs have no ids, and one request may rightly hold equal ones, as when a user says "yes" twice.
        in_part: Counter[Hashable] = Counter()
        for log in part.logs:
            shown = _pack([log.trace_id, log.span_id, log.event_name, log.time_ns, log.body, own_attributes(log)])
            identity = shown, log.bulk
            in_part[identity] += 1
            if (kept := logs.setdefault((identity, in_part[identity]), log)) is not log:
                kept.attributes = log.attributes | kept.attributes
    merged.spans, merged.logs = list(spans.values()), list(logs.values())
    return merged


def _encrypt(key: Key, plain: bytes) -> bytes:
    salt = os.urandom(_SALT_BYTES)
    return salt + _cipher(key, salt).encrypt(_NONCE, zstandard.compress(plain, 3), None)


def _decrypt(key: Key, sealed: bytes) -> bytes:
    try:
        return zstandard.decompress(_cipher(key, sealed[:_SALT_BYTES]).decrypt(_NONCE, sealed[_SALT_BYTES:], None))
    except InvalidTag:
        raise FlywheelError("its data in the spool is damaged. Check the disk, and send the trace again.") from None


def _cipher(key: Key, salt: bytes) -> AESGCM:
    return AESGCM(key.derive(f"spool {salt.hex()}"))


_FIELDS = {kind: [item.name for item in fields(kind)] for kind in (Span, LogRecord, Event)}


def _fields_of(record: Span | LogRecord | Event) -> dict[str, Any]:
    return {name: getattr(record, name) for name in _FIELDS[type(record)]}


def _pack(value: Any) -> bytes:
    packed: bytes = msgpack.packb(value, default=_fields_of, unicode_errors="surrogatepass")
    return packed
