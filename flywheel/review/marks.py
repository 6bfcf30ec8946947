"""The form of a whole conversation: which steps were marked, and what that says of each step."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from flywheel.core.escaping import spelled_out
from flywheel.records import Verdict
from flywheel.review.reviewer import Reply

Values = dict[str, Any]  # by the name of the question

MARK_TITLES = {
    "faulty_steps": "Faulty steps",
    "missed_steps": "Steps at which a call was due and never made",
    "unsure_steps": "Steps that you cannot judge",
}
_HEAD = re.compile(r"\s*(?:step\s*)?(\d{1,4})\s*(?:\(([^)]*)\)\s*)?:", re.IGNORECASE)


class _Entry(NamedTuple):
    """A step's part of the box of right calls, such as `7 (wrong value): no call`."""

    classes: tuple[str, ...] | None  # in place of those that were ticked
    text: str


def step_names(step_ids: Sequence[str]) -> list[str]:
    """The options to tick in another tool's task. A task about one step has none."""
    return [f"step {number}" for number in range(1, len(step_ids) + 1)] if len(step_ids) > 1 else []


def replies_of(values: Values, count: int, known_classes: Collection[str]) -> list[Reply]:
    """One for each step. All typed text is in some reply, so that it is scrubbed, whether it counts or not."""
    faulty, missed, unsure = (_numbers(values, name, count) for name in MARK_TITLES)
    errors = faulty | missed
    entries, stray = _entries(values, count, known_classes)
    note = "\n".join(filter(None, [values.get("note"), stray])) or None
    # Faults with no mark could be anywhere.
    unmarked: Verdict = (
        "ok" if values.get("verdict") == "ok" or (values.get("verdict") == "error" and errors) else "cannot_tell"
    )
    replies = []
    for number in range(1, count + 1):
        entry = entries.get(number, _Entry(None, ""))
        ticked = tuple(values.get("classes") or ()) if number in (faulty or missed) else ()
        classes = ("missing_call",) * (number in missed) + (ticked if entry.classes is None else entry.classes)
        replies.append(
            Reply(
                verdict="error" if number in errors else "cannot_tell" if number in unsure else unmarked,
                classes=tuple(dict.fromkeys(classes)),
                correction=entry.text or None,
                note=note if number in (errors | unsure or {1}) else None,
            )
        )
    return replies


def with_texts(values: Values, replies: Sequence[Reply], known_classes: Collection[str]) -> Values:
    """The same marks, with the note and the right calls of these replies."""
    entries, _ = _entries(values, len(replies), known_classes)
    box = _box(
        {number: _Entry(entry.classes, replies[number - 1].correction or "") for number, entry in entries.items()}
    )
    return values | {"correction": box, "note": next((spelled_out(r.note) for r in replies if r.note), "")}


def values_of(replies: Sequence[Reply]) -> Values:
    """The form as someone would fill it in who has these opinions of the steps."""
    numbered = dict(enumerate(replies, start=1))
    errors = {number: reply for number, reply in numbered.items() if reply.verdict == "error"}
    return {
        "verdict": "error" if errors else "ok",
        "faulty_steps": list(map(str, errors)),
        "unsure_steps": [str(number) for number, reply in numbered.items() if reply.verdict == "cannot_tell"],
        "correction": _box({number: _Entry(r.classes, r.correction or "") for number, r in errors.items()}),
        "note": spelled_out("\n".join(dict.fromkeys(reply.note for reply in replies if reply.note))),
    }


def _numbers(values: Values, name: str, count: int) -> set[int]:
    return {number for number in map(int, values.get(name) or ()) if number <= count}


def _entries(values: Values, count: int, known_classes: Collection[str]) -> tuple[dict[int, _Entry], str]:
    """Each step's entry, which may go on over several lines, and the text that belongs to no step."""
    names = {name.replace("_", " ").casefold(): name for name in known_classes}
    classes: dict[int, tuple[str, ...]] = {}
    lines: dict[int, list[str]] = {}
    number = 0
    for line in (values.get("correction") or "").split("\n"):
        if (head := _HEAD.match(line)) and 1 <= int(head[1]) <= count:
            typed = [" ".join(name.replace("_", " ").casefold().split()) for name in (head[2] or "").split(",")]
            number = int(head[1])
            # A line with an unknown class stays whole, and so comes back as a correction that cannot be used.
            if all(name in names for name in typed if name):
                line = line[head.end() :]
                if head[2] is not None:
                    classes[number] = tuple(names[name] for name in typed if name)
        lines.setdefault(number, []).append(line)
    texts = {number: "\n".join(part).strip() for number, part in lines.items()}
    stray = texts.pop(0, "")
    errors = _numbers(values, "faulty_steps", count) | _numbers(values, "missed_steps", count)
    if stray and len(errors) == 1 and not texts.get(only := errors.pop()):
        texts[only], stray = stray, ""
    return {number: _Entry(classes.get(number), text) for number, text in texts.items()}, stray


def _box(entries: dict[int, _Entry]) -> str:
    lines = []
    for number, (classes, text) in entries.items():
        named = "" if classes is None else f" ({', '.join(classes).replace('_', ' ')})"
        lines.append(f"{number}{named}: {text}")
    return spelled_out("\n".join(lines))
