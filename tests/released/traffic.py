"""The simulated traffic behind the released workspace, and a candidate. Changing it voids that workspace."""

import hashlib
import json

KEY = "the key of the released workspace, which holds only simulated traffic"
PEOPLE = [
    ("Marta Lindqvist", "marta.lindqvist@example.org", "+1 415 555 0132"),
    ("Daniel Okafor", "d.okafor@example.com", "+44 20 7946 0321"),
    ("Priya Raman", "priya.raman@example.net", "+1 212 555 0177"),
    ("Thomas Becker", "tbecker@example.org", "+49 30 901820"),
    ("Sofia Marino", "sofia.m@example.com", "+1 646 555 0119"),
    ("Kevin Walsh", "kevin.walsh@example.net", "+1 312 555 0164"),
    ("Laura Jensen", "laura.jensen@example.org", "+1 206 555 0148"),
    ("Omar Haddad", "omar.haddad@example.com", "+1 617 555 0193"),
]
REQUESTS = [
    "Where is my parcel with the winter boots, order",
    "The kettle arrived with a cracked lid, so please look at",
    "Nothing has come for two weeks now. Could you check",
    "We are moving house soon and I worry about the delivery of",
    "A birthday present is late. Tell me what happened to",
    "Two lamps were billed and only one was in the box of",
    "Has the warehouse sent out the garden chairs in",
    "The courier left a card saying that nobody was home for",
]
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "get_order",
            "description": "Look up an order.",
            "parameters": {
                "type": "object",
                "properties": {"order_id": {"type": "string"}, "email": {"type": "string"}},
                "required": ["order_id", "email"],
            },
        },
    }
]
ERASED = "customer-7"
START = 1_790_000_000


def question(number):
    name, email, phone = PEOPLE[number]
    return f"{REQUESTS[number]} A-{4100 + number}? My name is {name}. Write to {email} or call {phone}."


def arguments(number):
    """Every third conversation looks up the wrong order."""
    return {"order_id": f"A-{4100 + number + 50 * (number % 3 == 1)}", "email": PEOPLE[number][1]}


def row(number):
    function = {"name": "get_order", "arguments": json.dumps(arguments(number))}
    messages = [
        {"role": "system", "content": "You are the support agent of an online shop."},
        # Unusual key order and an unknown key, on which content hashes depend.
        {"content": question(number), "role": "user", "channel": "web"},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c1", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "c1", "content": json.dumps({"status": "sent", "name": PEOPLE[number][0]})},
        {"role": "assistant", "content": f"Thank you, {PEOPLE[number][0]}. It has been sent."},
    ]
    ids = {"id": f"chat-{number}", "user_id": f"customer-{number}"}
    return ids | {"model": "simulated-model", "timestamp": START + 60 * number, "messages": messages, "tools": TOOLS}


def spans(conversation, number, later=None):
    """One model call as an OTLP request. With `later`, it is the next turn of that conversation."""

    def said(role, text):
        return {"role": role, "parts": [{"type": "text", "content": text}]}

    history = [said("user", question(number))]
    if later:
        history += [said("assistant", "Let me see."), said("user", later)]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "simulated-model",
        "flywheel.conversation.id": conversation,
        "gen_ai.input.messages": json.dumps(history),
        "gen_ai.output.messages": json.dumps([said("assistant", "Noted." if later else "Let me see.")]),
        "gen_ai.tool.definitions": json.dumps(TOOLS),
    }
    digest = hashlib.sha256(f"{conversation} {later}".encode()).hexdigest()
    start = (START + 3600 + 60 * bool(later)) * 10**9
    span = {
        "traceId": digest[:32],
        "spanId": digest[32:48],
        "name": "chat",
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + 10**9),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def candidate(request):
    return "It has been sent."
