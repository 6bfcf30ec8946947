"""A whole run against a loopback server that takes 100 ms a request, over 32 connections, beside the ideal."""

import argparse
import asyncio
import json
import multiprocessing
import re
import socket
import sys
import tempfile
import time
from pathlib import Path

from flywheel.core.messages import Tool
from flywheel.core.plugins import load_named
from flywheel.regression.cases import Case, Provenance
from flywheel.regression.runner import run_candidate
from flywheel.regression.sets import save_set
from flywheel.scoring.expectation import Expectation, ExpectedCall
from flywheel.workspace import Workspace

LATENCY_SECONDS = 0.1
CONNECTIONS = 32
TARGET = 0.9

PARAMETERS = {"type": "object", "properties": {"id": {"type": "string", "description": "The id of the record."}}}
TOOLS = [Tool.of(name=f"get_{n}", description="Look up a record. " * 5, parameters=PARAMETERS) for n in range(50)]
CALL = {"id": "a", "type": "function", "function": {"name": "get_0", "arguments": '{"id": "A-1"}'}}
REPLY = json.dumps({"choices": [{"message": {"tool_calls": [CALL]}}], "usage": {"prompt_tokens": 3000}}).encode()


def serve(listener, busy):
    """As little work as a server can do, so that the client is what is measured. `busy` is from when to when."""

    async def answer(reader, writer):
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                busy[0] = busy[0] or time.monotonic()
                await asyncio.sleep(LATENCY_SECONDS)
                busy[1] = time.monotonic()
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(REPLY), REPLY))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def listen():
        await (await asyncio.start_server(answer, sock=listener, backlog=256)).serve_forever()

    asyncio.run(listen())


def case(number):
    return Case(
        id=str(number),
        conversation_id=str(number),
        provenance=Provenance(origin="benchmark"),
        expect=Expectation([[ExpectedCall("get_0", {"id": "A-1"})]]),
        messages=[{"role": "system", "content": "Be helpful. " * 200}, {"role": "user", "content": f"Ticket {number}"}],
        tools=TOOLS,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=3200)
    count = parser.parse_args().cases
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener, tempfile.TemporaryDirectory() as folder:
        busy = multiprocessing.Array("d", 2, lock=False)
        server = multiprocessing.Process(target=serve, args=(listener, busy), daemon=True)
        server.start()
        Path(folder, "flywheel.toml").write_text(
            f'[regression.candidates.fake]\nmodel = "fake"\nconcurrency = {CONNECTIONS}\n'
            f'base_url = "http://127.0.0.1:{listener.getsockname()[1]}/v1"\n'
        )
        workspace = Workspace(Path(folder))
        save_set(workspace, "benchmark", [case(number) for number in range(count)])
        load_named("models", "openai")  # imports are not timed
        start, cpu_start = time.perf_counter(), time.process_time()
        summary = run_candidate(workspace, "fake").summary
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
        server.terminate()
    assert summary["outcomes"]["pass"] == count
    ideal = CONNECTIONS / LATENCY_SECONDS
    share = count / seconds / ideal
    print(f"{count:,} cases with 50 tools each; the ideal is {ideal:.0f} requests a second")
    print(f"{1000 * cpu / count:.2f} ms of CPU a request; median latency {summary['latency_ms']['p50']:.1f} ms")
    print(f"from the first request to the last reply: {count / (busy[1] - busy[0]) / ideal:.1%} of the ideal")
    print(f"with verifying the set, scoring and saving: {share:.1%} of the ideal (target: {TARGET:.0%})")
    return 0 if share >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
