"""One cycle on stores of two sizes: python benchmarks/cycle_growth.py DATA SMALL LARGE [CONVERSATIONS]

SMALL and LARGE are workspaces from grown_store.py, and this adds to them. Each takes in the same CONVERSATIONS (50),
which are public support conversations with the digits of their ids shuffled. The first round is not timed. A simulated
reviewer answers each round's draw, so that the timed `label` has new answers too.
"""

import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from labelling_scale import shuffled_messages

from flywheel.core.files import json_records
from flywheel.records import Label
from flywheel.store.labels import append_labels
from flywheel.workspace import Workspace

CYCLE = ("ingest", "label", "review draw --budget 30 --seed 1 --json", "report")
OTHERS = ("status", "rollout --alert", "judge --export {folder}/batch.jsonl --budget 100000", "promote")


def timed(home, command, output):
    """Seconds, CPU seconds and peak megabytes."""
    start, environment = time.perf_counter(), os.environ | {"FLYWHEEL_HOME": str(home)}
    printed = [(os.POSIX_SPAWN_OPEN, 1, output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)]
    arguments = [sys.executable, "-m", "flywheel", *command.split()]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, arguments, environment, file_actions=printed), 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1, 3):  # these are verdicts
        sys.exit(f"flywheel {command} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def write_traffic(path, episodes, count):
    seed = time.time_ns()
    with path.open("w") as file:
        for number, row in enumerate(random.Random(0).sample(episodes, count)):
            new = {"id": f"new-{seed}-{number}", "messages": shuffled_messages(row, seed + number)}
            print(json.dumps(row | new), file=file)


def run_round(home, folder, commands):
    figures = {}
    for command in commands:
        arguments = f"ingest {folder}/traffic.jsonl" if command == "ingest" else command.format(folder=folder)
        figures[command] = timed(home, arguments, folder / "output")
        if command.startswith("review draw"):
            fields = {"verdict": "ok", "source": "person", "author": "simulated"}
            labels = [Label(step_id=pick["step_id"], **fields) for _, pick in json_records(folder / "output")]
            with Workspace(home).store.writing() as connection:
                append_labels(connection, labels)
    return figures


def show(name, small, large):
    cells = [
        f"{one:7.1f} {other:7.1f} {unit} ({other / one:.2f})"
        for one, other, unit in zip(small, large, ("s", "CPU s", "MB"), strict=True)
    ]
    print(f"{name.split(' --')[0]:<12}", *cells, flush=True)


def total(figures):
    seconds, cpu_seconds, megabytes = zip(*figures.values(), strict=True)
    return sum(seconds), sum(cpu_seconds), max(megabytes)


def measure(episodes, homes, count):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for _ in range(2):
            write_traffic(folder / "traffic.jsonl", episodes, count)
            small, large = (run_round(home, folder, CYCLE) for home in homes)
        for command in CYCLE:
            show(command, small[command], large[command])
        show("cycle", total(small), total(large))
        for command in OTHERS:
            show(command, *(run_round(home, folder, [command])[command] for home in homes))


if __name__ == "__main__":
    if len(sys.argv) not in (4, 5):
        sys.exit(__doc__)
    rows = [row for _, row in json_records(Path(sys.argv[1], "traces", "episodes.jsonl.gz"))]
    measure(rows, [Path(name) for name in sys.argv[2:4]], int(sys.argv[4]) if sys.argv[4:] else 50)
