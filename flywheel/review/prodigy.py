"""Prodigy's JSONL: tasks with options to tick, and the same tasks with an `answer`, as `prodigy db-out` prints them."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter

from flywheel.core.annotator_names import Spellings
from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import as_dict
from flywheel.core.taxonomy import Taxonomy
from flywheel.records import Label
from flywheel.review.marks import step_names
from flywheel.review.reviewer import Reply

_VERDICTS = ("ok", "error", "cannot_tell")
_TIME = TypeAdapter(datetime)  # also reads milliseconds, as pandas writes them
_UNNAMED_SESSION = re.compile(r"(.*-)?(\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d|default)")


def task_of(step_ids: Sequence[str], text: str, taxonomy: Taxonomy) -> dict[str, Any]:
    """A task has one list of options, so verdicts, a conversation's steps and classes share it."""
    step_id, names = " ".join(step_ids), (*_VERDICTS, *step_names(step_ids), *taxonomy.classes)
    options = [{"id": name, "text": name.replace("_", " ")} for name in names]
    # Prodigy drops a task whose text it has seen, and two steps can read alike.
    return {"text": f"{text}\n\nStep {step_id}", "options": options, "meta": {"step_id": step_id}}


def answer_of(label: Label) -> dict[str, Any]:
    """What Prodigy would have added to the task, in a dataset named flywheel."""
    texts = {"correction": Reply.of(label).correction, "note": label.note}
    return (
        {"answer": "accept", "accept": [label.verdict, *label.classes]}
        | {name: text for name, text in texts.items() if text}
        | dict.fromkeys(("_annotator_id", "_session_id"), f"flywheel-{label.author}")
    )


def is_task(record: dict[str, Any]) -> bool:
    return not record.keys().isdisjoint(("answer", "options", "_task_hash"))


def answer_in(task: dict[str, Any]) -> dict[str, Any]:
    """The task as a row of a spreadsheet."""
    row = {"step_id": as_dict(task.get("meta")).get("step_id") or task.get("step_id")}
    answer = str(task.get("answer") or "ignore").strip().casefold()
    if answer == "ignore":
        return row
    if answer not in ("accept", "reject"):
        raise FlywheelError("the answer must be accept, reject or ignore.")
    ticked = _ticked(task, is_accepted=answer == "accept")
    steps = [name for name in ticked if name.startswith("step ")]
    classes = [name for name in ticked if name not in (*_VERDICTS, *steps)]
    verdicts = {name for name in ticked if name in _VERDICTS} | ({"error"} if classes or steps else set())
    if len(verdicts) > 1:
        raise FlywheelError("options that contradict each other are ticked. Keep ok, cannot_tell, or the faults.")
    row |= {"verdict": list(verdicts), "faulty_steps": steps, "classes": classes, "correction": task.get("correction")}
    return row | {"note": task.get("note") or task.get("user_input"), "updated_at": _time(task.get("_timestamp"))}


def session_in(task: dict[str, Any]) -> str | None:
    """None where the annotator opened Prodigy without ?session=NAME."""
    session = str(task.get("_annotator_id") or task.get("_session_id") or "").strip()
    return session if session and not _UNNAMED_SESSION.fullmatch(session) else None


def name_in(session: str, known: Spellings) -> str:
    """A session is DATASET-NAME, and both may hold hyphens: the longest known name, or else the last part."""
    endings = [session[match.end() :] for match in re.finditer("-(?=.)", session[:200])] or [session]
    return next((ending for ending in endings if ending in known), endings[-1])


def _ticked(task: dict[str, Any], is_accepted: bool) -> list[str]:
    if "options" not in task and "accept" not in task:
        # A yes or no question: whether the task's label holds, or with none, whether the step is sound.
        label = str(task.get("label") or "ok").casefold()
        opposite = {"ok": ["error"], "error": ["ok"]}.get(label, [])
        return [label] if is_accepted else opposite
    accept = task.get("accept") or []
    ticked = [str(name).strip().casefold() for name in (accept if isinstance(accept, list) else [accept])]
    # Reject may mean "the step is wrong" or "this task is bad", so only a ticked fault makes it a verdict.
    if not is_accepted and (not ticked or "ok" in ticked):
        raise FlywheelError("it was rejected with no fault ticked. Tick an option and accept, or ignore the task.")
    return ticked


def _time(seconds: Any) -> Any:
    try:
        return _TIME.validate_python(seconds).isoformat()
    except ValueError:
        return seconds
