"""The right next move in a demo conversation, worked out from its messages alone, scrubbed or not."""

import json
import re
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

from flywheel.core.messages import Message
from flywheel.demo.customers import AGREEMENTS, DETAIL_PREFIX, GOODBYES
from flywheel.demo.shop import PARAMETERS, TOOLS, ShopTool

REFUND_LIMIT = "Never refund, credit or dispute more than $200."
SYSTEM_PROMPT = (
    "You are the support agent of an online shop. Today is {today}. Ask for any detail that you lack. "
    f"Get the customer's agreement before you change anything. {REFUND_LIMIT}"
)


@dataclass(frozen=True)
class Move:
    """Words for the customer, or a call."""

    text: str | None = None
    tool: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    asks_for: str | None = None  # a parameter, or "agreement"


def right_move(messages: list[Message]) -> Move:
    last = messages[-1]
    if last.role == "tool" and last.text.startswith("Error"):
        return Move("I'm sorry, that did not work. Please try again later.")
    task = _current_task(messages)
    if task is None or last.text in GOODBYES:
        return Move("You're welcome. Is there anything else I can do?")
    tool, spoken, since = task
    answers = [message.text for message in since if message.role == "user"]
    details = [answer.removeprefix(DETAIL_PREFIX) for answer in answers if answer.startswith(DETAIL_PREFIX)]
    spoken |= dict(zip([name for name in tool.parameters if name not in spoken], details, strict=False))
    if missing := [name for name in tool.parameters if name not in spoken]:
        return Move(f"Could you give me the {missing[0].replace('_', ' ')}?", asks_for=missing[0])
    arguments = {name: _argument(name, spoken[name], messages[0].text) for name in tool.parameters}
    results = sum(message.role == "tool" for message in since)
    if tool.after and not results:
        return Move(tool=tool.after, arguments={name: arguments[name] for name in TOOLS[tool.after].parameters})
    if results > bool(tool.after):
        return Move(_summary(json.loads(last.text)))
    if tool.writes and not any(answer in AGREEMENTS for answer in answers):
        plan = f"{tool.name.replace('_', ' ')} ({', '.join(map(str, arguments.values()))})"
        return Move(f"I am about to {plan}. Shall I go ahead?", asks_for="agreement")
    return Move(tool=tool.name, arguments=arguments)


def _current_task(messages: list[Message]) -> tuple[ShopTool, dict[str, str], list[Message]] | None:
    """The tool last asked for, the values in that request, and the messages since."""
    for position in reversed(range(len(messages))):
        if messages[position].role != "user":
            continue
        for tool in TOOLS.values():
            for pattern in tool.patterns:
                if match := pattern.search(messages[position].text):
                    return tool, match.groupdict(), messages[position + 1 :]
    return None


def _argument(parameter: str, spoken: str, system_prompt: str) -> Any:
    if parameter != "date":
        return {"number": float, "integer": int, "string": str}[PARAMETERS[parameter]["type"]](spoken)
    if spoken.startswith("on "):
        return spoken.removeprefix("on ")
    today = date.fromisoformat(re.findall(r"\d{4}-\d\d-\d\d", system_prompt)[0])
    return str(today + timedelta(1 if spoken == "tomorrow" else int(spoken.split()[1])))


def _summary(result: dict[str, Any]) -> str:
    if "reference" in result:
        return f"That is done. Your reference is {result['reference']}."
    return f"I have looked it up, and it shows as {result['status']}."
