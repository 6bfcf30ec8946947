"""Turns kept items into OTLP. Flywheel's attributes go on these copies, so other exporters never see them."""

import secrets
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from flywheel.core import attributes
from flywheel.core.sampling import Decision
from flywheel.sdk.counts import COUNTS_SPAN
from flywheel.sdk.items import Item
from flywheel.sdk.otel_logs import encode_logs
from flywheel.sdk.span_encoder import add_attributes, encode_spans

REQUEST_BYTES = 2 * 2**20  # exceeded only by a single span that is larger


class Kind(Enum):
    """In the order of sending."""

    REFUSALS = auto()
    LOGS = auto()
    SPANS = auto()


@dataclass(slots=True)
class Payload:
    """A serialized export request. Protobuf lets several be joined end to end into one."""

    body: bytes
    count: int
    kind: Kind
    number: int = 0  # its place in the outbox
    is_request: bool = False  # it has been joined or split already, and is sent as it is


def batches(items: list[Item]) -> Iterator[list[Item]]:
    """Split a turn into what fits one request. Logs go first, so that a span never arrives without its content."""
    for is_log in (True, False):
        batch: list[Item] = []
        size = 0
        for item in items:
            if item.is_log is is_log:
                if batch and size + item.size > REQUEST_BYTES:
                    yield batch
                    batch, size = [], 0
                batch.append(item)
                size += item.size
        if batch:
            yield batch


def encode(items: list[Item], decision: Decision, upstream_rate: float) -> Payload:
    request: Any
    if items[0].is_log:
        request = encode_logs([item.source for item in items])
        logs = [log for group in request.resource_logs for part in group.scope_logs for log in part.log_records]
        item_of_span = {item.span_id: item for item in items}
        for log in logs:
            _stamp(log, item_of_span[int.from_bytes(log.span_id)], decision)
    else:
        request, spans = encode_spans(item.source for item in items)
        for span, item in zip(spans, items, strict=True):
            _stamp(span, item, decision)
            if upstream_rate < 1:
                span.trace_state = _with_threshold(span.trace_state, upstream_rate)
    return Payload(request.SerializeToString(), len(items), Kind.LOGS if items[0].is_log else Kind.SPANS)


def halves(payload: Payload) -> list[Payload]:
    """Two requests, with the first and the second half of a request's spans or log records."""
    middle = payload.count // 2
    return [_part(payload, 0, middle), _part(payload, middle, payload.count)]


def _part(payload: Payload, start: int, stop: int) -> Payload:
    is_log = payload.kind is Kind.LOGS
    request: Any = (ExportLogsServiceRequest if is_log else ExportTraceServiceRequest).FromString(payload.body)
    groups = request.resource_logs if is_log else request.resource_spans
    passed, empty = 0, []
    for place, group in enumerate(groups):
        lists = (
            [part.log_records for part in group.scope_logs] if is_log else [part.spans for part in group.scope_spans]
        )
        for records in lists:
            first, last = max(start - passed, 0), max(stop - passed, 0)
            passed += len(records)
            del records[last:]
            del records[:first]
        if not any(lists):
            empty.append(place)
    for place in reversed(empty):
        del groups[place]
    return replace(payload, body=request.SerializeToString(), count=stop - start)


def with_counts(body: bytes, sdk_id: str, counts: Mapping[str, int]) -> bytes:
    """Put the process's totals on a request's first resource. With nothing to send, an empty span carries them."""
    request = ExportTraceServiceRequest.FromString(body)
    if not request.resource_spans:
        span = request.resource_spans.add().scope_spans.add().spans.add(name=COUNTS_SPAN)
        span.trace_id, span.span_id = secrets.token_bytes(16), secrets.token_bytes(8)
        span.start_time_unix_nano = span.end_time_unix_nano = time.time_ns()
    totals = {attributes.SDK_COUNT_PREFIX + name: total for name, total in counts.items()}
    add_attributes(request.resource_spans[0].resource.attributes, {attributes.SDK_ID: sdk_id, **totals})
    return bytes(request.SerializeToString())


def _stamp(copy: Any, item: Item, decision: Decision) -> None:
    stamps = {
        attributes.CONVERSATION_ID: item.scope.conversation_id,
        attributes.USER_ID: item.scope.user_id,
        attributes.CONSENT: item.scope.consent,
        attributes.PROMPT_VERSION: item.scope.prompt_version,
        attributes.AGENT: item.scope.agent,
        attributes.PROBABILITY: decision.probability,
        attributes.CONVERSATION_PROBABILITY: decision.conversation_probability,
        attributes.FEEDBACK_NOT_BEFORE: item.feedback_not_before,
        attributes.SAMPLED_BY_SDK: None,
    }
    if not stamps.keys().isdisjoint(item.attributes):
        for place in reversed(range(len(copy.attributes))):
            if copy.attributes[place].key in stamps:
                del copy.attributes[place]
    add_attributes(copy.attributes, stamps)


def _with_threshold(trace_state: str, rate: float) -> str:
    """State an upstream rate as OpenTelemetry's rejection threshold, unless its sampler has done so."""
    entries = dict(entry.split("=", 1) for entry in trace_state.split(",") if entry)
    fields = [part for part in entries.pop("ot", "").split(";") if part]
    if any(part.startswith("th:") for part in fields):
        return trace_state
    threshold = f"{2**56 - max(round(rate * 2**56), 1):014x}".rstrip("0") or "0"
    return ",".join(["ot=" + ";".join([f"th:{threshold}", *fields]), *map("=".join, entries.items())])
