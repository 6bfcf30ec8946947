"""Lists of steps, newest first."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute as compute

from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import Json, as_name
from flywheel.core.messages import text_of
from flywheel.insights.filters import Scope
from flywheel.insights.view import View
from flywheel.records import LabelSource, Verdict
from flywheel.store import listing, search
from flywheel.store.database import Connection
from flywheel.store.draws import time_at
from flywheel.store.faults import Faults
from flywheel.store.listing import Place
from flywheel.store.summaries import DIMENSIONS

LONGEST_SEARCH = 200
_ROWS_PER_READ = 1000


@dataclass(frozen=True, slots=True, kw_only=True)
class StepRow:
    step_id: str
    conversation_id: str
    time: datetime
    service: str
    model: str
    prompt_version: str
    agent: str
    tools: tuple[str, ...]
    request: str  # the message that opened its turn
    last_message: str  # the one just before the step, unless that is the request
    reply: str  # what it said and called
    results: str  # of its calls, a line for each
    verdict: Verdict | None
    source: LabelSource | None  # of the verdict, which is never the model's
    classes: tuple[str, ...]  # the verdict's, or else the one that the labeller suspects
    p_error: float | None
    cluster_id: str | None
    evidence: str | None


@dataclass(frozen=True, slots=True)
class StepPage:
    rows: list[StepRow]
    total: int | None  # unknown for a search
    cursor: str | None  # asks for the next page
    searched_back_to: datetime | None  # set if a search stopped with older steps unread and its page not full


def steps(
    view: View, scope: Scope | None = None, text: str = "", cursor: str | None = None, limit: int = 50
) -> StepPage:
    """The view's steps, or with a scope its faults. `text` is a phrase, or the id of a step, conversation or row."""
    if len(text := text.strip()) > LONGEST_SEARCH:
        raise FlywheelError(f"A search can have up to {LONGEST_SEARCH} characters. Search for a part of it.")
    faults, before = scope.of(view.faults) if scope else None, _place(cursor)
    total, last_read = None, None
    with view.reading() as connection:
        if text:
            found, last_read = _search(view, faults, connection, text, before, limit)
        else:
            found = _newest(view, faults, connection, before, limit + 1)
            total = listing.count_faults(connection, faults) if faults else view.size
        rows = _rows(view, connection, found[:limit]) if len(found) else []
    last = _place_of(found, limit - 1) if len(found) > limit else last_read
    return StepPage(
        rows,
        total,
        last and f"{last.time}_{last.arrival}",
        time_at(last.time) if last and len(found) <= limit else None,
    )


def all_steps(view: View, scope: Scope | None = None, text: str = "") -> Iterator[StepRow]:
    """Every page in turn. The store is free between them."""
    cursor = None
    while True:
        page = steps(view, scope, text, cursor, _ROWS_PER_READ)
        yield from page.rows
        if not (cursor := page.cursor):
            return


def _place(cursor: str | None) -> Place | None:
    if not cursor:
        return None
    if not (match := re.fullmatch(r"(-?[0-9]{1,18})_([0-9]{1,18})", cursor)):
        raise FlywheelError("The address names no page of steps. Start again from the first page.")
    return Place(int(match[1]), int(match[2]))


def _place_of(steps: pyarrow.Table, row: int) -> Place:
    return Place(steps["time"][row].as_py(), steps["arrival"][row].as_py())


def _newest(view: View, faults: Faults | None, connection: Connection, before: Place | None, count: int) -> Any:
    if faults:
        return listing.newest_faults(connection, faults, before, count)
    return listing.newest_steps(connection, view.selection, before, count)


def _search(
    view: View, faults: Faults | None, connection: Connection, text: str, before: Place | None, limit: int
) -> tuple[pyarrow.Table, Place | None]:
    """The steps that match, and the last that was read if older ones were not."""
    named = listing.named_steps(connection, faults or view.selection, text, before, limit + 1)
    found, last = named[:0], before
    for most_steps, blocks in search.REACHES:
        older = _newest(view, faults, connection, last, most_steps + 1)
        read = 0
        if len(older):
            contents = np.column_stack([listing.requests_of(connection, older), older["output"]])
            places, read = search.search(connection, text, contents[:most_steps], blocks)
            found = pyarrow.concat_tables([found, older.take(places)])
        last = _place_of(older, read - 1) if read < len(older) else None
        if len(found) > limit or not last:
            break
    if len(named) and not len(found):
        return named, None
    # A row's id may be as plain as "7", so its steps are added to the matches and do not replace them.
    named = named.filter(compute.invert(compute.is_in(named["step_id"], found["step_id"])))
    if last:  # older ones are for the next page
        named = named[: sum(_place_of(named, row) >= last for row in range(len(named)))]
    return pyarrow.concat_tables([found, named]).sort_by([("time", "descending"), ("arrival", "descending")]), last


def _rows(view: View, connection: Connection, shown: pyarrow.Table) -> list[StepRow]:
    around, notes = listing.steps_around(connection, shown)
    steps = around.append_column("request", listing.requests_of(connection, around)).to_pylist()
    open_turns: dict[str, int] = {}
    for step in steps:
        # A turn goes on for as long as its steps make calls.
        step["opening"] = open_turns.pop(step["conversation_id"], step["request"])
        if step["tool_names"]:
            open_turns[step["conversation_id"]] = step["opening"]
    by_id = {step["step_id"]: step for step in steps}
    steps = [by_id[step_id] for step_id in shown["step_id"].to_pylist()]
    contents = [[step["request"], step["opening"], step["output"]] for step in steps]
    bodies = search.bodies(connection, np.ravel(contents))
    texts = (_texts(*(json.loads(bodies.get(number, "{}")) for number in numbers)) for numbers in contents)
    return [_row(view, step, notes[step["step_id"]], text) for step, text in zip(steps, texts, strict=True)]


def _texts(latest: Json, opening: Json, output: Json) -> dict[str, Any]:
    """Whole, and with all that a search reads, so that a page can show where it matched."""
    request, calls = latest if latest.get("role") == "user" else opening, output.get("calls", ())
    last_message = ": ".join(filter(None, [as_name(latest.get("name")), text_of(latest)]))
    return {
        "request": text_of(request),
        "last_message": "" if latest == request else last_message,
        "reply": " ".join(filter(None, [output.get("text"), *(f"{c['name']}({c['arguments']})" for c in calls)])),
        "results": "\n".join(call["result"]["content"] for call in calls if call.get("result")),
    }


def _row(view: View, step: dict[str, Any], note: dict[str, Any], texts: dict[str, Any]) -> StepRow:
    classes = note["classes"] if note["verdict"] else filter(None, [note["error_class"]])
    return StepRow(
        **{name: step[name] for name in ("step_id", "conversation_id", *DIMENSIONS)},
        **{name: note[name] for name in ("verdict", "source", "p_error", "cluster_id")},
        **texts,
        time=time_at(step["time"]),
        tools=tuple(step["tool_names"]),
        classes=tuple(map(view.taxonomy.current_name, classes)),
        evidence=next((finding["evidence"] for finding in json.loads(note["findings"] or "[]")), None),
    )
