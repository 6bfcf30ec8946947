"""From an OTLP request to a queryable row: Flywheel beside Arize Phoenix, on the same requests.

    python -m venv phoenix-venv
    phoenix-venv/bin/pip install arize-phoenix==20.26.1 opentelemetry-sdk==1.45.0 \\
        opentelemetry-instrumentation==0.66b0 'setuptools<81'
    python benchmarks/ingest_speed.py DATA --phoenix phoenix-venv

DATA holds traces/episodes.jsonl.gz. Each side first takes one episode that is not counted, so start-up is left out of
both. Flywheel's CPU is the receiver's and the worker's together, and its disk is the whole workspace, spool included.
"""

import argparse
import multiprocessing
import os
import resource
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import httpx
import psutil
from episode_spans import DIALECTS, PROTOBUF, copy_of, read_episodes, requests_of, spans_of, start_receiver

# Its gRPC listener binds every interface, and has no setting that turns it off.
PHOENIX = """
import sys
from phoenix.server import grpc_server, main
start = grpc_server.GrpcServer.__init__
grpc_server.GrpcServer.__init__ = lambda self, *args, **options: start(self, *args, **options | {"disabled": True})
sys.argv = ["phoenix", "serve"]
main.main()
"""


@dataclass
class Load:
    requests: list[bytes]
    spans: int
    steps: int

    @classmethod
    def of(cls, episodes, dialect):
        requests = list(requests_of(span for episode in episodes for span in spans_of(episode, dialect)))
        steps = sum(message["role"] == "assistant" for episode in episodes for message in episode["messages"])
        return cls([body for body, _ in requests], sum(spans for _, spans in requests), steps)


@dataclass
class Result:
    name: str
    spans: int
    cpu: float
    wall: float
    disk: int
    memory: int

    @property
    def speed(self):
        return self.spans / self.cpu

    def show(self):
        print(
            f"{self.name:<28} {self.spans:>7,} spans {self.cpu:>7.1f} CPU-s {self.wall:>7.1f} s "
            f"{self.speed:>7,.0f} spans/CPU-s {self.disk / 1e6:>7.1f} MB on disk {self.memory / 1e6:>6.0f} MB resident",
            flush=True,
        )
        return self


def cpu_of(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def send(url, load):
    with httpx.Client(timeout=600, trust_env=False) as client:
        for body in load.requests:
            while (reply := client.post(f"{url}/v1/traces", content=body, headers=PROTOBUF)).status_code in (429, 503):
                time.sleep(1)
            reply.raise_for_status()


@contextmanager
def stopping(process):
    try:
        yield
    finally:
        process.terminate()
        process.wait(60)


def store_unscrubbed(workspace, conversations):
    from dashboard_store import write_steps

    name = workspace.key.pseudonym
    steps = [
        replace(step, id=name("step", step.id), conversation_id=name("conversation", step.conversation_id))
        for conversation in conversations
        for step in conversation
    ]
    return write_steps(workspace.store, steps)


def drain(environment, scrubbing):
    """Runs in the worker's process. Gives its CPU time, its peak memory and the steps that can now be queried."""
    os.environ.update(environment)
    from flywheel.intake import scrubbing as storing
    from flywheel.intake.ingest import drain_spool
    from flywheel.store.database import scalar
    from flywheel.workspace import Workspace

    if not scrubbing:
        storing.scrub_and_store = store_unscrubbed
    started, workspace = time.process_time(), Workspace()
    drain_spool(workspace, only_idle=False)
    with workspace.store.reading() as connection:
        steps = scalar(connection, "SELECT count(*) FROM steps")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.process_time() - started, peak, steps


def run_flywheel(name, warm_up, load, scrubbing=False):
    context = multiprocessing.get_context("forkserver")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, context) as worker:
        environment = os.environ | {"FLYWHEEL_HOME": f"{folder}/home", "FLYWHEEL_KEY_FILE": f"{folder}/key"}
        receiver, url = start_receiver(environment)
        with stopping(receiver):
            send(url, warm_up)
            worker.submit(drain, environment, scrubbing).result()
            started, cpu = time.monotonic(), cpu_of(receiver)
            send(url, load)
            worker_cpu, peak, steps = worker.submit(drain, environment, scrubbing).result()
            wall, cpu = time.monotonic() - started, cpu_of(receiver) - cpu + worker_cpu
            memory = peak + psutil.Process(receiver.pid).memory_info().rss
        if steps != warm_up.steps + load.steps:
            sys.exit(f"{steps:,} steps were stored, of {warm_up.steps + load.steps:,} sent")
        return Result(name, load.spans, cpu, wall, size_of(f"{folder}/home"), memory).show()


def run_phoenix(venv, warm_up, load):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {
            "PHOENIX_WORKING_DIR": folder,
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": str(port),
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        }
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        phoenix = subprocess.Popen([venv / "bin" / "python", "-c", PHOENIX], env=environment, cwd=folder, **quiet)

        def wait_until(condition):
            deadline = time.monotonic() + 3600
            while phoenix.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if condition():
                        return
                time.sleep(0.25)
            sys.exit(f"Phoenix stopped or stalled. Check that `{venv}/bin/phoenix --help` works.")

        def stored():
            with closing(sqlite3.connect(f"file:{folder}/phoenix.db?mode=ro", uri=True, timeout=60)) as database:
                return database.execute("SELECT count(*) FROM spans").fetchone()[0]

        with stopping(phoenix):
            wait_until(lambda: httpx.get(f"{url}/healthz", trust_env=False).is_success)
            send(url, warm_up)
            wait_until(lambda: stored() == warm_up.spans)
            started, cpu = time.monotonic(), cpu_of(phoenix)
            send(url, load)
            wait_until(lambda: stored() == warm_up.spans + load.spans)
            wall, cpu = time.monotonic() - started, cpu_of(phoenix) - cpu
            memory = psutil.Process(phoenix.pid).memory_info().rss
        return Result("Phoenix", load.spans, cpu, wall, size_of(folder), memory).show()


def spread(episodes, count):
    return [episodes[number * len(episodes) // count] for number in range(count)] if count else episodes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--phoenix", type=Path, metavar="VENV", help="without it, Flywheel runs alone")
    parser.add_argument("--dialect", choices=DIALECTS, default="genai")
    parser.add_argument("--episodes", type=int, help="to compare on (default: all)")
    parser.add_argument("--scrubbed", action=argparse.BooleanOptionalAction, default=True, help="also as it ships")
    parser.add_argument("--scaled", type=int, default=120, help="episodes to send once and tenfold, 0 for none")
    options = parser.parse_args()
    everything = read_episodes(options.data)
    warm_up = Load.of([copy_of(everything[-1], "warm")], options.dialect)
    load = Load.of(spread(everything, options.episodes), options.dialect)
    print(f"{load.spans:,} spans in {len(load.requests)} requests, {sum(map(len, load.requests)) / 1e6:.0f} MB")

    targets = []
    ours = run_flywheel("Flywheel, no scrubbing", warm_up, load)
    peer = options.phoenix and run_phoenix(options.phoenix.absolute(), warm_up, load)
    if peer:
        targets.append(("Spans per CPU-second, to Phoenix's", ours.speed / peer.speed, ">=", 10))
        targets.append(("Disk, to Phoenix's", ours.disk / peer.disk, "<=", 0.1))
    if options.scrubbed:
        scrubbed = run_flywheel("Flywheel, with scrubbing", warm_up, load, scrubbing=True)
        if peer:
            targets.append(("With scrubbing: spans per CPU-second, to Phoenix's", scrubbed.speed / peer.speed, ">=", 5))
    if options.scaled:
        base = spread(everything, options.scaled)
        small, large = (
            Load.of([copy_of(e, n) for n in range(copies) for e in base], options.dialect) for copies in (1, 10)
        )
        # One run of the small input takes under two seconds and varies by a quarter, so each size is a median.
        rounds = [
            (run_flywheel("Flywheel, input x1", warm_up, small), run_flywheel("Flywheel, input x10", warm_up, large))
            for _ in range(3)
        ]
        once, tenfold = (sorted(runs, key=lambda run: run.wall)[1] for runs in zip(*rounds, strict=True))
        targets.append(("Ten times the input: time", tenfold.wall / once.wall, "<=", 11))
        targets.append(("Ten times the input: CPU", tenfold.cpu / once.cpu, "<=", 11))
        targets.append(("Ten times the input: memory", tenfold.memory / once.memory, "<=", 1.5))
    met = [value >= bound if sign == ">=" else value <= bound for _, value, sign, bound in targets]
    for (name, value, sign, bound), is_met in zip(targets, met, strict=True):
        print(f"{name}: {value:.3g} (target {sign} {bound}) {'met' if is_met else 'MISSED'}")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
