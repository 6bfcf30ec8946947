"""Reading an assistant message in OpenAI's chat format."""

from collections.abc import Callable

from flywheel.records import Call, Message
from flywheel.regression.prompts import text_of
from flywheel.scoring.text_calls import arguments_text


def text_and_calls(message: Message, rename: Callable[[str], str] = str) -> tuple[str | None, tuple[Call, ...]]:
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    if not functions and message.get("function_call"):
        functions = [message["function_call"]]
    calls = (Call(rename(str(f.get("name") or "")), arguments_text(f.get("arguments"))) for f in functions)
    return text_of(message.get("content") or message.get("refusal")) or None, tuple(calls)
