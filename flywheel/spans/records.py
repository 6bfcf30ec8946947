"""Spans and log records as plain values. Ids are lower-case hex, and times are nanoseconds since 1970."""

from dataclasses import dataclass, field
from typing import Any

# Every value is one that JSON can hold: bytes arrive as base64 text.
Attributes = dict[str, Any]
Pieces = tuple[bytes, ...]  # of one text

# Of lists and maps within one value. JSON spends four levels on each, and files may have a hundred.
MAX_NESTING = 20
TOO_DEEP = f"a value is nested deeper than the limit of {MAX_NESTING} levels. Send it as JSON text instead"


@dataclass(slots=True)
class Event:
    name: str
    attributes: Attributes = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class Span:
    trace_id: str
    span_id: str
    parent_id: str = ""
    name: str = ""
    start_ns: int = 0
    end_ns: int = 0
    attributes: Attributes = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    is_error: bool = False
    status_message: str = ""
    trace_state: str = ""
    dropped_attributes: int = 0
    dropped_events: int = 0
    scope: str = ""  # the instrumentation library
    resource: Attributes = field(default_factory=dict)  # shared by the spans of one request
    bulk: tuple[Pieces, ...] = ()  # its attributes and events, while it is folded


@dataclass(slots=True, kw_only=True)
class LogRecord:
    trace_id: str = ""  # empty, like span_id, if the record was made outside any span
    span_id: str = ""
    event_name: str = ""
    time_ns: int = 0
    body: Any = None
    attributes: Attributes = field(default_factory=dict)
    scope: str = ""
    resource: Attributes = field(default_factory=dict)
    bulk: tuple[Pieces, ...] = ()  # its attributes and body, while it is folded
