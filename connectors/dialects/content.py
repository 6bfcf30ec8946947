"""Messages, tools and counts from attribute values, which may be cut, redacted or encoded twice."""

from collections.abc import Callable
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.json_text import parse, parse_loosely, parse_start
from flywheel.core.json_values import Json, as_list, as_name, as_text, first, to_json
from flywheel.core.markers import is_summary
from flywheel.core.messages import INSTRUCTION_ROLES, Message, calls_of, with_calls
from flywheel.records import Usage
from flywheel.spans.dialect import Recorded
from flywheel.spans.memo import Memo
from flywheel.spans.messages import BEFORE, NOTE, calls_made, is_by_provider, joined, provider_run, tool_call
from flywheel.spans.records import Attributes
from flywheel.spans.tools import marked_tools_from

from ..chat_formats.messages import join_replies, read_message
from ..chat_formats.parts import result_text

# What producers write in place of content that they were told to hide.
REDACTED = ("__REDACTED__", "<elided>", "[REDACTED]", "redacted-by-litellm")

Convert = Callable[[Any], list[Json] | None]


def verbatim(item: Any) -> list[Json] | None:
    """A message as the provider sent or got it, so that odd arguments are the model's own. None if it is unreadable."""
    try:
        messages = read_message(item)
    except FlywheelError:
        return None
    return [message | {"content": None} if message.get("content") in REDACTED else message for message in messages]


def rewritten(item: Any) -> list[Json] | None:
    """A message that the instrumentation serialised itself, and whose arguments it may have encoded again."""
    messages = verbatim(parse_loosely(item))
    return messages and [_with_clean_calls(message) if calls_of(message) else message for message in messages]


def _with_clean_calls(message: Json) -> Json:
    made = zip(calls_of(message), calls_made(message), strict=True)
    calls = [tool_call(id, name, clean_arguments(text)) | _namespace_of(call) for call, (id, name, text) in made]
    return with_calls(message, calls)


def _namespace_of(call: Json) -> Json:
    return {"namespace": call["namespace"]} if "namespace" in call else {}


def clean_arguments(value: Any) -> str | None:
    """Undo a second JSON encoding or a Python repr. Text that no decoding makes an object of stays as it is."""
    if value is None or value in REDACTED:
        return None
    text = as_text(value)
    decoded = parse(text)
    if isinstance(decoded, dict):
        return text
    if isinstance(decoded, str) and (not decoded or isinstance(parse(decoded), dict)):
        return decoded
    decoded = parse_loosely(decoded if isinstance(decoded, str) else text)
    return to_json(decoded) if isinstance(decoded, dict) else text


def clean_result(value: Any) -> str | None:
    if value is None or value in REDACTED:
        return None
    if not isinstance(value, str) or not value.startswith(('"', "[")):
        return result_text(value)
    # A string that was JSON-encoded, or a list of content blocks, gives its text. Other JSON keeps its spelling.
    decoded = parse(value)
    text = result_text(decoded)
    return value if decoded is None or text == to_json(decoded) else text


def items_in(value: Any, parser: Callable[[Any], Any] = parse_loosely) -> Recorded[list[Any]] | None:
    """A list, given as itself or as text. Of one cut short, the items before the cut."""
    if value is None or value in REDACTED:
        return None
    parsed = parser(value)
    if isinstance(parsed, str):
        parsed = parser(parsed)
    if isinstance(parsed, list | dict):
        return Recorded(parsed if isinstance(parsed, list) else [parsed])
    return Recorded(as_list(parse_start(as_text(value)))[:-1], is_whole=False)


def history_in(
    items: Recorded[list[Any]] | None, memo: Memo, convert: Convert = rewritten, instructions: Any = None
) -> Recorded[list[Json]] | None:
    if items is None:
        return None
    converted = memo.each(convert, items.value)
    messages = [message for group in converted if group for message in group]
    if instructions and not (messages and messages[0]["role"] in INSTRUCTION_ROLES):
        (system,) = memo.each(_system_messages, [instructions])
        messages = system + messages
    return Recorded(join_replies(messages), items.is_whole and None not in converted)


def instructions_in(value: Any, memo: Memo) -> Json | None:
    return next(iter(memo.each(_system_messages, [value])[0]), None) if value else None


def _system_messages(instructions: Any) -> list[Json]:
    """A list of parts that is cut short gives a message with no content, which makes the history incomplete."""
    parts = instructions
    if isinstance(instructions, str) and instructions.startswith(("[{", '["')):
        parts = parse_loosely(instructions)
    return verbatim({"role": "system", "parts": parts}) or []


def reply_in(items: Recorded[list[Any]] | None, convert: Convert = rewritten) -> Recorded[Json] | None:
    if items is None or not items.value:
        return None
    converted = [convert(item) for item in items.value]
    messages = join_replies([message for group in converted for message in _with_answered_calls_apart(group or [])])
    before = [message for message in messages if is_by_provider(message) or _is_context(message)]
    reply = joined([message for message in messages if message["role"] == "assistant" and not is_by_provider(message)])
    return Recorded(reply | {BEFORE: before} if before else reply, items.is_whole and None not in converted)


def _is_context(message: Json) -> bool:
    return message["role"] == NOTE or is_summary(Message.from_json(message))


def _with_answered_calls_apart(group: list[Json]) -> list[Json]:
    """A call whose result is in the same message of the output was run by the provider, marked or not."""
    answers = {message["tool_call_id"]: message["content"] for message in group if message["role"] == "tool"}
    if not answers:
        return group
    messages = []
    for message in group:
        if calls_of(message) and not is_by_provider(message):
            ran = [call for call in calls_made(message) if call.id and call.id in answers]
            messages += [each for call in ran for each in provider_run(*call, answers[call.id])]
            own = [call for call in calls_of(message) if not call["id"] or call["id"] not in answers]
            message = with_calls({"role": "assistant", "content": message["content"]}, own)
        messages.append(message)
    return messages


def tools_in(items: Recorded[list[Any]] | None, memo: Memo) -> Recorded[list[Json]] | None:
    if items is None:
        return None
    converted = memo.each(_tools, items.value)
    return Recorded([tool for group in converted if group for tool in group], items.is_whole and None not in converted)


def _tools(definition: Any) -> list[Json] | None:
    try:
        return marked_tools_from(definition)
    except FlywheelError:
        return None


def definition_of(name: str, description: Any, schema: Any) -> Json | None:
    tools = _tools({"name": name, "description": description, "parameters": schema}) if schema else None
    return tools[0] if tools else None


def usage_in(fields: Attributes, input_keys: tuple[str, ...], output_keys: tuple[str, ...]) -> Usage | None:
    counts = _count(first(fields, *input_keys)), _count(first(fields, *output_keys))
    return None if counts == (None, None) else Usage(*counts)


def with_reasoning(usage: Usage | None, reasoning: Any, total: Any, *, is_apart: bool = False) -> int | None:
    """The output tokens with the reasoning, if `usage` has them without it. Most providers count it in."""
    given, written = (usage.input_tokens or 0, usage.output_tokens or 0) if usage else (0, 0)
    if not (thought := _count(reasoning)):
        return None
    if is_apart and _count(total) != given + written:
        return written + thought
    return written + thought if thought > written or _count(total) == given + written + thought else None


def _count(value: Any) -> int | None:
    if isinstance(value, str):
        value = parse(value)
    return int(value) if type(value) in (int, float) and 0 <= value < 2**53 else None


def name_in(fields: Attributes, *keys: str) -> str | None:
    return next(filter(None, (as_name(fields.get(key)) for key in keys)), None)


def sums_up_calls(tool_name: Any) -> bool:
    """Google ADK sums up parallel calls in one more span, of the tool "(merged tools)"."""
    return as_name(tool_name).startswith("(")
