"""Every page of the dashboard over HTTP, with 100,000 and with 1,000,000 steps stored, while a real ingest runs.

    python -m benchmarks.dashboard_speed STORES [--runs WORKSPACE]

STORES keeps the simulated stores, which the first run builds. Each is copied before use. The regression pages are
empty unless WORKSPACE, such as the demo's, lends its sets and runs. Every request has another window, filter or
search, so that no cache of answers could help. The targets: no page ever takes a second, and each one's median with a
million steps is within three times its median with 100,000. The export of 10,000 steps is timed too, and is no page.
"""

import argparse
import html
import json
import multiprocessing
import os
import random
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import count
from pathlib import Path

import httpx
import psutil

from benchmarks.dashboard_store import MODELS, PROMPTS, SERVICES, START, TOOLS, WORDS, build, conversation
from flywheel.core.messages import to_json_list
from flywheel.dashboard.navigation import PAGES
from flywheel.intake.ingest import ingest_files
from flywheel.workspace import Workspace

MOST_SECONDS, MOST_RATIO = 1, 3
_CONVERSATIONS_PER_FILE = 25
_PAUSE = 0.1  # between requests
_LINKED = ["/taxonomy/class", "/taxonomy/pair", "/cluster", "/conversation", "/regression/run", "/regression/case"]


@dataclass
class Result:
    first_page: float = 0
    seconds: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    staleness: list[float] = field(default_factory=list)
    memory: list[int] = field(default_factory=list)
    ingested: float = 0  # steps a second


def ingest_forever(home, stored):
    """Scrubs and stores one file after another. Each names a new service, which shows when a page has it."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up
    workspace, rng, path = Workspace(home), random.Random(1), home.parent / "rows.jsonl"
    for number in count():
        when = START + timedelta(days=30, minutes=number)
        conversations = [conversation(rng, when) for _ in range(_CONVERSATIONS_PER_FILE)]
        rows = [
            {"id": last.id, "time": when.isoformat(), "service": f"live-{number}", "model": last.model}
            | {"messages": [*to_json_list(last.messages), {"role": "assistant", "content": last.text}]}
            | {"tools": to_json_list(last.tools), "prompt_version": last.prompt_version}
            for last in (planted[-1].step for planted in conversations)
        ]
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        ingest_files(workspace, [path])
        stored.send((number, time.monotonic(), sum(map(len, conversations))))


@contextmanager
def ingesting(home):
    context = multiprocessing.get_context("spawn")
    stored, sender = context.Pipe(duplex=False)
    process = context.Process(target=ingest_forever, args=(home, sender))
    process.start()
    sender.close()
    try:
        stored.recv()  # its models are loaded
        yield stored
        assert process.is_alive(), "ingest died"
    finally:
        process.terminate()
        process.join()


@contextmanager
def dashboard(home):
    command = [sys.executable, "-m", "flywheel", "dashboard", "--port", "0"]
    environment = os.environ | {"FLYWHEEL_HOME": str(home), "FLYWHEEL_DASHBOARD_TOKEN": ""}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            link = process.stderr.readline().split()[-1]
            with httpx.Client(base_url=link.partition("/?")[0], timeout=120, trust_env=False) as client:
                client.get(link)  # signs in
                yield client, psutil.Process(process.pid)
        finally:
            process.terminate()
            sys.stderr.write(process.stderr.read())


def questions(rng, number):
    """One request for each page. Every other round selects nearly all the steps, which costs the most."""
    choices = {"service": SERVICES, "model": MODELS, "prompt_version": PROMPTS[1:-1], "tool": TOOLS[:20]}
    narrowing = {
        name: rng.choice(choices[name]) for name in rng.sample(sorted(choices), number % 2 * rng.randint(1, 2))
    }
    filters = {"days": 30 + number} | narrowing
    for path in PAGES:
        if path not in _LINKED and path not in ("/search", "/search.csv"):
            yield path, path, filters
    yield "/search", "/search", filters
    yield "/search, faults", "/search", filters | {"show": "faults"}
    yield "/search, common word", "/search", filters | {"q": WORDS[number]}
    yield "/search, rare word", "/search", filters | {"q": rng.choice(WORDS[5000:])}
    yield "/search, no match", "/search", filters | {"q": f"nowhere {rng.random()}"}
    yield "/search.csv", "/search.csv", filters


def measure(home, rounds):
    result, rng, links, stored_at, seen = Result(), random.Random(0), defaultdict(set), {}, {}

    def get(name, url, parameters=None):
        started = time.monotonic()
        response = client.get(url, params=parameters).raise_for_status()
        result.seconds[name].append(time.monotonic() - started)
        result.memory.append(server.memory_info().rss)
        for link in re.findall(r'href="(/[^"#]*)', response.text):
            links[link.partition("?")[0]].add(html.unescape(link))
        if live := re.findall(r"live-(\d+)", response.text) if "<select" in response.text else None:
            seen[started] = max(map(int, live))
        time.sleep(_PAUSE)

    with ingesting(home) as stored:
        started = time.monotonic()
        with dashboard(home) as (client, server):
            client.get("/").raise_for_status()
            result.first_page = time.monotonic() - started
            for number in range(rounds):
                for question in questions(rng, number):
                    get(*question)
                for path in _LINKED:  # as a reader would, from the pages just seen
                    if links[path]:
                        get(path, rng.choice(sorted(links.pop(path))))
        while stored.poll():
            number, stored_at[number], steps = stored.recv()
            result.ingested += steps / (time.monotonic() - started)
    result.staleness = [max(0, asked - stored_at.get(newest + 1, asked)) for asked, newest in seen.items()]
    return result


def run(stores, steps, rounds, runs):
    kept = stores / str(steps)
    if not kept.exists():
        print(f"Building a store of {steps:,} steps in {kept}", flush=True)
        with tempfile.TemporaryDirectory(dir=stores) as folder:
            build(Workspace(Path(folder, "home")), steps)
            Path(folder, "home").rename(kept)
    with tempfile.TemporaryDirectory() as folder:
        home = Workspace(Path(folder, "home")).home
        shutil.copy(kept / "store.duckdb", home)
        for name in ("sets", "runs", "baselines") if runs else ():
            shutil.copytree(runs / name, home / name)
        os.environ["FLYWHEEL_KEY_FILE"] = str(Path(folder, "key"))
        return measure(home, rounds)


def show(small, large, sizes):
    print(f"{'Page, in ms':24}" + "".join(f"{f'{size:,} median':>18}{'worst':>7}" for size in sizes) + f"{'ratio':>7}")
    met = True
    for page in large.seconds:
        times = [result.seconds[page] for result in (small, large)]
        ratio = statistics.median(times[1]) / statistics.median(times[0])
        is_met = page == "/search.csv" or (max(times[1]) < MOST_SECONDS and ratio <= MOST_RATIO)
        cells = "".join(f"{statistics.median(each) * 1000:18,.0f}{max(each) * 1000:7,.0f}" for each in times)
        print(f"{page:24}{cells}{ratio:7.1f}{'' if is_met else '  missed'}")
        met &= is_met
    if unreached := sorted(set(PAGES) - set(large.seconds)):
        print(f"Not reached: {', '.join(unreached)}")
    for size, result in zip(sizes, (small, large), strict=True):
        print(
            f"{size:,} steps: first page {result.first_page:.1f} s after start; "
            f"memory {statistics.median(result.memory) / 2**20:,.0f} MB, at most {max(result.memory) / 2**20:,.0f}; "
            f"pages {statistics.median(result.staleness):.1f} s stale, at most {max(result.staleness):.1f}; "
            f"ingest {result.ingested:,.0f} steps/s"
        )
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stores", type=Path)
    parser.add_argument("--runs", type=Path, metavar="WORKSPACE")
    parser.add_argument("--steps", type=int, nargs=2, default=[100_000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    options.stores.mkdir(parents=True, exist_ok=True)
    small, large = (run(options.stores, steps, options.rounds, options.runs) for steps in options.steps)
    sys.exit(0 if show(small, large, options.steps) else 1)


if __name__ == "__main__":
    main()
