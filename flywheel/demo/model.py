"""A simulated model: it follows the playbook, and makes a mistake at a set rate where a call is due."""

import json
import random
import re
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from flywheel.core.messages import Call, Message
from flywheel.demo.playbook import Move, right_move
from flywheel.demo.shop import PARAMETERS, TOOLS

_DATE = re.compile(r"\d{4}-\d\d-\d\d")

# How often each kind of mistake is chosen, among those that the call allows.
_FAULT_WEIGHTS = {
    "wrong_tool": 5,
    "hallucinated_arg": 4,
    "date_error": 12,
    "wrong_value": 8,
    "hallucinated_enum": 8,
    "type_mismatch": 4,
    "missing_arg": 1,
    "missing_call": 1,
    "unknown_tool": 0.5,
    "malformed_call": 0.5,
}


@dataclass(frozen=True)
class Decision:
    message: Message
    due: Move
    fault: str | None


@dataclass(frozen=True)
class SimulatedModel:
    name: str
    fault_rate: float
    text_call_share: float = 0  # of its faults: calls written out as text
    seconds: float = 0  # the usual time to answer
    price: float = 0  # of a million input tokens

    def delay(self, rng: random.Random) -> float:
        return self.seconds * rng.lognormvariate(0, 0.3)

    def decide(self, messages: list[Message]) -> Decision:
        due = right_move(messages)
        if due.tool is None:
            return Decision(Message.of("assistant", due.text), due, None)
        history = _DATE.sub("", str([message.content for message in messages[1:]]))
        rng = random.Random(f"{self.name} {history}")  # the same mistakes on any day
        name, arguments, fault = due.tool, json.dumps(due.arguments), None
        if rng.random() < self.fault_rate:
            if rng.random() < self.text_call_share:
                text = json.dumps({"name": name, "arguments": due.arguments})
                return Decision(Message.of("assistant", text), due, "call_in_text")
            mistakes = _mistakes(due.tool, due.arguments, rng)
            [fault] = rng.choices(list(mistakes), [_FAULT_WEIGHTS[kind] for kind in mistakes])
            name, arguments = mistakes[fault]
        if fault == "missing_call":
            return Decision(Message.of("assistant", "All done, I have taken care of that."), due, fault)
        return Decision(Message.of("assistant", None, [Call(name, arguments, f"call_{len(messages)}")]), due, fault)


def _mistakes(tool: str, arguments: dict[str, Any], rng: random.Random) -> dict[str, tuple[str, str]]:
    """Each way in which this call could go wrong, as a tool name and its arguments."""
    text = json.dumps(arguments)
    mistakes = {
        "missing_call": ("", ""),
        "unknown_tool": (f"{tool}_v2", text),
        "malformed_call": (tool, text[:-2]),
        "missing_arg": (tool, json.dumps(dict(list(arguments.items())[:-1]))),
    }
    other = TOOLS[TOOLS[tool].like]
    values = [arguments.get(name, next(iter(arguments.values()))) for name in other.parameters]
    mistakes["wrong_tool"] = other.name, json.dumps(dict(zip(other.parameters, values, strict=True)))
    for name, value in arguments.items():
        spec, wrong = PARAMETERS[name], dict[str, Any]()
        if "prefix" in spec:
            wrong["hallucinated_arg"] = f"{value[:-1]}{(int(value[-1]) + rng.randrange(1, 10)) % 10}"
        elif "enum" in spec:
            wrong["hallucinated_enum"] = rng.choice(["default", "other", value.upper()])
        elif spec["type"] != "string":
            wrong |= {"wrong_value": value * 10, "type_mismatch": str(value)}
        elif name == "date":
            wrong["date_error"] = str(date.fromisoformat(value) + timedelta(rng.choice([-1, 1, 7])))
        mistakes |= {kind: (tool, json.dumps(arguments | {name: item})) for kind, item in wrong.items()}
    return mistakes
