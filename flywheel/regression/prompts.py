"""From a case to the request for one candidate, and from a reply to its calls."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from flywheel.errors import FlywheelError
from flywheel.records import Call, Message, Tool
from flywheel.regression.cases import Case
from flywheel.regression.models import Reply, Request
from flywheel.regression.settings import Candidate
from flywheel.scoring.text_calls import calls_in_text
from flywheel.store.database import now

SYSTEM_ROLES = ("system", "developer")

_INSTRUCTIONS = (
    "You can call the tools below. To do so, reply with only a JSON list, such as "
    '[{"name": "tool_name", "arguments": {"parameter": "value"}}]. If no call is due, reply in plain text.'
)


def with_prompt_read(candidate: Candidate, folder: Path) -> Candidate:
    if candidate.system_prompt_file is None:
        return candidate
    path = folder / candidate.system_prompt_file
    try:
        prompt = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError):
        raise FlywheelError(f"{path}: not a readable UTF-8 file. Check the candidate's system_prompt_file.") from None
    return candidate.model_copy(update={"system_prompt": prompt, "system_prompt_file": None})


def request_for(case: Case, messages: list[Message], candidate: Candidate) -> Request:
    tools = [_described(tool, candidate.tool_descriptions) for tool in case.tools]
    if (prompt := candidate.system_prompt) is not None:
        clock = case.clock
        if not case.judges_calls:  # a code case's own prompt explains the sandbox, whose clock is the real one
            prompt, clock = f"{prompt}\n\n{case.messages[0]['content']}", now().replace(hour=0, minute=0, second=0)
        if clock:
            prompt = prompt.replace("{{today}}", clock.date().isoformat())
            prompt = prompt.replace("{{now}}", clock.isoformat(timespec="seconds"))
        elif "{{today}}" in prompt or "{{now}}" in prompt:
            raise FlywheelError("The system prompt has {{today}} or {{now}}, but a case has no clock. Write a date.")
        messages = [{"role": "system", "content": prompt}, *_after_system_prompt(messages)]
    if candidate.mode == "prompt":
        messages, tools = _with_tools_in_prompt(messages, tools), []
    return Request(messages, tools, candidate.parameters, case.clock)


def settled(reply: Reply, candidate: Candidate) -> Reply:
    """The reply with its calls, each under an id of its own."""
    calls = calls_in_text(reply.text or "") if candidate.mode == "prompt" and not reply.calls else reply.calls
    numbered = tuple(Call(call.name, call.arguments, f"call_{number}") for number, call in enumerate(calls, start=1))
    return replace(reply, calls=numbered)


def text_of(content: Any) -> str:
    """The text of a message's content, which may be a list of parts."""
    if isinstance(content, list):
        return "\n".join(filter(None, (text_of(p.get("text") if isinstance(p, dict) else p) for p in content)))
    return content if isinstance(content, str) else "" if content is None else json.dumps(content, ensure_ascii=False)


def _described(tool: Tool, descriptions: dict[str, str]) -> Tool:
    function = tool["function"]
    if function["name"] in descriptions:
        function = function | {"description": descriptions[function["name"]]}
    return {"type": "function", "function": function}


def _after_system_prompt(messages: list[Message]) -> list[Message]:
    start = next((i for i, message in enumerate(messages) if message["role"] not in SYSTEM_ROLES), len(messages))
    return messages[start:]


def _with_tools_in_prompt(messages: list[Message], tools: list[Tool]) -> list[Message]:
    history = _after_system_prompt(messages)
    system = [text_of(message.get("content")) for message in messages[: len(messages) - len(history)]]
    system += [_INSTRUCTIONS, "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools)]
    plain = [{"role": "system", "content": "\n\n".join(system)}]
    for message in history:
        role, text = message["role"], text_of(message.get("content"))
        if role == "tool":
            role, text = "user", f"Tool result: {text}"
        elif (calls := message.get("tool_calls")) and not calls_in_text(text):  # a candidate's own are in its text
            text = f"{text}\n{json.dumps([_written(call['function']) for call in calls], ensure_ascii=False)}".strip()
        if plain[-1]["role"] == role:  # many chat templates insist that roles alternate
            text = f"{plain.pop()['content']}\n\n{text}"
        plain.append({"role": role, "content": text})
    return plain


def _written(function: dict[str, Any]) -> dict[str, Any]:
    call = Call(function["name"], text_of(function.get("arguments")))
    arguments = call.parsed_arguments()
    return {"name": call.name, "arguments": call.arguments if arguments is None else arguments}
