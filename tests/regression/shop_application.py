"""A router and a billing agent with a rule-based model. Run as: HABIT [PORT], where a port makes it a server."""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import flywheel

HABIT = sys.argv[1]
flywheel.instrument(endpoint=os.environ["RECEIVER"], sample_rate=0.001, require_consent=True)


@flywheel.tool
def get_order(order_id: str, verbose: bool = False) -> dict:
    Path("real").touch()


def refund_order(order_id: str, amount: float) -> dict:
    Path("real").touch()


TOOLS = {"get_order": get_order, "refund_order": refund_order if HABIT == "bare" else flywheel.tool(refund_order)}


def calling(name, **arguments):
    call = {"id": os.urandom(4).hex(), "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def decide(messages):
    last = messages[-1]["content"]
    if "Route" in messages[0]["content"]:
        return calling("transfer_to_billing")
    if HABIT == "crashes":
        sys.exit("out of luck")
    if HABIT == "hangs":
        Path("pid").write_text(str(os.getpid()))
        time.sleep(600)
    if HABIT == "invents":
        return calling("find_parcel")
    if last.startswith("Please"):
        return calling("get_order", order_id="A-2" if HABIT == "strays" else "A-1")
    if last.startswith("Yes") or ("total" in last and "Ask" not in messages[0]["content"]):
        return calling("refund_order", order_id="A-1", amount=35)
    text = f"Shall I refund {json.loads(last)['total']}?" if "total" in last else last
    return {"role": "assistant", "content": text}


def ask(prompt, messages):
    messages = [{"role": "system", "content": prompt}, *messages]
    with flywheel.model_call("rules", messages) as call:
        call.record(reply := decide(messages), input_tokens=10, output_tokens=1)
    return reply


def answer(messages):
    ask("Route the customer.", messages)
    while calls := (reply := ask(flywheel.prompt("billing", "Ask before a refund."), messages)).get("tool_calls"):
        function = calls[0]["function"]
        try:
            result = json.dumps(TOOLS[function["name"]](**json.loads(function["arguments"])))
        except flywheel.ToolError as error:
            result = f"Failed: {error}"
        messages = [*messages, reply, {"role": "tool", "tool_call_id": calls[0]["id"], "content": result}]


def replay():
    for turn in flywheel.turns():
        answer(turn.messages)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        try:
            replay()
            self.send_response(204)
        except Exception:
            self.send_response(500)
        self.end_headers()


if sys.argv[2:]:
    server = HTTPServer(("127.0.0.1", int(sys.argv[2])), Handler)
    print("ready", flush=True)
    server.serve_forever()
replay()
