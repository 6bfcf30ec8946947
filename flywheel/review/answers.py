"""Turning what people answered, in the review tool or elsewhere, into stored labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from flywheel.core.errors import FlywheelError
from flywheel.records import Label, Step
from flywheel.review.corrections import format_calls, is_same_as, parse_calls, problems_of
from flywheel.review.reviewer import Reply
from flywheel.store.answers import add_returned_corrections
from flywheel.store.database import Connection
from flywheel.store.labels import Role, append_labels
from flywheel.store.steps import read_steps
from flywheel.workspace import Workspace


@dataclass(frozen=True, slots=True, kw_only=True)
class Submission:
    step_id: str
    author: str
    reply: Reply  # scrubbed
    taxonomy_version: str
    role: Role = "vote"
    mends: str = ""  # the key of the unusable correction that this replaces


@dataclass(frozen=True, slots=True)
class Checked:
    """If the correction could not be used, the label has none, and the rest says why."""

    label: Label
    role: Role
    mends: str = ""
    attempt: str | None = None
    reason: str | None = None


def check_submissions(workspace: Workspace, submissions: Sequence[Submission]) -> list[Checked]:
    """Turn each into a label, and check its correction against the step's tools. It leaves the store free."""
    steps = {}
    if corrected := {item.step_id for item in submissions if item.reply.correction}:
        with workspace.store.reading() as connection:
            steps = read_steps(connection, corrected)
    return [_check(item, steps.get(item.step_id)) for item in submissions]


def store_checked(workspace: Workspace, connection: Connection, checked: Sequence[Checked]) -> int:
    """Append the labels, send unusable corrections back to review, and say how many labels were new."""
    labels: dict[Role, list[Label]] = defaultdict(list)
    attempt_keys: dict[Role, dict[tuple[str, str], str]] = defaultdict(dict)
    returned = []
    for item in checked:
        step_id, author, key = item.label.step_id, item.label.author, item.mends
        if item.reason:
            digest = workspace.key.pseudonym("correction", item.attempt or "")[:8]
            key = f"{item.mends}/{digest}" if item.mends else f"{step_id}:{digest}"
            returned.append(
                {"step_id": step_id, "key": key, "author": author, "attempt": item.attempt, "reason": item.reason}
            )
        labels[item.role].append(item.label)
        attempt_keys[item.role][step_id, author] = item.mends or key
    add_returned_corrections(connection, returned)
    return sum(append_labels(connection, labels[role], role, attempt_keys[role]) for role in labels)


def _check(submission: Submission, step: Step | None) -> Checked:
    reply = submission.reply
    label = Label(
        step_id=submission.step_id,
        verdict=reply.verdict or "cannot_tell",
        source="person",
        author=submission.author,
        # Suggested classes stay ticked when an annotator changes the verdict.
        classes=reply.classes if reply.verdict == "error" else (),
        note=_storable(reply.note or "").strip() or None,
        taxonomy_version=submission.taxonomy_version,
    )
    checked, typed = Checked(label, submission.role, submission.mends), _storable(reply.correction or "")
    if label.verdict != "error" or not typed.strip() or not step or is_same_as(typed, step.calls):
        return checked
    try:
        calls = parse_calls(typed)
    except FlywheelError as error:
        return replace(checked, attempt=typed, reason=str(error))
    if problems := problems_of(calls, step):
        return replace(checked, attempt=_storable(format_calls(calls)), reason=_storable("\n".join(problems)))
    return replace(checked, label=replace(label, correction=calls))


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
