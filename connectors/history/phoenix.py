"""Phoenix's spans and annotations, from its downloads, its API and its client's data frames."""

from collections.abc import Iterator
from typing import Any

from flywheel.core.json_text import parse_loosely
from flywheel.core.json_values import Json, as_dict, as_list, first
from flywheel.spans.history import Annotation
from flywheel.spans.records import Attributes, Event, Span
from flywheel.spans.traces import as_number

from ..dialects.flat import numbered
from .fields import filled, hex_id, listed, name_of, object_in, required_id, said_in, times_of

_TOOL, _SCOPE = "Phoenix", "Phoenix export"
_KIND, _HISTORY, _TOOLS = "openinference.span.kind", "llm.input_messages.", "llm.tools."
_ATTRIBUTE_LIMIT = 128  # OpenTelemetry's default
_OF_EVERY_CALL = {_KIND, "llm.model_name", "llm.output_messages.0.message.role"}


class Phoenix:
    def records_in(self, value: Json) -> list[Json] | None:
        if "resource_spans" in value:
            scopes = [scope for group in as_list(value["resource_spans"]) for scope in _objects(group, "scope_spans")]
            return [span for scope in scopes for span in _objects(scope, "spans")]
        return [value] if _is_record(value) else listed(value, "data", _is_record)

    def read(self, record: Json) -> Iterator[Span | Annotation]:
        fields = filled(record)
        if "annotator_kind" in record:
            results = {key.removeprefix("result."): value for key, value in fields.items()}
            yield _annotation(results | object_in(fields.get("result")))
            return
        yield (span := _span(_from_otlp(fields) if "start_time_unix_nano" in fields else fields))
        # Downloads have annotations among the attributes.
        for prefix, span_id in (("annotations.", span.span_id if span.parent_id else ""), ("trace.annotations.", "")):
            for group in numbered(span.attributes, prefix).values():
                own = {key.removeprefix("annotation."): value for key, value in group.items()}
                yield _annotation(own | {"span_id": span_id, "trace_id": span.trace_id})


def _objects(owner: Any, key: str) -> list[Json]:
    return list(map(as_dict, as_list(as_dict(owner).get(key))))


def _is_record(record: Json) -> bool:
    is_span = "context.trace_id" in record or ("context" in record and "span_kind" in record)
    return is_span or "annotator_kind" in record or record.keys() >= {"span_id", "start_time_unix_nano"}


def _from_otlp(fields: Json) -> Json:
    """Phoenix writes OTLP with protobuf's own field names, and null for each field that is not set."""
    status = as_dict(fields.get("status"))
    return filled(
        {
            "context": fields,
            "parent_id": fields.get("parent_span_id"),
            "name": fields.get("name"),
            "start_time": _integer(fields["start_time_unix_nano"]),
            "end_time": _integer(fields.get("end_time_unix_nano")),
            "attributes": _pairs(fields, "attributes"),
            "events": [event | {"attributes": _pairs(event, "attributes")} for event in _objects(fields, "events")],
            "status_code": "ERROR" if status.get("code") == 2 else "",
            "status_message": status.get("message"),
        }
    )


def _integer(value: Any) -> Any:
    """Rounded, since Phoenix makes nanoseconds from a float."""
    return round(int(value), -3) if str(value).isdecimal() else value


def _pairs(owner: Any, key: str) -> Json:
    return {name_of(pair.get("key")): _value(as_dict(pair.get("value"))) for pair in _objects(owner, key)}


def _value(value: Json) -> Any:
    if value.get("array_value"):
        return list(map(_value, _objects(value["array_value"], "values")))
    if value.get("kvlist_value"):
        return _pairs(value["kvlist_value"], "values")
    return first(value, "string_value", "int_value", "double_value", "bool_value", "bytes_value")


def _span(fields: Json) -> Span:
    ids = {name: fields.get(f"context.{name}") for name in ("trace_id", "span_id")} | object_in(fields.get("context"))
    flat = _flat_attributes(fields)
    attributes = _as_sent(flat, name_of(fields.get("span_kind")))
    is_full = len(attributes) == _ATTRIBUTE_LIMIT and f"{_HISTORY}0.message.role" in attributes
    is_cut = is_full and not attributes.keys() >= _OF_EVERY_CALL
    if is_cut:
        # Phoenix keeps neither the count of dropped attributes nor their order, so either list may lack some.
        # The dialect takes the one that comes last for cut.
        kept = sorted(attributes.items(), key=lambda item: item[0].startswith(_HISTORY))
        attributes = {key: value for key, value in kept if not key.startswith(_TOOLS)}
    start, end = times_of(fields, attributes)
    return Span(
        trace_id=required_id(ids, "trace_id", 32),
        span_id=required_id(ids, "span_id", 16),
        parent_id=hex_id(fields.get("parent_id"), 16),
        name=name_of(fields.get("name")),
        start_ns=start,
        end_ns=end,
        attributes=attributes,
        events=[
            Event(name_of(event.get("name")), filled(as_dict(event.get("attributes"))))
            for event in map(as_dict, as_list(parse_loosely(fields.get("events"))))
        ],
        is_error=fields.get("status_code") == "ERROR",
        status_message=name_of(fields.get("status_message")),
        dropped_attributes=int(is_cut),
        scope=_scope_of(flat),
    )


def _scope_of(flat: Attributes) -> str:
    """Phoenix keeps no instrumentation's name. Two that recorded the same call are told apart by what they write."""
    if "gen_ai.operation.name" in flat or "gen_ai.request.model" in flat:
        return f"{_SCOPE}.gen_ai"
    if "ai.operationId" in flat:
        return f"{_SCOPE}.ai"
    return f"{_SCOPE}.openinference" + ".langchain" * ("metadata.ls_provider" in flat)


def _flat_attributes(fields: Json) -> Attributes:
    nested = dict(object_in(fields.get("attributes")))
    for key, value in fields.items():
        if key.startswith("attributes."):  # a data frame's column, whose lists and objects CSV has as text
            name = key.removeprefix("attributes.")
            is_nested = "." not in name or name.endswith(("_messages", ".tools", ".annotations"))
            nested[name] = (parse_loosely(value) or value) if is_nested else value
    return dict(_flattened(nested, ""))


def _as_sent(flat: Attributes, kind: str) -> Attributes:
    """As far as that can be told."""
    metadata = {key.removeprefix("metadata."): value for key, value in flat.items() if key.startswith("metadata.")}
    # Phoenix takes a tool's schema apart, and loses its empty objects.
    unwanted: tuple[str, ...] = ("metadata.", "tool.parameters.")
    if "gen_ai.input.messages" in flat:  # from which Phoenix made these
        unwanted += (_HISTORY, "llm.output_messages.", _TOOLS, "input.", "output.")
    if "gen_ai.response.model" in flat:  # Phoenix copies the requested one, which may be an alias
        unwanted += ("llm.model_name",)
    attributes = {key: value for key, value in flat.items() if not key.startswith(unwanted)}
    if kind not in ("", "UNKNOWN"):
        attributes[_KIND] = kind
    for key in attributes.keys() & {"session.id", "user.id"}:
        attributes[key] = name_of(attributes[key])
    return ({"metadata": "{}"} if metadata else {}) | said_in(metadata) | attributes


def _flattened(fields: Json, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            value = {str(number): item for number, item in enumerate(value)}
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value


def _annotation(fields: Json) -> Annotation:
    return Annotation(
        tool=_TOOL,
        name=name_of(first(fields, "name", "annotation_name")),
        score=as_number(fields.get("score")),
        label=name_of(fields.get("label")),
        comment=name_of(fields.get("explanation")),
        by_machine=fields.get("annotator_kind") in ("LLM", "CODE"),
        span_id=hex_id(fields.get("span_id"), 16),
        trace_id=hex_id(fields.get("trace_id"), 32),
        conversation_id=name_of(fields.get("session_id")),
    )
