"""The steps of a trace, and when each ran."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from flywheel.store.database import Connection, rows_for


class TimedStep(NamedTuple):
    id: str
    start_ns: int
    end_ns: int
    tool_names: list[str]
    has_tool_error: bool


def steps_of_traces(connection: Connection, trace_ids: Collection[str]) -> dict[str, list[TimedStep]]:
    """By trace id, in order of time."""
    query = """SELECT trace_id, step_id, epoch_ns(time), epoch_ns(time) + (coalesce(duration_ms, 0) * 1e6)::BIGINT,
                      tool_names, has_tool_error
               FROM steps SEMI JOIN wanted USING (trace_id) ORDER BY time, position"""
    traces = defaultdict(list)
    for trace_id, *fields in rows_for(connection, query, trace_id=trace_ids):
        traces[trace_id].append(TimedStep(*fields))
    return traces
