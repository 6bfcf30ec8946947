"""Reading an assistant message in OpenAI's chat format."""

from collections.abc import Callable

from flywheel.core.json_values import Json
from flywheel.core.messages import Call, calls_of, function_of, text_of


def text_and_calls(message: Json, rename: Callable[[str], str] = str) -> tuple[str | None, tuple[Call, ...]]:
    """Raises TypeError or AttributeError if the calls cannot be read, which must not pass for making none."""
    entries = calls_of(message)
    if any(function_of(entry) is entry for entry in entries):
        raise TypeError("a call holds no function")
    calls = map(Call.from_json, entries or filter(None, [message.get("function_call")]))
    return text_of(message) or None, tuple(Call(rename(call.name), call.arguments) for call in calls)
