"""Scrubbing what people typed, so that neither the store nor the review tool keeps an identifier from it."""

from collections.abc import Sequence
from dataclasses import replace

from flywheel.core.errors import FlywheelError
from flywheel.core.escaping import spelled_out
from flywheel.records import Label
from flywheel.review.corrections import canonical, format_calls, is_same_as, parse_calls
from flywheel.review.reviewer import Answer, Record, Reply
from flywheel.store.answers import replace_scrubbed_digests, scrubbed_digests
from flywheel.store.database import Connection
from flywheel.store.steps import read_steps
from flywheel.workspace import Workspace

Typed = tuple[str, Reply]  # a step's id, and a reply about that step
Replacements = dict[str, dict[Reply, Reply]]  # by record id: the replies that scrubbing changed, and what they became


def scrub_replies(workspace: Workspace, typed: Sequence[Typed]) -> list[Reply]:
    """A note or correction with no identifier stays exactly as it was typed. Bare verdicts load no name model."""
    with workspace.store.reading() as connection:
        steps = read_steps(connection, {step_id for step_id, reply in typed if reply.correction})
    labels: list[Label] = []
    for step_id, reply in typed:
        is_stored_call = step_id in steps and is_same_as(reply.correction or "", steps[step_id].calls)
        labels += _as_labels(step_id, replace(reply, correction=None) if is_stored_call else reply)
    if not any(label.note or label.correction for label in labels):
        return [reply for _, reply in typed]
    from flywheel.intake.scrubbing import scrub_labels

    return _with_changes(typed, labels, scrub_labels(workspace, labels))


def scrub_answers(workspace: Workspace, records: Sequence[Record], *, again: bool = False) -> Replacements:
    """Scrub the answers that are new, drafts and discards too. `again` also applies what was discovered later."""
    if not (written := _written(records)):
        return {}
    with workspace.store.reading() as connection:
        known = scrubbed_digests(connection)
    new = list(
        dict.fromkeys((r.step_id, a.reply) for r, a in written if (r.step_id, digest_of(workspace, a)) not in known)
    )
    scrubbed = dict(zip(new, scrub_replies(workspace, new), strict=True)) if new else {}
    replies = [scrubbed.get((record.step_id, answer.reply), answer.reply) for record, answer in written]
    if again:
        replies = _rescrub(workspace, [(r.step_id, reply) for (r, _), reply in zip(written, replies, strict=True)])
    replacements: Replacements = {}
    for (record, answer), reply in zip(written, replies, strict=True):
        if reply != answer.reply:
            replacements.setdefault(record.id, {})[answer.reply] = reply
    return replacements


def with_replies(records: Sequence[Record], replacements: Replacements) -> list[Record]:
    return [
        replace(record, answers=tuple(replace(a, reply=replies.get(a.reply, a.reply)) for a in record.answers))
        if (replies := replacements.get(record.id))
        else record
        for record in records
    ]


def note_as_scrubbed(workspace: Workspace, connection: Connection, records: Sequence[Record]) -> None:
    """Only the scrubbed text is noted, so if it never reaches the tool, the next pull scrubs the answer again."""
    digests = [(record.step_id, digest_of(workspace, answer)) for record, answer in _written(records)]
    replace_scrubbed_digests(connection, [record.step_id for record in records], digests)


def digest_of(workspace: Workspace, answer: Answer) -> str:
    return workspace.key.pseudonym("answer", repr((answer.status, answer.reply)))


def _written(records: Sequence[Record]) -> list[tuple[Record, Answer]]:
    return [(record, a) for record in records for a in record.answers if a.reply.note or a.reply.correction]


def _rescrub(workspace: Workspace, typed: Sequence[Typed]) -> list[Reply]:
    """Take out of scrubbed replies the identifiers that their conversations have revealed since."""
    from flywheel.intake.rescrubbing import rescrubber_for

    labels = [label for step_id, reply in typed for label in _as_labels(step_id, reply)]
    with workspace.store.reading() as connection:
        steps = read_steps(connection, {step_id for step_id, _ in typed})
        conversations = {step.conversation_id for step in steps.values()}
        rescrubbers = {name: rescrubber_for(workspace, connection, name) for name in conversations}
    rescrubbed = [
        rescrubbers[step.conversation_id].label(label) if (step := steps.get(label.step_id)) else label
        for label in labels
    ]
    return _with_changes(typed, labels, rescrubbed)


def _as_labels(step_id: str, reply: Reply) -> tuple[Label, Label]:
    """The note and the correction, as the scrubber takes them. A correction that does not parse is prose."""
    blank = Label(step_id=step_id, verdict="error", source="person", author="")
    text = reply.correction and spelled_out(reply.correction)
    try:
        correction = replace(blank, correction=parse_calls(text)) if text else blank
    except FlywheelError:
        correction = replace(blank, note=text)
    return replace(blank, note=reply.note and spelled_out(reply.note)), correction


def _with_changes(typed: Sequence[Typed], before: Sequence[Label], after: Sequence[Label]) -> list[Reply]:
    texts = [_changed_text(old, new) for old, new in zip(before, after, strict=True)]
    return [
        replace(reply, note=note or reply.note, correction=correction or reply.correction)
        for (_, reply), note, correction in zip(typed, texts[::2], texts[1::2], strict=True)
    ]


def _changed_text(old: Label, new: Label) -> str | None:
    if old.correction and new.correction and canonical(old.correction) != canonical(new.correction):
        return spelled_out(format_calls(new.correction))
    return new.note if new.note != old.note else None
