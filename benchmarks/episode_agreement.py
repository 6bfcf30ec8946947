"""Replays recorded airline and retail episodes against their expected actions, and compares with the source's verdict.

The rows are ingested and scrubbed with their expectations, promoted, run by a candidate that repeats the recorded
turns, and scored by the default contract.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from flywheel.core.files import json_records
from flywheel.episodes.promotion import EPISODES, promote_episodes
from flywheel.intake.ingest import ingest_files
from flywheel.regression.cases import digest
from flywheel.regression.gate import run_and_cases
from flywheel.regression.models import Reply
from flywheel.regression.reports import differences
from flywheel.regression.results import score_run, scorer_for
from flywheel.regression.runner import Selection, run_candidate
from flywheel.regression.sets import load_set
from flywheel.store.steps import conversation_batches
from flywheel.workspace import Workspace

TARGET = 0.94
DOMAINS = ("airline", "retail")
SETTINGS = '[regression.candidates.recorded]\nprovider = "python"\nmodel = "__main__:replay"\nconcurrency = 1\n'

STEPS = {}  # the stored steps of each conversation, by its opening


def replay(request):
    """A candidate is not told which case it is asked, so conversations that open alike are run in separate rounds."""
    opening = next(at for at, message in enumerate(request.messages) if message["role"] == "user") + 1
    steps = STEPS[digest(request.messages[:opening])]
    turn = sum(message["role"] == "assistant" for message in request.messages[opening:])
    return Reply(steps[turn].text, steps[turn].calls) if turn < len(steps) else Reply("")


def ingest(workspace, folder, truths):
    path = workspace.home / "rows.jsonl"
    with path.open("w") as file:
        for _, row in json_records(folder / "episodes.jsonl.gz"):
            if truth := truths.get(row["id"]):
                given = {name: truth[name] for name in ("expected_actions", "expected_outputs")}
                print(json.dumps(row | {"metadata": given}), file=file)
    ingest_files(workspace, [path])
    path.unlink()


def results_of(workspace):
    stored = {steps[0].conversation_id: steps for batch in conversation_batches(workspace.store) for steps in batch}
    waiting = load_set(workspace, EPISODES).cases
    while waiting:
        chosen = {digest(case.messages): case for case in waiting}
        for opening, case in chosen.items():
            STEPS[opening] = [step for step in stored[case.conversation_id] if len(step.messages) >= len(case.messages)]
        ids = {case.id for case in chosen.values()}
        header = run_candidate(workspace, "recorded", EPISODES, Selection(case_ids=sorted(ids)))
        run, cases = run_and_cases(workspace, header.id, None)
        yield from score_run(run, cases.cases, scorer_for(workspace, header.contract)).values()
        waiting = [case for case in waiting if case.id not in ids]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds episodes.jsonl.gz and episodes.truth.jsonl.gz")
    parser.add_argument("--home", type=Path, help="a workspace to keep, so that a second run need not scrub again")
    parser.add_argument("--verbose", action="store_true", help="list each disagreement")
    options = parser.parse_args()
    rows = (truth for _, truth in json_records(options.folder / "episodes.truth.jsonl.gz"))
    truths = {truth["id"]: truth for truth in rows if truth["domain"] in DOMAINS}
    with tempfile.TemporaryDirectory() as scratch:
        home = options.home or Path(scratch)
        home.mkdir(parents=True, exist_ok=True)
        (home / "flywheel.toml").write_text(SETTINGS)
        workspace = Workspace(home)
        ingest(workspace, options.folder, truths)
        left_out = promote_episodes(workspace).left_out
        results = list(results_of(workspace))
    counts = Counter()
    for result in results:
        truth, (attempt, score) = truths[result.case.provenance.source_id], result.answered[0]
        counts[truth["success"], score.passed] += 1
        counts["writes"] += score.is_done == truth["success"]
        counts["left"] += attempt.transcript.ending == "left_recording"
        if options.verbose and (score.passed != truth["success"] or attempt.transcript.ending != "finished"):
            heading = f"{truth['id']} success={truth['success']} {truth['termination']} {attempt.transcript.ending}"
            print(heading, *differences(result), sep="\n  ")
    agreed = counts[True, True] + counts[False, False]
    print(f"{len(results)} of {len(truths)} episodes were promoted; left out, and counted as disagreeing: {left_out}")
    print(f"{counts['left']} replays left their own recording")
    print(f"passed though the source failed them: {counts[False, True]}; the reverse: {counts[True, False]}")
    print(f"task success alone agrees on {counts['writes']} ({counts['writes'] / len(truths):.1%})")
    print(f"the whole score agrees on {agreed} ({agreed / len(truths):.1%}; target: {TARGET:.0%})")
    return 0 if agreed / len(truths) >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
