"""Scrubbing beside an earlier release, the cost of a late turn, and memory with every language loaded.

    python benchmarks/privacy_speed.py DATA EARLIER_FLYWHEEL

DATA holds traces/episodes.jsonl.gz. EARLIER_FLYWHEEL is the other release's `flywheel` command. Times are CPU time.
The first two rows time `flywheel scrub`, less the time that it takes on one row.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from coding_traces import coding_rows
from scrub_speed import alone, invented_records, new_scrubber

from flywheel.core.files import json_records
from flywheel.intake.scrubbing import scrub_and_store
from flywheel.spans.chat_rows import steps_of_row
from flywheel.workspace import Workspace

SAMPLES = Path(__file__).parent.parent / "tests/privacy/languages.txt"


def cpu_of(command, verb, rows):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.jsonl")
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        environment = os.environ | {"FLYWHEEL_HOME": f"{folder}/home", "XDG_CONFIG_HOME": folder}
        before = sum(os.times()[2:4])
        subprocess.run([command, verb, path], env=environment, capture_output=True, check=True)
        return sum(os.times()[2:4]) - before


def beside(commands, episodes):
    def report(title, times):
        print(f"{title}: {times[0]:.2f} s before, {times[1]:.2f} s now, {times[0] / times[1]:.2f} times as fast")

    start = [min(cpu_of(command, "scrub", episodes[:1]) for _ in range(2)) for command in commands]
    for title, rows in (("support conversations", episodes[::4]), ("coding sessions", list(coding_rows(20)))):
        times = [cpu_of(command, "scrub", rows) - least for command, least in zip(commands, start, strict=True)]
        report(f"{len(rows)} {title}", times)
    rounds = [[cpu_of(command, "ingest", episodes[:1]) for command in commands] for _ in range(3)]
    report("Ingest of one row", [median(times) for times in zip(*rounds, strict=True)])


def turns(count):
    """Each turn as its own step, as spans bring them. Every one shows an order, and every fifth a new person."""
    dice, messages = random.Random(0), [{"role": "system", "content": "You are the support agent of a shop."}]
    for number, person in zip(range(count), invented_records(dice), strict=False):
        who = "{first_name} {last_name} ({email})".format(**person) if number % 5 == 0 else "My sister"
        order = {"order_id": person["order_id"], "status": "sent", "item": f"Lamp {number}", "price": number + 0.5}
        function = {"name": "get_order", "arguments": json.dumps({"order_id": order["order_id"]})}
        messages += [
            {"role": "user", "content": f"{who} bought {order['order_id']} in Leeds. Has it been sent yet?"},
            {"role": "assistant", "tool_calls": [{"id": f"c{number}", "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": f"c{number}", "content": json.dumps(order)},
            {"role": "assistant", "content": f"Yes, {order['order_id']} left our warehouse on Monday."},
        ]
        row = json.loads(json.dumps({"id": "long", "messages": messages}))
        yield replace(steps_of_row(row, "turn")[-1], id=f"turn-{number}")


def late_turns(is_stored):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CONFIG_HOME"] = folder
        workspace, scrubber, vaults, costs = Workspace(Path(folder, "home")), new_scrubber(), {}, []
        for step in turns(205):
            start = time.process_time()
            if is_stored:
                scrub_and_store(workspace, [[step]])
            else:
                (result,) = scrubber.conversations([[step]], vaults)
                vaults.setdefault(result.conversation_id, []).extend(result.discoveries)
            costs.append(time.process_time() - start)
    return sum(costs[5:15]) * 100, sum(costs[195:205]) * 100


def peak_memory(episodes):
    scrubber = new_scrubber(threads=0)
    scrubber.texts([line[3:] for line in SAMPLES.read_text().splitlines()[1:]])
    scrubber.conversations([steps for episode in episodes[::8] if (steps := steps_of_row(episode, "episode"))], {})
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("earlier", type=Path)
    parser.add_argument("--only", choices=("beside", "turns", "memory"))
    options = parser.parse_args()
    episodes = [row for _, row in json_records(options.data / "traces/episodes.jsonl.gz")]
    if options.only in (None, "beside"):
        beside([options.earlier, Path(sys.executable).with_name("flywheel")], episodes)
    for is_stored in (False, True) if options.only in (None, "turns") else ():
        early, late = alone(late_turns, is_stored)
        title = "Scrubbed and stored" if is_stored else "Scrubbed"
        print(f"{title}: turns 6 to 15 take {early:.1f} ms each, 196 to 205 {late:.1f} ms, ratio {late / early:.2f}")
    if options.only in (None, "memory"):
        print(
            f"Peak memory with both models, Presidio and the language identifier: {alone(peak_memory, episodes):.0f} MB"
        )


if __name__ == "__main__":
    main()
