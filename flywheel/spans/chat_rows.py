"""A row of a chat file as one conversation: each assistant message is a step."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol

from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import Json, first, to_json
from flywheel.core.messages import Call, Tool, calls_of, parse_messages, parse_tools, to_json_list
from flywheel.core.plugins import load_all
from flywheel.records import Gap, Step
from flywheel.spans.messages import (
    BUILT_IN,
    NOTE,
    finished,
    is_by_provider,
    lacks_call_id,
    pair_results,
    result_of,
    with_call_ids,
)
from flywheel.spans.offers import Offer
from flywheel.spans.rejections import Rejection, rejection_in
from flywheel.spans.tool_files import tools_of
from flywheel.spans.tools import marked_tools_from
from flywheel.spans.traces import as_number

# Every step has a list of the messages before it, so a row's cost grows with the square of its length.
MAX_MESSAGES = 5000
ADDED_STEP = "+"  # in the number that ends the id of a step which 0.1.0 did not make

_LAST_SECOND = 10**11  # a larger number of seconds since 1970 is thousands of years away, so it counts milliseconds


class ChatFormat(Protocol):
    """Registers under the entry point `flywheel.chat_formats`."""

    def __call__(self, row: dict[str, Any]) -> list[Json] | None:
        """The row's messages in OpenAI's chat format, or None for a row of another format."""


@dataclass(frozen=True, slots=True)
class _Reply:
    position: int
    tools: list[Tool] | None
    lacks_history: bool
    lacks_tools: bool
    rejection: Rejection | None


def steps_of_row(row: Any, place: str) -> list[Step]:
    """Raw steps with raw ids. A message that is in OpenAI's chat format keeps its JSON as it was."""
    try:
        return _steps(row)
    except FlywheelError as error:
        raise FlywheelError(f"{place}: {error}.") from None


def content_id(row: dict[str, Any]) -> str:
    return hashlib.sha256(to_json(row).encode(errors="backslashreplace")).hexdigest()


def _steps(row: Any) -> list[Step]:
    recorded, replies = _without_notes(row, _messages(row))
    if any(map(lacks_call_id, recorded)):
        recorded = with_call_ids(recorded)
    messages, results = parse_messages(map(finished, recorded)), pair_results(recorded)
    shared = _conversation_fields(row)
    steps = []
    for index, (number, reply) in enumerate(zip(_numbers(recorded, replies), replies, strict=True)):
        position = reply.position
        calls = tuple(
            Call(call.name, call.arguments, call.id, result_of(recorded[results[position, place]]))
            if (position, place) in results
            else call
            for place, call in enumerate(messages[position].calls)
        )
        missing = {
            Gap.HISTORY: reply.lacks_history,
            Gap.TOOLS: reply.lacks_tools,
            # The calls of the last step may never have run.
            Gap.RESULTS: reply is not replies[-1] and any(call.result is None for call in calls),
        }
        step = Step(
            id=f"row:{shared['conversation_id']}:{number}",
            index=index,
            messages=messages[:position],
            tools=reply.tools,
            text=messages[position].text or None,
            calls=calls,
            agent=_agent(row, recorded[position]),
            gaps=tuple(gap for gap, is_missing in missing.items() if is_missing),
            **shared,
        )
        steps.append(reply.rejection.marked(step) if reply.rejection else step)
    return steps


def _without_notes(row: dict[str, Any], noted: list[Json]) -> tuple[list[Json], list[_Reply]]:
    """The row's messages, and what held at each of the model's replies."""
    written = first(row, "tools", "functions")
    listed = [] if written is None else to_json_list(tools_of(written, marked_tools_from))
    added: list[Any] = []
    offer = Offer(listed)
    tools = None if written is None else parse_tools(offer.tools)
    lacks_history = bool(first(row, "previous_response_id", "conversation")) and "messages" not in row
    ending = _rejection(row)
    if ending and not (noted and noted[-1]["role"] == "assistant"):
        noted = [*noted, {"role": "assistant", "content": None}]
    messages: list[Json] = []
    replies = []
    for message in noted:
        if message["role"] == NOTE:
            lacks_history |= message["lacks_history"]
            if message["tools"]:
                added += message["tools"]
                offer = Offer(listed, added)
                tools = parse_tools(offer.tools)
            continue
        messages.append(named := offer.named(message))
        if message["role"] == "assistant" and not is_by_provider(message):
            lacks_tools = written is None or offer.may_lack_tool_of(named) or bool(offer.split(named)[0])
            rejection = _rejection(message) or (ending if message is noted[-1] else None)
            replies.append(_Reply(len(messages) - 1, tools, lacks_history, lacks_tools, rejection))
    return messages, replies


def _rejection(fields: Json) -> Rejection | None:
    reason, error = first(fields, "finish_reason", "finishReason", "stop_reason", "stopReason"), fields.get("error")
    return rejection_in(reason, [error]) if reason or error else None


def _numbers(messages: list[Json], replies: list[_Reply]) -> Iterator[str]:
    """Labels hang on these. A call to a built-in tool once made no step, so it takes no number from those that did."""
    count = extra = 0
    for reply in replies:
        message = messages[reply.position]
        if calls_of(message) and all(BUILT_IN in call for call in calls_of(message)) and not message.get("content"):
            extra += 1
            yield f"{count}{ADDED_STEP}{extra}"
        else:
            yield str(count)
            count += 1


def _messages(row: Any) -> list[Json]:
    formats: tuple[ChatFormat, ...] = load_all("chat_formats") if isinstance(row, dict) else ()
    messages = next((found for read in formats if (found := read(row)) is not None), None)
    if messages is None:
        raise FlywheelError("not a chat row. Write a JSON object with id, model, messages and tools")
    if len(messages) > MAX_MESSAGES:
        raise FlywheelError(f"over the limit of {MAX_MESSAGES:,} messages in a row. Split the conversation")
    return messages


def _conversation_fields(row: dict[str, Any]) -> dict[str, Any]:
    row_id, metadata = text_field(row, "id"), row.get("metadata")
    if metadata is not None and not isinstance(metadata, dict):
        raise FlywheelError("metadata must be an object. Put its value under a key")
    feedback = as_number(row.get("feedback"))
    if feedback is None and row.get("feedback") not in (None, ""):
        raise FlywheelError("feedback must be a number, below zero if it is negative")
    return {
        # By content if there is no id, so that a second import of the file doubles nothing.
        "conversation_id": row_id or content_id(row),
        "source_id": row_id,
        "model": text_field(row, "model"),
        "started_at": _time(first(row, "time", "timestamp")),
        "producer": "chat file",
        "service": text_field(row, "service"),
        "prompt_version": text_field(row, "prompt_version"),
        "user_id": user_of(row),
        "feedback": feedback,
        "metadata": metadata or {},
    }


def _agent(row: dict[str, Any], reply: Json) -> str | None:
    """Frameworks with several agents sign each assistant message. Other tools' rows have objects under `agent`."""
    return next((name for name in (reply.get("name"), row.get("agent")) if name and isinstance(name, str)), None)


def user_of(row: dict[str, Any]) -> str | None:
    return text_field(row, "user_id") or text_field(row, "user")


def text_field(row: dict[str, Any], key: str) -> str | None:
    value = row.get(key)
    if isinstance(value, bool | list | dict):
        raise FlywheelError(f"{key} must be text or a number")
    # A table with empty cells turns a column of whole numbers into floats, and the empty cells into NaN.
    if isinstance(value, float) and as_number(value) is None:
        return None
    if isinstance(value, float) and value.is_integer() and key != "prompt_version":
        value = int(value)
    return None if value in (None, "") else str(value)


def _time(value: Any) -> datetime | None:
    if value in (None, ""):
        return None
    seconds = as_number(value)
    try:
        if seconds is not None and not (isinstance(value, str) and len(value) == len("20260131")):
            return datetime.fromtimestamp(seconds if seconds < _LAST_SECOND else seconds / 1000, UTC)
        time = datetime.fromisoformat(value.strip().upper().removesuffix(" UTC"))
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (AttributeError, ValueError, OverflowError, OSError):
        raise FlywheelError(
            "time must be ISO 8601, such as 2026-01-31T09:30:00Z, or seconds or milliseconds since 1970"
        ) from None
