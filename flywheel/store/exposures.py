"""Exposures, as in an A/B test: a row for each conversation and each model, prompt version or agent that served it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow

from flywheel.statistics.population import Floats, Integers, Mask
from flywheel.store.database import Connection
from flywheel.store.draws import microseconds
from flywheel.store.parts import PLACE, Selection
from flywheel.store.summaries import NONE

Versioned = Literal["prompt_version", "model", "agent"]
VERSIONED: tuple[Versioned, ...] = ("prompt_version", "model", "agent")

_DAY = 86_400_000_000


@dataclass(frozen=True, slots=True)
class Served:
    """What one version served in one service. A place orders exposures by their first step."""

    service: str
    name: str
    first_start: int  # this and the next ignore the selection
    last_start: int
    is_selected: bool  # it has a selected exposure, if only from before the window
    in_window: int  # selected exposures
    first_place: int | None  # of those
    last_place: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Exposures:
    """The selected ones of two versions, up to the window's end, in order of their first step."""

    is_new: Mask  # it is of the second version
    conversation: Integers
    start: Integers
    is_dated: Mask
    weight: Floats  # 0 unless the conversation was kept whole
    is_prelabelled: Mask
    flagged: Integers  # these two count only the selected agent's steps, if one is selected
    decisions: Integers
    was_retried: Mask
    handed_over: Mask


def _exposures(selection: Selection, dimension: Versioned, condition: str = "true") -> str:
    """Over all time. One is selected if it began by the window's end, and any step of it has the names."""
    # Another agent's faults in the same conversations are not this one's.
    is_own = "(agent = $agent)::INTEGER" if "agent" in selection.names else "1"
    has_names = f"first_time <= {selection.until} AND {selection.has_names()}"
    columns = {
        "start": ("min", "first_time"),
        "place": ("min", PLACE),
        "weight": ("min", "conversation_weight"),
        "is_prelabelled": ("bool_and", "prelabelled = steps"),
        "flagged": ("sum", f"flagged * {is_own}"),
        "decisions": ("sum", f"decisions * {is_own}"),
        "retried": ("max", "retried"),
        "has_names": ("bool_or", has_names),
    }
    keys, parts = f"conversation, service, {dimension} AS name", f"traffic_summary WHERE {condition}"
    # Most conversations have one part, and need no grouping.
    table = f"""(
        SELECT {keys}, is_dated, {", ".join(f"{value} AS {name}" for name, (_, value) in columns.items())}
        FROM {parts} AND is_only_part
        UNION ALL
        SELECT {keys}, arg_min(is_dated, first_time), {", ".join(f"{how}({value})" for how, value in columns.values())}
        FROM {parts} AND NOT is_only_part GROUP BY 1, 2, 3)"""
    has_tool = _called(dimension, f"tool = $tool AND {has_names}") if "tool" in selection.names else "true"
    until = microseconds(selection.window.until)
    return f"(SELECT *, start <= {until} AND has_names AND {has_tool} AS is_selected FROM {table})"


def _called(dimension: Versioned, condition: str) -> str:
    own = f"SELECT xor(conversation, hash(service, {dimension})) FROM tool_summary WHERE {condition}"
    return f"xor(conversation, hash(service, name)) IN ({own})"


def read_served(connection: Connection, selection: Selection, dimension: Versioned) -> list[Served]:
    """The oldest version first."""
    query = f"""
        SELECT
            service, name, min(start), max(start), bool_or(is_selected), count(own_place),
            min(own_place)::VARCHAR, max(own_place)::VARCHAR
        FROM (
            SELECT *, if(is_selected AND start >= {selection.since}, place, NULL) AS own_place
            FROM {_exposures(selection, dimension)}
        ) WHERE name != '{NONE}' GROUP BY ALL ORDER BY min(place)"""
    rows = zip(*(column.to_pylist() for column in selection.ask(connection, query).columns), strict=True)
    return [Served(*row[:6], *(place and int(place) for place in row[6:])) for row in rows]


def read_rivals(
    connection: Connection, selection: Selection, dimension: Versioned, own: Served
) -> dict[str, tuple[int, int]]:
    """The exposures of the service's versions while this one served, and in the last day of traffic before that."""
    table = f"{_exposures(selection, dimension)} WHERE is_selected"
    query = f"""
        SELECT
            name, sum(place >= {own.first_place})::BIGINT AS meanwhile,
            sum(place < {own.first_place})::BIGINT AS just_before
        FROM {table} AND service = $own_service AND place <= {own.last_place} AND (
            place >= {own.first_place}
            OR start >= (SELECT max(start) FROM {table} AND place < {own.first_place}) - {_DAY}
        ) GROUP BY name"""
    rows = selection.ask(connection, query, own_service=own.service).to_pylist()
    return {row["name"]: (row["meanwhile"], row["just_before"]) for row in rows}


def read_exposures(
    connection: Connection,
    selection: Selection,
    dimension: Versioned,
    service: str,
    versions: tuple[str, str],
    to_people: Sequence[str],
) -> Exposures:
    """`to_people` are the tools that hand a conversation over."""
    own = f"service = $own_service AND {dimension} IN ($old, $new)"
    handed_over = _called(dimension, f"{own} AND tool IN (SELECT tool FROM to_people)") if to_people else "false"
    query = f"""
        SELECT
            name = $new AS is_new, conversation, start, is_dated, weight, is_prelabelled,
            if(is_prelabelled, flagged, 0)::INTEGER AS flagged, if(is_prelabelled, decisions, 0)::INTEGER AS decisions,
            retried > 0 AND is_prelabelled AS was_retried, {handed_over} AS handed_over
        FROM {_exposures(selection, dimension, own)} WHERE is_selected ORDER BY place"""
    tools = pyarrow.table({"tool": pyarrow.array(to_people, pyarrow.string())})
    table = selection.ask(connection, query, own_service=service, old=versions[0], new=versions[1], to_people=tools)
    return Exposures(**{name: np.asarray(table[name]) for name in table.column_names})
