"""Langfuse's observations, traces and scores, from its tables, its API and its exports to blob storage."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from flywheel.core import attributes as names
from flywheel.core.errors import FlywheelError
from flywheel.core.json_text import parse, parse_loosely
from flywheel.core.json_values import Json, as_dict, as_list, first
from flywheel.spans.history import Annotation
from flywheel.spans.records import Attributes, Span
from flywheel.spans.traces import as_number

from ..dialects.flat import numbered
from .exchanges import model_attributes, tool_attributes, with_instructions
from .fields import filled, hex_id, listed, name_of, object_in, required_id, said_in, times_of, unpacked

_TOOL, _SCOPE = "Langfuse", "Langfuse export"
# Any other list in a row of a table is a column of scores.
_OWN_LISTS = frozenset(
    "input output metadata tags trace_tags observations scores comments tool_calls tool_call_names".split()
)


class Langfuse:
    def records_in(self, value: Json) -> list[Json] | None:
        if isinstance(value.get("observations"), list) and (trace := as_dict(value.get("trace", value))).get("id"):
            inner = [*value["observations"], *as_list(value.get("scores") or trace.get("scores"))]
            return [trace | {"observations": []}, *(item for item in inner if isinstance(item, dict))]
        return [value] if _kind_of(value) else listed(value, "data", lambda item: bool(_kind_of(item)))

    def read(self, record: Json) -> Iterator[Span | Annotation]:
        fields = filled({_snake_case(key): _unquoted(value) for key, value in record.items()})
        kind = _kind_of(record)
        if kind == "score":
            yield _score(fields)
        elif kind == "trace":
            attributes = _context(fields)
            yield (span := _root(required_id(fields, "id", 32), times_of(fields, attributes, "timestamp")[0]))
            span.attributes = attributes
            yield from _score_columns(record, span.trace_id, "")
        elif kind:
            yield (span := _observation(fields))
            if "parent_observation_id" not in fields:
                yield _root(span.trace_id, span.start_ns)
            yield from _score_columns(record, span.trace_id, span.span_id)
        else:
            raise FlywheelError("not an observation, a trace or a score of Langfuse. Remove it.")


@lru_cache(maxsize=1024)
def _snake_case(key: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", key).lower()


def _unquoted(value: Any) -> Any:
    """The tables' CSV has each cell as JSON."""
    is_quoted = isinstance(value, str) and value.startswith('"')
    return text if is_quoted and isinstance(text := parse(value), str) else value


def _metadata(fields: Json) -> Json:
    """The SDK sends each value as JSON."""
    return {key: _unquoted(value) for key, value in object_in(fields.get("metadata")).items()}


def _kind_of(record: Json) -> str | None:
    keys = set(map(_snake_case, record))
    if keys >= {"id", "trace_id", "type", "start_time"}:
        return "observation"
    if keys >= {"id", "name", "source", "data_type"}:
        return "score"
    if keys >= {"id", "timestamp"} and not keys.isdisjoint(("bookmarked", "html_path", "observations")):
        return "trace"
    return None


def _root(trace_id: str, start_ns: int) -> Span:
    """Stands for the trace, whose session, user and consent may be in another file than its observations."""
    return Span(trace_id=trace_id, span_id=_root_id(trace_id), start_ns=start_ns, end_ns=start_ns, scope=_SCOPE)


def _root_id(trace_id: str) -> str:
    return hex_id(f"trace {trace_id}", 16)


def _context(fields: Json) -> Attributes:
    metadata = _metadata(fields)
    sent = object_in(metadata.get("resourceAttributes")) | object_in(metadata.get("attributes"))
    prompt = name_of(fields.get("prompt_name"))
    return filled(
        {
            "session.id": name_of(fields.get("session_id")),
            "user.id": name_of(fields.get("user_id")),
            "gen_ai.agent.name": sent.get("gen_ai.agent.name"),
            names.PROMPT_VERSION: prompt and f"{prompt} v{name_of(fields.get('prompt_version')).removesuffix('.0')}",
        }
    ) | said_in(sent | metadata)


def _observation(fields: Json) -> Span:
    attributes, metadata = _context(fields), _metadata(fields)
    kind, name = name_of(fields.get("type")).lower(), name_of(fields.get("name"))
    given, answer = fields.get("input"), fields.get("output")
    # A call that is still running is read from a later export.
    if kind == "generation" and ("end_time" in fields or answer is not None):
        model = name_of(first(fields, "model", "provided_model_name"))
        tokens = _tokens(fields, "input", "prompt_tokens"), _tokens(fields, "output", "completion_tokens")
        given = with_instructions(given, object_in(metadata.get("attributes")).get("gen_ai.system_instructions"))
        attributes |= model_attributes(given, answer, _tools(fields, metadata), model, tokens)
    elif kind == "tool":
        # Another library's span has a name such as "execute_tool get_order".
        sent = object_in(metadata.get("attributes"))
        tool = name_of(first(sent, "gen_ai.tool.name", "tool.name", "ai.toolCall.name")) or name
        call_id = name_of(first(metadata | sent, "tool_call_id", "gen_ai.tool.call.id", "tool.id", "ai.toolCall.id"))
        attributes |= tool_attributes(tool, given, answer, call_id)
    elif kind == "agent":
        attributes["langfuse.observation.type"] = kind
    trace_id, (start, end) = required_id(fields, "trace_id", 32), times_of(fields, attributes)
    return Span(
        trace_id=trace_id,
        span_id=required_id(fields, "id", 16),
        parent_id=hex_id(fields.get("parent_observation_id"), 16) or _root_id(trace_id),
        name=name,
        start_ns=start,
        end_ns=end,
        attributes=attributes,
        is_error=name_of(fields.get("level")).upper() == "ERROR",
        status_message=name_of(fields.get("status_message")),
        scope=_SCOPE,
        resource=filled({"service.name": object_in(metadata.get("resourceAttributes")).get("service.name")}),
    )


def _tools(fields: Json, metadata: Json) -> list[Any] | None:
    """Those that are not in the input. Langfuse's own column comes last, since it drops schemas in some forms."""
    sent = object_in(metadata.get("attributes"))
    for written in (
        object_in(fields.get("model_parameters")).get("tools"),
        metadata.get("tools"),
        first(sent, "gen_ai.tool.definitions", "ai.prompt.tools"),
        [unpacked(tool.get("tool.json_schema")) for tool in numbered(sent, "llm.tools.").values()],
    ):
        if tools := as_list(unpacked(written)):
            return tools
    extracted = {name: object_in(text) for name, text in object_in(fields.get("tool_definitions")).items()}
    return [tool | {"name": name} for name, tool in extracted.items()] or None


def _tokens(fields: Json, side: str, older_name: str) -> float | None:
    """Cached and reasoning tokens are counted apart, under keys such as `input_cached_tokens`."""
    details = object_in(fields.get("usage_details")) or object_in(fields.get("usage"))
    counts = [as_number(count) or 0 for key, count in details.items() if side in key]
    return sum(counts) or as_number(details.get(older_name, fields.get(older_name)))


def _score(fields: Json) -> Annotation:
    subject = object_in(fields.get("subject"))
    about = {f"{subject.get('kind')}_id": subject.get("id"), **fields}
    kind, value = name_of(fields.get("data_type")).upper(), fields.get("value")
    is_numeric = kind in ("NUMERIC", "BOOLEAN")  # a category's number is only its place in a list
    score = as_number(value) if is_numeric else None
    return Annotation(
        tool=_TOOL,
        name=name_of(fields.get("name")),
        score=score,
        label="" if score is not None else name_of(fields.get("string_value", value)),
        comment=name_of(fields.get("comment")),
        by_machine=fields.get("source") == "EVAL",
        span_id=hex_id(about.get("observation_id"), 16),
        trace_id=hex_id(about.get("trace_id"), 32),
        conversation_id=name_of(about.get("session_id")),
    )


def _score_columns(record: Json, trace_id: str, span_id: str) -> Iterator[Annotation]:
    for name, cell in record.items():
        for value in () if _snake_case(name) in _OWN_LISTS else as_list(parse_loosely(cell)):
            score, label = (None, value) if isinstance(value, str) else (as_number(value), "")
            yield Annotation(tool=_TOOL, name=name, score=score, label=label, span_id=span_id, trace_id=trace_id)
