"""The interval from 100 drawn support conversations, answered from the known verdicts by a simulated annotator.

    python benchmarks/support_review.py WORKSPACE DATA [--draws 300]

WORKSPACE holds the support conversations, ingested and labelled, and is copied. One draw goes through Argilla and the
report, and the others straight to the estimator. A step that is not known to be faulty is answered as right.
"""

import argparse
import gzip
import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from flywheel import api
from flywheel.records import Label
from flywheel.review.drawing import draw
from flywheel.review.report import build_report
from flywheel.review.reviewer import open_reviewer
from flywheel.review.snapshot import take_snapshot
from flywheel.review.sync import pull, push
from flywheel.statistics.design import choose
from flywheel.statistics.intervals import step_rate
from flywheel.statistics.population import Outcome
from flywheel.statistics.weights import weigh
from flywheel.workspace import Workspace

CONVERSATIONS = 100


def faulty_steps(workspace, data):
    with gzip.open(data / "steps" / "support.truth.jsonl.gz") as file:
        rows = list(map(json.loads, file))
    faults = {(row["id"], step["index"]) for row in rows for step in row["steps"] if step["verdict"] == "fault"}
    return {step.id for step, _, _ in api.steps(workspace) if (step.source_id, step.index) in faults}


def through_argilla(workspace, faulty):
    picks, reviewer = draw(workspace, CONVERSATIONS, seed=1, unit="conversations"), open_reviewer(workspace)
    verdicts = {pick.step_id: "error" if pick.step_id in faulty else "ok" for pick in picks}
    with reviewer.running():
        push(workspace)
        reviewer.submit(
            "ana", [Label(step_id=i, verdict=v, source="person", author="ana") for i, v in verdicts.items()]
        )
        assert pull(workspace).labels == len(picks)
    return build_report(workspace)


def through_estimator(snapshot, is_fault, audit_share, seed):
    steps, random = (
        replace(snapshot.population, outcome=snapshot.population.outcome.copy()),
        np.random.default_rng(seed),
    )
    options = {"budget": CONVERSATIONS, "since": 0, "audit_share": audit_share, "unit": "conversations"}
    drawn = choose(steps, [], snapshot.hints(), random=random, **options)
    steps.outcome[drawn.steps] = np.where(is_fault[drawn.steps], Outcome.FAULT, Outcome.OK)
    rate = step_rate(steps, weigh(steps, [drawn]), np.arange(len(is_fault)))
    return rate.low, rate.high


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("data", type=Path, help="the folder that holds steps/support.truth.jsonl.gz")
    parser.add_argument("--draws", type=int, default=300)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(shutil.copytree(options.workspace, f"{folder}/workspace"))
        Workspace(home).settings_path.write_text("[review]\nport = 0\ndouble_share = 0\n")
        workspace = Workspace(home)
        snapshot, faulty = take_snapshot(workspace, hints=True), faulty_steps(workspace, options.data)
        steps, share = snapshot.population, workspace.settings.rate.audit_share
        is_fault = np.array([step_id in faulty for step_id in snapshot.column("step_id")])
        counted = steps.made_call | is_fault
        by_conversation = len(set(steps.conversation[is_fault])) / len(set(steps.conversation[counted]))
        truths = {"error_rate": is_fault.sum() / counted.sum(), "conversation_rate": by_conversation}

        low, high = np.transpose([through_estimator(snapshot, is_fault, share, seed) for seed in range(options.draws)])
        held, width = (low <= truths["error_rate"]) & (truths["error_rate"] <= high), high - low
        print(f"{options.draws} draws: {held.mean():.1%} hold the truth.", end=" ")
        print(f"Mean width {width.mean():.2%}, and {np.mean(width < 0.07):.0%} are under 7 points.", flush=True)
        report = through_argilla(workspace, faulty)
    for name, truth in truths.items():
        print(
            f"{name}: truly {truth:.2%}.", "Reported: {estimate:.2%}, {low:.2%} to {high:.2%}.".format(**report[name])
        )


if __name__ == "__main__":
    main()
