"""Which review tasks are open, and what each one shows and suggests."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple

from flywheel.core.messages import Call
from flywheel.records import Label, Prelabel, Step
from flywheel.review.chat import Chat, Turn, chat_of_conversation, chat_of_step
from flywheel.review.corrections import format_calls
from flywheel.review.hints import hints_for
from flywheel.review.presentation import evidence_of, filters_of, sections_of, suspected_classes
from flywheel.review.reviewer import MAX_STEPS_TOGETHER, Queue, Reply, Task
from flywheel.store.answers import returned_corrections
from flywheel.store.database import Connection
from flywheel.store.draws import audited_among
from flywheel.store.labels import current_labels, labels_by_people
from flywheel.store.prelabels import read_prelabels
from flywheel.store.proposals import proposed_replies
from flywheel.store.review_tasks import step_revisions, waiting_tasks
from flywheel.store.steps import read_conversations, read_steps
from flywheel.workspace import Workspace

BATCH_SIZE = 500


class OpenTask(NamedTuple):
    step_id: str
    queue: Queue
    key: str
    group: str = ""  # shared by the steps of a conversation that was drawn whole
    together: tuple[str, ...] = ()  # the steps of its record, once that is decided


def open_tasks(connection: Connection, double_share: float = 0) -> list[OpenTask]:
    """Everything that waits for a person, whether or not it has been sent."""
    tasks = []
    for step_id, queue, key, group in waiting_tasks(connection):
        is_double = queue == Queue.REVIEW and _hashed(group or step_id) < double_share
        tasks.append(OpenTask(step_id, Queue.DOUBLE if is_double else Queue(queue), key, group))
    return tasks


def in_records(wanted: Sequence[OpenTask]) -> list[OpenTask]:
    """Put the steps of each conversation that was drawn whole together."""
    placed = []
    for group, run in groupby(wanted, key=lambda item: item.group):
        items = list(run)
        for start in range(0, len(items), MAX_STEPS_TOGETHER):
            part = items[start : start + MAX_STEPS_TOGETHER]
            together = tuple(item.step_id for item in part) if group else ()
            placed += [item._replace(together=together) for item in part]
    return placed


def task_batches(workspace: Workspace, wanted: Sequence[OpenTask]) -> Iterator[tuple[list[Task], dict[str, int]]]:
    """The tasks in batches that split no record, each with its steps' revisions. The store is free between batches."""
    batches: list[list[OpenTask]] = []
    for _, record in groupby(wanted, key=lambda item: item.together or item):
        if not batches or len(batches[-1]) >= BATCH_SIZE:
            batches.append([])
        batches[-1] += record
    for batch in batches:
        with workspace.store.reading() as connection:
            inputs = _TaskInputs.read(connection, batch)
        yield [inputs.task(item) for item in batch if item.step_id in inputs.steps], inputs.revisions


def _hashed(step_id: str) -> float:
    """A fixed number from 0 to 1, so that which steps are reviewed twice does not depend on how they look."""
    return int.from_bytes(hashlib.sha256(f"double review {step_id}".encode()).digest()[:6]) / 2**48


@dataclass(frozen=True)
class _TaskInputs:
    steps: dict[str, Step]
    conversations: dict[str, list[Step]]  # those that are shown whole
    revisions: dict[str, int]
    prelabels: dict[str, Prelabel]
    labels: dict[str, Label]
    votes: dict[str, list[Label]]
    audits: set[str]
    returned: dict[str, dict[str, Any]]
    proposals: dict[str, tuple[tuple[Call, ...], str | None]]
    chats: dict[tuple[str, ...], Chat] = field(default_factory=dict)

    @classmethod
    def read(cls, connection: Connection, batch: Sequence[OpenTask]) -> "_TaskInputs":
        step_ids = [item.step_id for item in batch]
        steps = read_steps(connection, step_ids)
        whole = {steps[item.step_id].conversation_id for item in batch if item.together and item.step_id in steps}
        return cls(
            steps=steps,
            conversations=read_conversations(connection, whole),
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
        is_blind = not self.audits.isdisjoint(item.together or [step.id])
        prelabel = None if is_blind else self.prelabels.get(step.id)
        suggestion, p_error = Reply(), None
        extra: dict[str, str] = {}
        if item.queue is Queue.ALTERNATIVE:
            *known, proposal = self._both_answers(step, item.key)
            extra = {"step": "", "proposal": _written(proposal), "known": "".join(map(_written, known))}
            step = replace(step, calls=proposal.calls, text=proposal.text)
        elif item.queue is Queue.TIE_BREAK:
            extra = {"reason": "\n\n".join(["The reviewers disagree.", *map(_opinion, self.votes.get(step.id, []))])}
            suggestion = Reply(correction=format_calls(step.calls))
        elif item.queue is Queue.CORRECTION:
            if returned := self.returned.get(item.key):
                extra = {"reason": f"The correction by {returned['author']} cannot be used.\n{returned['reason']}"}
                suggestion = Reply(correction=returned["attempt"])
        elif not is_blind:
            suggestion = _suggestion(step, prelabel)
            if prelabel:
                extra, p_error = {"evidence": evidence_of(prelabel)}, prelabel.p_error
        return Task(
            step_id=item.step_id,
            queue=item.queue,
            key=item.key,
            together=item.together,
            chat=self._chat(item, prelabel if "evidence" in extra else None),
            sections=sections_of(step, extra),
            filters=filters_of(step, prelabel),
            suggestion=suggestion,
            p_error=p_error,
        )

    def _chat(self, item: OpenTask, prelabel: Prelabel | None) -> Chat:
        step = self.steps[item.step_id]
        if item.queue is Queue.ALTERNATIVE:
            return chat_of_step(step, ending=self._both_answers(step, item.key))
        if not item.together:
            return chat_of_step(step, hints_for(step, prelabel) if prelabel else ())
        if item.together not in self.chats:
            shown = item.together if self.audits.isdisjoint(item.together) else ()
            suspects = [found for name in shown if (found := self.prelabels.get(name)) and _is_suspect(found)]
            hints = {each.step_id: hints_for(self.steps[each.step_id], each) for each in suspects}
            steps = self.conversations[step.conversation_id]
            self.chats[item.together] = chat_of_conversation(steps, item.together, hints)
        return self.chats[item.together]

    def _both_answers(self, step: Step, key: str) -> list[Turn]:
        calls, text = self.proposals.get(key, ((), None))
        proposal = Turn("assistant", text or "", calls, title="The answer in question", is_asked=True)
        label = self.labels.get(step.id)
        known = None if label is None else step.calls if label.verdict == "ok" else label.correction
        if known is None:
            return [proposal]
        said = step.text if label and label.verdict == "ok" and not step.calls else None
        return [Turn("assistant", said or "", known, title="The answer known to be right"), proposal]


def _written(answer: Turn) -> str:
    return format_calls(answer.calls) + (f", and says:\n{answer.text}" if answer.text else "")


def _is_suspect(prelabel: Prelabel) -> bool:
    return bool(prelabel.findings) or prelabel.p_error >= 0.5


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
