"""Which review tasks are open, and what each one shows and suggests."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from flywheel.core.messages import Call
from flywheel.records import Label, Prelabel, Step
from flywheel.review.corrections import format_calls
from flywheel.review.presentation import evidence_of, filters_of, sections_of, suspected_classes
from flywheel.review.reviewer import Queue, Reply, Task
from flywheel.store.answers import returned_corrections
from flywheel.store.database import Connection
from flywheel.store.draws import audited_among
from flywheel.store.labels import current_labels, labels_by_people
from flywheel.store.prelabels import read_prelabels
from flywheel.store.proposals import proposed_replies
from flywheel.store.review_tasks import step_revisions, waiting_tasks
from flywheel.store.steps import read_steps
from flywheel.workspace import Workspace

BATCH_SIZE = 500


class OpenTask(NamedTuple):
    step_id: str
    queue: Queue
    key: str


def open_tasks(connection: Connection, double_share: float = 0) -> list[OpenTask]:
    """Everything that waits for a person, whether or not it has been sent."""
    tasks = []
    for step_id, queue, key in waiting_tasks(connection):
        is_double = queue == Queue.REVIEW and _hashed(step_id) < double_share
        tasks.append(OpenTask(step_id, Queue.DOUBLE if is_double else Queue(queue), key))
    return tasks


def task_batches(workspace: Workspace, wanted: Sequence[OpenTask]) -> Iterator[tuple[list[Task], dict[str, int]]]:
    """The tasks in batches, each with the revisions of its steps. The store is free between batches."""
    for start in range(0, len(wanted), BATCH_SIZE):
        batch = wanted[start : start + BATCH_SIZE]
        with workspace.store.reading() as connection:
            inputs = _TaskInputs.read(connection, [item.step_id for item in batch])
        yield [inputs.task(item) for item in batch if item.step_id in inputs.steps], inputs.revisions


def _hashed(step_id: str) -> float:
    """A fixed number from 0 to 1, so that which steps are reviewed twice does not depend on how they look."""
    return int.from_bytes(hashlib.sha256(f"double review {step_id}".encode()).digest()[:6]) / 2**48


@dataclass(frozen=True)
class _TaskInputs:
    steps: dict[str, Step]
    revisions: dict[str, int]
    prelabels: dict[str, Prelabel]
    labels: dict[str, Label]
    votes: dict[str, list[Label]]
    audits: set[str]
    returned: dict[str, dict[str, Any]]
    proposals: dict[str, tuple[tuple[Call, ...], str | None]]

    @classmethod
    def read(cls, connection: Connection, step_ids: list[str]) -> "_TaskInputs":
        return cls(
            steps=read_steps(connection, step_ids),
            revisions=step_revisions(connection, step_ids),
            prelabels=read_prelabels(connection, step_ids),
            labels=current_labels(connection, step_ids),
            votes=labels_by_people(connection, step_ids),
            audits=audited_among(connection, step_ids),
            returned=returned_corrections(connection, step_ids),
            proposals=proposed_replies(connection, step_ids),
        )

    def task(self, item: OpenTask) -> Task:
        step = self.steps[item.step_id]
        # An audit measures the pre-labeller, so it shows nothing of the pre-labeller's opinion.
        prelabel = None if step.id in self.audits else self.prelabels.get(step.id)
        suggestion, p_error = Reply(), None
        extra: dict[str, str] = {}
        if item.queue is Queue.ALTERNATIVE:
            step, extra = self._alternative(step, item.key)
        elif item.queue is Queue.TIE_BREAK:
            extra = {"reason": "\n\n".join(["The reviewers disagree.", *map(_opinion, self.votes.get(step.id, []))])}
            suggestion = Reply(correction=format_calls(step.calls))
        elif item.queue is Queue.CORRECTION:
            if returned := self.returned.get(item.key):
                extra = {"reason": f"The correction by {returned['author']} cannot be used.\n{returned['reason']}"}
                suggestion = Reply(correction=returned["attempt"])
        elif step.id not in self.audits:
            suggestion = _suggestion(step, prelabel)
            if prelabel:
                extra, p_error = {"evidence": evidence_of(prelabel)}, prelabel.p_error
        return Task(
            **item._asdict(),
            sections=sections_of(step, extra),
            filters=filters_of(step, prelabel),
            suggestion=suggestion,
            p_error=p_error,
        )

    def _alternative(self, step: Step, key: str) -> tuple[Step, dict[str, str]]:
        """The step as the candidate would have made it, beside the known answer."""
        calls, text = self.proposals.get(key, ((), None))
        label = self.labels.get(step.id)
        known = None if label is None else step.calls if label.verdict == "ok" else label.correction
        extra = {"step": "", "proposal": format_calls(calls), "known": "" if known is None else format_calls(known)}
        if text:
            extra["proposal"] += f", and says:\n{text}"
        if label and label.verdict == "ok" and step.text and not step.calls:
            extra["known"] += f", and says:\n{step.text}"
        return replace(step, calls=calls, text=text), extra


def _suggestion(step: Step, prelabel: Prelabel | None) -> Reply:
    call = format_calls(step.calls)
    if prelabel is None:
        return Reply(correction=call)
    if prelabel.p_error < 0.5:
        return Reply(verdict="ok", correction=call)
    return Reply(verdict="error", classes=suspected_classes(prelabel), correction=call)


def _opinion(label: Label) -> str:
    verdict = " ".join([label.verdict, *label.classes])
    return "\n".join(filter(None, [f"{label.author}: {verdict}", label.note, Reply.of(label).correction]))
