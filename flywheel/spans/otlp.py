"""Decoding OTLP export requests. Errors name the place in the request and never quote it."""

from flywheel.spans.otlp_json import is_otlp, logs_from_json, spans_from_json
from flywheel.spans.otlp_protobuf import logs_from_protobuf, spans_from_protobuf
from flywheel.spans.records import MAX_NESTING, LogRecord, Span

__all__ = [
    "MAX_NESTING",
    "LogRecord",
    "Span",
    "is_otlp",
    "logs_from_json",
    "logs_from_protobuf",
    "spans_from_json",
    "spans_from_protobuf",
]
