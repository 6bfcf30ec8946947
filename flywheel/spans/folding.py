"""Large records, kept as pieces that they can share. Each span of a long run repeats the history of the one before.

A folded record still shows its short attributes, and so its ids. Whoever reads its messages unfolds it for that long.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

from flywheel.core.identity import CONVERSATION_KEYS, USER_KEYS
from flywheel.spans.records import Attributes, Event, LogRecord, Pieces, Span

Record = TypeVar("Record", bound=Span | LogRecord)
Pool = dict[bytes, bytes]  # makes equal pieces one object

LEAST_FOLDED = 32 * 2**10
_SHORTEST_PIECE, _LONGEST_PIECE = 4 * 2**10, 16 * 2**10
# Cuts fall where a message begins, so they stay in place when the text before them changes.
_CUT_BEFORE = b"role"
_OVERLAP = 512
_IDS = frozenset((*CONVERSATION_KEYS, *USER_KEYS))
_NUMBERED = re.compile(r"\.\d").search


def folded(record: Record, pool: Pool) -> Record:
    """The record itself if it is small, or folded already."""
    if record.bulk or not _outweighs([record.attributes, _details(record)], LEAST_FOLDED):
        return record
    # Only the SDK's copy of a span has Flywheel's attributes, and without them the two copies' bulk is equal.
    attributes = {key: value for key, value in record.attributes.items() if not key.startswith("flywheel.")}
    events = [[event.name, dict(event.attributes)] for event in record.events] if isinstance(record, Span) else []
    body = {"body": record.body} if isinstance(record, LogRecord) else {}
    # A long text is cut by itself, so that its pieces do not depend on what stands around it.
    places, texts = [], []
    for number, holder in enumerate(_holders(attributes, events, body)):
        for key in [key for key, value in holder.items() if isinstance(value, str) and len(value) > _SHORTEST_PIECE]:
            places.append([number, key])
            texts.append(holder[key])
            holder[key] = None
    frame = json.dumps([attributes, events, body, places], ensure_ascii=False, check_circular=False)
    bulk = tuple(_cut(text.encode(errors="surrogatepass"), pool) for text in (frame, *texts))
    shown = {key: value for key, value in record.attributes.items() if _is_shown(key, value)}
    if isinstance(record, LogRecord):
        return replace(record, attributes=shown, body=None, bulk=bulk)
    return replace(
        record, attributes=shown, events=[one for one in record.events if one.name == "exception"], bulk=bulk
    )


def unfolded(record: Record) -> Record:
    if not record.bulk:
        return record
    frame, *texts = (b"".join(pieces).decode(errors="surrogatepass") for pieces in record.bulk)
    attributes, events, body, places = json.loads(frame)
    holders = _holders(attributes, events, body)
    for (number, key), text in zip(places, texts, strict=True):
        holders[number][key] = text
    attributes |= record.attributes
    if isinstance(record, LogRecord):
        return replace(record, attributes=attributes, body=body["body"], bulk=())
    return replace(record, attributes=attributes, events=[Event(*event) for event in events], bulk=())


def pool_of(*records: Span) -> Pool:
    return {piece: piece for record in records for pieces in record.bulk for piece in pieces}


def stretches(record: Span | LogRecord) -> Iterator[tuple[bytes, bytes]]:
    """Each piece with the one before it. To search each distinct stretch once is to search all the text."""
    for pieces in record.bulk:
        yield from zip((b"", *pieces), pieces, strict=False)


def text_of_stretch(before: bytes, piece: bytes) -> str:
    """Its ends may fall within a word, so confirm a match in the unfolded record."""
    return (before[-_OVERLAP:] + piece).decode(errors="ignore")


def _details(record: Span | LogRecord) -> Any:
    return [event.attributes for event in record.events] if isinstance(record, Span) else record.body


def _holders(attributes: Attributes, events: list[list[Any]], body: Attributes) -> list[Attributes]:
    return [attributes, body, *(values for _, values in events)]


def _outweighs(value: Any, limit: int) -> bool:
    waiting = [value]
    while waiting and limit > 0:
        value = waiting.pop()
        if isinstance(value, dict):
            kept = [key for key in value if not key.startswith("flywheel.")]
            limit -= sum(map(len, kept))
            waiting += map(value.__getitem__, kept)
        elif isinstance(value, list):
            waiting += value
        else:
            limit -= len(value) if isinstance(value, str) else 8
    return limit <= 0


def _is_shown(key: str, value: Any) -> bool:
    if key in _IDS or key.startswith("flywheel."):
        return True
    if _NUMBERED(key) or isinstance(value, list | dict):
        return False
    return not isinstance(value, str) or len(value) <= _OVERLAP


def _cut(text: bytes, pool: Pool) -> Pieces:
    pieces, start = [], 0
    while start < len(text):
        end = text.find(_CUT_BEFORE, start + _SHORTEST_PIECE, start + _LONGEST_PIECE)
        piece = text[start : end if end > 0 else start + _LONGEST_PIECE]
        pieces.append(pool.setdefault(piece, piece))
        start += len(piece)
    return tuple(pieces)
