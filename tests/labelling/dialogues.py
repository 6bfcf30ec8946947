"""Short conversations for the labelling tests."""

from flywheel.core.messages import Call, Message
from flywheel.core.policy import ToolPolicy
from flywheel.detectors.builtin import RULES
from flywheel.detectors.context import step_contexts
from flywheel.records import Step
from flywheel.store.prelabels import read_prelabels
from tests.builders import GET_ORDER, REFUND_ORDER, parsed, tool

BOOK_DELIVERY = tool(
    "book_delivery",
    "Book a delivery for an order.",
    required=["day"],
    day={"type": "string", "description": "The day, as YYYY-MM-DD."},
    speed={"type": "string", "enum": ["standard", "express"], "default": "standard"},
)
GET_WEATHER = tool(
    "get_weather",
    "Get the weather forecast for a city.",
    city={"type": "string", "description": "The city and state, such as 'Austin, TX'."},
)
TOOLS = [GET_ORDER, REFUND_ORDER, BOOK_DELIVERY, GET_WEATHER, tool("escalate", "Pass the customer to a person.")]


def dialogue(*turns, name="c", system=None, **fields):
    """Text is the user's, or the assistant's if it starts with '> '. A Call is the assistant's too."""
    messages = [Message.of("system", system)] if system else []
    steps = []
    for turn in turns:
        if isinstance(turn, str) and not turn.startswith("> "):
            messages.append(Message.of("user", turn))
            continue
        said = {"calls": (turn,)} if isinstance(turn, Call) else {"text": turn[2:]}
        place = {"id": f"{name}-{len(steps)}", "conversation_id": name, "index": len(steps)}
        steps.append(Step(messages=list(messages), **parsed(place | said | {"tools": TOOLS} | fields)))
        if isinstance(turn, Call):
            messages.append(Message.of("assistant", None, [turn]))
            if turn.result:
                messages.append(Message.of_result(turn.id, turn.result.content))
        else:
            messages.append(Message.of("assistant", turn[2:]))
    return steps


def findings(steps, policy=None):
    """Each step's findings, by check."""
    found = step_contexts(steps, policy or ToolPolicy())
    return [{finding.check: finding for rule in RULES for finding in rule(context)} for context in found]


def stored_prelabels(workspace):
    with workspace.store.reading() as connection:
        ids = [step_id for (step_id,) in connection.execute("SELECT step_id FROM steps").fetchall()]
        return read_prelabels(connection, ids)
