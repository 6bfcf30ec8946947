"""A coding agent's run as one trace, in which every model call's span repeats the history.

    python benchmarks/long_run.py                 # 200 and 2,000 steps
    python benchmarks/long_run.py 30 300 --dialect openinference

The run is simulated. Each step is sent to a real receiver as it ends, and then all are scrubbed and stored. Time is
the receiver's and the worker's CPU, without start-up. Memory is each process's peak.
"""

import argparse
import json
import multiprocessing
import os
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import httpx
import psutil
from episode_spans import PROTOBUF, start_receiver
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

SCHEMA = {"type": "object", "properties": {"suite": {"type": "integer"}}, "required": ["suite"]}
TOOLS = json.dumps([{"type": "function", "function": {"name": "run_tests", "parameters": SCHEMA}}])
OPENING = [
    {"role": "system", "content": "You are a coding agent. Run the tests until they pass."},
    {"role": "user", "content": "Make the build green."},
]


def exchange(number, chance):
    """A call and its result, about 2 KB."""
    function = {"name": "run_tests", "arguments": json.dumps({"suite": number})}
    call = {"id": f"call_{number}", "type": "function", "function": function}
    rows = [
        {"commit": chance.randbytes(20).hex(), "status": "passed", "milliseconds": chance.randrange(10**4)}
        for _ in range(17)
    ]
    result = {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(rows)}
    return {"role": "assistant", "content": None, "tool_calls": [call]}, result


def model_attributes(dialect, history, reply):
    if dialect == "genai":
        return {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": f"[{history}]",
            "gen_ai.output.messages": json.dumps([reply]),
            "gen_ai.tool.definitions": TOOLS,
        }
    return {
        "openinference.span.kind": "LLM",
        "input.value": f'{{"model": "simulated", "messages": [{history}], "tools": {TOOLS}}}',
        "output.value": json.dumps({"choices": [{"message": reply}]}),
    }


def requests(steps, dialect):
    """Each step's request, with the length of the history so far."""
    chance, trace_id, history = random.Random(steps), os.urandom(16), json.dumps(OPENING)[1:-1]
    for number in range(steps):
        reply, result = exchange(number, chance)
        tool = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "run_tests",
            "gen_ai.tool.call.id": result["tool_call_id"],
            "gen_ai.tool.call.result": result["content"],
        }
        request = ExportTraceServiceRequest()
        spans = request.resource_spans.add().scope_spans.add().spans
        for attributes in (model_attributes(dialect, history, reply), tool):
            now = time.time_ns()
            span = spans.add(trace_id=trace_id, span_id=os.urandom(8), start_time_unix_nano=now, end_time_unix_nano=now)
            for key, value in attributes.items():
                span.attributes.add(key=key).value.string_value = value
        history += ", " + json.dumps([reply, result])[1:-1]
        yield request.SerializeToString(), len(history)


def measure(steps, dialect):
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder, "home")
        os.environ |= {"FLYWHEEL_HOME": str(home), "FLYWHEEL_KEY_FILE": f"{folder}/key", "XDG_CONFIG_HOME": folder}
        from flywheel import api
        from flywheel.intake.ingest import drain_spool

        workspace = api.open_workspace()
        receiver, url = start_receiver(os.environ)
        process, sent = psutil.Process(receiver.pid), 0
        try:
            with httpx.Client(base_url=url, headers=PROTOBUF, timeout=600, trust_env=False) as client:
                for body, _ in requests(2, dialect):
                    client.post("/v1/traces", content=body).raise_for_status()
                drain_spool(workspace, only_idle=False)
                warm, receiving, receiver_memory = peak_memory(), -sum(process.cpu_times()[:2]), 0
                for body, size in requests(steps, dialect):
                    client.post("/v1/traces", content=body).raise_for_status()
                    sent, distinct = sent + len(body), size
                    receiver_memory = max(receiver_memory, process.memory_info().rss)
            receiving += sum(process.cpu_times()[:2])
        finally:
            receiver.terminate()
            receiver.wait()
        with workspace.open_spool() as spool, spool.transaction():
            spooled = spool.size_on_disk()
        storing = -time.process_time()
        drain_spool(workspace, only_idle=False)
        storing += time.process_time()
        memory = peak_memory()
        with workspace.store.reading() as connection:
            query = "SELECT count(*), max(message_count) FROM steps WHERE len(gaps) = 0 AND len(tool_names) = 1"
            assert connection.sql(query).fetchall() == [(steps + 2, 2 * steps)], "the run was not stored whole"
    cost = (receiving + storing) / distinct * 1e6
    print(
        f"{steps:,} steps: {distinct / 1e6:.2f} MB distinct, {sent / 1e6:,.0f} MB sent, "
        f"{spooled / 1e6:.1f} MB spooled; "
        f"{receiving:.1f} CPU-s to receive and {storing:.1f} to store, {cost:.1f} µs a distinct byte; "
        f"receiver {receiver_memory / 1e6:.0f} MB, worker {memory / 1e6:.0f} MB ({warm / 1e6:.0f} before the run)",
        flush=True,
    )
    return cost


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("steps", nargs="*", type=int, default=[200, 2000])
    parser.add_argument("--dialect", choices=("genai", "openinference"), default="genai")
    options = parser.parse_args()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        costs = [pool.submit(measure, steps, options.dialect).result() for steps in options.steps]
    print(f"The last takes {costs[-1] / costs[0]:.1f} times as long as the first for each byte of distinct text.")
