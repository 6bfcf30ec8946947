"""The command that looks for an edit to mend a cluster."""

from __future__ import annotations

import json
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from flywheel import api
from flywheel.cli.common import GATE_FAILED, GATE_INCONCLUSIVE, Commands, command
from flywheel.core.escaping import printable

if TYPE_CHECKING:
    from flywheel.fixing.stage import Fix


def register(commands: Commands) -> None:
    parser = command(commands, "fix", fix, json_flag=True)
    parser.add_argument("cluster", metavar="CLUSTER", help="an id from `flywheel clusters`")
    parser.add_argument(
        "--budget", type=int, metavar="N", help="the most requests to the candidate (default: the whole set, and 500)"
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--export", action="store_true", help="only write the brief, the split and a batch file")
    source.add_argument("--answers", type=Path, metavar="FILE", help="take the proposals from this batch output")


def fix(options: Namespace) -> int:
    """Find a small edit that mends a cluster, and test it on unseen cases. Production stays as it is.

    Exits with 0 for a proven fix or a brief alone, 1 if the edit fails the gate, and 3 if nothing is shown.
    """
    workspace = api.open_workspace()
    done = api.fix(workspace, options.cluster, budget=options.budget, export=options.export, answers=options.answers)
    print(json.dumps(asdict(done), default=dict) if options.json else _report(done))
    if done.is_proven or not done.is_searched:
        return 0
    return GATE_FAILED if done.verdict == "fail" else GATE_INCONCLUSIVE


def _report(done: Fix) -> str:
    lines = [f"Cluster {done.cluster} has {done.seen_cases} seen and {done.unseen_cases} unseen cases."]
    if done.lacking_conversations:
        lines.append(f"No edit can be proven yet. Unseen conversations still needed: {done.lacking_conversations}.")
    own_edit = (
        f"For an edit of your own, read {done.folder}/brief.md, add a candidate, and run "
        f"`flywheel run CANDIDATE --cluster {done.cluster}`."
    )
    if not done.is_searched:
        batch = f"For a model's edits, send {done.folder}/requests.jsonl as a batch, and give its output to --answers."
        return "\n".join([*lines, own_edit, batch])
    lines.append(f"Edits tried: {len(done.trials)}, in {done.requests} requests.")
    if not done.diff:
        return "\n".join([*lines, "None mended more than it broke, so the unseen part was not used.", own_edit])
    lines += ["", *map(printable, done.diff.splitlines()), "", str(done.outcome)]
    lines.append(f"Gain on the unseen part: p = {done.p_value:.2g}, as its test number {done.tests}.")
    lines.append(" ".join([f"Gate on the whole set: {done.verdict}.", *map(printable, done.reasons)]))
    proof = "Proven." if done.is_proven else "Not proven: that takes a clear gain on the unseen part, and a pass."
    return "\n".join([*lines, f"{proof} The edit is in {done.folder}, as edit.diff and as a setting in edit.toml."])
