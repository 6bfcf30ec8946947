"""Which traffic a question is about, as SQL over the summaries."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow

from flywheel.store.database import Connection, rows_for
from flywheel.store.draws import Window, microseconds
from flywheel.store.summaries import DIMENSIONS, PARTS, facts, steps_of

# A number that orders parts by their first step.
PLACE = f"first_time::HUGEINT * {2**63} + arrival"

_MOST_RANGES = 8
_STORED_ANSWERS = "SELECT step_id, has_answer FROM marked_steps WHERE has_answer"


@dataclass(frozen=True, slots=True)
class Selection:
    """The steps in a window that have some names, such as {"model": "large", "tool": "refund"}."""

    window: Window
    names: Mapping[str, str] = field(default_factory=dict)
    # By table: rows to read in place of the stored ones, for conversations that the window or another time cuts.
    recut: Mapping[str, pyarrow.Table] = field(default_factory=dict)

    @property
    def since(self) -> int:
        return microseconds(self.window.since)

    @property
    def until(self) -> int:
        return microseconds(self.window.last_time)

    def has_names(self) -> str:
        """The condition on a row's service, model, prompt version and agent."""
        return " AND ".join(["true", *(f"{name} = ${name}" for name in DIMENSIONS if name in self.names)])

    def holds_step(self) -> str:
        """The condition on a row of marked_steps."""
        tool = "list_contains(tools, $tool)" if "tool" in self.names else "true"
        return f"time BETWEEN {self.since} AND {self.until} AND {self.has_names()} AND {tool}"

    def parts(self) -> str:
        """A table of the selected parts of conversations, in which each step is once."""
        if "tool" in self.names:
            return self._rows("tool_summary", "tool = $tool")
        return self._rows("traffic_summary", "true")

    def parts_by_tool(self) -> str:
        """The same, with each step once under each `tool` that it called."""
        if "tool" in self.names:
            return f"(SELECT * REPLACE (unnest(list_append(other_tools, tool)) AS tool) FROM {self.parts()})"
        return self._rows("tool_summary", "true")

    def _rows(self, table: str, condition: str) -> str:
        condition += f" AND first_time BETWEEN {self.since} AND {self.until} AND {self.has_names()}"
        if not self.recut:
            return f"(FROM {table} WHERE {condition})"
        return f"""(
            FROM {table} ANTI JOIN recut_traffic_summary USING (conversation) WHERE {condition}
            UNION ALL BY NAME FROM recut_{table} WHERE {condition})"""

    def ask(self, connection: Connection, query: str, **values: Any) -> pyarrow.Table:
        """Run a query that uses the pieces above. It may read a value as $name, or an Arrow table by its name."""
        for table, rows in self.recut.items():
            if f"recut_{table}" in query:
                connection.register(f"recut_{table}", rows)
        for name, value in values.items():
            if isinstance(value, pyarrow.Table):
                connection.register(name, value)
        known = {**self.names, **values}
        parameters = {name: known[name] for name in re.findall(r"\$([a-z_]+)", query)}
        return connection.sql(query, params=parameters).to_arrow_table()


def select(connection: Connection, window: Window, names: Mapping[str, str], times: Sequence[int] = ()) -> Selection:
    """Its parts lie wholly inside or outside the window, and wholly before each of `times` or not at all."""
    whole = Selection(window, {name: value.encode(errors="replace").decode() for name, value in names.items()})
    cuts = [whole.since, whole.until + 1, *times]
    is_cut = " OR ".join(f"(first_time < {cut} AND {cut} <= last_time)" for cut in cuts)
    found = connection.sql(f"SELECT DISTINCT conversation_id FROM traffic_summary WHERE {is_cut}").to_arrow_table()
    if not len(found):
        return whole
    places = places_of(connection, found[0].to_pylist())
    steps = steps_of("FROM cut_conversations", places.time_range)
    query = f"WITH cut_steps AS ({steps}) {facts('cut_steps', places.prelabel_range, _STORED_ANSWERS, cuts)}"
    rows = whole.ask(connection, query, cut_conversations=found)
    recut = {table: whole.ask(connection, query, facts=rows) for table, query in PARTS.items()}
    return Selection(window, whole.names, recut)


class Places(NamedTuple):
    """Conditions that some conversations' steps and pre-labels meet, and that let a query skip most others."""

    time_range: str
    prelabel_range: str


def places_of(connection: Connection, conversation_ids: Collection[str]) -> Places:
    query = """SELECT first_time, last_time, first_change, last_change
               FROM traffic_summary WHERE conversation IN (SELECT md5_number_lower(id) FROM wanted)"""
    rows = rows_for(connection, query, id=conversation_ids)
    times, changes = (_few_ranges(row[pair] for row in rows if None not in row[pair]) for pair in np.s_[:2, 2:])
    return Places(
        _any(time_range(*each) for each in times), _any(f"change BETWEEN {low} AND {high}" for low, high in changes)
    )


def _few_ranges(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Ranges that cover these, and leave out their widest gaps."""
    if not (ordered := sorted(ranges)):
        return []
    starts, ends = np.array(ordered).T
    ends = np.maximum.accumulate(ends)
    gaps = np.sort(np.argsort(ends[:-1] - starts[1:])[: _MOST_RANGES - 1])
    return list(zip(starts[[0, *gaps + 1]].tolist(), ends[[*gaps, -1]].tolist(), strict=True))


def _any(conditions: Iterable[str]) -> str:
    return f"({' OR '.join(conditions) or 'false'})"


def time_range(since: int, until: int) -> str:
    return f"steps.time BETWEEN make_timestamp({since}) AND make_timestamp({until})"
