"""Where the rows of a chat file keep their messages."""

from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.json_text import parse
from flywheel.core.json_values import Json, as_dict, as_name

from .messages import join_replies, read_message


def messages_row(row: dict[str, Any]) -> list[Json] | None:
    """OpenAI's and Anthropic's shape: `messages`, and for Anthropic the `system` prompt beside them."""
    if row.get("messages") is None:
        return None
    items = _items(row, "messages")
    messages = _instructions(row, "system") + _read(items, "messages")
    is_in_items = any(as_name(as_dict(item).get("type")).endswith("_call") for item in items)
    return join_replies(messages, is_in_items=is_in_items)


def responses_row(row: dict[str, Any]) -> list[Json] | None:
    """The shape of OpenAI's Responses API: `instructions`, `input` and `output`."""
    if row.get("input") is None:
        return None
    asked = [{"role": "user", "content": row["input"]}] if isinstance(row["input"], str) else _items(row, "input")
    output = [] if row.get("output") is None else _items(row, "output")
    # What the provider compacts on its way to this output is in the input.
    answered = [message for message in _read(output, "output") if not message.get("lacks_history")]
    return _instructions(row, "instructions") + join_replies(_read(asked, "input")) + join_replies(answered)


def _items(row: dict[str, Any], name: str) -> list[Any]:
    # Tables keep a list in a column as JSON text.
    items = parse(row[name]) if isinstance(row[name], str) else row[name]
    if not isinstance(items, list):
        raise FlywheelError(f"{name} must be a list of messages")
    return items


def _instructions(row: dict[str, Any], name: str) -> list[Json]:
    return _read([{"role": "system", "parts": row[name]}], name) if row.get(name) else []


def _read(items: list[Any], name: str) -> list[Json]:
    messages = []
    for position, item in enumerate(items):
        try:
            messages += read_message(item)
        except FlywheelError as error:
            raise FlywheelError(f"{name}[{position}]: {error}") from None
    return messages
