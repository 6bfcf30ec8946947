"""Spans as OTLP protobuf, built in place.

OpenTelemetry's encoder builds from the inside out, and so copies every long prompt once per level of nesting.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import SpanFlags

from flywheel.sdk.items import attributes_of, events_of

_LOCAL = SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
_REMOTE = _LOCAL | SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK


def encode_spans(spans: Iterable[Any]) -> tuple[ExportTraceServiceRequest, list[Any]]:
    """The request, and its copy of each span in order. They are of one provider, so they share a resource."""
    request, copies = ExportTraceServiceRequest(), []
    group = request.resource_spans.add()
    parts: dict[int, Any] = {}
    for span in spans:
        if not parts:
            group.schema_url = span.resource.schema_url
            add_attributes(group.resource.attributes, span.resource.attributes)
        scope = span.instrumentation_scope
        if id(scope) not in parts:
            part = parts[id(scope)] = group.scope_spans.add(schema_url=scope.schema_url)
            part.scope.name, part.scope.version = scope.name, scope.version or ""
            add_attributes(part.scope.attributes, scope.attributes)
        copies.append(_add_span(parts[id(scope)].spans, span))
    return request, copies


def add_attributes(pairs: Any, values: Mapping[str, Any] | None) -> None:
    for key, value in (values or {}).items():
        if value is not None:
            _set_value(pairs.add(key=key).value, value)


def _add_span(spans: Any, span: Any) -> Any:
    ids, parent = span.context, span.parent
    copy = spans.add(
        trace_id=ids.trace_id.to_bytes(16),
        span_id=ids.span_id.to_bytes(8),
        parent_span_id=parent.span_id.to_bytes(8) if parent else b"",
        trace_state=ids.trace_state.to_header() if ids.trace_state else "",
        flags=_REMOTE if parent and parent.is_remote else _LOCAL,
        name=_utf8(span.name),
        kind=span.kind.value + 1,  # OTLP begins with "unspecified"
        start_time_unix_nano=span.start_time,
        end_time_unix_nano=span.end_time,
        dropped_attributes_count=span.dropped_attributes,
        dropped_events_count=span.dropped_events,
    )
    copy.status.code, copy.status.message = span.status.status_code.value, _utf8(span.status.description or "")
    add_attributes(copy.attributes, attributes_of(span))
    for event in events_of(span):
        added = copy.events.add(
            name=_utf8(event.name), time_unix_nano=event.timestamp, dropped_attributes_count=event.dropped_attributes
        )
        add_attributes(added.attributes, event.attributes)
    return copy


def _set_value(target: Any, value: Any) -> None:
    if isinstance(value, str):
        try:
            target.string_value = value
        except ValueError:
            target.string_value = _utf8(value)
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, bytes):
        target.bytes_value = value
    elif isinstance(value, (list, tuple)):
        target.array_value.SetInParent()
        for part in value:
            _set_value(target.array_value.values.add(), part)
    elif isinstance(value, Mapping):
        target.kvlist_value.SetInParent()
        for key, part in value.items():
            _set_value(target.kvlist_value.values.add(key=key).value, part)
    elif value is not None:
        target.string_value = str(value)


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")  # protobuf refuses lone surrogates
