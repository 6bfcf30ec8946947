"""Lists of steps, newest first, read from no more of the store than the summaries point to."""

from typing import Any, NamedTuple

import pyarrow

from flywheel.store.database import Connection, scalar
from flywheel.store.faults import Faults
from flywheel.store.parts import Selection, places_of, time_range
from flywheel.store.summaries import DIMENSIONS, STEP_NAMES
from flywheel.store.traffic import steps_by_day

_DAY = 86_400_000_000
_COLUMNS = "step_id, conversation_id, time, arrival, thread, message_count, output"
_STEPS = f"""(
    SELECT
        step_id, conversation_id, source_id, epoch_us(time) AS time, (revision << 32) + rowid AS arrival, thread,
        message_count, output, tool_names, {STEP_NAMES}
    FROM steps WHERE {{}})"""


class Place(NamedTuple):
    """Names a step by its time and arrival, so that it holds while other steps come and go."""

    time: int
    arrival: int


def newest_steps(connection: Connection, selection: Selection, before: Place | None, count: int) -> pyarrow.Table:
    since, until = selection.since, min(selection.until, before.time if before else selection.until)
    older = 0
    for day, size in steps_by_day(connection, selection):
        older += size * (not before or day < before.time // _DAY)
        if older >= count:
            since = max(since, day * _DAY)
            break
    steps = _STEPS.format(time_range(since, until))
    query = f"SELECT {_COLUMNS} FROM {steps} WHERE {selection.holds_step()} {_newest(before, count)}"
    return selection.ask(connection, query)


def newest_faults(connection: Connection, faults: Faults, before: Place | None, count: int) -> pyarrow.Table:
    return faults.ask(connection, f"SELECT {_COLUMNS} FROM {faults.table()} WHERE true {_newest(before, count)}")


def count_faults(connection: Connection, faults: Faults) -> int:
    return int(faults.ask(connection, f"SELECT count(*) FROM {faults.table()}")[0][0].as_py())


def named_steps(connection: Connection, among: Selection | Faults, name: str, before: Place | None, count: int) -> Any:
    """Those with this id, or whose conversation or row has it."""
    selection = among.selection if isinstance(among, Faults) else among
    steps = _STEPS.format(f"{time_range(selection.since, selection.until)} AND {{}}")
    each = (f"FROM {steps.format(f'{column} = $id')}" for column in ("step_id", "conversation_id", "source_id"))
    named = f"({' UNION '.join(each)})"
    if isinstance(among, Faults):
        named = f"(FROM {among.table()} SEMI JOIN {named} USING (step_id))"
    query = f"SELECT {_COLUMNS} FROM {named} WHERE {selection.holds_step()} {_newest(before, count)}"
    return among.ask(connection, query, id=name.encode(errors="replace").decode())


def _newest(before: Place | None, count: int) -> str:
    is_older = f"AND (time < {before.time} OR time = {before.time} AND arrival < {before.arrival})" if before else ""
    return f"{is_older} ORDER BY time DESC, arrival DESC LIMIT {count}"


def requests_of(connection: Connection, steps: pyarrow.Table) -> pyarrow.ChunkedArray:
    """The content id of each step's last message, or 0."""
    connection.register("listed", steps.select(["thread", "message_count"]).append_column("n", [range(len(steps))]))
    own = "thread IN (SELECT thread FROM listed)"
    query = f"SELECT coalesce(min(rowid), 0), coalesce(max(rowid), 0) FROM threads WHERE {own}"
    [(first, last)] = connection.execute(query).fetchall()
    query = f"""
        SELECT coalesce(messages[message_count], 0) FROM listed LEFT JOIN (
            FROM threads WHERE rowid BETWEEN {first} AND {last} AND {own}
        ) USING (thread) ORDER BY n"""
    return connection.sql(query).to_arrow_table()[0]


def steps_around(connection: Connection, shown: pyarrow.Table) -> tuple[pyarrow.Table, dict[str, dict[str, Any]]]:
    """All steps of these steps' conversations, oldest first, and by its id what is said of each shown step."""
    places = places_of(connection, shown["conversation_id"].to_pylist())
    connection.register("shown", shown)
    steps = _STEPS.format(f"{places.time_range} AND conversation_id IN (SELECT conversation_id FROM shown)")
    query = f"SELECT {_COLUMNS}, tool_names, {', '.join(DIMENSIONS)} FROM {steps} ORDER BY time, arrival"
    said = f"""
        SELECT step_id, verdict, source, classes, p_error, error_class, cluster_id, findings FROM shown
        LEFT JOIN (
            SELECT step_id, verdict, source, classes FROM marked_steps
            WHERE has_answer AND time IN (SELECT time FROM shown)
        ) USING (step_id)
        LEFT JOIN (
            SELECT step_id, p_error, error_class, cluster_id, findings FROM prelabels
            WHERE {places.prelabel_range} AND step_id IN (SELECT step_id FROM shown)
        ) USING (step_id)"""
    notes = connection.sql(said).to_arrow_table().to_pylist()
    return connection.sql(query).to_arrow_table(), {note["step_id"]: note for note in notes}


def conversation_of(connection: Connection, step_id: str) -> str | None:
    return scalar(connection, "SELECT conversation_id FROM steps WHERE step_id = ?", [step_id])  # type: ignore[no-any-return]


def selected_among(connection: Connection, selection: Selection) -> pyarrow.ChunkedArray:
    """The ids of the selected steps."""
    steps = _STEPS.format(time_range(selection.since, selection.until))
    return selection.ask(connection, f"SELECT step_id FROM {steps} WHERE {selection.holds_step()}")[0]
