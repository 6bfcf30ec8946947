"""Sending open questions to the review tool, and taking the answers back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from flywheel.core.progress import progress, say
from flywheel.records import Label
from flywheel.review.answers import Submission, check_submissions, store_checked
from flywheel.review.reviewer import FIRST_QUEUES, Answer, Change, Queue, Record, Reviewer, TooLargeError, open_reviewer
from flywheel.review.scrubbing import digest_of, note_as_scrubbed, scrub_answers, with_replies
from flywheel.review.tasks import Question, open_questions, task_batches
from flywheel.store.database import Connection, column, given, insert_rows
from flywheel.store.labels import Role, current_labels, labels_by_people, withdraw_label
from flywheel.store.steps import stored_among
from flywheel.workspace import Workspace

_ROLES: dict[Queue, Role] = {
    Queue.REVIEW: "vote",
    Queue.DOUBLE: "vote",
    Queue.TIE_BREAK: "tie-break",
    Queue.CORRECTION: "correction",
}


@dataclass(frozen=True, slots=True)
class Pushed:
    sent: int
    refreshed: int  # records whose step changed after they were sent


@dataclass(frozen=True, slots=True)
class Pulled:
    labels: int  # new or edited
    withdrawn: int  # submitted once, and now a draft or discarded
    returned: int  # corrections that went back to review
    sent: int  # tie-breaks and returned corrections
    reopened: int = 0  # records whose answers were deleted before they were pulled


def push(workspace: Workspace) -> Pushed:
    """Send drawn steps, tie-breaks, returned corrections and proposed alternatives that the tool does not hold yet."""
    reviewer = open_reviewer(workspace)
    with workspace.exclusively("review"), reviewer.running():
        sent, too_large = _send(workspace, reviewer, set(Queue))
        changed = _changed_steps(workspace)
        refreshed, withheld = _refresh(workspace, reviewer, reviewer.records(), changed) if changed else (0, {})
    if too_large or withheld:
        raise TooLargeError(too_large | withheld)
    return Pushed(sent, refreshed)


def pull(workspace: Workspace) -> Pulled:
    """Store new and edited answers, scrub them in the tool too, and send back at once what they leave open."""
    reviewer = open_reviewer(workspace)
    with workspace.exclusively("review"), reviewer.running():
        records = _ours(workspace, reviewer.records())
        replies = scrub_answers(workspace, records)
        scrubbed = with_replies(records, replies)
        pulled = _take_answers(workspace, scrubbed)
        if replies:
            reviewer.refresh([Change(record, replies[record.id]) for record in records if record.id in replies])
        kept = _tidy(workspace, reviewer, scrubbed)
        reopened = _reopen(workspace, reviewer, kept)
        # An identifier that was first found in a note has left the stored steps, and must leave their records.
        if replies and (changed := _changed_steps(workspace)):
            _refresh(workspace, reviewer, kept, changed)
        sent, too_large = _send(workspace, reviewer, {Queue.TIE_BREAK, Queue.CORRECTION})
    if too_large:  # only push fails for this, so that the review flow still draws and sends the rest
        say(str(TooLargeError(too_large)))
    return replace(pulled, sent=sent, reopened=reopened)


def refresh(workspace: Workspace, step_ids: Collection[str]) -> int:
    """Show these steps as the store now has them, scrub their answers likewise, and count their records."""
    reviewer = open_reviewer(workspace)
    with workspace.exclusively("review"):
        with workspace.store.reading() as connection:
            sent = set(column(connection, "SELECT step_id FROM review_tasks"))
        if sent.isdisjoint(step_ids):
            return 0
        with reviewer.running():
            return _refresh(workspace, reviewer, reviewer.records(), set(step_ids))[0]


def _send(workspace: Workspace, reviewer: Reviewer, queues: set[Queue]) -> tuple[int, dict[str, int]]:
    """How many were sent, and the sizes of those that were too large, which stay open."""
    datasets = reviewer.datasets()
    with workspace.store.writing() as connection:
        # Another server, or a deleted dataset, does not hold what was sent before.
        connection.execute("DELETE FROM review_tasks WHERE NOT list_contains(?::VARCHAR[], dataset)", [list(datasets)])
        rows = connection.execute("SELECT queue, key FROM review_tasks").fetchall()
        held = {_identity(Queue(queue), key) for queue, key in rows}
        questions = open_questions(connection, workspace.settings.review.double_share)
    questions = [item for item in questions if item.queue in queues and _identity(item.queue, item.key) not in held]
    sent = 0
    too_large: dict[str, int] = {}
    with progress("Sending to review", "records", total=len(questions)) as bar:
        for tasks, revisions in task_batches(workspace, questions):
            try:
                added: Sequence[Record] = reviewer.add(tasks)
            except TooLargeError as error:
                added = error.added
                too_large |= error.sizes
            sent += len(added)
            rows_sent = [_row(record, revisions[record.step_id]) for record in added]
            with workspace.store.writing() as connection:
                insert_rows(connection, "review_tasks", rows_sent)
            bar.update(len(tasks))
    return sent, too_large


def _identity(queue: Queue, key: str) -> tuple[Queue, str]:
    """A step stays in the first queue that it was sent to, even if the share reviewed twice changes."""
    return (Queue.REVIEW if queue in FIRST_QUEUES else queue), key


def _row(record: Record, revision: int) -> dict[str, object]:
    return {
        "step_id": record.step_id,
        "queue": record.queue.value,
        "key": record.key,
        "dataset": record.dataset,
        "revision": revision,
        "answers": sum(answer.is_submitted for answer in record.answers),
    }


def _ours(workspace: Workspace, records: Sequence[Record]) -> list[Record]:
    """Records of other steps are left alone, since they may be another workspace's."""
    with workspace.store.reading() as connection:
        known = stored_among(connection, [record.step_id for record in records])
    return [record for record in records if record.step_id in known]


def _take_answers(workspace: Workspace, records: Sequence[Record]) -> Pulled:
    """The answers must be scrubbed."""
    answered = [record for record in records if record.answers]
    with workspace.store.reading() as connection:
        rows = connection.execute("SELECT step_id, author, role, digest FROM pulled_answers").fetchall()
        labels = current_labels(connection, [r.step_id for r in answered if r.queue is Queue.CORRECTION])
    seen = {(step_id, author, role): digest for step_id, author, role, digest in rows}
    digests, submissions, withdrawn = dict(seen), [], []
    for voice, (record, answer) in _last_answers(answered).items():
        digest = digest_of(workspace, answer)
        if not answer.is_submitted and voice in seen:
            withdrawn.append(voice)
            del digests[voice]
        elif answer.is_submitted and seen.get(voice) != digest:
            submissions.append(_submission(record, answer, labels.get(record.step_id)))
            digests[voice] = digest
    checked = check_submissions(workspace, submissions)
    with workspace.store.writing() as connection:
        count = store_checked(workspace, connection, checked)
        for voice in withdrawn:
            withdraw_label(connection, *voice)
        if digests != seen:
            connection.execute("DELETE FROM pulled_answers")
            columns = ("step_id", "author", "role", "digest")
            kept = [dict(zip(columns, (*voice, digest), strict=True)) for voice, digest in digests.items()]
            insert_rows(connection, "pulled_answers", kept)
        note_as_scrubbed(workspace, connection, records)
        _store_proposal_verdicts(connection, [record for record in answered if record.queue is Queue.ALTERNATIVE])
    return Pulled(count, len(withdrawn), sum(item.reason is not None for item in checked), sent=0)


def _last_answers(records: Sequence[Record]) -> dict[tuple[str, str, Role], tuple[Record, Answer]]:
    """Each person's newest submitted answer on a step, or else a draft or discard. Oldest first."""
    pairs = [(record, answer) for record in records if record.queue in _ROLES for answer in record.answers]
    pairs.sort(key=lambda pair: (pair[1].is_submitted, pair[1].time))
    last = {(record.step_id, answer.author, _ROLES[record.queue]): (record, answer) for record, answer in pairs}
    return dict(sorted(last.items(), key=lambda item: item[1][1].time))


def _submission(record: Record, answer: Answer, current: Label | None) -> Submission:
    reply = answer.reply
    if record.queue is Queue.CORRECTION:
        reply = replace(reply, verdict="error", classes=current.classes if current else ())
        reply = replace(reply, note=reply.note or (current.note if current else None))
    return Submission(
        step_id=record.step_id,
        author=answer.author,
        reply=reply,
        taxonomy_version=record.taxonomy_version,
        role=_ROLES[record.queue],
    )


def _store_proposal_verdicts(connection: Connection, records: Sequence[Record]) -> None:
    """A verdict that was pulled outlives its author's account, as a label does."""
    keys = [record.key for record in records for _ in record.answers]
    with given(connection, "answered", key=keys, author=[a.author for record in records for a in record.answers]):
        connection.execute("DELETE FROM proposal_verdicts WHERE (key, author) IN (SELECT (key, author) FROM answered)")
    rows = [
        {"step_id": record.step_id, "key": record.key, "author": answer.author, "verdict": answer.reply.verdict}
        for record in records
        for answer in record.answers
        if answer.is_submitted
    ]
    insert_rows(connection, "proposal_verdicts", rows)


def _tidy(workspace: Workspace, reviewer: Reviewer, records: Sequence[Record]) -> list[Record]:
    """Take out untouched records that were settled another way, and note and return the rest."""
    with workspace.store.reading() as connection:
        still_open = {_identity(item.queue, item.key) for item in open_questions(connection, double_share=0)}
        rows = connection.execute("SELECT dataset, key, revision FROM review_tasks").fetchall()
    shown = {(dataset, key): revision for dataset, key, revision in rows}
    needless = {r for r in records if not r.answers and _identity(r.queue, r.key) not in still_open}
    kept = [record for record in records if record not in needless]
    reviewer.remove(list(needless))
    with workspace.store.writing() as connection:
        connection.execute("DELETE FROM review_tasks")
        # A record that a killed push left unnoted shows an unknown revision, so the next push refreshes it.
        insert_rows(connection, "review_tasks", [_row(r, shown.get((r.dataset, r.key), 0)) for r in kept])
    return kept


def _reopen(workspace: Workspace, reviewer: Reviewer, records: Sequence[Record]) -> int:
    """Ask again where answers were deleted with their author's account, unless they had been pulled."""
    if not (stranded := [record for record in records if record.is_stranded]):
        return 0
    with workspace.store.writing() as connection:
        still_open = {_identity(item.queue, item.key) for item in open_questions(connection, double_share=0)}
        votes = labels_by_people(connection, [record.step_id for record in stranded])
        doubles = {r.step_id for r in stranded if r.queue is Queue.DOUBLE}
        done = [step_id for step_id in doubles if len(votes.get(step_id, ())) >= Queue.DOUBLE.answers_needed]
        with given(connection, "done", step_id=done):
            update = "UPDATE review_tasks SET answers = ? WHERE queue = ? AND step_id IN (FROM done)"
            connection.execute(update, [Queue.DOUBLE.answers_needed, Queue.DOUBLE])
    wanted = [
        record
        for record in stranded
        if (
            record.step_id not in done
            if record.queue is Queue.DOUBLE
            else _identity(record.queue, record.key) in still_open
        )
    ]
    reviewer.reopen(wanted)
    return len(wanted)


def _changed_steps(workspace: Workspace) -> set[str]:
    with workspace.store.reading() as connection:
        query = "SELECT step_id FROM review_tasks t JOIN steps s USING (step_id) WHERE t.revision != s.revision"
        return set(column(connection, query))


def _refresh(
    workspace: Workspace, reviewer: Reviewer, records: Sequence[Record], step_ids: set[str]
) -> tuple[int, dict[str, int]]:
    """How many were rewritten, and the sizes of those that were too large, which the next push tries again."""
    records = _ours(workspace, [record for record in records if record.step_id in step_ids])
    replies = scrub_answers(workspace, records, again=True)
    _take_answers(workspace, with_replies(records, replies))
    questions = [Question(r.step_id, r.queue, r.key) for r in records]
    batches = list(task_batches(workspace, questions))
    tasks = {(task.queue, task.key): task for batch, _ in batches for task in batch}
    revisions = {step_id: revision for _, batch in batches for step_id, revision in batch.items()}
    too_large = {}
    try:
        reviewer.refresh([Change(r, replies.get(r.id, {}), tasks.get((r.queue, r.key))) for r in records])
    except TooLargeError as error:
        too_large = error.sizes
        revisions |= dict.fromkeys(too_large, 0)
    shown: dict[str, list[Any]] = {"step_id": list(revisions), "revision": list(revisions.values())}
    with workspace.store.writing() as connection, given(connection, "shown", **shown):
        connection.execute("UPDATE review_tasks t SET revision = s.revision FROM shown s WHERE t.step_id = s.step_id")
    return len(records), too_large
