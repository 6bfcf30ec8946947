"""Every page of the dashboard over HTTP, on large stores, while a real ingest runs.

    python -m benchmarks.dashboard_speed WORKSPACE... [--runs WORKSPACE]

grown_store.py and crowded_store.py make the workspaces, and FLYWHEEL_KEY_FILE must name their key. Each is copied
before use. The regression pages are empty unless --runs, such as the demo's workspace, lends its sets and runs. Every
round has another window, filter and search, and no request finds an earlier one's figures kept. Memory is that of the
dashboard with its child processes. The export of 10,000 steps is timed too, and is no page.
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
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import count
from pathlib import Path

import httpx
import psutil

from benchmarks.dashboard_store import conversation
from flywheel.core.background import in_background
from flywheel.core.messages import to_json_list
from flywheel.dashboard.navigation import PAGES
from flywheel.insights.live import Insights
from flywheel.intake.ingest import ingest_files
from flywheel.store.database import Store
from flywheel.workspace import Workspace

MOST_SECONDS, MOST_BYTES = 1, 500e6
_CONVERSATIONS_PER_FILE = 25
_PAUSE = 0.1  # between requests
_COMMON_WORDS, _RARE_WORDS = ["order", "reservation", "the", "flight"], ["wheelchair", "complaint", "warranty"]
_LINKED = ["/taxonomy/class", "/taxonomy/pair", "/cluster", "/conversation", "/regression/run", "/regression/case"]


@dataclass
class Result:
    first_page: float = 0
    seconds: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    cpu_seconds: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    waits: list[float] = field(default_factory=list)  # of ingest's writes, for the store
    memory: list[int] = field(default_factory=list)
    ingested: float = 0  # steps a second


class TimedStore(Store):
    waits = ()

    @contextmanager
    def lock(self, *, shared=False):
        asked = time.monotonic()
        with super().lock(shared=shared):
            self.waits += () if shared else (time.monotonic() - asked,)
            yield


def ingest_forever(home, newest, stored):
    """Scrubs and stores one file after another."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up
    workspace, rng, path = Workspace(home), random.Random(1), home.parent / "rows.jsonl"
    workspace.store = TimedStore(workspace.store.path)
    for number in count():
        when = newest + timedelta(seconds=number)
        conversations = [conversation(rng, when) for _ in range(_CONVERSATIONS_PER_FILE)]
        rows = [
            {"id": last.id, "time": when.isoformat(), "service": "live", "model": last.model}
            | {"messages": [*to_json_list(last.messages), {"role": "assistant", "content": last.text}]}
            | {"tools": to_json_list(last.tools), "prompt_version": last.prompt_version}
            for last in (planted[-1].step for planted in conversations)
        ]
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        ingest_files(workspace, [path])
        stored.send((sum(map(len, conversations)), workspace.store.waits))
        workspace.store.waits = ()


@contextmanager
def ingesting(home, newest):
    context = multiprocessing.get_context("spawn")
    stored, sender = context.Pipe(duplex=False)
    process = context.Process(target=ingest_forever, args=(home, newest, sender))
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


def questions(rng, number, choices):
    """One request for each page. Every other round has no filter but the window, which costs the most."""
    names = [name for name in sorted(choices) if len(choices[name]) > 1]
    narrowing = {name: rng.choice(choices[name][:10]) for name in rng.sample(names, number % 2)}
    filters = {"days": 30 + number} | narrowing
    for path in PAGES:
        if path not in _LINKED and path not in ("/search", "/search.csv"):
            yield path, path, filters
    yield "/search", "/search", filters
    yield "/search, faults", "/search", filters | {"show": "faults"}
    yield "/search, common word", "/search", filters | {"q": rng.choice(_COMMON_WORDS)}
    yield "/search, rare word", "/search", filters | {"q": rng.choice(_RARE_WORDS)}
    yield "/search, no match", "/search", filters | {"q": f"nowhere {rng.random()}"}
    yield "/search.csv", "/search.csv", filters


def watching_memory(server, sizes):
    def watch(stop):
        while not stop.wait(0.05):
            with suppress(psutil.NoSuchProcess):
                sizes.append(sum(each.memory_info().rss for each in [server, *server.children(recursive=True)]))

    return in_background(watch)


def measure(home, rounds, with_ingest):
    result, rng, links, view = Result(), random.Random(0), defaultdict(set), Insights(Workspace(home)).view()
    choices = view.choices

    def get(name, url, parameters=None):
        os.utime(view.workspace.store.path)  # as any write does, which ends the kept figures
        started, used = time.monotonic(), sum(server.cpu_times()[:2])
        response = client.get(url, params=parameters).raise_for_status()
        result.seconds[name].append(time.monotonic() - started)
        result.cpu_seconds[name].append(sum(server.cpu_times()[:2]) - used)
        for link in re.findall(r'href="(/[^"#]*)', response.text):
            links[link.partition("?")[0]].add(html.unescape(link))
        time.sleep(_PAUSE)

    with ingesting(home, view.span.until) if with_ingest else nullcontext() as stored:
        started = time.monotonic()
        with dashboard(home) as (client, server), watching_memory(server, result.memory):
            client.get("/").raise_for_status()
            result.first_page = time.monotonic() - started
            for number in range(rounds):
                for question in questions(rng, number, choices):
                    get(*question)
                for path in _LINKED:  # as a reader would, from the pages just seen
                    if links[path]:
                        get(path, rng.choice(sorted(links.pop(path))))
        while stored and stored.poll():
            steps, waits = stored.recv()
            result.ingested += steps / (time.monotonic() - started)
            result.waits += waits
    return view, result


def run(kept, options):
    with tempfile.TemporaryDirectory() as folder:
        home = Path(shutil.copytree(kept, Path(folder, "home")))
        for name in ("sets", "runs", "baselines") if options.runs else ():
            shutil.copytree(options.runs / name, home / name)
        return show(kept, *measure(home, options.rounds, options.ingest))


def show(kept, view, result):
    print(f"{kept.name}: {view.stored:,} steps, {view.size:,} in the window")
    print(f"{'Page, in ms':24}{'median':>8}{'worst':>8}{'CPU':>8}")
    met = max(result.memory) < MOST_BYTES
    for page, times in result.seconds.items():
        is_met = page == "/search.csv" or max(times) < MOST_SECONDS
        figures = statistics.median(times), max(times), statistics.median(result.cpu_seconds[page])
        print(f"{page:24}{''.join(f'{each * 1000:8,.0f}' for each in figures)}{'' if is_met else '  missed'}")
        met &= is_met
    if unreached := sorted(set(PAGES) - set(result.seconds)):
        print(f"Not reached: {', '.join(unreached)}")
    print(
        f"First page {result.first_page:.1f} s after start; "
        f"memory {statistics.median(result.memory) / 1e6:,.0f} MB, at most {max(result.memory) / 1e6:,.0f}"
    )
    if waits := result.waits:
        print(
            f"Ingest {result.ingested:,.0f} steps/s; "
            f"its writes waited {statistics.median(waits) * 1000:,.0f} ms, at most {max(waits) * 1000:,.0f}"
        )
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workspaces", type=Path, nargs="+", metavar="WORKSPACE")
    parser.add_argument("--runs", type=Path, metavar="WORKSPACE")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--ingest", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    met = [run(kept, options) for kept in options.workspaces]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
