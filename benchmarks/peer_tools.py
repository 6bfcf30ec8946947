"""Checks the connectors for other tools against those tools, each installed in an environment under WORK.

python benchmarks/peer_tools.py WORK history ROWS [--limit N]   chat rows through a real Phoenix, and directly
python benchmarks/peer_tools.py WORK sets SET                   a set, through each tool's own loader
python benchmarks/peer_tools.py WORK record FOLDER              the files of tests/data/peers
"""

import argparse
import itertools
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import httpx
from episode_spans import PROTOBUF, requests_of, spans_of
from flywheel.connectors.history import phoenix_server

from flywheel import api
from flywheel.cli import main as flywheel
from flywheel.intake.ingest import ingest_server
from flywheel.records import Step
from flywheel.store.steps import conversation_batches
from flywheel.workspace import Workspace

PACKAGES = {
    "phoenix": "arize-phoenix==20.26.1 opentelemetry-sdk==1.45.0 opentelemetry-instrumentation==0.66b0 setuptools<81",
    # Ragas does not import with a later langchain-community.
    "evals": "deepeval==4.3.1 ragas==0.4.3 inspect-ai==0.3.299 langsmith==0.18.4 langfuse==5.4.0 "
    "langchain-openai==1.8.11 langchain-community==0.4.1",
}
QUIET = {
    "DO_NOT_TRACK": "1",
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "RAGAS_DO_NOT_TRACK": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_HOST": "127.0.0.1",
    "PYTHONWARNINGS": "ignore",
}
CALL = {"id": "call_1", "type": "function", "function": {"name": "get_order", "arguments": '{"order_id": "4417"}'}}
SCHEMA = {"properties": {"order_id": {"type": "string"}}, "required": ["order_id"], "type": "object"}
SHOP = {
    "model": "shop-1",
    "tools": [
        {"type": "function", "function": {"name": "get_order", "description": "Find an order.", "parameters": SCHEMA}}
    ],
    "messages": [
        {"role": "system", "content": "You are a shop's agent."},
        {"role": "user", "content": "Where is order 4417? Write to mira.holt@example.com."},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "call_1", "content": '{"status": "shipped"}'},
        {"role": "assistant", "content": "It has shipped."},
    ],
}


def command(work, tool, script, *arguments):
    python = work / f"peers-{tool}" / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        install = ["uv", "pip", "install", "-p", python] if shutil.which("uv") else [python, "-m", "pip", "install"]
        subprocess.run([*install, "-q", *PACKAGES[tool].split()], check=True)
    return [python, Path(__file__).resolve().parent / "peers" / script, *map(str, arguments)]


def run(work, scratch, *arguments):
    subprocess.run(command(work, *arguments), check=True, cwd=scratch, env=os.environ | QUIET)


@contextmanager
def phoenix(work, scratch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = QUIET | {"PHOENIX_PORT": str(port), "PHOENIX_WORKING_DIR": str(scratch / "phoenix")}
    serve, url = command(work, "phoenix", "use_phoenix.py", "serve"), f"http://127.0.0.1:{port}"
    with (work / "phoenix.log").open("w") as log:
        server = subprocess.Popen(serve, env=os.environ | settings, stdout=log, stderr=log, cwd=scratch)
    try:
        while server.poll() is None:
            with suppress(httpx.TransportError):
                httpx.get(f"{url}/healthz")
                break
            time.sleep(0.5)
        yield url
    finally:
        server.terminate()
        server.wait()


def send(url, scratch, project, rows):
    """Half of the conversations in each dialect. Returns the requests, once Phoenix has stored them."""
    dialects = itertools.cycle(("openinference", "genai"))
    spans = [span for row, dialect in zip(rows, dialects, strict=False) for span in spans_of(row, dialect)]
    bodies = [body for body, _ in requests_of(spans)]
    for body in bodies:
        headers = PROTOBUF | {"x-project-name": project}
        while httpx.post(f"{url}/v1/traces", content=body, headers=headers, timeout=600).status_code == 503:
            time.sleep(1)
    with closing(sqlite3.connect(scratch / "phoenix" / "phoenix.db", timeout=600)) as database:
        while database.execute("SELECT count(*) FROM spans").fetchall() != [(len(spans),)]:
            time.sleep(1)
    return bodies


def steps_in(scratch, name, fill):
    workspace = Workspace(scratch / name)
    began = time.perf_counter()
    counts = fill(workspace)
    print(f"{name}: {counts.steps} steps, {counts.refused} refused, {time.perf_counter() - began:.0f} s", flush=True)
    steps = (step for batch in conversation_batches(workspace.store) for steps in batch for step in steps)
    # Phoenix keeps neither the resource nor the instrumentation's name.
    return {step.id: replace(step, service=None, producer=None, stored_at=None) for step in steps}


def history(work, scratch, options):
    os.environ["FLYWHEEL_KEY_FILE"] = str(scratch / "key")  # one for both, since ids are pseudonyms
    with options.path.open() as file:
        rows = list(map(json.loads, itertools.islice(file, options.limit)))
    with phoenix(work, scratch) as url:
        bodies = send(url, scratch, "support", rows)
        read = steps_in(scratch, "through Phoenix", lambda home: ingest_server(home, "phoenix", url, "support"))
        steps_in(scratch, "through Phoenix", lambda home: ingest_server(home, "phoenix", url, "support"))
    for number, body in enumerate(bodies):
        (scratch / f"{number}.pb").write_bytes(body)
    direct = steps_in(scratch, "directly", lambda home: api.ingest(home, sorted(scratch.glob("*.pb"))))
    differing = [id for id in read.keys() | direct.keys() if read.get(id) != direct.get(id)]
    print(f"{len(rows)} conversations, {len(direct)} steps, {len(differing)} differ")
    for id in differing[:5]:
        print(
            id, [name for name in Step.__slots__ if getattr(direct.get(id), name, 0) != getattr(read.get(id), name, 0)]
        )
    return bool(differing)


def sets(work, scratch, options):
    formats = [f"--format={name}" for name in ("deepeval", "ragas", "inspect", "langsmith", "phoenix")]
    os.environ["FLYWHEEL_HOME"] = str(scratch / "home")
    assert flywheel(["set", "export", str(scratch / "export"), "--set", str(options.path), *formats]) == 0
    run(work, scratch, "evals", "load_sets.py", scratch / "export/formats", scratch)
    workspace = Workspace()
    cases = [case for case in api.load_set(workspace, options.path).cases if case.expect.answers]
    for name in ("deepeval.json", "ragas.jsonl"):
        api.import_set(workspace, scratch / name, "back")
        assert api.load_set(workspace, "back").cases == cases
        print(f"{name}, as its tool saved it again, imports as the same {len(cases)} cases")
    with phoenix(work, scratch) as url:
        run(work, scratch, "phoenix", "use_phoenix.py", "load", url, scratch / "export/formats/phoenix.jsonl")


def record(work, scratch, options):
    run(work, scratch, "evals", "write_files.py", options.path)
    answers, sent = {}, httpx.Client.send

    def noting(client, request, **settings):
        response = sent(client, request, **settings)
        answers[request.url.raw_path.decode()] = [response.status_code, response.text]
        return response

    with phoenix(work, scratch) as url:
        send(url, scratch, "shop", [SHOP | {"id": "chat-plain"}, SHOP | {"id": "chat-chain"}])
        run(work, scratch, "phoenix", "use_phoenix.py", "save", url, "shop", options.path)
        (options.path / "phoenix_otlp.json").write_text(httpx.get(f"{url}/v1/projects/shop/spans/otlpv1").text + "\n")
        httpx.Client.send, phoenix_server.PAGE_SIZE = noting, 4
        for page in list(phoenix_server.read_pages(url, "shop", None)):
            list(phoenix_server.read_pages(url, "shop", page.bookmark))
    (options.path / "phoenix_answers.json").write_text(json.dumps(answers, indent=1) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("check", choices=("history", "sets", "record"))
    parser.add_argument("path", type=lambda text: Path(text).resolve())
    parser.add_argument("--limit", type=int)
    given = parser.parse_args()
    given.work.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=given.work) as folder:
        sys.exit(globals()[given.check](given.work, Path(folder), given))
