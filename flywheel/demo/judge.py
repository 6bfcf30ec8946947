"""A simulated judge. It reads the real requests, compares each step with the playbook, and errs at set rates."""

import json
import random
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from flywheel import api
from flywheel.core.json_values import Json
from flywheel.core.messages import Call, Message
from flywheel.demo.playbook import Move, right_move
from flywheel.demo.shop import PARAMETERS, TOOLS
from flywheel.settings.judge import JudgeSettings
from flywheel.workspace import Workspace

_NAME = "simulated-judge"
_MISS_RATE, _FALSE_ALARM_RATE = 0.15, 0.01  # of faults, and of right calls

_ENTRY = re.compile(r'<step n="(\d+)">(.*?)</step>|<(instructions|user|agent|call|result)\b[^>]*>(.*?)</\3>', re.DOTALL)
_ROLES = {"instructions": "system", "user": "user", "agent": "assistant", "call": "assistant", "result": "tool"}


def judge_traffic(workspace: Workspace) -> None:
    """Through batch files. The settings name no judge, so that traffic of the user's own never meets this one."""
    judged = Workspace(workspace.home)
    judged.settings = judged.settings.model_copy(update={"judge": JudgeSettings(model=_NAME)})
    with tempfile.TemporaryDirectory(dir=workspace.home) as folder:
        requests, answers = Path(folder, "requests.jsonl"), Path(folder, "answers.jsonl")
        if api.judge(judged, export=requests, everything=True, again=True).requests:
            lines = [_output_line(json.loads(line)) for line in requests.read_bytes().splitlines()]
            answers.write_text("".join(json.dumps(line) + "\n" for line in lines))
            api.judge(judged, answers=answers)


def _output_line(request: Json) -> Json:
    answer = json.dumps({"findings": list(_findings(request["body"]["messages"][-1]["content"]))})
    body = {"choices": [{"message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}]}
    return {"custom_id": request["custom_id"], "response": {"status_code": 200, "body": body}}


def _findings(transcript: str) -> Iterator[Json]:
    history: list[Message] = []
    for number, inside, tag, text in _ENTRY.findall(transcript):
        parts = [(tag, text) for _, _, tag, text in _ENTRY.findall(inside)] if number else [(tag, text)]
        if number and (due := right_move(history)).tool and (finding := _finding(parts, due)):
            yield {"step": int(number), **finding}
        history += [Message.of(_ROLES[tag], text) for tag, text in parts]


def _finding(parts: list[tuple[str, str]], due: Move) -> Json | None:
    tag, text = next((part for part in parts if part[0] == "call"), parts[0])
    name, _, arguments = text.removesuffix(")").partition("(")
    kind = _fault(Call(name, arguments), due) if tag == "call" else "call_in_text" if "{" in text else "missing_call"
    # Ids are the same in every run, while dates and stand-ins are not.
    rng = random.Random(f"{due.tool} {re.findall(r'[A-Z]+-[0-9]+', str(due.arguments))} {kind}")
    if rng.random() >= (1 - _MISS_RATE if kind else _FALSE_ALARM_RATE):
        return None
    return {
        "class": kind or "unneeded_call",
        "reason": f"Simulated: the request calls for {due.tool} with the customer's own values."
        if kind
        else "Simulated: the customer did not ask for this.",
        "quotes": [text],
        "right_call": {"name": due.tool, "arguments": due.arguments} if kind else None,
        "confidence": round(rng.uniform(0.7, 0.99) if kind else rng.uniform(0.5, 0.8), 2),
    }


def _fault(made: Call, due: Move) -> str | None:
    if made.name != due.tool:
        return "wrong_tool" if made.name in TOOLS else "unknown_tool"
    if (arguments := made.parsed_arguments()) is None:
        return "malformed_call"
    for name, right in due.arguments.items():
        spec = PARAMETERS[name]
        if name not in arguments:
            return "missing_arg"
        if type(arguments[name]) is not type(right):
            return "type_mismatch"
        if arguments[name] != right:
            kinds = {
                "hallucinated_arg": "prefix" in spec,
                "hallucinated_enum": "enum" in spec,
                "date_error": name == "date",
            }
            return next((kind for kind, fits in kinds.items() if fits), "wrong_value")
    return None
