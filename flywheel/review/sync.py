"""Sending open tasks to the review tool, and taking the answers back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from flywheel.core.progress import progress, say
from flywheel.review.annotators import authors_of_accounts
from flywheel.review.answers import Submission, check_submissions, store_checked
from flywheel.review.reviewer import FIRST_QUEUES, Answer, Change, Queue, Record, Reviewer, TooLargeError, open_reviewer
from flywheel.review.scrubbing import digest_of, note_as_scrubbed, scrub_answers, with_replies
from flywheel.review.tasks import OpenTask, in_records, open_tasks, task_batches
from flywheel.store.answers import AnswerKey, attempt_key_of, pulled_digests, replace_pulled_digests
from flywheel.store.labels import Role, labels_by_people, withdraw_label
from flywheel.store.proposals import set_proposal_verdicts
from flywheel.store.review_tasks import (
    SentTask,
    add_sent_tasks,
    forget_sent_tasks,
    sent_tasks,
    set_shown_revisions,
    steps_changed_since_sent,
)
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
        kept, reopened = _tidy(workspace, reviewer, scrubbed)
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
            if not sent_tasks(connection, step_ids):
                return 0
        with reviewer.running():
            return _refresh(workspace, reviewer, reviewer.records(), set(step_ids))[0]


def _send(workspace: Workspace, reviewer: Reviewer, queues: set[Queue]) -> tuple[int, dict[str, int]]:
    """How many were sent, and the sizes of those that were too large, which stay open."""
    datasets = reviewer.datasets()
    with workspace.store.writing() as connection:
        # Another server, or a deleted dataset, does not hold what was sent before.
        forget_sent_tasks(connection, but_in_datasets=datasets)
        held = {_identity(Queue(task.queue), task.key) for task in sent_tasks(connection)}
        wanted = open_tasks(connection, workspace.settings.review.double_share)
    wanted = in_records(
        [item for item in wanted if item.queue in queues and _identity(item.queue, item.key) not in held]
    )
    sent = 0
    too_large: dict[str, int] = {}
    with progress("Sending to review", "steps", total=len(wanted)) as bar:
        for tasks, revisions in task_batches(workspace, wanted):
            try:
                added: Sequence[Record] = reviewer.add(tasks)
            except TooLargeError as error:
                added = error.added
                too_large |= error.sizes
            sent += _count(added)
            with workspace.store.writing() as connection:
                add_sent_tasks(connection, [_sent_task(record, revisions[record.step_id]) for record in added])
            bar.update(len(tasks))
    return sent, too_large


def _count(records: Sequence[Record]) -> int:
    """As the tool counts them: steps that are together are one."""
    return len({record.id for record in records})


def _identity(queue: Queue, key: str) -> tuple[Queue, str]:
    """A step stays in the first queue that it was sent to, even if the share reviewed twice changes."""
    return (Queue.REVIEW if queue in FIRST_QUEUES else queue), key


def _sent_task(record: Record, revision: int, votes: int = 0) -> SentTask:
    answers = max(votes, sum(answer.is_submitted for answer in record.answers))
    return SentTask(record.step_id, record.queue.value, record.key, record.dataset, revision, answers)


def _ours(workspace: Workspace, records: Sequence[Record]) -> list[Record]:
    """Records of other steps are left alone, since they may be another workspace's."""
    with workspace.store.reading() as connection:
        known = stored_among(connection, [record.step_id for record in records])
    return _under_first_names(workspace, [record for record in records if record.step_id in known])


def _under_first_names(workspace: Workspace, records: Sequence[Record]) -> list[Record]:
    usernames = {answer.account: answer.author for record in records for answer in record.answers if answer.account}
    authors = authors_of_accounts(workspace, usernames)
    return [
        replace(r, answers=tuple(replace(a, author=authors.get(a.account, a.author)) for a in r.answers))
        for r in records
    ]


def _take_answers(workspace: Workspace, records: Sequence[Record]) -> Pulled:
    """The answers must be scrubbed."""
    answered = [record for record in records if record.answers]
    with workspace.store.reading() as connection:
        seen = pulled_digests(connection)
    digests, submissions, withdrawn = dict(seen), [], []
    for key, (record, answer) in _last_answers(answered).items():
        digest = digest_of(workspace, answer)
        if not answer.is_submitted and key in seen:
            withdrawn.append(key)
            del digests[key]
        elif answer.is_submitted and seen.get(key) != digest:
            submissions.append(_submission(record, answer))
            digests[key] = digest
    checked = check_submissions(workspace, submissions)
    with workspace.store.writing() as connection:
        count = store_checked(workspace, connection, checked)
        for key in withdrawn:
            withdraw_label(connection, *key)
        if digests != seen:
            replace_pulled_digests(connection, digests)
        note_as_scrubbed(workspace, connection, records)
        set_proposal_verdicts(connection, _proposal_verdicts(answered))
    return Pulled(count, len(withdrawn), sum(item.reason is not None for item in checked), sent=0)


def _last_answers(records: Sequence[Record]) -> dict[AnswerKey, tuple[Record, Answer]]:
    """Each person's newest submitted answer on a step, or else a draft or discard. Oldest first."""
    pairs = [(record, answer) for record in records if record.queue in _ROLES for answer in record.answers]
    pairs.sort(key=lambda pair: (pair[1].is_submitted, pair[1].time))
    last = {AnswerKey(r.step_id, a.author, _ROLES[r.queue]): (r, a) for r, a in pairs}
    return dict(sorted(last.items(), key=lambda item: item[1][1].time))


def _submission(record: Record, answer: Answer) -> Submission:
    is_mend = record.queue is Queue.CORRECTION
    return Submission(
        step_id=record.step_id,
        author=answer.author,
        reply=replace(answer.reply, verdict="error") if is_mend else answer.reply,
        taxonomy_version=record.taxonomy_version,
        role=_ROLES[record.queue],
        mends=attempt_key_of(record.key) if is_mend else "",
    )


def _proposal_verdicts(records: Sequence[Record]) -> list[dict[str, str | None]]:
    return [
        {"step_id": r.step_id, "key": r.key, "author": a.author, "verdict": a.reply.verdict if a.is_submitted else None}
        for r in records
        if r.queue is Queue.ALTERNATIVE
        for a in r.answers
    ]


def _tidy(workspace: Workspace, reviewer: Reviewer, records: Sequence[Record]) -> tuple[list[Record], int]:
    """Remove untouched records that were settled another way, and reopen those whose answers were deleted unpulled.

    Returns the records that remain, and how many of them were reopened.
    """
    with workspace.store.reading() as connection:
        waiting = {_identity(item.queue, item.key) for item in open_tasks(connection)}
        shown = {(task.dataset, task.key): task.revision for task in sent_tasks(connection)}
        pulled = {key.step_id for key in pulled_digests(connection) if key.role == "vote"}
        doubles = [record for record in records if record.queue is Queue.DOUBLE and record.step_id in pulled]
        labels = labels_by_people(connection, [record.step_id for record in doubles])
    # Counted in the store, since the tool loses an answer with its author's account.
    votes = {(record.id, record.key): len(labels.get(record.step_id, ())) for record in doubles}
    still_open = {
        r.id
        for r in records
        if _identity(r.queue, r.key) in waiting or 0 < votes.get((r.id, r.key), 0) < r.queue.answers_needed
    }
    kept = [record for record in records if record.answers or record.id in still_open]
    reviewer.remove([record for record in records if not record.answers and record.id not in still_open])
    # A record that a killed push left unnoted shows an unknown revision, so the next push refreshes it.
    sent = [_sent_task(r, shown.get((r.dataset, r.key), 0), votes.get((r.id, r.key), 0)) for r in kept]
    with workspace.store.writing() as connection:
        forget_sent_tasks(connection)
        add_sent_tasks(connection, sent)
    if stranded := [record for record in kept if record.is_stranded and record.id in still_open]:
        reviewer.reopen(stranded)
    return kept, _count(stranded)


def _changed_steps(workspace: Workspace) -> set[str]:
    with workspace.store.reading() as connection:
        return steps_changed_since_sent(connection)


def _refresh(
    workspace: Workspace, reviewer: Reviewer, records: Sequence[Record], step_ids: set[str]
) -> tuple[int, dict[str, int]]:
    """How many were rewritten, and the sizes of those that were too large, which the next push tries again."""
    records = _ours(
        workspace, [record for record in records if not step_ids.isdisjoint(record.together or [record.step_id])]
    )
    replies = scrub_answers(workspace, records, again=True)
    _take_answers(workspace, with_replies(records, replies))
    wanted = [OpenTask(r.step_id, r.queue, r.key, together=r.together) for r in records]
    batches = list(task_batches(workspace, wanted))
    tasks = {(task.queue, task.key, task.together): task for batch, _ in batches for task in batch}
    revisions = {step_id: revision for _, batch in batches for step_id, revision in batch.items()}
    too_large = {}
    try:
        reviewer.refresh([Change(r, replies.get(r.id, {}), tasks.get((r.queue, r.key, r.together))) for r in records])
    except TooLargeError as error:
        too_large = error.sizes
        revisions |= dict.fromkeys(too_large, 0)
    with workspace.store.writing() as connection:
        set_shown_revisions(connection, revisions)
    return _count(records), too_large
