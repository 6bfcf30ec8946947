"""The earlier GenAI conventions, with an event for each message: log records, or span events as Strands writes them."""

from collections.abc import Sequence
from typing import Any

from flywheel.core.json_text import parse_loosely
from flywheel.core.json_values import as_dict, as_list, as_name, first
from flywheel.spans.dialect import ModelCall, Reading, Recorded, ToolRun
from flywheel.spans.memo import Memo
from flywheel.spans.records import Attributes, LogRecord, Span

from . import genai
from .content import clean_arguments, clean_result, history_in, name_in, reply_in
from .limits import length_limit, uncut

_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "developer", "user", "assistant", "tool")}
_CHOICE = "gen_ai.choice"


def read(span: Span, logs: Sequence[LogRecord], memo: Memo) -> Reading | None:
    if not (logs or span.events or "events" in span.attributes):
        return None
    events = _events(span, logs)
    if events and genai.is_tool_run(span):
        return _tool_run(span, dict(events))
    if not events or not (genai.is_model_call(span) or "gen_ai.operation.name" not in span.attributes):
        return None
    limit = length_limit(value for _, fields in events for value in fields.values()) if span.events else None
    inputs = [_message(_ROLES[name], fields, limit) for name, fields in events if name in _ROLES]
    choices = [fields for name, fields in events if name == _CHOICE][:1]
    instructions = span.attributes.get("gen_ai.system_instructions") if inputs else None
    return ModelCall(
        history=history_in(Recorded(inputs, is_whole=not span.dropped_events), memo, instructions=instructions),
        reply=reply_in(Recorded([_reply(choice, limit) for choice in choices])),
        finish_reason=name_in(choices[0], "finish_reason") if choices else None,
        length_limit=limit,
    )


def _events(span: Span, logs: Sequence[LogRecord]) -> list[tuple[str, Attributes]]:
    """From the first place that has any. Early Pydantic AI keeps them as JSON in one attribute."""
    places = (
        ((log.event_name, as_dict(parse_loosely(log.body))) for log in logs),
        (
            (event.name, as_dict(parse_loosely(event.attributes.get("gen_ai.event.content"))) or event.attributes)
            for event in span.events
        ),
        (
            (as_name(event.get("event.name")), event)
            for event in map(as_dict, as_list(parse_loosely(span.attributes.get("events"))))
        ),
    )
    found = ([(name, fields) for name, fields in place if name in _ROLES or name == _CHOICE] for place in places)
    return next(filter(None, found), [])


def _message(role: str, fields: Attributes, limit: int | None) -> Attributes | None:
    content = fields.get("content")
    if content is not None and uncut(content, limit) is None:
        return None
    if isinstance(content, dict) and "parts" in content:  # a whole Gemini message
        return content | {"role": role}
    return {"role": role, "content": _blocks(content)} | {
        key: parse_loosely(fields[key]) if key == "tool_calls" else fields[key]
        for key in ("tool_calls", "id", "name")
        if key in fields
    }


def _reply(choice: Attributes, limit: int | None) -> Attributes | None:
    message = first(choice, "message", "content")
    is_whole_message = isinstance(message, dict) and "parts" not in message
    fields = message if is_whole_message else {"content": message}
    calls = {"tool_calls": choice["tool_calls"]} if "tool_calls" in choice else {}
    return _message("assistant", calls | fields, limit)


def _blocks(content: Any) -> Any:
    """Span events hold only text, so Strands writes a message's content blocks as JSON."""
    if isinstance(content, str) and content.startswith("[{"):
        blocks = as_list(parse_loosely(content))
        if any(key in as_dict(block) for block in blocks for key in ("text", "toolUse", "toolResult", "image")):
            return blocks
    return content


def _tool_run(span: Span, events: dict[str, Attributes]) -> ToolRun:
    arguments = events.get("gen_ai.tool.message", {}).get("content")
    result = events.get(_CHOICE, {}).get("message")
    limit = length_limit([arguments, result], [arguments, result])
    return ToolRun(
        name=as_name(span.attributes.get("gen_ai.tool.name")),
        arguments=clean_arguments(uncut(arguments, limit)),
        result=clean_result(uncut(result, limit)),
    )
