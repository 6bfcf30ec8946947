"""Kill -9 the receiver and the ingest worker under load, then check that every acknowledged span is stored once.

    python benchmarks/crash_safety.py [--kills 20]

Two simulated senders resend what is not acknowledged, and some of what is, as OTLP exporters may. Conversations go idle
at once, so most spans join a conversation that is already stored. Scrubbing is real. Meanwhile a command reads the
store and another process writes to it.
"""

import argparse
import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from episode_spans import PROTOBUF, requests_of, spans_of, start_receiver
from tqdm import tqdm

from flywheel.intake.health import intake_status
from flywheel.intake.ingest import drain_spool
from flywheel.records import Label
from flywheel.store.database import scalar
from flywheel.store.labels import append_labels
from flywheel.workspace import Workspace

TURNS = 3
CONVERSATIONS_PER_KILL = 60
TOOL = {"type": "function", "function": {"name": "get_stock", "parameters": {"type": "object"}}}


def episode(name):
    messages = []
    for turn in range(TURNS):
        call = {"id": f"call_{turn}", "function": {"name": "get_stock", "arguments": json.dumps({"shelf": turn})}}
        messages += [
            {"role": "user", "content": f"Is shelf {turn} stocked?"},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": '{"in_stock": true}'},
            {"role": "assistant", "content": "It is."},
        ]
    return {"id": name, "model": "simulated", "messages": messages, "tools": [TOOL]}


def send(url, sender, allowance, stop):
    """Sends whole conversations until told to stop. Gives their ids, and the number of spans acknowledged."""
    chance, names, acknowledged = random.Random(sender), [], 0
    with httpx.Client(timeout=60, trust_env=False) as client:
        while not stop.is_set():
            if not allowance.acquire(timeout=0.1):
                continue
            names.append(f"conversation-{sender}-{len(names)}")
            for body, spans in requests_of(spans_of(episode(names[-1])), size=chance.randint(1, 5)):
                for _ in range(chance.choice([1, 1, 1, 2])):
                    deliver(client, url, body)
                acknowledged += spans
    return names, acknowledged


def deliver(client, url, body):
    deadline = time.monotonic() + 120
    while True:
        try:
            client.post(f"{url}/v1/traces", content=body, headers=PROTOBUF).raise_for_status()
            return
        except httpx.TransportError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def work(is_draining):
    """The ingest worker. It says when it has stored something, so that kills land in work and not in start-up."""
    from flywheel.intake import scrubbing as storing

    tqdm.set_lock(threading.RLock())  # its default is a semaphore, which every kill would leak
    real = storing.scrub_and_store

    def announcing(*arguments):
        stored = real(*arguments)
        is_draining.send(True)
        return stored

    storing.scrub_and_store = announcing
    workspace = Workspace()
    while True:
        drain_spool(workspace, only_idle=True)


def flywheel(*arguments):
    done = subprocess.run([sys.executable, "-m", "flywheel", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"flywheel {arguments[0]} exited with {done.returncode}: {done.stderr}")
    return done.stdout


def read(stop):
    rounds = 0
    while not stop.wait(0.5):
        flywheel("export", "steps")
        rounds += 1
    return rounds


def write(stop):
    rounds = 0
    while not stop.wait(0.2):
        with Workspace().store.writing() as connection:
            append_labels(connection, [Label(step_id=f"other-{rounds}", verdict="ok", source="rule", author="crash")])
        rounds += 1
    return rounds


def under_fire(kills, seed):
    """Gives what the senders, the reader and the writer did. An error in any of them is raised."""
    chance, stop = random.Random(seed), threading.Event()
    allowance = threading.Semaphore(0)  # of conversations, so that no backlog piles up while a worker starts
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["presidio_analyzer"])
    receiver, url = start_receiver(os.environ)
    try:
        with ThreadPoolExecutor() as pool:
            jobs = [pool.submit(send, url, sender, allowance, stop) for sender in range(2)]
            jobs += [pool.submit(read, stop), pool.submit(write, stop)]
            try:
                for number in range(1, kills + 1):
                    listening, telling = context.Pipe(duplex=False)
                    worker = context.Process(target=work, args=(telling,), daemon=True)
                    allowance.release(2)
                    worker.start()
                    telling.close()
                    listening.recv()
                    allowance.release(CONVERSATIONS_PER_KILL)
                    time.sleep(chance.uniform(0, 1))
                    worker.kill()
                    receiver.kill()
                    worker.join()
                    if (worker.exitcode, receiver.wait()) != (-signal.SIGKILL, -signal.SIGKILL):
                        raise RuntimeError("a process had died by itself")
                    receiver, _ = start_receiver(os.environ, port=httpx.URL(url).port)
                    print(f"kill {number} of {kills}", file=sys.stderr)
            finally:
                stop.set()
        return [job.result() for job in jobs]
    finally:
        receiver.kill()
        receiver.wait()


def check(names):
    """How many steps are lost, doubled, or stored without their tool's result."""
    key = Workspace().key
    expected = Counter((key.pseudonym("conversation", name), 1 + 2 * n) for name in names for n in range(2 * TURNS))
    steps = [json.loads(line) for line in flywheel("export", "steps").splitlines()]
    found = Counter((step["conversation_id"], len(step["messages"])) for step in steps)
    incomplete = sum(not call["result"] for step in steps for call in step["calls"])
    return {"lost": (expected - found).total(), "doubled": (found - expected).total(), "incomplete": incomplete}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"FLYWHEEL_HOME": f"{folder}/home", "FLYWHEEL_KEY_FILE": f"{folder}/key"}
        Path(Workspace().settings_path).write_text("[intake]\nidle_seconds = 0\n")
        *sent, reads, writes = under_fire(options.kills, options.seed)
        flywheel("ingest")
        names, acknowledged = [name for some, _ in sent for name in some], sum(spans for _, spans in sent)
        faults = check(names)
        status = intake_status(Workspace())
        with Workspace().store.reading() as connection:
            faults["writes lost"] = writes - scalar(connection, "SELECT count(*) FROM labels")
        faults["left in the spool"] = status["spans_waiting"] + status["traces_set_aside"]
    print(f"{options.kills} kills each of the receiver and the worker")
    print(f"{acknowledged:,} spans acknowledged, {status['spans_received'] - acknowledged:,} received again")
    print(f"{reads} reads and {writes} writes alongside, with no lock error")
    print(", ".join(f"{name}: {count}" for name, count in faults.items()), "(target: all 0)")
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
