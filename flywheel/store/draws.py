"""Recording draws, and reading steps, labels and draws as the arrays that the statistics work on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute

from flywheel.core.clock import now
from flywheel.statistics.design import Hints
from flywheel.statistics.population import Draw, Integers, Mask, Outcome, Population
from flywheel.store.database import Connection, column, dict_rows, given, insert_rows, scalar, to_column
from flywheel.store.summaries import ANSWERS, IS_INCOMPLETE

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

STEP_COLUMNS = f"""
    step_id, hash(conversation_id) AS conversation, epoch_us(time) AS time, epoch_us(stored_at) AS stored_at,
    1 / probability AS weight, coalesce(1 / conversation_probability, 0) AS conversation_weight,
    len(tool_names) > 0 AS made_call, {IS_INCOMPLETE} AS is_incomplete, has_wrong_clock"""

# What the statistics make of a row of ANSWERS. $excused names the classes that are not the model's fault.
OUTCOME_COLUMNS = f"""
    source = 'person' AS is_reviewed,
    verdict = 'error' AND len(classes) > 0 AND list_has_all($excused, classes) AS is_excused,
    CASE
        WHEN verdict = 'cannot_tell' THEN {Outcome.CANNOT_TELL}
        WHEN verdict = 'ok' OR is_excused THEN {Outcome.OK}
        WHEN verdict = 'error' THEN {Outcome.FAULT}
    END AS outcome"""
_WITHOUT_ANSWER = {
    "outcome": Outcome.NONE.value,
    "by_rule": False,
    "first_label": 0,
    "draw_id": 0,
    "is_reviewed": False,
    "is_excused": False,
}
ANSWER_COLUMNS = (*_WITHOUT_ANSWER, "classes")

# Picks from outside the window come too: they tell how much of each draw was answered.
_STEPS = f"""
WITH answers AS MATERIALIZED (SELECT *, {OUTCOME_COLUMNS} FROM ({ANSWERS})),
taken AS MATERIALIZED (
    SELECT
        rowid AS row, {STEP_COLUMNS}, has_tool_error, time BETWEEN $since AND $until AS in_window,
        tool_names, model, prompt_version, agent
    FROM steps WHERE time BETWEEN $since AND $until OR step_id IN (SELECT step_id FROM picks)
)
SELECT taken.* EXCLUDE (tool_names, model, prompt_version, agent), {", ".join(_WITHOUT_ANSWER)}, {{columns}}
FROM taken LEFT JOIN answers USING (step_id) {{joins}}
"""

SUSPECT_LIFT = 2  # over the average p_error
# Suspects are near-duplicates if their last message, tools and evidence differ only in case, digits and punctuation.
_HINT_JOINS = rf"""
LEFT JOIN (
    SELECT step_id, p_error, cluster_id, CASE
        WHEN request IS NOT NULL AND p_error > {SUSPECT_LIFT} * (SELECT avg(p_error) FROM prelabels)
        THEN hash(request, regexp_replace(lower(findings), '[^\pL]+', '', 'g'))
    END AS likeness
    FROM prelabels SEMI JOIN taken USING (step_id)
) USING (step_id)
"""
_HINT_COLUMNS = "p_error, cluster_id, tool_names[1] AS tool, likeness"
_DRAW_COLUMNS = ("audit_level", "unit", "steps_per_unit", "prediction_gap")
_GROUP_COLUMNS = "tool_names, model, prompt_version, agent, classes"


@dataclass(frozen=True, slots=True)
class Window:
    since: datetime
    until: datetime
    is_latest: bool = False  # it ends at the newest step whose clock is right, and takes in any that were stored later

    @classmethod
    def ending(cls, until: datetime, days: int, *, is_latest: bool = False) -> "Window":
        return cls(until - timedelta(days=days, microseconds=-1), until, is_latest)

    @property
    def last_time(self) -> datetime:
        return datetime.max.replace(tzinfo=UTC) if self.is_latest else self.until


@dataclass(frozen=True, slots=True)
class History:
    """The draws, as they are stored."""

    draws: list[dict[str, Any]]
    picks: pyarrow.Table
    last_label: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """The store at one moment."""

    window: Window
    population: Population
    draws: list[Draw]
    in_window: Mask
    incomplete_steps: int
    last_label: int
    steps_outside: int = 0  # this and the next count all stored steps
    wrong_clocks: int = 0
    table: pyarrow.Table  # a row for each step of the population

    def column(self, name: str) -> Any:
        return self.table[name].to_numpy()

    def hints(self) -> Hints:
        return Hints(
            p_error=self.column("p_error"),
            cluster=codes_of(self.table["cluster_id"])[0],
            tool=codes_of(self.table["tool"])[0],
            duplicate=codes_of(self.table["likeness"])[0],
        )


def codes_of(column: pyarrow.ChunkedArray) -> tuple[Integers, list[Any]]:
    """A code for each value, and the value of each code. Null is 0."""
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.indices.fill_null(-1).to_numpy().astype(np.int64) + 1, [None, *encoded.dictionary.to_pylist()]


def microseconds(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(microseconds=1)


def time_at(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(microseconds))


def window_of(connection: Connection, days: int, until: datetime | None = None) -> Window:
    """The days up to `until`, or up to the newest step whose clock is right."""
    if until:
        return Window.ending(until, days)
    query = "SELECT coalesce(epoch_us(max(time) FILTER (NOT has_wrong_clock)), epoch_us(max(time)), 0) FROM steps"
    return Window.ending(time_at(scalar(connection, query)), days, is_latest=True)


def read_snapshot(connection: Connection, window: Window, excused: Sequence[str], *, hints: bool = False) -> Snapshot:
    """`excused` names the classes that are not the model's fault. The table has the hints, or else the breakdowns."""
    query = _STEPS.format(columns=_HINT_COLUMNS if hints else _GROUP_COLUMNS, joins=_HINT_JOINS if hints else "")
    parameters = {"since": to_column(window.since), "until": to_column(window.last_time), "excused": list(excused)}
    table = connection.sql(query, params=parameters).to_arrow_table()
    [(stored, wrong_clocks)] = connection.sql(
        "SELECT count(*), count(*) FILTER (has_wrong_clock) FROM steps"
    ).fetchall()
    outside = stored - int(table["in_window"].to_numpy().sum())
    return replace(
        snapshot_of(table, window, read_history(connection)), steps_outside=outside, wrong_clocks=wrong_clocks
    )


def read_history(connection: Connection) -> History:
    return History(
        dict_rows(connection, "FROM draws ORDER BY draw_id"),
        connection.sql("FROM picks ORDER BY draw_id, position").to_arrow_table(),
        scalar(connection, "SELECT coalesce(max(number), 0) FROM labels"),
    )


def snapshot_of(table: pyarrow.Table, window: Window, history: History) -> Snapshot:
    """`table` has STEP_COLUMNS and ANSWER_COLUMNS, `in_window`, and `row`, which grows in the order of arrival."""
    for name, default in _WITHOUT_ANSWER.items():
        table = table.set_column(table.column_names.index(name), name, table[name].fill_null(default))
    incomplete = table["is_incomplete"].to_numpy()
    incomplete_steps = int((incomplete & table["in_window"].to_numpy()).sum())
    # Ids are keyed, so only the order of arrival makes one seed give the same draw from the same input anywhere.
    order = np.argsort(table["row"].to_numpy())
    order = order[~incomplete[order]]
    conversation = pyarrow.array(table["conversation"].to_numpy()[order]).dictionary_encode().indices.to_numpy()
    together = np.argsort(conversation, kind="stable")
    table = table.take(order[together])

    last_labels = [row["last_label"] for row in history.draws]
    population = Population(
        **{name: table[name].to_numpy() for name in ("weight", "made_call", "time", "stored_at", "outcome", "by_rule")},
        conversation=conversation[together],
        draws_before_label=np.searchsorted(last_labels, table["first_label"].to_numpy()),
    )
    return Snapshot(
        window=window,
        population=population,
        draws=_draws(history, table),
        in_window=table["in_window"].to_numpy(),
        incomplete_steps=incomplete_steps,
        last_label=history.last_label,
        table=table,
    )


def _draws(history: History, table: pyarrow.Table) -> list[Draw]:
    stored, picked = history.draws, np.flatnonzero(table["draw_id"].to_numpy())
    found = pyarrow.compute.index_in(history.picks["step_id"], table["step_id"].take(picked))
    picks = history.picks.filter(found.is_valid())
    columns = {name: picks[name].to_numpy() for name in ("probability", "audit_probability", "is_audit", "p_error")}
    columns["steps"] = picked[found.drop_null().to_numpy()]
    ends = np.searchsorted(picks["draw_id"].to_numpy(), [0, *(row["draw_id"] for row in stored)], side="right")
    return [
        Draw(
            **{name: row[name] for name in _DRAW_COLUMNS},
            since=microseconds(row["since"].replace(tzinfo=UTC)),
            stored_by=microseconds(row["stored_by"].replace(tzinfo=UTC)),
            **{name: values[start:end] for name, values in columns.items()},
        )
        for row, start, end in zip(stored, ends, ends[1:], strict=False)
    ]


def record_draw(connection: Connection, snapshot: Snapshot, draw: Draw, budget: int) -> list[dict[str, Any]]:
    """Store the draw and return its picks in order, without any step that was erased since the snapshot."""
    draw_id = len(snapshot.draws) + 1
    row = {
        "draw_id": draw_id,
        "created_at": to_column(now()),
        "budget": budget,
        **{name: getattr(draw, name) for name in _DRAW_COLUMNS},
        "since": to_column(time_at(draw.since)),
        "stored_by": to_column(time_at(draw.stored_by)),
        "last_label": snapshot.last_label,
    }
    insert_rows(connection, "draws", [row])
    columns = {name: getattr(draw, name).tolist() for name in ("probability", "audit_probability", "is_audit")}
    with given(
        connection,
        "chosen",
        position=range(len(draw.steps)),
        step_id=snapshot.table["step_id"].take(draw.steps).to_pylist(),
        p_error=[None if np.isnan(p_error) else p_error for p_error in draw.p_error],
        **columns,
    ):
        connection.execute(
            f"INSERT INTO picks BY NAME SELECT {draw_id} AS draw_id, * FROM chosen SEMI JOIN steps USING (step_id) "
            "ORDER BY position"
        )
    return dict_rows(
        connection,
        "SELECT step_id, source_id, picks.probability, is_audit, conversation_id "
        f"FROM picks JOIN steps USING (step_id) WHERE draw_id = {draw_id} ORDER BY picks.position",
    )


def audited_among(connection: Connection, step_ids: Collection[str]) -> set[str]:
    with given(connection, "wanted", step_id=list(step_ids)):
        return set(column(connection, "SELECT step_id FROM picks WHERE is_audit AND step_id IN (FROM wanted)"))


def is_draw_due(connection: Connection, since: datetime) -> bool:
    """Whether there are pre-labels to draw by, and no draw after `since`."""
    query = "SELECT EXISTS (FROM prelabels) AND NOT EXISTS (FROM draws WHERE created_at > ?)"
    return bool(scalar(connection, query, [to_column(since)]))


def unanswered_records(connection: Connection, since: datetime) -> int:
    """Of the draws after `since`, the steps and the whole conversations that nobody has begun to answer."""
    query = """SELECT count(*) FROM (
                   SELECT 1 FROM picks JOIN draws USING (draw_id) JOIN steps USING (step_id) WHERE created_at > ?
                   GROUP BY draw_id, if(unit = 'conversations', conversation_id, step_id)
                   HAVING NOT bool_or(step_id IN (SELECT step_id FROM labels WHERE source = 'person')))"""
    return int(scalar(connection, query, [to_column(since)]))
