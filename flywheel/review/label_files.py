"""Reading answers from JSON lines, from CSV as spreadsheets save it, and from Label Studio's and Prodigy's exports."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from flywheel.core.errors import FlywheelError
from flywheel.core.escaping import restored_cell
from flywheel.core.files import Refuse, json_records
from flywheel.core.rows import row_records
from flywheel.core.table_files import csv_records
from flywheel.records import Verdict
from flywheel.review import label_studio, prodigy
from flywheel.review.marks import replies_of
from flywheel.review.reviewer import Reply

_VERDICTS: dict[str, Verdict] = {"ok": "ok", "error": "error", "cannot_tell": "cannot_tell"}
_SYNONYMS = {"class": "classes", "notes": "note", "author": "annotator"}
ANSWER_COLUMNS = ("step_id", "verdict", "classes", "correction", "note", "annotator")
_TIME = TypeAdapter(datetime)

Tool = Literal["Label Studio", "Prodigy"]


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    step_id: str
    annotator: str | None  # as the file has it
    tool: Tool | None  # whose user number or session that is, where it is not a name
    reply: Reply  # its verdict is None in a row that nobody has answered
    time: datetime | None  # of the answer's last edit
    number: int | None  # Label Studio's annotation_id
    claims_order: bool  # it has a time or a number, readable or not


def read_rows(source: Path | Iterable[object], refuse: Refuse, known_classes: Collection[str] = ()) -> Iterator[Row]:
    """Each row of a file or in memory. One that cannot be read goes to `refuse`, and the rest are kept.

    The answer on a whole conversation gives a row for each of its steps.
    """
    if isinstance(source, Path):
        is_json = not {".json", ".jsonl", ".ndjson"}.isdisjoint(suffix.lower() for suffix in source.suffixes[-2:])
        records = (json_records if is_json else _csv_records)(source, refuse)
    else:
        records = (record for number, row in enumerate(source, start=1) for record in row_records(number, row, refuse))
    for place, value in records:
        try:
            answers, tool = _answers_in(value)
            yield from [row for fields in answers for row in _rows(place, fields, tool, known_classes)]
        except FlywheelError as error:
            refuse(f"{place}: {error}")


def _csv_records(path: Path, refuse: Refuse) -> Iterator[tuple[str, Any]]:
    for place, row in csv_records(path, refuse, _header, "the columns step_id and verdict", ANSWER_COLUMNS):
        yield place, {name: restored_cell(cell) for name, cell in row.items()}


def _header(cells: list[str]) -> list[str] | None:
    names = list(map(_name, cells))
    return names if {"step_id", "verdict"} <= set(names) else None


def _answers_in(value: Any) -> tuple[list[dict[str, Any]], Tool | None]:
    if not isinstance(value, dict):
        raise FlywheelError('not an object. Write {"step_id": "...", "verdict": "ok"}.')
    if label_studio.is_task(value):
        return label_studio.answers_in(value), None
    if "verdict" not in map(_name, map(str, value)) and prodigy.is_task(value):
        return [prodigy.answer_in(value) | {"annotator": prodigy.session_in(value)}], "Prodigy"
    return [value], None


def _rows(place: str, fields: dict[str, Any], tool: Tool | None, known_classes: Collection[str]) -> list[Row]:
    fields = {_name(name): value for name, value in fields.items()}
    row = _row(place, fields, tool)
    step_ids, reply = row.step_id.split(), row.reply
    if len(step_ids) == 1 or reply.verdict is None:
        return [row]
    faulty = [_number(text) or 0 for text in re.findall(r"\d+(?:\.0+)?", _text(fields.get("faulty_steps")))]
    if bool(faulty) != (reply.verdict == "error") or not all(1 <= number <= len(step_ids) for number in faulty):
        raise FlywheelError(
            f"this is a conversation, with steps 1 to {len(step_ids)}. Choose error and tick the faulty steps, "
            "or choose another verdict and tick none."
        )
    replies = replies_of(asdict(reply) | {"faulty_steps": faulty}, len(step_ids), known_classes)
    return [replace(row, step_id=step_id, reply=each) for step_id, each in zip(step_ids, replies, strict=True)]


def _row(place: str, fields: dict[str, Any], tool: Tool | None) -> Row:
    step_id, verdict = _text(fields.get("step_id")), _name(_text(fields.get("verdict")))
    classes = [name for text in _texts(fields.get("classes")) for name in re.split(r"[,;|\n]", text) if name.strip()]
    reply = Reply(
        verdict=_VERDICTS.get(verdict),
        classes=tuple(dict.fromkeys(map(_name, classes))),
        correction=_correction(fields.get("correction")),
        note=_text(fields.get("note")) or None,
    )
    annotator = _text(fields.get("annotator")) or None
    if re.search("[\ud800-\udfff]", f"{step_id}{annotator}{reply.note}{reply.correction}"):
        raise FlywheelError("not UTF-8 text. Save the file as UTF-8.")
    if not step_id:
        raise FlywheelError("no step_id. Add the id that `flywheel review export` prints.")
    if reply.verdict is None and (verdict or reply.classes or reply.correction):
        raise FlywheelError("the verdict must be ok, error or cannot_tell.")
    time = _text(fields.get("updated_at")) or _text(fields.get("created_at"))
    number = _text(fields.get("annotation_id"))
    if "annotation_id" in fields and (user := _number(annotator or "")) is not None:
        annotator, tool = str(user), "Label Studio"
    return Row(place, step_id, annotator, tool, reply, _time(time), _number(number), bool(time or number))


def _number(text: str) -> int | None:
    digits = re.fullmatch(r"(\d{1,18})(\.0+)?", text)  # pandas writes 7.0 in a column that has blanks
    return int(digits[1]) if digits else None


def _time(text: str) -> datetime | None:
    """None for a spreadsheet's 1/2/2026, which may be in January or February."""
    if not re.match(r"\d{4}-", text):
        return None
    try:
        time = _TIME.validate_python(text.removesuffix(" UTC"))
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def _correction(value: Any) -> str | None:
    """Calls, as JSON or as text, or Label Studio's list of what was typed."""
    listed = _decoded(value)
    if isinstance(listed, dict) and "text" in listed:
        listed = listed["text"]
    if isinstance(listed, list) and listed and all(isinstance(item, str) for item in listed):
        return str(listed[-1])
    if value is None or isinstance(value, str):
        return (value or "").strip() or None
    return json.dumps(value, ensure_ascii=False)


def _texts(value: Any) -> list[str]:
    """A plain value, a list, or Label Studio's {"choices": [...]} and {"text": [...]}, even inside a CSV cell."""
    value = _decoded(value)
    if isinstance(value, dict):
        value = next((value[name] for name in ("choices", "text", "email", "id") if name in value), json.dumps(value))
    return [str(item).strip() for item in (value if isinstance(value, list) else [value]) if item is not None]


def _text(value: Any) -> str:
    return "\n".join(_texts(value))


def _decoded(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) and value.lstrip().startswith(("[", "{")) else value
    except (ValueError, RecursionError):
        return value


def _name(text: str) -> str:
    """A column, verdict or class, however it was capitalised and spaced."""
    name = re.sub(r"[\s-]+", "_", text.replace("\ufeff", "").strip().casefold())
    return _SYNONYMS.get(name, name)
