"""Rewriting a request's tool names, call ids and history into forms that every server accepts."""

import hashlib
import json
import re
from functools import lru_cache

from flywheel.core.messages import Call, Message, Tool, parse_messages, parse_tools
from flywheel.models.llm import REASONING, Request

_UNSAFE = re.compile(r"[^a-zA-Z0-9_-]")
_MAX_NAME = 64


@lru_cache(maxsize=4096)
def _simplified(name: str) -> str:
    return _UNSAFE.sub("_", name)[:_MAX_NAME]


class ToolNames:
    """Servers refuse dots and long names. Each tool gets a safe name that no other tool has."""

    def __init__(self, messages: list[Message], tools: list[Tool]) -> None:
        names = dict.fromkeys([*(tool.name for tool in tools), *(c.name for m in messages for c in m.calls)])
        self.safe: dict[str, str] = {}
        self._original: dict[str, str] = {}
        for name in names:
            safe = _simplified(name)
            if not safe or (safe != name and (safe in names or safe in self._original)):
                safe = f"{safe[: _MAX_NAME - 9]}_{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"
            self.safe[name], self._original[safe] = safe, name

    def original(self, name: str) -> str:
        return self._original.get(name, name)


def safe_request(request: Request) -> tuple[list[Message], list[Tool], ToolNames]:
    messages, tools = parse_messages(request.messages), parse_tools(request.tools)
    names = ToolNames(messages, tools)
    renamed = [t if names.safe[t.name] == t.name else t.with_fields(name=names.safe[t.name]) for t in tools]
    return _safe_messages(messages, names), renamed, names


def _safe_messages(history: list[Message], names: ToolNames) -> list[Message]:
    """Only standard fields and REASONING, and call ids of nine letters and digits, as the strictest servers ask."""
    messages: list[Message] = []
    waiting: list[tuple[str, str]] = []  # the recorded and the new id of each call with no result yet
    count = 0
    for message in history:
        role, content = message.role, message.content
        if role == "tool" and waiting:
            position = next((n for n, (recorded, _) in enumerate(waiting) if recorded == message.call_id), 0)
            messages.append(Message.of_result(waiting.pop(position)[1], message.text))
            continue
        messages += _missing_results(waiting)
        if role == "tool":  # servers refuse a result that answers no call
            role, content = "user", f"Tool result: {message.text}"
        calls = []
        for call in message.calls:
            count += 1
            calls.append(Call(names.safe[call.name], _as_object(call), f"call{count:05d}"))
            waiting.append((call.id, calls[-1].id))
        blank = "(no reply)" if role == "assistant" else ""  # some servers refuse an empty one
        safe = Message.of(role, content if calls else content or blank, calls)
        messages.append(safe.with_fields(**{REASONING: message.json[REASONING]}) if REASONING in message.json else safe)
    return messages + _missing_results(waiting)


def _as_object(call: Call) -> str:
    """Servers refuse a history with malformed arguments, which would turn the model's mistake into their own error."""
    if call.parsed_arguments() is None:
        return json.dumps({"malformed_arguments": call.arguments})
    return call.arguments.strip() or "{}"


def _missing_results(waiting: list[tuple[str, str]]) -> list[Message]:
    """Servers refuse a call that has no result."""
    results = [Message.of_result(id, "(no result was recorded)") for _, id in waiting]
    waiting.clear()
    return results
