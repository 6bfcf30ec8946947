"""OTLP requests in their JSON encoding, already parsed. Unknown fields are ignored, and null means absent.

Errors name the place in the request and never quote it.

Protobuf's json_format is not used. It is about ten times slower, reads hex ids as base64, quotes values in its errors,
and refuses a whole request for half a surrogate pair, which JavaScript leaves where it cuts a string.
"""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, TypeVar

from flywheel.core.attributes import CONSENT
from flywheel.core.errors import FlywheelError
from flywheel.core.identity import as_consent
from flywheel.core.json_values import Json, as_dict, as_list
from flywheel.spans.records import MAX_NESTING, TOO_DEEP, Attributes, Event, LogRecord, Span
from flywheel.spans.rejects import Rejects

Record = TypeVar("Record")

_HEX = re.compile("[0-9a-fA-F]*")
_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?([eE][+-]?[0-9]{1,2})?")


def is_otlp(value: Any) -> bool:
    """Whether a parsed JSON record is an export request, of any signal."""
    return isinstance(value, dict) and any(key in value for key in ("resourceSpans", "resourceLogs", "resourceMetrics"))


def spans_from_json(request: Any, rejects: Rejects | None = None) -> list[Span]:
    """With `rejects`, a bad record is an error only if there is no good one."""
    return _records(request, ("resourceSpans", "scopeSpans", "spans"), _span, rejects)


def logs_from_json(request: Any, rejects: Rejects | None = None) -> list[LogRecord]:
    return _records(request, ("resourceLogs", "scopeLogs", "logRecords"), _log, rejects)


def _records(
    request: Any,
    levels: tuple[str, str, str],
    decode: Callable[[Json, str, Attributes], Record],
    rejects: Rejects | None,
) -> list[Record]:
    if not isinstance(request, dict):
        raise FlywheelError(f"an OTLP request is a JSON object with {levels[0]}. Check the exporter's protocol.")
    records, bad = [], Rejects() if rejects is None else rejects
    if levels[0] not in request:
        return []
    for place, resource, scope, scoped in _scopes(request, levels):
        listed = scoped.get(levels[2]) or []
        for number, fields in enumerate(listed):
            try:
                if not isinstance(fields, dict):
                    raise FlywheelError("it must be an object")
                records.append(decode(fields, scope, resource))
            except FlywheelError as error:
                bad.add(f"{place}.{levels[2]}[{number}]", error, may_refuse_consent=_may_refuse_consent(fields))
    bad.check(has_others=bool(records) and rejects is not None)
    return records


def _scopes(request: Json, levels: tuple[str, str, str]) -> Iterator[tuple[str, Attributes, str, Json]]:
    place = "the request"
    try:
        for r, group in enumerate(_objects(request, levels[0])):
            place = f"{levels[0]}[{r}]"
            resource = _attributes(_object(group, "resource"))
            for s, scoped in enumerate(_objects(group, levels[1])):
                place = f"{levels[0]}[{r}].{levels[1]}[{s}]"
                _typed(scoped, levels[2], list, "a list of objects")
                yield place, resource, _text(_object(scoped, "scope"), "name"), scoped
    except FlywheelError as error:
        raise FlywheelError(f"{place}: {error}.") from None


def _may_refuse_consent(owner: Any) -> bool:
    pairs = as_dict(owner).get("attributes")
    stated = [as_dict(pair).get("value") for pair in as_list(pairs) if as_dict(pair).get("key") == CONSENT]
    return CONSENT in as_dict(pairs) or not all(any(map(as_consent, as_dict(value).values())) for value in stated)


def _span(span: Json, scope: str, resource: Attributes) -> Span:
    status = _object(span, "status")
    return Span(
        trace_id=_id(span, "traceId", 32, required=True),
        span_id=_id(span, "spanId", 16, required=True),
        parent_id=_id(span, "parentSpanId", 16),
        name=_text(span, "name"),
        start_ns=_integer(span, "startTimeUnixNano"),
        end_ns=_integer(span, "endTimeUnixNano"),
        attributes=_attributes(span),
        events=[Event(_text(event, "name"), _attributes(event)) for event in _objects(span, "events")],
        is_error=status.get("code") in (2, "2", "STATUS_CODE_ERROR"),
        status_message=_text(status, "message"),
        trace_state=_text(span, "traceState"),
        dropped_attributes=_integer(span, "droppedAttributesCount"),
        dropped_events=_integer(span, "droppedEventsCount"),
        scope=scope,
        resource=resource,
    )


def _log(record: Json, scope: str, resource: Attributes) -> LogRecord:
    attributes = _attributes(record)
    try:
        trace_id, span_id = _id(record, "traceId", 32, required=True), _id(record, "spanId", 16, required=True)
    except FlywheelError:
        # The specification treats a log record with an invalid id as one that belongs to no trace.
        trace_id = span_id = ""
    return LogRecord(
        trace_id=trace_id,
        span_id=span_id,
        event_name=_text(record, "eventName") or str(attributes.get("event.name") or ""),
        time_ns=_integer(record, "timeUnixNano") or _integer(record, "observedTimeUnixNano"),
        body=_value(_object(record, "body"), 0),
        attributes=attributes,
        scope=scope,
        resource=resource,
    )


def _attributes(owner: Json, name: str = "attributes", depth: int = 0) -> Attributes:
    return {_text(pair, "key"): _value(_object(pair, "value"), depth) for pair in _objects(owner, name)}


def _value(value: Json, depth: int) -> Any:
    for kind, content in value.items():
        if content is None:
            continue
        if kind in ("stringValue", "bytesValue"):
            return _text(value, kind)
        if kind == "intValue":
            return _integer(value, kind, lowest=-(2**63))
        if kind == "doubleValue":
            return _double(content)
        if kind == "boolValue":
            return _typed(value, kind, bool, "true or false")
        if kind in ("arrayValue", "kvlistValue"):
            if depth >= MAX_NESTING:
                raise FlywheelError(TOO_DEEP)
            if kind == "arrayValue":
                return [_value(item, depth + 1) for item in _objects(_object(value, kind), "values")]
            return _attributes(_object(value, kind), "values", depth + 1)
    return None


def _id(owner: Json, name: str, digits: int, *, required: bool = False) -> str:
    text = _text(owner, name)
    is_set = bool(text.strip("0"))
    if is_set and len(text) == digits and _HEX.fullmatch(text):
        return text.lower()
    if required or is_set:
        raise FlywheelError(f"{name} must be {digits} hex digits, not all zero. OTLP does not write ids in base64")
    return ""


def _integer(owner: Json, name: str, lowest: int = 0) -> int:
    value = owner.get(name)
    if value is None:
        return 0
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = Decimal(value)
    if type(value) in (int, float, Decimal) and lowest <= value < 2**64 and value == int(value):
        return int(value)
    raise FlywheelError(f"{name} must be a 64-bit whole number, written as a number or a string")


def _double(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise FlywheelError("doubleValue must be a number") from None


def _text(owner: Json, name: str) -> str:
    text: str = _typed(owner, name, str, "a string")
    return text


def _object(owner: Json, name: str) -> Json:
    fields: Json = _typed(owner, name, dict, "an object")
    return fields


def _objects(owner: Json, name: str) -> list[Json]:
    items: list[Json] = _typed(owner, name, list, "a list of objects")
    for number, item in enumerate(items):
        if not isinstance(item, dict):
            raise FlywheelError(f"{name}[{number}] must be an object")
    return items


def _typed(owner: Json, name: str, kind: type, description: str) -> Any:
    value = owner.get(name)
    if isinstance(value, kind):
        return value
    if value is None:
        return kind()
    raise FlywheelError(f"{name} must be {description}")
