"""A simulated agent, reviewer and judge for docs/tutorial.md. They follow rules, so the tutorial needs no API key."""

import json
import sys
from itertools import product

from flywheel import api

PROMPT = "You serve the customers of a shop.\nBook the delivery that they ask for."
ADVICE = "Call fast delivery express."
SPEED = {"type": "string", "enum": ["standard", "express"]}
PARAMETERS = {
    "type": "object",
    "properties": {"item": {"type": "string"}, "speed": SPEED},
    "required": ["item", "speed"],
}
QUOTE = {"name": "quote_delivery", "description": "Price the delivery of an item.", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": QUOTE}]
ITEMS = "kettle lamp chair desk toaster mirror blanket pillow clock vase rug shelf fan mug towel sofa".split()
REQUESTS = ["Price fast shipping: {}", "What is fast delivery for a {}", "Quote standard delivery of my {}"]


def reply(messages):
    """The agent's bad habit: it passes on the customer's word "fast", unless its prompt says what that means."""
    prompt, request = messages[0]["content"], messages[-1]["content"]
    speed = "standard" if "fast" not in request else "express" if "express" in prompt else "fast"
    arguments = json.dumps({"item": request.split()[-1], "speed": speed})
    call = {"id": "call_1", "type": "function", "function": {"name": "quote_delivery", "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def agent(request):
    return reply(request.messages)


def judge(request):
    """It proposes one edit that does nothing, and one that works."""
    return json.dumps({"proposals": [{"edits": [{"new": text}]} for text in ("Take care.", ADVICE)]})


def traffic(version):
    prompt = PROMPT if version == "v1" else f"{PROMPT}\n{ADVICE}"
    for number, (request, item) in enumerate(product(REQUESTS, ITEMS)):
        messages = [{"role": "system", "content": prompt}, {"role": "user", "content": request.format(item)}]
        row = {"id": f"{version}-{number}", "model": "simulated", "prompt_version": version, "tools": TOOLS}
        yield row | {"messages": [*messages, reply(messages)]}


def review():
    for step, _, _ in api.steps(api.open_workspace()):
        arguments = step.calls[0].parsed_arguments()
        if arguments["speed"] == "fast":
            right = {"name": "quote_delivery", "arguments": arguments | {"speed": "express"}}
            yield {"step_id": step.id, "verdict": "error", "classes": ["hallucinated_enum"], "correction": right}
        else:
            yield {"step_id": step.id, "verdict": "ok"}


if __name__ == "__main__":
    for row in review() if sys.argv[1] == "review" else traffic(sys.argv[1]):
        print(json.dumps(row))
