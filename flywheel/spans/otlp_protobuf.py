"""OTLP requests in their binary encoding. Errors name the place in the request and never quote it."""

import base64
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from flywheel.core.attributes import CONSENT
from flywheel.core.errors import FlywheelError
from flywheel.core.identity import as_consent
from flywheel.spans.records import MAX_NESTING, TOO_DEEP, Attributes, Event, LogRecord, Span
from flywheel.spans.rejects import Rejects

Record = TypeVar("Record")

_STATUS_ERROR = 2


def spans_from_protobuf(body: bytes, rejects: Rejects | None = None) -> list[Span]:
    """With `rejects`, a bad record is an error only if there is no good one."""
    names = ("resourceSpans", "scopeSpans", "spans")
    return _records(ExportTraceServiceRequest, body, "trace", names, _span, rejects)


def logs_from_protobuf(body: bytes, rejects: Rejects | None = None) -> list[LogRecord]:
    names = ("resourceLogs", "scopeLogs", "logRecords")
    return _records(ExportLogsServiceRequest, body, "logs", names, _log, rejects)


def _records(
    request_type: Any,
    body: bytes,
    signal: str,
    names: tuple[str, str, str],
    decode: Callable[[Any, str, Attributes], Record],
    rejects: Rejects | None,
) -> list[Record]:
    records, bad = [], Rejects() if rejects is None else rejects
    for r, group in enumerate(_children(_parse(request_type, body, signal, names, bad), 1)):
        try:
            resource = _attributes(group.resource.attributes)
        except FlywheelError as error:
            raise FlywheelError(f"{names[0]}[{r}]: {error}.") from None
        for s, scoped in enumerate(_children(group, 2)):
            for n, record in enumerate(_children(scoped, 2)):
                try:
                    records.append(decode(record, scoped.scope.name, resource))
                except FlywheelError as error:
                    place = f"{names[0]}[{r}].{names[1]}[{s}].{names[2]}[{n}]"
                    bad.add(place, error, may_refuse_consent=_may_refuse_consent(record))
    bad.check(has_others=bool(records) and rejects is not None)
    return records


def _children(message: Any, number: int) -> Any:
    """Traces and logs give the fields of each level the same numbers."""
    return getattr(message, message.DESCRIPTOR.fields_by_number[number].name)


def _may_refuse_consent(record: Any) -> bool:
    stated = [pair.value for pair in record.attributes if pair.key == CONSENT]
    return not all(value.bool_value or as_consent(value.string_value) for value in stated)


def _parse(request_type: Any, body: bytes, signal: str, names: tuple[str, str, str], rejects: Rejects) -> Any:
    with suppress(DecodeError):
        return request_type.FromString(body)
    try:
        return _parse_each_record(request_type(), body, names, rejects)
    except DecodeError:
        raise FlywheelError(
            f"the body is not a whole OTLP {signal} request in protobuf, or has a value nested deeper than the limit "
            f"of {MAX_NESTING} levels. Check the exporter's protocol, path and compression."
        ) from None


def _parse_each_record(request: Any, body: bytes, names: tuple[str, str, str], rejects: Rejects) -> Any:
    """Protobuf refuses a whole message for one string that is not UTF-8, such as one that a limit cut mid-letter."""
    unreadable = FlywheelError(
        f"it has text that is not UTF-8, or is nested deeper than the limit of {MAX_NESTING} levels"
    )
    is_any_read = False
    for r, group_bytes in enumerate(_fields(body, 1)):
        group = _children(request, 1).add()
        group.resource.MergeFromString(b"".join(_fields(group_bytes, 1)))
        for s, scoped_bytes in enumerate(_fields(group_bytes, 2)):
            scoped = _children(group, 2).add()
            scoped.scope.MergeFromString(b"".join(_fields(scoped_bytes, 1)))
            records = _children(scoped, 2)
            for n, record in enumerate(_fields(scoped_bytes, 2)):
                try:
                    records.add().MergeFromString(record)
                    is_any_read = True
                except DecodeError:
                    del records[-1]
                    place = f"{names[0]}[{r}].{names[1]}[{s}].{names[2]}[{n}]"
                    rejects.add(place, unreadable, may_refuse_consent=CONSENT.encode() in record)
    if not is_any_read:
        raise DecodeError
    return request


def _fields(message: bytes, number: int) -> list[bytes]:
    found = UnknownFieldSet(Empty.FromString(message))
    return [field.data for field in found if field.field_number == number and isinstance(field.data, bytes)]


def _span(span: Any, scope: str, resource: Attributes) -> Span:
    return Span(
        trace_id=_id(span.trace_id, 16, "traceId", required=True),
        span_id=_id(span.span_id, 8, "spanId", required=True),
        parent_id=_id(span.parent_span_id, 8, "parentSpanId"),
        name=span.name,
        start_ns=span.start_time_unix_nano,
        end_ns=span.end_time_unix_nano,
        attributes=_attributes(span.attributes),
        events=[Event(event.name, _attributes(event.attributes)) for event in span.events],
        is_error=span.status.code == _STATUS_ERROR,
        status_message=span.status.message,
        trace_state=span.trace_state,
        dropped_attributes=span.dropped_attributes_count,
        dropped_events=span.dropped_events_count,
        scope=scope,
        resource=resource,
    )


def _log(record: Any, scope: str, resource: Attributes) -> LogRecord:
    attributes = _attributes(record.attributes)
    # The specification treats a log record with an invalid id as one that belongs to no trace.
    is_linked = len(record.trace_id) == 16 and len(record.span_id) == 8 and any(record.trace_id)
    return LogRecord(
        trace_id=record.trace_id.hex() if is_linked else "",
        span_id=record.span_id.hex() if is_linked else "",
        event_name=record.event_name or str(attributes.get("event.name") or ""),
        time_ns=record.time_unix_nano or record.observed_time_unix_nano,
        body=_value(record.body, 0),
        attributes=attributes,
        scope=scope,
        resource=resource,
    )


def _id(raw: bytes, size: int, name: str, *, required: bool = False) -> str:
    if len(raw) == size and any(raw):
        return raw.hex()
    if required or any(raw):
        raise FlywheelError(f"{name} must be {size} bytes, not all zero. Check the sender's id generator")
    return ""


def _attributes(pairs: Iterable[Any], depth: int = 0) -> Attributes:
    # Most values are text, and asking for it is cheaper than asking for the kind.
    return {pair.key: pair.value.string_value or _value(pair.value, depth) for pair in pairs}


def _value(value: Any, depth: int) -> Any:
    kind = value.WhichOneof("value")
    if kind in ("string_value", "int_value", "double_value", "bool_value"):
        return getattr(value, kind)
    if kind == "bytes_value":
        return base64.b64encode(value.bytes_value).decode()
    if kind not in ("array_value", "kvlist_value"):
        return None
    if depth >= MAX_NESTING:
        raise FlywheelError(TOO_DEEP)
    if kind == "array_value":
        return [_value(item, depth + 1) for item in value.array_value.values]
    return _attributes(value.kvlist_value.values, depth + 1)
