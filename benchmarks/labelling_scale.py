"""Labelling time and memory at two sizes: python benchmarks/labelling_scale.py DATA [STEPS]

Labels STEPS (10,000) steps and ten times as many. They are the public support conversations, copied with the digits
of their ids shuffled, so that a text with an id in it is new to the embedding cache.
"""

import itertools
import json
import os
import random
import re
import sys
import tempfile
import time
from pathlib import Path

from dashboard_store import write_steps

from flywheel.core.files import json_records
from flywheel.labelling.embeddings import load_embedder
from flywheel.spans.chat_rows import steps_of_row
from flywheel.workspace import Workspace


def shuffled_messages(row, seed):
    digits = str.maketrans("0123456789", "".join(random.Random(seed).sample("0123456789", 10)))

    def shuffled(match):
        return match[0] if match[0].startswith("\\") else match[0].translate(digits)

    # Dates, escapes and numbers outside identifiers stay valid, since only long runs that follow a letter change.
    return json.loads(re.sub(r"\\u\w{4}|(?<=[A-Za-z_])\d{3,}", shuffled, json.dumps(row["messages"])))


def copies(rows):
    for number, row in enumerate(itertools.cycle(rows)):
        yield from steps_of_row(row | {"id": f"copy-{number}", "messages": shuffled_messages(row, number)}, "a copy")


def timed_label(workspace):
    """Seconds, CPU seconds and peak gigabytes of `flywheel label`."""
    start, environment = time.perf_counter(), os.environ | {"FLYWHEEL_HOME": str(workspace.home)}
    process = os.posix_spawn(sys.executable, [sys.executable, "-m", "flywheel", "label"], environment)
    _, status, usage = os.wait4(process, 0)
    if status:
        sys.exit("flywheel label failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def measure(rows, size):
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder))
        load_embedder(workspace)
        steps = itertools.islice(copies(rows), size)
        while batch := list(itertools.islice(steps, 5000)):
            write_steps(workspace.store, batch)
        first, again = timed_label(workspace), timed_label(workspace)
    print(
        f"{size:,} steps: {first[0]:.1f} s, {first[1]:.1f} CPU s, {first[2]:.2f} GB; with nothing new {again[0]:.1f} s"
    )
    return first


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    episodes = [row for _, row in json_records(Path(sys.argv[1], "traces", "episodes.jsonl.gz"))]
    size = int(sys.argv[2]) if sys.argv[2:] else 10_000
    small, large = measure(episodes, size), measure(episodes, 10 * size)
    print(f"Ten times the steps: {large[0] / small[0]:.1f} times as slow (target 11), {large[2]:.2f} GB (target 4)")
