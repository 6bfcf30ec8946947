"""Lists of steps, newest first."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import Json, as_name
from flywheel.core.messages import text_of
from flywheel.insights.columns import array
from flywheel.insights.filters import Scope
from flywheel.insights.view import View
from flywheel.records import LabelSource, Verdict
from flywheel.statistics.population import Integers
from flywheel.store import search
from flywheel.store.bulk_reads import DIMENSIONS, NONE, key_of
from flywheel.store.database import Connection
from flywheel.store.draws import time_at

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
    index = view.index
    listed = view.steps if scope is None else index.faults.step[index.faults.within(scope, view.fault_rows)]
    older = listed[: np.searchsorted(listed, _place(view, cursor))][::-1]
    if not len(older):
        return StepPage([], None if text else len(listed), None, None)
    with view.workspace.store.reading() as connection:
        found, read = _search(view, connection, text, older, limit) if text else (older, len(older))
        shown = found[:limit]
        requests, outputs = _contents(view, shown)
        contents = requests, _contents(view, _first_of_turn(view, shown))[0], outputs
        bodies = search.bodies(connection, np.concatenate(contents)) if len(shown) else {}
    latest, opening, replies = ([json.loads(bodies.get(number, "{}")) for number in ids] for ids in contents)
    rows = _rows(view, shown, map(_texts, latest, opening, replies))
    last = shown[-1] if len(found) > limit else older[read - 1] if read < len(older) else None
    return StepPage(
        rows,
        None if text else len(listed),
        None if last is None else f"{index.time[last]}_{index.tables.steps['row'][last]}",
        time_at(index.time[last]) if last is not None and len(found) <= limit else None,
    )


def all_steps(view: View, scope: Scope | None = None, text: str = "") -> Iterator[StepRow]:
    """Every page in turn. The store is free between them."""
    cursor = None
    while True:
        page = steps(view, scope, text, cursor, _ROWS_PER_READ)
        yield from page.rows
        if not (cursor := page.cursor):
            return


def _place(view: View, cursor: str | None) -> int:
    """A cursor names a step by its time and arrival, so that it holds while other steps come and go."""
    if not cursor:
        return view.stored
    if not (match := re.fullmatch(r"(-?[0-9]{1,18})_([0-9]{1,18})", cursor)):
        raise FlywheelError("The address names no page of steps. Start again from the first page.")
    start, end = np.searchsorted(view.index.time, [int(match[1]), int(match[1]) + 1])
    return int(start + np.searchsorted(array(view.index.tables.steps["row"])[start:end], int(match[2])))


def _search(view: View, connection: Connection, text: str, steps: Integers, limit: int) -> tuple[Integers, int]:
    """The steps that match, and how many were read. A common word fills the page from the newest few."""
    table, key = view.index.tables.steps, key_of(connection, text)
    is_named = np.logical_or.reduce([array(table[name]) == key for name in ("key", "conversation", "source_key")])
    named = steps[is_named[steps]] if is_named.any() else steps[:0]
    # A row's id may be as plain as "7", so its steps are added to the matches and do not replace them.
    contents = np.column_stack(_contents(view, steps[: search.STEPS_PER_SEARCH]))
    for blocks in search.BLOCKS_AT_FIRST, search.BLOCKS_PER_SEARCH:
        places, read = search.search(connection, text, contents, view.index.tables.repeated, blocks)
        if len(places) > limit or read == len(steps):
            break
    found = steps[places]
    return (np.union1d(found, named)[::-1], read) if len(found) or not len(named) else (named, len(steps))


def _contents(view: View, steps: Integers) -> tuple[Integers, Integers]:
    table = view.index.tables.steps
    return array(table["request"])[steps], array(table["output"])[steps]


def _first_of_turn(view: View, steps: Integers) -> Integers:
    """A turn goes on for as long as its steps make calls."""
    index = view.index
    is_wanted = np.zeros(index.conversations, bool)
    is_wanted[index.conversation[steps]] = True
    first: dict[int, int] = {}
    open_turns: dict[int, int] = {}
    for step in np.flatnonzero(is_wanted.take(index.conversation)).tolist():
        first[step] = open_turns.pop(index.conversation[step], step)
        if index.made_call[step]:
            open_turns[index.conversation[step]] = first[step]
    return np.array([first[step] for step in steps], np.int64)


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


def _rows(view: View, steps: Integers, texts: Iterable[dict[str, Any]]) -> list[StepRow]:
    index = view.index
    ids = index.tables.steps.select(["step_id", "conversation_id"]).take(steps).to_pylist()
    answers = index.answers(steps).select(["verdict", "source", "classes"]).to_pylist()
    notes = index.notes(steps).select(["error_class", "cluster_id", "findings"]).to_pylist()
    rows = []
    for step, names, answer, note, text in zip(steps, ids, answers, notes, texts, strict=True):
        classes = answer["classes"] if answer["verdict"] else filter(None, [note["error_class"]])
        rows.append(
            StepRow(
                **names,
                **text,
                **{name: index.names[name].of(step)[0] for name in DIMENSIONS},
                time=time_at(index.time[step]),
                tools=tuple(name for name in index.names["tool"].of(step) if name != NONE),
                verdict=answer["verdict"],
                source=answer["source"],
                classes=tuple(map(view.taxonomy.current_name, classes)),
                p_error=None if np.isnan(index.p_error[step]) else float(index.p_error[step]),
                cluster_id=note["cluster_id"],
                evidence=next((finding["evidence"] for finding in json.loads(note["findings"] or "[]")), None),
            )
        )
    return rows
