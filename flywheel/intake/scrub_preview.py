"""`flywheel scrub`: rows as they would be scrubbed, with nothing stored."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flywheel.core.files import Refuse, json_records
from flywheel.core.json_values import Json
from flywheel.core.messages import parse_messages, parse_tools, to_json_list
from flywheel.core.progress import progress
from flywheel.intake.scrubbing import load_scrubber
from flywheel.records import Step
from flywheel.workspace import Workspace

_CHARACTERS_PER_BATCH = 4_000_000
_ROWS_PER_BATCH = 1000
_PARTS = ("id", "model", "messages", "tools")


def scrubbed_rows(workspace: Workspace, path: Path, refuse: Refuse) -> Iterator[Json]:
    batch: list[Json] = []
    size = 0
    for place, row in progress("Scrubbing", "rows", json_records(path, refuse)):
        if problem := _problem(row):
            refuse(f"{place}: {problem}.")
            continue
        batch.append(row)
        size += len(repr(row))
        if size > _CHARACTERS_PER_BATCH or len(batch) == _ROWS_PER_BATCH:
            yield from _scrubbed(workspace, batch)
            batch, size = [], 0
    if batch:
        yield from _scrubbed(workspace, batch)


def _problem(row: Any) -> str | None:
    if not isinstance(row, dict) or not ("messages" in row or "text" in row):
        return 'neither a chat row nor a text. Write {"id", "messages", "tools"} or {"id", "text"} on each line'
    if "messages" not in row:
        return None if isinstance(row["text"], str) else '"text" is not a string. Put it in quotes'
    for key, items in (("messages", row["messages"]), ("tools", row.get("tools") or [])):
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            return f'"{key}" is not a list of objects. Write it as in a chat completion request'
    return None


def _scrubbed(workspace: Workspace, rows: list[Json]) -> Iterator[Json]:
    scrubber = load_scrubber(workspace)
    texts = iter(scrubber.texts([row["text"] for row in rows if "messages" not in row]))
    for row, result in zip(rows, scrubber.conversations([[_as_step(row)] for row in rows], {}), strict=True):
        (step,) = result.steps
        new = step.metadata | {key: value for key, value in _parts(step).items() if row.get(key)}
        if "messages" not in row:
            text, spans = next(texts)
            new["text"] = text
            new["spans"] = [{"start": start, "end": end, "type": kind} for start, end, kind, _ in spans]
        if step.source_id == str(row.get("id")):
            new["id"] = row["id"]
        yield {key: row[key] for key in _PARTS if key in row} | new


def _parts(step: Step) -> Json:
    parts = step.source_id, step.model, to_json_list(step.messages), step.tools and to_json_list(step.tools)
    return dict(zip(_PARTS, parts, strict=True))


def _as_step(row: Json) -> Step:
    """A step that holds the whole row. Any fields of the user's own are scrubbed as metadata."""
    own = (*_PARTS, *(() if "messages" in row else ("text", "spans")))
    return Step(
        id="",
        conversation_id="",
        source_id=str(row["id"]) if "id" in row else None,
        model=str(row["model"]) if row.get("model") else None,
        messages=parse_messages(row.get("messages", [])),
        tools=parse_tools(row["tools"]) if "messages" in row and row.get("tools") else None,
        metadata={key: value for key, value in row.items() if key not in own},
    )
