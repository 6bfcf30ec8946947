"""A small scripted agent, written with the SDK's own helpers."""

import itertools
import json

import flywheel
from flywheel.core.sampling import position

PROBABILITY = "flywheel.sampling.probability"
WHOLE = "flywheel.sampling.conversation_probability"
CONVERSATION = "flywheel.conversation.id"

ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": ORDER}} for name in ("look", "refund", "ping")]


def conversation_between(low, high):
    return next(name for number in itertools.count() if low <= position(name := f"conversation-{number}") < high)


LUCKY = conversation_between(0, 0.01)
UNLUCKY = conversation_between(0.9, 1)


def asks(name="look", arguments='{"order_id": "A-1"}', call_id="call_1"):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def say(text="Hello", messages=({"role": "user", "content": "Hi"},)):
    with flywheel.model_call("small", messages, TOOLS) as call:
        call.record(text)


def turn(name="look", arguments='{"order_id": "A-1"}', result="shipped", *, is_traced=True, is_told=False, history=()):
    """Two model calls around one tool call. A result that is an exception is raised by the tool."""
    messages = [*history, {"role": "user", "content": "Where is my order?"}]
    with flywheel.model_call("small", messages, TOOLS) as call:
        call.record(asks(name, arguments))

    def run(order_id):
        if isinstance(result, Exception):
            raise result
        return result

    try:
        content = (flywheel.tool(run, name=name) if is_traced else run)("A-1")
    except Exception:
        content = "Please try later"
    if is_traced and not is_told:
        content = "Noted"  # so that only the tool's span can tell of a failure
    content = content if isinstance(content, str) else json.dumps(content)
    messages += [asks(name, arguments), {"role": "tool", "tool_call_id": "call_1", "content": content}]
    say("It is on its way", messages)
    return messages
