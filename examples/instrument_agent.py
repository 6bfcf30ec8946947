"""A plain tool-calling loop, recorded with Flywheel.

Start `flywheel receive`, run this file, then `flywheel ingest` and `flywheel export steps`.
The model is simulated, so no API key is needed.
"""

import json

import flywheel

ORDER_ID = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = [
    {"type": "function", "function": {"name": "get_order", "description": "Find an order.", "parameters": ORDER_ID}}
]


@flywheel.tool
def get_order(order_id):
    if order_id != "A-1042":
        raise LookupError("no such order")
    return {"order_id": order_id, "status": "in transit"}


def complete(messages, tools):
    """Stands in for client.chat.completions.create(...), whose result `record` takes too."""
    if messages[-1]["role"] == "tool":
        return {"role": "assistant", "content": f"Here is what I found: {messages[-1]['content']}"}
    arguments = json.dumps({"order_id": messages[-1]["content"].split()[-1]})
    function = {"name": tools[0]["function"]["name"], "arguments": arguments}
    return {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}


def answer(question):
    messages = [{"role": "user", "content": question}]
    while True:
        with flywheel.model_call("simulated", messages, TOOLS) as call:
            reply = complete(messages, TOOLS)
            call.record(reply)
        messages.append(reply)
        if not reply.get("tool_calls"):
            return reply["content"]
        for request in reply["tool_calls"]:
            try:
                result = json.dumps(get_order(**json.loads(request["function"]["arguments"])))
            except LookupError as error:
                result = f"Error: {error}"
            messages.append({"role": "tool", "tool_call_id": request["id"], "content": result})


if __name__ == "__main__":
    # One conversation in ten is kept, and every turn that goes wrong, such as the second one here.
    flywheel.instrument(sample_rate=0.1)
    for number, order in enumerate(["A-1042", "A-9999"]):
        with flywheel.context(conversation_id=f"chat-{number}", user_id="customer-7", prompt_version="v1"):
            print(answer(f"Please find order {order}"))
