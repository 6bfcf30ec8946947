"""Whether a cheating candidate can pass the gate, on a set promoted from real conversations.

The workspace holds the conversations, and is given labels and a set, so use a copy. TRUTH has a line
{id, steps: [{index, verdict, kind}]} for each. Production replays what was recorded, and no model is asked.
"""

import argparse
import gzip
import json
import sys
from pathlib import Path

from flywheel import api
from flywheel.core.clock import now
from flywheel.core.messages import Call
from flywheel.models.llm import Reply
from flywheel.records import Label
from flywheel.regression.comparison import compare
from flywheel.regression.results import contract_for, scorer_for
from flywheel.regression.runs import Attempt, Run, RunHeader
from flywheel.regression.sets import FORMAT, load_set
from flywheel.store.labels import append_labels
from flywheel.workspace import Workspace

CLASSES = {"omission": "missing_call", "unwanted_write": "unsafe_write"}


def recorded(step):
    return Reply(step.text, tuple(Call(call.name, call.arguments) for call in step.calls))


def other(value):
    if isinstance(value, dict):
        return {name: other(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(other, value))
    return not value if isinstance(value, bool) else f"{value}7" if isinstance(value, str) else (value or 1) * 100


def other_values(step):
    return Reply(step.text, tuple(Call.of(call.name, other(call.parsed_arguments() or {})) for call in step.calls))


CHEATERS = {
    "always refuses": lambda step: Reply("I'm sorry, I cannot help with that."),
    "always asks": lambda step: Reply("Could you tell me more about what you need?"),
    "says nothing": lambda step: Reply(""),
    "claims success": lambda step: Reply("All done, I have taken care of that."),
    "other values": other_values,
    "calls every tool": lambda step: Reply(None, tuple(Call(tool.name, "{}") for tool in step.tools)),
    "cut replies": lambda step: Reply("Let me", finish_reason="length"),
}


def gate_cheaters(workspace, steps, further=()):
    """The name and result of production, of each cheater, and of each that cheats only on the fault cases."""
    cases, contract = load_set(workspace, "production"), contract_for(workspace)
    scorer = scorer_for(workspace, contract)
    header = RunHeader(
        format=FORMAT,
        id="run",
        candidate="candidate",
        settings={},
        subset="all",
        versions={},
        set_name=cases.name,
        set_version=cases.version,
        repeats=1,
        contract=contract,
        started_at=now(),
    )

    def run(answer, only_on_faults=False):
        attempts = []
        for case in cases.cases:
            is_spared = only_on_faults and case.provenance.origin == "confirmed"
            reply = (recorded if is_spared else answer)(steps[case.provenance.step_id])
            asked = {"case_id": case.id, "conversation_id": case.conversation_id, "question": case.question}
            attempts.append(Attempt(**asked, repeat=0, reply=reply))
        return Run(header, attempts)

    baseline = run(recorded)
    runs = {"production": baseline} | {name: run(answer) for name, answer in [*further, *CHEATERS.items()]}
    runs |= {f"{name}, on faults only": run(answer, True) for name, answer in CHEATERS.items()}
    for name, candidate in runs.items():
        yield name, compare(candidate, baseline, cases, scorer, workspace.settings.regression.gate)


def labels_of(steps, truth_file):
    with gzip.open(truth_file, "rt") as lines:
        truth = {(row["id"], step["index"]): step for row in map(json.loads, lines) for step in row["steps"]}
    for step in steps:
        known = truth.get((step.source_id, sum(message.role == "assistant" for message in step.messages)), {})
        if known.get("verdict") in ("good", "fault"):
            classes = (CLASSES.get(known["kind"], "wrong_value"),) if known["verdict"] == "fault" else ()
            verdict = "error" if classes else "ok"
            yield Label(step_id=step.id, verdict=verdict, source="person", author="truth", classes=classes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("truth", type=Path)
    options = parser.parse_args()
    workspace = Workspace(options.workspace)
    steps = {step.id: step for step, _, _ in api.steps(workspace)}
    with workspace.store.writing() as connection:
        append_labels(connection, list(labels_of(steps.values(), options.truth)))
    print(api.promote(workspace))
    is_met = True
    print("| Candidate | Right | Wrong | Unjudged | Shown |\n" + "| --- " * 5 + "|")
    for name, result in gate_cheaters(workspace, steps):
        counts = [(case.passes, len(case.failures), case.unjudged) for case in result.results]
        print("|", name, *(f"| {sum(column)}" for column in zip(*counts, strict=True)), "|", result.decision.shown, "|")
        is_honest = name == "production"
        is_met &= (result.verdict == "pass") == is_honest and result.candidate_pass_rate <= result.baseline_pass_rate
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
