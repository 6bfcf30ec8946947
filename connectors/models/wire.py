"""Names and ids that every server accepts, on the way out and back."""

import hashlib
import json
import re
from functools import lru_cache

from flywheel.records import Call, Message, Tool
from flywheel.regression.models import REASONING, Request
from flywheel.regression.prompts import text_of

_UNSAFE = re.compile(r"[^a-zA-Z0-9_-]")
_MAX_NAME = 64


@lru_cache(maxsize=4096)
def _simplified(name: str) -> str:
    return _UNSAFE.sub("_", name)[:_MAX_NAME]


class ToolNames:
    """Servers refuse dots and long names. Each tool gets a safe name that no other tool has."""

    def __init__(self, request: Request) -> None:
        called = [call for message in request.messages for call in message.get("tool_calls") or ()]
        names = dict.fromkeys(item["function"]["name"] for item in [*request.tools, *called])
        self._safe: dict[str, str] = {}
        self._original: dict[str, str] = {}
        for name in names:
            safe = _simplified(name)
            if not safe or (safe != name and (safe in names or safe in self._original)):
                safe = f"{safe[: _MAX_NAME - 9]}_{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"
            self._safe[name], self._original[safe] = safe, name

    def outward(self, name: str) -> str:
        return self._safe[name]

    def inward(self, name: str) -> str:
        return self._original.get(name, name)


def safe_tools(request: Request, names: ToolNames) -> list[Tool]:
    """The function of each tool, under its safe name."""
    return [tool["function"] | {"name": names.outward(tool["function"]["name"])} for tool in request.tools]


def safe_messages(request: Request, names: ToolNames) -> list[Message]:
    """Only standard fields and REASONING, and call ids of nine letters and digits, as the strictest servers ask."""
    messages: list[Message] = []
    waiting: list[tuple[str | None, str]] = []  # the recorded and the new id of each call with no result yet
    count = 0
    for message in request.messages:
        role, content = message["role"], message.get("content")
        if role == "tool" and waiting:
            recorded = [old for old, _ in waiting]
            position = recorded.index(message.get("tool_call_id")) if message.get("tool_call_id") in recorded else 0
            messages.append({"role": role, "tool_call_id": waiting.pop(position)[1], "content": text_of(content)})
            continue
        messages += _missing_results(waiting)
        if role == "tool":  # servers refuse a result that answers no call
            role, content = "user", f"Tool result: {text_of(content)}"
        calls = []
        for call in message.get("tool_calls") or ():
            count += 1
            waiting.append((call.get("id"), f"call{count:05d}"))
            name, arguments = call["function"]["name"], text_of(call["function"].get("arguments"))
            function = {"name": names.outward(name), "arguments": _as_object(arguments)}
            calls.append({"id": waiting[-1][1], "type": "function", "function": function})
        blank = "(no reply)" if role == "assistant" else ""  # some servers refuse an empty one
        fields = {"content": content, "tool_calls": calls} if calls else {"content": content or blank}
        messages.append({"role": role, **fields, **({REASONING: message[REASONING]} if REASONING in message else {})})
    return messages + _missing_results(waiting)


def _as_object(arguments: str) -> str:
    """Servers refuse a history with malformed arguments, which would turn the model's mistake into their own error."""
    if Call("", arguments).parsed_arguments() is None:
        return json.dumps({"malformed_arguments": arguments})
    return arguments.strip() or "{}"


def _missing_results(waiting: list[tuple[str | None, str]]) -> list[Message]:
    """Servers refuse a call that has no result."""
    results = [{"role": "tool", "tool_call_id": id, "content": "(no result was recorded)"} for _, id in waiting]
    waiting.clear()
    return results
