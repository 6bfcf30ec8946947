"""Soak `flywheel serve` under steady load, and check that memory stays flat, nothing is lost and a backup is whole.

    python benchmarks/soak.py [--minutes 20] [--rate 2]

Simulated shop conversations arrive as OTLP on loopback, `--rate` of them a second, each with new text for the real
scrubbing. A tenth of the requests are sent twice. Ingest is due every minute, and labelling and review every third.
Meanwhile the dashboard's pages and /metrics are polled. A candidate that takes a second for each reply is
run from the start. Halfway, an erasure, a backup and an ingest start together, and must finish while that run goes on.
The erasure takes a stored conversation and three cases of the run. The backup is restored at the end.

Memory is the resident size of each part's lasting processes, as the median of the second quarter against that of the
last. Flow runs end, so their peak is only reported.
"""

import argparse
import itertools
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil
from episode_spans import PROTOBUF, requests_of, spans_of

from flywheel.access.logins import dashboard_token
from flywheel.dashboard.navigation import SIDEBAR
from flywheel.demo.customers import Customer
from flywheel.demo.shop import DEFINITIONS
from flywheel.regression.runs import list_runs, load_run
from flywheel.status.flow_runs import last_runs
from flywheel.status.parts import part_states
from flywheel.workspace import Workspace

SETTINGS = """
dashboard.port = 0
intake = {port = 0, grpc_port = 0, idle_seconds = 5}
review = {port = 0, daily_budget = 50}
schedules = {prefect_port = 0, ingest = "* * * * *", label = "1-59/3 * * * *", review = "2-59/3 * * * *"}
regression.candidates.slow = {model = "slow", base_url = "CANDIDATE", concurrency = 1}
"""
PAGES = [*(entry.path for entries in SIDEBAR.values() for entry in entries), "/metrics"]
PARTS = {"dashboard": "dashboard", "receive": "receiver", "reviewer_part": "reviewer", "flows": "scheduler"}
FLAT_SHARE, FLAT_MEGABYTES = 0.10, 5  # a part may grow by the larger of these
BEHIND_SECONDS = 180  # three runs of the ingest flow
ERASED_CONVERSATION = "soak-0"


def conversation(number):
    chance = random.Random(number)
    customer, messages = Customer(chance, date.today()), []
    for turn, task in enumerate(customer.tasks()):
        request = customer.request(task, is_first=turn == 0)
        arguments = json.dumps({name: customer.detail(name).removeprefix("It is ") for name in task.parameters})
        call = {"id": f"call_{turn}", "function": {"name": task.name, "arguments": arguments}}
        messages += [
            {"role": "user", "content": request},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": json.dumps({"reference": f"R-{number}-{turn}"})},
            {"role": "assistant", "content": f"That is done. Your reference is R-{number}-{turn}."},
        ]
    return {"id": f"soak-{number}", "model": "simulated", "messages": messages, "tools": DEFINITIONS}


def send(url, rate, acknowledged, stop):
    """Notes each step, by conversation and length of history, once all of its conversation is acknowledged."""
    started, key, seconds = time.monotonic(), Workspace().key, []
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        for number in itertools.count():
            if stop.wait(started + number / rate - time.monotonic()):
                break
            episode = conversation(number)
            for body, _ in requests_of(spans_of(episode), size=4):
                for _ in range(2 if len(seconds) % 10 == 0 else 1):
                    reply = client.post("/v1/traces", content=body, headers=PROTOBUF).raise_for_status()
                    seconds.append(reply.elapsed.total_seconds())
            name = key.pseudonym("conversation", episode["id"])
            acknowledged += [(name, length) for length in range(1, len(episode["messages"]), 2)]
    return seconds


def signed_in():
    return {"Authorization": f"Bearer {dashboard_token(Workspace().key)}"}


def browse(url, stop):
    seconds = defaultdict(list)
    with httpx.Client(base_url=url, headers=signed_in(), timeout=120, trust_env=False) as client:
        for page in itertools.cycle(PAGES):
            if stop.wait(1):
                break
            seconds[page].append(client.get(page).raise_for_status().elapsed.total_seconds())
    return seconds


def lasting_processes(serve):
    """By part. Called before any traffic; a flow's process that is there already is left out by its end."""
    parts = {"serve": [serve]}
    for watchdog in serve.children():
        parts[PARTS[watchdog.cmdline()[-1].rpartition(".")[2]]] = [watchdog, *watchdog.children(recursive=True)]
    return parts


def watch_memory(serve, stop):
    lasting, samples = lasting_processes(serve), defaultdict(list)
    while not stop.wait(2):
        for process in (serve, *serve.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                samples[process].append(process.memory_info().rss / 2**20)
    medians = {}
    for part, processes in lasting.items():
        sizes = [samples[process] for process in processes if process.is_running()]
        totals = [sum(together) for together in zip(*sizes, strict=False)]
        medians[part] = [statistics.median(totals[len(totals) * n // 4 : len(totals) * (n + 1) // 4]) for n in range(4)]
    others = samples.keys() - {process for processes in lasting.values() for process in processes}
    return medians, max((size for process in others for size in samples[process]), default=0)


def flywheel(*arguments, home=None):
    environment = os.environ | ({"FLYWHEEL_HOME": str(home)} if home else {})
    command = [sys.executable, "-m", "flywheel", *map(str, arguments)]
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


@contextmanager
def serving(log):
    """Gives the process, and the addresses of the dashboard and the receiver."""
    with log.open("w") as file:
        process = psutil.Popen([sys.executable, "-m", "flywheel", "serve"], stderr=file)
    try:
        while "Serving." not in log.read_text():
            if process.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.5)
        yield process, re.findall(r"http://[^/\s]+", log.read_text())[:2]
    finally:
        process.terminate()
        process.wait()


@contextmanager
def slow_candidate(hurry):
    """Gives its address, and the cases that it has been asked. It takes a second for each until `hurry` is set."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            asked.append(name := request["messages"][0]["content"])
            hurry.wait(1)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": name}}]}).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", asked
        finally:
            server.shutdown()


def import_cases(folder, minutes):
    """More than the candidate can answer in the time. Each says its own id."""
    names = [f"case-{number:06}" for number in range(round(minutes * 120) + 10)]
    rows = [{"id": name, "user_query": name, "tools": DEFINITIONS[:1], "expected": []} for name in names]
    (folder / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    flywheel("set", "import", folder / "cases.jsonl", "--name", "soak")
    return names


def all_at_once(folder, erased_cases):
    """The seconds that each command took, and the receipt."""

    def timed(arguments):
        started, output = time.monotonic(), flywheel(*arguments)
        return time.monotonic() - started, output

    ids = [word for name in (ERASED_CONVERSATION, *erased_cases) for word in ("--conversation", name)]
    commands = [("erase", "--json", *ids), ("backup", folder / "backup.zip"), ("ingest",)]
    with ThreadPoolExecutor(len(commands)) as pool:
        results = list(pool.map(timed, commands))
    seconds = {command[0]: taken for command, (taken, _) in zip(commands, results, strict=True)}
    return seconds, json.loads(results[0][1])


def faults_of_run(workspace, cases, erased_cases, asked_since):
    [header] = list_runs(workspace)
    answered = {attempt.case_id for attempt in load_run(workspace, header).attempts}
    files = [path for name in ("runs", "sets/cases") for path in (workspace.home / name).iterdir()]
    return {
        "replies lost": len(set(cases) - erased_cases - answered),
        "erased cases asked": len(erased_cases.intersection(asked_since)),
        "files with an erased case": sum(any(name in path.read_text() for name in erased_cases) for path in files),
    }


def faults_in(home, due, possible):
    """Of the steps in a workspace once its spool is emptied, against those that must and that may be there."""
    flywheel("ingest", home=home)
    steps = [json.loads(line) for line in flywheel("export", "steps", home=home).splitlines()]
    found = Counter((step["conversation_id"], len(step["messages"])) for step in steps)
    erased = Workspace().key.pseudonym("conversation", ERASED_CONVERSATION)
    due, possible = (Counter(step for step in listed if step[0] != erased) for listed in (due, possible))
    whole = {name for name, _ in due}
    status = json.loads(flywheel("status", "--json", home=home))
    return {
        "lost": (due - found).total(),
        "doubled, erased or never sent": (found - possible).total(),
        "without their result": sum(
            not c["result"] for s in steps if s["conversation_id"] in whole for c in s["calls"]
        ),
        "left in the spool": status["spans_waiting"] + status["traces_set_aside"],
    }


def soak(folder, minutes, rate, asked, stop):
    workspace, acknowledged, cases = Workspace(), [], import_cases(folder, minutes)
    with serving(folder / "serve.log") as (serve, (dashboard, receiver)), ThreadPoolExecutor() as pool:
        end, failed_flows, backlog, due = time.monotonic() + minutes * 60, set(), [], None
        jobs = [pool.submit(send, receiver, rate, acknowledged, stop), pool.submit(browse, dashboard, stop)]
        jobs.append(pool.submit(watch_memory, serve, stop))
        jobs.append(run := pool.submit(flywheel, "run", "slow"))
        try:
            while (left := end - time.monotonic()) > 0 and not any(job.done() for job in jobs):
                if due is None and left < minutes * 30 and asked:
                    due, waiting = list(acknowledged), sorted(set(cases) - set(asked))
                    erased_cases = {asked[0], waiting[0], waiting[-1]}
                    command_seconds, receipt = all_at_once(folder, erased_cases)
                    asked_before, run_had_ended = len(asked) + 1, run.done()  # one may have been on its way
                metrics = httpx.get(f"{dashboard}/metrics", headers=signed_in(), timeout=120, trust_env=False).text
                backlog.append(float(re.search(r"^flywheel_spool_oldest_age_seconds (\S+)", metrics, re.M)[1]))
                failed_flows |= {run for run in last_runs(workspace).values() if run and run.state == "failed"}
                print(f"{left:.0f} s left: {len(acknowledged):,} steps, backlog {backlog[-1]:.0f} s", file=sys.stderr)
                time.sleep(min(10, left))
        finally:
            stop.set()
        requests, pages, (memory, flow_peak), _ = (job.result() for job in jobs)
        restarts = sum(state.restarts for state in part_states(workspace).values())
        children = serve.children(recursive=True)
    left_behind = sum(child.status() != psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 10)[1])

    print(f"{minutes:g} minutes: {len(acknowledged):,} steps in {len(requests):,} requests")
    print(f"Acknowledged in {statistics.median(requests) * 1000:.0f} ms, at worst {max(requests):.2f} s")
    print(f"The oldest span in the spool had waited {max(backlog):.0f} s at most")
    for page, seconds in pages.items():
        print(f"  {page:<12} {statistics.median(seconds) * 1000:5.0f} ms, at worst {max(seconds):.2f} s")
    print("Resident MB in each quarter")
    for part, sizes in memory.items():
        print(f"  {part:<12}", *(f"{size:5.0f}" for size in sizes), f" {sizes[3] / sizes[1] - 1:+.1%} since the second")
    print(f"The largest flow run took {flow_peak:.0f} MB")
    size = (folder / "backup.zip").stat().st_size / 2**20
    print(f"The backup of {len(due):,} acknowledged steps has {size:.1f} MB")
    print("At once, during the run:", ", ".join(f"{name} {seconds:.1f} s" for name, seconds in command_seconds.items()))
    flywheel("restore", folder / "backup.zip", home=folder / "restored")
    growing = [sizes for sizes in memory.values() if sizes[3] - sizes[1] > max(FLAT_SHARE * sizes[1], FLAT_MEGABYTES)]
    return {
        "Serve": {
            "parts that grew": len(growing),
            "restarts": restarts,
            "times that ingest was behind": sum(seconds > BEHIND_SECONDS for seconds in backlog),
            "failed flow runs": len(failed_flows),
            "processes left behind": left_behind,
        },
        "The run": {
            "ended before the three commands": int(run_had_ended),
            "missing from the receipt": (receipt["conversations"] != 1) + (receipt["cases"] != len(erased_cases)),
            **faults_of_run(workspace, cases, erased_cases, asked[asked_before:]),
        },
        "Steps stored": faults_in(workspace.home, acknowledged, acknowledged),
        "Steps restored": faults_in(folder / "restored", due, acknowledged),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=float, default=2, help="conversations a second, of four steps on average")
    options = parser.parse_args()
    if options.minutes < 1:
        parser.error("give it a minute at least")
    stop, started = threading.Event(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder, slow_candidate(stop) as (candidate, asked):
        os.environ |= {"FLYWHEEL_HOME": f"{folder}/home", "FLYWHEEL_KEY_FILE": f"{folder}/key"}
        for name in ("ARGILLA_API_URL", "PREFECT_API_URL", "FLYWHEEL_WEBHOOK_URL", "FLYWHEEL_DASHBOARD_TOKEN"):
            os.environ.pop(name, None)  # it uses only servers of its own
        Workspace().settings_path.write_text(SETTINGS.replace("CANDIDATE", candidate))
        checks = soak(Path(folder), options.minutes, options.rate, asked, stop)
    print(f"With starting and checking, it took {(time.monotonic() - started) / 60:.1f} minutes")
    for title, faults in checks.items():
        print(f"{title}:", ", ".join(f"{name} {count}" for name, count in faults.items()), "(target: all 0)")
    sys.exit(any(count for faults in checks.values() for count in faults.values()))


if __name__ == "__main__":
    main()
