"""Which questions are open, and what each one shows and suggests."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from flywheel.records import Label, Prelabel, Step
from flywheel.review.corrections import format_calls
from flywheel.review.presentation import evidence_of, filters_of, sections_of, suspected_classes
from flywheel.review.reviewer import Queue, Reply, Task
from flywheel.store.database import Connection, column, dict_rows, given
from flywheel.store.labels import current_labels, labels_by_people
from flywheel.store.prelabels import read_prelabels
from flywheel.store.steps import calls_from_column, read_steps
from flywheel.workspace import Workspace

BATCH_SIZE = 500


class Question(NamedTuple):
    step_id: str
    queue: Queue
    key: str


def open_questions(connection: Connection, double_share: float) -> list[Question]:
    """Everything that waits for a person, whether or not it has been sent."""
    rows = connection.execute(
        """SELECT step_id, queue, key FROM (
               SELECT step_id, 'review' AS queue, step_id AS key FROM picks ANTI JOIN settled_verdicts USING (step_id)
               UNION SELECT step_id, 'tie-break', step_id FROM settled_verdicts WHERE settled IS NULL
               UNION SELECT step_id, 'correction', key FROM returned_corrections
                   SEMI JOIN (FROM settled_verdicts WHERE settled = 'error') USING (step_id)
                   ANTI JOIN (FROM review_tasks WHERE answers > 0) USING (key)
               UNION SELECT step_id, 'alternative', key FROM proposals ANTI JOIN proposal_verdicts USING (key)
           ) SEMI JOIN steps USING (step_id) LEFT JOIN picks USING (step_id) ORDER BY draw_id, position, queue, key"""
    ).fetchall()
    return [
        Question(step_id, Queue.DOUBLE if queue == Queue.REVIEW and _lot(step_id) < double_share else Queue(queue), key)
        for step_id, queue, key in rows
    ]


def task_batches(workspace: Workspace, questions: Sequence[Question]) -> Iterator[tuple[list[Task], dict[str, int]]]:
    """The questions' tasks, each batch with the revisions of its steps. The store is free between batches."""
    for start in range(0, len(questions), BATCH_SIZE):
        batch = questions[start : start + BATCH_SIZE]
        with workspace.store.reading() as connection:
            material = _Material.read(connection, [question.step_id for question in batch])
        yield [material.task(question) for question in batch if question.step_id in material.steps], material.revisions


def _lot(step_id: str) -> float:
    """A fixed number from 0 to 1, so that which steps are reviewed twice does not depend on how they look."""
    return int.from_bytes(hashlib.sha256(f"double review {step_id}".encode()).digest()[:6]) / 2**48


@dataclass(frozen=True)
class _Material:
    steps: dict[str, Step]
    revisions: dict[str, int]
    prelabels: dict[str, Prelabel]
    labels: dict[str, Label]
    votes: dict[str, list[Label]]
    audits: set[str]
    returned: dict[str, dict[str, Any]]
    proposals: dict[str, str]

    @classmethod
    def read(cls, connection: Connection, step_ids: list[str]) -> "_Material":
        with given(connection, "asked", step_id=step_ids):
            asked = "SEMI JOIN asked USING (step_id)"
            revisions = dict(connection.execute(f"SELECT step_id, revision FROM steps {asked}").fetchall())
            audits = column(connection, f"SELECT step_id FROM picks {asked} WHERE is_audit")
            returned = dict_rows(connection, f"SELECT * FROM returned_corrections {asked}")
            proposals = dict(connection.execute(f"SELECT key, calls FROM proposals {asked}").fetchall())
        return cls(
            steps=read_steps(connection, step_ids),
            revisions=revisions,
            prelabels=read_prelabels(connection, step_ids),
            labels=current_labels(connection, step_ids),
            votes=labels_by_people(connection, step_ids),
            audits=set(audits),
            returned={row["key"]: row for row in returned},
            proposals=proposals,
        )

    def task(self, question: Question) -> Task:
        step = self.steps[question.step_id]
        # An audit measures the pre-labeller, so it shows nothing of the pre-labeller's opinion.
        prelabel = None if step.id in self.audits else self.prelabels.get(step.id)
        suggestion, p_error = Reply(), None
        extra: dict[str, str] = {}
        if question.queue is Queue.ALTERNATIVE:
            step, extra = self._alternative(step, question.key)
        elif question.queue is Queue.TIE_BREAK:
            extra = {"reason": "\n\n".join(["The reviewers disagree.", *map(_opinion, self.votes.get(step.id, []))])}
            suggestion = Reply(correction=format_calls(step.calls))
        elif question.queue is Queue.CORRECTION:
            if returned := self.returned.get(question.key):
                extra = {"reason": f"The correction by {returned['author']} cannot be used.\n{returned['reason']}"}
                suggestion = Reply(correction=returned["attempt"])
        elif step.id not in self.audits:
            suggestion = _suggestion(step, prelabel)
            if prelabel:
                extra, p_error = {"evidence": evidence_of(prelabel)}, prelabel.p_error
        return Task(
            **question._asdict(),
            sections=sections_of(step, extra),
            filters=filters_of(step, prelabel),
            suggestion=suggestion,
            p_error=p_error,
        )

    def _alternative(self, step: Step, key: str) -> tuple[Step, dict[str, str]]:
        """The step as the candidate would have made it, beside the known answer."""
        calls = calls_from_column(self.proposals.get(key, "[]"))
        label = self.labels.get(step.id)
        known = None if label is None else step.calls if label.verdict == "ok" else label.correction
        extra = {"step": "", "proposal": format_calls(calls), "known": "" if known is None else format_calls(known)}
        return replace(step, calls=calls, text=None), extra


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
