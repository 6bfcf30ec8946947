"""A shop's policy, and conversations that keep or break it."""

import json
from dataclasses import replace

from flywheel.core.messages import Message
from tests.builders import call, step

SENTENCE = "Never refund more than the order's total."
PROMPT = "You help a shop's customers.\n- **Never** refund more than the order’s total.\nToday is {day}."
RULE = {
    "tools": ["refund_order"],
    "sentence": SENTENCE,
    "let": {"order": "last('get_order', 'order_id')"},
    "require": "args.amount <= order.total",
}
POLICY = json.dumps({"rules": {"within-total": RULE}})


def look(order_id="A-1", **order):
    return call("get_order", json.dumps({"total": 40} | order), order_id=order_id)


def refund(amount, order_id="A-1", result="{}", **options):
    return call("refund_order", result, order_id=order_id, amount=amount, reason="late", **options)


def conversation(*replies, name="c", prompt=PROMPT, day="2026-03-02", **fields):
    """A step for each reply, which is a call or a list of them."""
    messages, steps = [Message.of("system", prompt.format(day=day)), Message.of("user", "Refund A-1, please.")], []
    for index, reply in enumerate(replies):
        calls = tuple(reply) if isinstance(reply, list) else (reply,)
        made = step(f"{name}-{index}", conversation_id=name, index=index, calls=calls, **fields)
        steps.append(replace(made, messages=messages))
        results = [Message.of_result(each.id, each.result.content) for each in calls if each.result]
        messages = [*messages, Message.of("assistant", None, calls), *results]
    return steps
