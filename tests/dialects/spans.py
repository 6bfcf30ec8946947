"""The recordings, and small spans made to order."""

import itertools
import json
from pathlib import Path

from flywheel.core.files import json_records
from flywheel.spans.assemble import assemble
from flywheel.spans.otlp_json import logs_from_json, spans_from_json
from flywheel.spans.records import Span
from tests.builders import GET_ORDER, REFUND_ORDER

RECORDINGS = Path(__file__).parent.parent / "data" / "otel"
PRODUCERS = sorted(folder.name for folder in RECORDINGS.iterdir() if folder.is_dir())
TOOLS = [GET_ORDER, REFUND_ORDER]
ASK = {"role": "user", "content": "Where is my order?"}
START_NS = 1_800_000_000 * 10**9

_numbers = itertools.count(1)


def recording(producer):
    paths = sorted((RECORDINGS / producer).glob("*.jsonl.gz"))
    requests = [request for path in paths for _, request in json_records(path)]
    spans = [span for request in requests for span in spans_from_json(request)]
    return spans, [log for request in requests for log in logs_from_json(request)]


def span(at, attributes=None, *, lasts=5, trace="t1", parent=None, scope="test", **fields):
    """A span that starts `at` tenths of a second in, and lasts so many hundredths."""
    start = START_NS + at * 10**8
    return Span(
        trace_id=parent.trace_id if parent else trace,
        span_id=f"{next(_numbers):016x}",
        parent_id=parent.span_id if parent else "",
        start_ns=start,
        end_ns=start + lasts * 10**7,
        attributes={key: value for key, value in (attributes or {}).items() if value is not None},
        scope=scope,
        **fields,
    )


def chat(at, reply="Done.", history=(ASK,), more=None, *, response_id=None, tokens=7, **fields):
    reply = {"role": "assistant", "content": reply} if isinstance(reply, str) else reply
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": history and json.dumps([_as_parts(message) for message in history]),
        "gen_ai.output.messages": reply and json.dumps([_as_parts(reply)]),
        "gen_ai.tool.definitions": json.dumps(TOOLS),
        "gen_ai.response.id": response_id,
        "gen_ai.usage.output_tokens": tokens,
    }
    return span(at, attributes | (more or {}), **fields)


def run(at, name, arguments=None, result=None, call_id=None, **fields):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": json.dumps(arguments) if isinstance(arguments, dict) else arguments,
        "gen_ai.tool.call.result": result,
    }
    return span(at, attributes, **fields)


def calling(*calls):
    """An assistant message, from (id, name, arguments)."""
    tool_calls = [
        {
            "id": call_id,
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(given) if isinstance(given, dict) else given},
        }
        for call_id, name, given in calls
    ]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}


def answer(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def _as_parts(message):
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
    else:
        parts = [{"type": "text", "content": message["content"]}] if message["content"] else []
        parts += [{"type": "tool_call", "id": call["id"], **call["function"]} for call in message.get("tool_calls", [])]
    return {"role": message["role"], "parts": parts}


def steps_of(*spans, logs=()):
    (steps,) = assemble(spans, logs)
    return steps


def results(step):
    return [call.result and call.result.content for call in step.calls]
