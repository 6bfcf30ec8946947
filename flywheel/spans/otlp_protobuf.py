"""OTLP requests in their binary encoding. Errors name the place in the request and never quote it."""

import base64
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from flywheel.core.errors import FlywheelError
from flywheel.spans.records import MAX_NESTING, TOO_DEEP, Attributes, Event, LogRecord, Span

Record = TypeVar("Record")

_STATUS_ERROR = 2


def spans_from_protobuf(body: bytes) -> list[Span]:
    groups = _parse(ExportTraceServiceRequest, body, "trace").resource_spans
    return _records(groups, ("scope_spans", "spans"), ("resourceSpans", "scopeSpans", "spans"), _span)


def logs_from_protobuf(body: bytes) -> list[LogRecord]:
    groups = _parse(ExportLogsServiceRequest, body, "logs").resource_logs
    return _records(groups, ("scope_logs", "log_records"), ("resourceLogs", "scopeLogs", "logRecords"), _log)


def _records(
    groups: Iterable[Any],
    levels: tuple[str, str],
    json_names: tuple[str, str, str],
    decode: Callable[[Any, str, Attributes], Record],
) -> list[Record]:
    records = []
    place = ""
    try:
        for r, group in enumerate(groups):
            place = f"{json_names[0]}[{r}]"
            resource = _attributes(group.resource.attributes)
            for s, scoped in enumerate(getattr(group, levels[0])):
                for n, record in enumerate(getattr(scoped, levels[1])):
                    place = f"{json_names[0]}[{r}].{json_names[1]}[{s}].{json_names[2]}[{n}]"
                    records.append(decode(record, scoped.scope.name, resource))
    except FlywheelError as error:
        raise FlywheelError(f"{place}: {error}.") from None
    return records


def _parse(request_type: Any, body: bytes, signal: str) -> Any:
    try:
        return request_type.FromString(body)
    except DecodeError:
        raise FlywheelError(
            f"the body is not a whole OTLP {signal} request in protobuf, or has a value nested deeper than the limit "
            f"of {MAX_NESTING} levels. Check the exporter's protocol, path and compression."
        ) from None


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
