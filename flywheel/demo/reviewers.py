"""Simulated reviewers. They know what was planted, and answer through Argilla's API as people would in its pages."""

import json
from collections.abc import Sequence

from flywheel.core.messages import Call
from flywheel.demo.agent import Planted
from flywheel.demo.playbook import right_move
from flywheel.records import Label, Step
from flywheel.review.reviewer import FIRST_QUEUES, Reviewer
from flywheel.store.steps import read_steps
from flywheel.workspace import Workspace

NAMES = ("simulated-reviewer-1", "simulated-reviewer-2")


def planted_faults(workspace: Workspace, planted: Planted, steps: Sequence[Step]) -> dict[str, str]:
    """The class of each of these steps' planted faults, by step id."""
    pseudonym = workspace.key.pseudonym
    faults = {(pseudonym("conversation", raw), length): kind for (raw, length), kind in planted.faults.items()}
    return {step.id: kind for step in steps if (kind := faults.get((step.conversation_id, len(step.messages))))}


def answer_records(workspace: Workspace, reviewer: Reviewer, planted: Planted, step_ids: Sequence[str]) -> None:
    with workspace.store.reading() as connection:
        steps = read_steps(connection, step_ids)
    faults = planted_faults(workspace, planted, list(steps.values()))
    unanswered = [
        record
        for record in reviewer.records()
        if record.queue in FIRST_QUEUES
        and steps.keys() >= set(record.together or [record.step_id])
        and len(record.answers) < record.queue.answers_needed
    ]
    for turn, name in enumerate(NAMES):
        theirs = [record.step_id for record in unanswered if turn < record.queue.answers_needed]
        reviewer.submit(name, [_answer(steps[step_id], faults.get(step_id), name) for step_id in theirs])


def _answer(step: Step, fault: str | None, author: str) -> Label:
    if fault is None:
        return Label(step_id=step.id, verdict="ok", source="person", author=author)
    due = right_move(step.messages)  # from the scrubbed step, as a person would see it
    correction = (Call(due.tool, json.dumps(due.arguments)),) if due.tool else None
    return Label(
        step_id=step.id, verdict="error", source="person", author=author, classes=(fault,), correction=correction
    )
