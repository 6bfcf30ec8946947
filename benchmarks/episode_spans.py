"""Chat episodes as an instrumented agent would send them: a trace for each turn, with model and tool spans."""

import gzip
import hashlib
import itertools
import json
import re
import subprocess
import sys
from collections import deque
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

PROTOBUF = {"Content-Type": "application/x-protobuf"}
START_NS = 1_790_000_000 * 10**9


def read_episodes(data_folder):
    with gzip.open(Path(data_folder, "traces", "episodes.jsonl.gz"), "rt") as file:
        return [json.loads(line) for line in file]


def copy_of(episode, number):
    """Another conversation like this one. Its text differs, so that content addressing cannot make it free."""
    messages = [
        message | {"content": f"{message['content']} ({number})"}
        if message["role"] != "system" and isinstance(message.get("content"), str)
        else message
        for message in episode["messages"]
    ]
    return episode | {"id": f"{episode['id']}-{number}", "messages": messages}


def spans_of(episode, dialect="genai"):
    """In the order in which they end, so each turn's root comes last."""
    root_attributes, model_attributes, tool_attributes = DIALECTS[dialect]
    messages, clock = episode["messages"], itertools.count(START_NS, 10**8)
    starts = [0, *[n for n, message in enumerate(messages) if message["role"] == "user"][1:], len(messages)]
    for first, last in itertools.pairwise(starts):
        trace = f"{episode['id']}/{first}"
        began, calls = next(clock), deque()
        for position in range(first, last):
            message = messages[position]
            if message["role"] == "assistant":
                calls = deque(message.get("tool_calls") or [])
                name, attributes = "chat", model_attributes(episode, messages[:position], message)
            elif message["role"] == "tool" and calls:
                name, attributes = "execute_tool", tool_attributes(calls.popleft(), message.get("content") or "")
            else:
                continue
            yield _span(episode, trace, position, name, next(clock), next(clock), attributes)
        yield _span(episode, trace, "root", "invoke_agent", began, next(clock), root_attributes)


def requests_of(spans, size=128):
    """Export requests in protobuf, each with its number of spans."""
    spans = iter(spans)
    while batch := list(itertools.islice(spans, size)):
        request = ExportTraceServiceRequest()
        group = request.resource_spans.add()
        group.resource.attributes.add(key="service.name").value.string_value = "support-agent"
        group.scope_spans.add(scope={"name": "episodes"}).spans.extend(batch)
        yield request.SerializeToString(), len(batch)


def start_receiver(environment, port=0):
    """`flywheel receive` as a process of its own, and its address once it listens."""
    command = [sys.executable, "-m", "flywheel", "receive", "--port", str(port)]
    process = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
    line = process.stderr.readline()
    if not (address := re.search(r"http://\S+", line)):
        sys.exit(f"the receiver did not start: {line}")
    return process, address[0]


def _span(episode, trace, position, name, start, end, attributes):
    def hashed(text, size):
        return hashlib.sha256(text.encode()).digest()[:size]

    span = Span(
        trace_id=hashed(trace, 16),
        span_id=hashed(f"{trace}/{position}", 8),
        parent_span_id=b"" if position == "root" else hashed(f"{trace}/root", 8),
        name=name,
        start_time_unix_nano=start,
        end_time_unix_nano=end,
    )
    for key, value in (attributes | {"session.id": episode["id"]}).items():
        span.attributes.add(key=key).value.string_value = value
    return span


def _parts(message):
    content = message.get("content")
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message.get("tool_call_id"), "response": content}]
    else:
        parts = [{"type": "text", "content": content}] if content else []
    parts += [{"type": "tool_call", "id": call["id"], **call["function"]} for call in message.get("tool_calls") or []]
    return {"role": message["role"], "parts": parts}


def _genai_model(episode, history, reply):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": episode["model"] or "unknown",
        "gen_ai.input.messages": json.dumps([_parts(message) for message in history]),
        "gen_ai.output.messages": json.dumps([_parts(reply)]),
        "gen_ai.tool.definitions": json.dumps([{"type": "function", **tool["function"]} for tool in episode["tools"]]),
    }


def _genai_tool(call, result):
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call["function"]["name"],
        "gen_ai.tool.call.id": call["id"],
        "gen_ai.tool.call.arguments": call["function"]["arguments"],
        "gen_ai.tool.call.result": result,
    }


def _flat(prefix, messages):
    for number, message in enumerate(messages):
        place = f"{prefix}.{number}.message"
        yield from ((f"{place}.{key}", message[key]) for key in ("role", "content", "tool_call_id") if message.get(key))
        for position, call in enumerate(message.get("tool_calls") or []):
            yield f"{place}.tool_calls.{position}.tool_call.id", call["id"]
            for key in ("name", "arguments"):
                yield f"{place}.tool_calls.{position}.tool_call.function.{key}", call["function"][key]


def _openinference_model(episode, history, reply):
    return {
        "openinference.span.kind": "LLM",
        "llm.model_name": episode["model"] or "unknown",
        **dict(_flat("llm.input_messages", history)),
        **dict(_flat("llm.output_messages", [reply])),
        **{f"llm.tools.{number}.tool.json_schema": json.dumps(tool) for number, tool in enumerate(episode["tools"])},
    }


def _openinference_tool(call, result):
    return {
        "openinference.span.kind": "TOOL",
        "tool.name": call["function"]["name"],
        "input.value": call["function"]["arguments"],
        "output.value": result,
    }


DIALECTS = {
    "genai": ({"gen_ai.operation.name": "invoke_agent"}, _genai_model, _genai_tool),
    "openinference": ({"openinference.span.kind": "AGENT"}, _openinference_model, _openinference_tool),
}
