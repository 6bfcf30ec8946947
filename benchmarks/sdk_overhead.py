"""The SDK at a 10% rate beside OpenTelemetry's stock batch exporter, on the same spans.

    python benchmarks/sdk_overhead.py [DATA] [--spans N] [--rounds N]

Each measurement is a fresh process, and the sink is another. The traffic is simulated; with DATA, the conversations in
DATA/traces/episodes.jsonl.gz are measured too. A side that loses a span stops the benchmark.

The targets are judged on a steady load with default settings: the agent waits 2 ms after each turn, as if for a model,
and only its work on spans is timed. A burst with no waits is shown too. Both sides need a larger queue to survive that,
and its wall time mostly says how much work each put off until the burst was over.
"""

import argparse
import gc
import gzip
import json
import multiprocessing
import random
import statistics
import sys
import time
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count, cycle
from pathlib import Path

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import flywheel
from flywheel.sdk.messages import to_definition, to_json, to_message

RATE = 0.1
PAUSE_SECONDS = 0.002
TARGETS = {"thread CPU": 1.15, "thread wall": 1.15, "total CPU": 0.6}
PROCESSES = multiprocessing.get_context("spawn")


def simulated_rows():
    """Three turns with one tool call each, eight tools, and a failure in one call of a hundred."""
    chance = random.Random(1)
    properties = {"order_id": {"type": "string", "description": "The order."}, "limit": {"type": "integer"}}
    parameters = {"type": "object", "properties": properties, "required": ["order_id"]}
    tools = [
        {"name": f"tool_{n}", "description": "Does one thing to an order.", "parameters": parameters} for n in range(8)
    ]
    while True:
        messages = [{"role": "system", "content": "Help the customer, and report any error plainly. " * 20}]
        for number in range(3):
            order = f"A-{chance.randrange(10**6)}"
            function = {"name": chance.choice(tools)["name"], "arguments": json.dumps({"order_id": order, "limit": 5})}
            result = {"error": "timed out"} if chance.random() < 0.01 else {"id": order, "notes": "On its way. " * 15}
            messages += [
                {"role": "user", "content": f"Where is order {order}? I have waited a week."},
                {"role": "assistant", "tool_calls": [{"id": f"call_{number}", "function": function}]},
                {"role": "tool", "tool_call_id": f"call_{number}", "content": json.dumps(result)},
                {"role": "assistant", "content": f"Order {order} is on its way, and should arrive on Friday."},
            ]
        yield {"messages": messages, "tools": tools}


def recorded_rows(path):
    with gzip.open(path, "rt") as lines:
        rows = [json.loads(line) for line in lines]
    random.Random(1).shuffle(rows)
    return cycle(rows)


def turns_of(row):
    """Each turn's spans as (name, attributes). Every string is its own object, as instrumentation would make it."""
    converted, turn, calls = [to_message(message) for message in row["messages"]], [], {}
    for place, message in enumerate(row["messages"]):
        if message["role"] == "user" and turn:
            yield turn
            turn = []
        elif message["role"] == "assistant":
            calls = {call["id"]: call["function"] for call in message.get("tool_calls") or ()}
            attributes = {
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": "openai",
                "gen_ai.request.model": "model",
                "gen_ai.response.model": "model",
                "gen_ai.response.finish_reasons": ("tool_calls" if calls else "stop",),
                "gen_ai.usage.input_tokens": 900,
                "gen_ai.usage.output_tokens": 40,
                "gen_ai.input.messages": to_json(converted[:place]),
                "gen_ai.output.messages": to_json([converted[place]]),
                "gen_ai.tool.definitions": to_json([to_definition(tool) for tool in row["tools"]]),
            }
            turn.append(("chat model", attributes))
        elif message["role"] == "tool" and (call := calls.get(message["tool_call_id"])):
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": call["name"],
                "gen_ai.tool.call.id": message["tool_call_id"],
                "gen_ai.tool.call.arguments": call["arguments"],
                "gen_ai.tool.call.result": message["content"] or "",
            }
            turn.append((f"execute_tool {call['name']}", attributes))
    if turn:
        yield turn


def make_traffic(rows, spans):
    traffic, total = [], 0
    for number, row in zip(count(), rows):
        for turn in turns_of(row):
            traffic.append((f"conversation-{number}", turn))
            total += len(turn) + 1
        if total >= spans:
            return traffic, total
    raise AssertionError("the rows never run out")


def measure(side, episodes, spans, pause, port):
    """Microseconds per span for one side, and how many spans it should have delivered."""
    traffic, total = make_traffic(recorded_rows(episodes) if episodes else simulated_rows(), spans)
    provider, endpoint = TracerProvider(), f"http://127.0.0.1:{port}"
    if side == "stock":
        room = {} if pause else {"max_queue_size": total + 512}
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{endpoint}/v1/traces"), **room))
    else:
        room = {} if pause else {"max_memory_bytes": 2**32}
        sdk = flywheel.instrument(provider, endpoint=endpoint, sample_rate=RATE, **room)
    tracer, no_context = provider.get_tracer("agent"), nullcontext()
    gc.freeze()  # the prepared traffic is neither side's cost

    seconds = dict.fromkeys(TARGETS, 0.0)
    process_began, thread_began = time.process_time(), time.thread_time()
    for conversation_id, turn in traffic:
        wall, thread = time.perf_counter(), time.thread_time()
        context = no_context if side == "stock" else flywheel.context(conversation_id=conversation_id)
        with context, tracer.start_as_current_span("request", attributes={"http.route": "/chat"}):
            for name, attributes in turn:
                with tracer.start_as_current_span(name) as span:
                    span.set_attributes(attributes)
        seconds["thread CPU"] += time.thread_time() - thread
        seconds["thread wall"] += time.perf_counter() - wall
        if pause:
            time.sleep(pause)
    spent_on_pausing = time.thread_time() - thread_began - seconds["thread CPU"]
    provider.force_flush(120_000)
    provider.shutdown()
    seconds["total CPU"] = time.process_time() - process_began - spent_on_pausing

    due = total if side == "stock" else total - sdk.counts["sampled_out"]
    return {name: value / total * 1e6 for name, value in seconds.items()}, due, total


def serve(port, received):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            received.value += sum(len(part.spans) for group in request.resource_spans for part in group.scope_spans)
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    port.put(server.server_port)
    server.serve_forever()


def compare(title, episodes, pause, options, port, received):
    runs = {"stock": [], "flywheel": []}
    for _ in range(options.rounds):
        for side, results in runs.items():
            received.value = 0
            with PROCESSES.Pool(1) as pool:
                figures, due, total = pool.apply(measure, (side, episodes, options.spans, pause, port))
            if received.value != due:
                sys.exit(f"{side} delivered {received.value} of {due} spans, so its time means nothing")
            results.append(figures)
    print(f"{title}: {total:,} spans, of which Flywheel kept {due / total:.1%}; medians of {options.rounds} rounds")
    is_met = True
    for name, target in TARGETS.items():
        stock, ours = (statistics.median(figures[name] for figures in results) for results in runs.values())
        is_met &= ours / stock <= target
        verdict = f" (target {target}: {'met' if ours / stock <= target else 'MISSED'})" if pause else ""
        print(f"  {name:12} stock {stock:6.1f} µs a span, Flywheel {ours:6.1f}, ratio {ours / stock:.2f}{verdict}")
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--spans", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    ports, received = PROCESSES.Queue(), PROCESSES.Value("q")
    PROCESSES.Process(target=serve, args=(ports, received), daemon=True).start()
    port = ports.get()
    workloads = {"Simulated traffic": None}
    if options.data:
        workloads["Recorded episodes"] = options.data / "traces/episodes.jsonl.gz"
    is_met = True
    for title, episodes in workloads.items():
        is_met &= compare(f"{title}, steady", episodes, PAUSE_SECONDS, options, port, received)
        compare(f"{title}, burst", episodes, 0, options, port, received)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
