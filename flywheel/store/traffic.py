"""Reading the summaries: how much traffic there is, and its steps in the few kinds that the statistics tell apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from typing import Any

import pyarrow

from flywheel.store.database import Connection, Store, column, dict_rows, scalar
from flywheel.store.draws import OUTCOME_COLUMNS, History, Window, microseconds, time_at
from flywheel.store.parts import Selection, select
from flywheel.store.summaries import DIMENSIONS, NONE, is_behind, update_summaries


@dataclass(frozen=True, slots=True)
class Extent:
    """Of all stored steps."""

    steps: int
    wrong_clocks: int
    span: Window  # up to the newest step whose clock is right


@dataclass(frozen=True, slots=True)
class Totals:
    """Of the selected steps. The last four are of their window, whatever the names."""

    steps: int
    incomplete: int
    prelabelled: int
    tool_errors: int
    tool_error_rate: float | None
    heaviest: float  # the greatest weight of a step that was recorded whole
    in_window: int
    first_day: int
    last_day: int
    stored: tuple[int, int]  # when the first and the last were stored


def current_extent(store: Store) -> Extent:
    """Writers keep the summaries current, so this writes only after an upgrade or another program's change."""
    with store.reading() as connection:
        if not is_behind(connection):
            return _read_extent(connection)
    with store.writing() as connection:
        update_summaries(connection)
        return _read_extent(connection)


def _read_extent(connection: Connection) -> Extent:
    [(steps, wrong_clocks, first, last)] = connection.execute(
        """SELECT
               coalesce(sum(steps), 0), coalesce(sum(steps * has_wrong_clock::INTEGER), 0),
               coalesce(min(first_time), 0), coalesce(max(if(has_wrong_clock, NULL, last_time)), max(last_time), 0)
           FROM traffic_summary"""
    ).fetchall()
    return Extent(steps, wrong_clocks, Window(time_at(first), time_at(last)))


def read_totals(connection: Connection, selection: Selection) -> Totals:
    query = f"""
        FROM (
            SELECT
                coalesce(sum(steps), 0)::BIGINT AS steps,
                coalesce(sum(steps - calls - replies), 0)::BIGINT AS incomplete,
                coalesce(sum(prelabelled), 0)::BIGINT AS prelabelled,
                coalesce(sum(tool_errors), 0)::BIGINT AS tool_errors,
                sum(weight * tool_errors) / nullif(sum(weight * calls), 0) AS tool_error_rate,
                coalesce(max(if(calls + replies > 0, weight, NULL)), 1) AS heaviest
            FROM {selection.parts()}
        ), (
            SELECT
                coalesce(sum(steps), 0)::BIGINT AS in_window,
                coalesce(min(day), 0) AS first_day, coalesce(max(day), -1) AS last_day,
                coalesce(min(first_stored), 0) AS first_stored, coalesce(max(last_stored), 0) AS last_stored
            FROM {Selection(selection.window, {}, selection.recut).parts()}
        )"""
    [row] = selection.ask(connection, query).to_pylist()
    stored = row.pop("first_stored"), row.pop("last_stored")
    return Totals(**row, stored=stored)


def read_choices(connection: Connection) -> dict[str, list[str]]:
    """Each filter's names among all stored steps, the busiest first."""
    sources = [*((name, "names") for name in DIMENSIONS), ("tool", "tool_summary")]
    each = (
        f"SELECT '{name}' AS filter, {name} AS name, sum(steps) AS steps FROM {table} GROUP BY 2"
        for name, table in sources
    )
    query = f"""WITH names AS (SELECT {", ".join(DIMENSIONS)}, sum(steps) AS steps FROM traffic_summary GROUP BY ALL)
                FROM ({" UNION ALL ".join(each)}) ORDER BY steps DESC, name"""
    choices: dict[str, list[str]] = {name: [] for name, _ in sources}
    for dimension, name, _ in connection.execute(query).fetchall():
        choices[dimension].append(name)
    return choices


def share_since(connection: Connection, span: Window, time: int) -> float:
    """Of all the traffic."""
    selection = select(connection, replace(span, is_latest=True), {}, [time])
    query = (
        f"SELECT sum(weight * steps * (first_time >= {time})::INTEGER) / sum(weight * steps) FROM {selection.parts()}"
    )
    return float(selection.ask(connection, query)[0][0].as_py())


def steps_by_day(connection: Connection, selection: Selection) -> list[tuple[int, int]]:
    """The newest day first."""
    query = f"SELECT day, sum(steps)::BIGINT FROM {selection.parts()} GROUP BY 1 ORDER BY 1 DESC"
    return list(zip(*(part.to_pylist() for part in selection.ask(connection, query).columns), strict=True))


def read_draws(connection: Connection, selection: Selection, stored: tuple[int, int]) -> History:
    """The draws that bear on the steps of this window, which were stored between these two times.

    Those that bear only on the chances of the others' picks come without picks of their own.
    """
    first, last = stored
    query = f"""
        SELECT draw_id FROM draws
        WHERE epoch_us(stored_by) >= {first} AND (epoch_us(since) <= {selection.until} OR epoch_us(stored_by) < {last})
        UNION SELECT draw_id FROM marked_steps
        WHERE draw_id NOT NULL AND time BETWEEN {selection.since} AND {selection.until}"""
    own = _is_of(column(connection, query))
    query = f"""
        FROM draws WHERE {own} OR draw_id < (SELECT max(draw_id) FROM draws WHERE {own})
        AND epoch_us(stored_by) >= (SELECT min(stored_at) FROM marked_steps WHERE {own}) ORDER BY draw_id"""
    picks = connection.sql(f"FROM picks WHERE {own} ORDER BY draw_id, position").to_arrow_table()
    return History(
        dict_rows(connection, query), picks, scalar(connection, "SELECT coalesce(max(number), 0) FROM labels")
    )


def read_answers(connection: Connection, selection: Selection, history: History, excused: Sequence[str]) -> Any:
    """The window's answered steps and all picks of these draws, which tell how much of each draw was answered."""
    is_picked = _is_of(history.picks["draw_id"].unique().to_pylist())
    query = f"""
        SELECT
            step, step_id, arrival AS row, conversation, time, stored_at, weight, made_call, is_incomplete,
            false AS in_window, classes, by_rule, first_label, draw_id, {OUTCOME_COLUMNS}
        FROM marked_steps
        WHERE has_answer AND (time BETWEEN {selection.since} AND {selection.until} OR {is_picked})"""
    return selection.ask(connection, query, excused=list(excused))


def read_cells(
    connection: Connection, selection: Selection, history: History, by: str, among: pyarrow.Table | None = None
) -> pyarrow.Table:
    """The selected parts under each `name` of a dimension, "tool" or "day". Conversations that are alike share a row.

    `among` keeps only parts that have the `conversation` and `name` of one of its rows.
    """
    parts = selection.parts_by_tool() if by == "tool" else selection.parts()
    conditions = ["calls + replies > 0"]
    if by == "tool":
        conditions.append(f"tool != '{NONE}'")
    since, stored_by = (
        sorted({microseconds(draw[name].replace(tzinfo=UTC)) for draw in history.draws})
        for name in ("since", "stored_by")
    )
    rounds = _rank("last_stored", [time + 1 for time in stored_by])
    confined = "" if among is None else f"SEMI JOIN among a ON a.conversation = p.conversation AND a.name = p.{by}"
    query = f"""
        SELECT
            {by} AS name, answered_step, if(is_only_part, NULL, conversation) AS conversation, weight,
            conversation_weight, calls, replies,
            {_rank("first_time", since)} * {len(stored_by) + 1} + {rounds} AS cohort,
            count(*) AS copies, max(first_time) AS time, max(last_stored) AS stored_at
        FROM {parts} p {confined} WHERE {" AND ".join(conditions)} GROUP BY ALL"""
    return selection.ask(connection, query, among=among)


def _is_of(draw_ids: Sequence[int]) -> str:
    return f"draw_id IN ({', '.join(map(str, draw_ids))})" if draw_ids else "false"


def _rank(time: str, bounds: Sequence[int], before: int = 0) -> str:
    """How many of the ascending bounds the time has reached, by binary search, for which SQL has no function."""
    if not bounds:
        return str(before)
    middle = len(bounds) // 2
    below, above = _rank(time, bounds[:middle], before), _rank(time, bounds[middle + 1 :], before + middle + 1)
    return f"CASE WHEN {time} < {bounds[middle]} THEN {below} ELSE {above} END"
