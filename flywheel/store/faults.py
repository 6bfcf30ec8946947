"""Summing the steps that a person, a rule or the labeller holds to be faults. A label overrules the labeller."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import pyarrow

from flywheel.detectors.checks import FLAGGED
from flywheel.store.database import Connection, dict_rows
from flywheel.store.parts import PLACE, Selection
from flywheel.store.summaries import NONE

Row = dict[str, Any]
Key = Literal["class", "tool", "pair", "cluster"]

# A fault counts once under each of its classes, tools and pairs.
_KEYS: dict[Key, str] = {
    "class": "unnest(fault_classes)",
    "tool": "unnest(tools)",
    "pair": "unnest(mistakes)",
    "cluster": "cluster_id",
}
_SCOPES = {
    "error_class": "list_contains(fault_classes, $error_class)",
    "cluster_id": "cluster_id = $cluster_id",
    "called": "list_contains(mistakes, {'called': $called, 'due': $due})",
    "source": "found_by = $source",
}
_TALLY = """
    sum(found_by = 'person')::BIGINT AS by_people, sum(found_by = 'rule')::BIGINT AS by_rule,
    sum(found_by = 'model')::BIGINT AS suspected, sum(expected) AS expected_faults"""


@dataclass(frozen=True, slots=True)
class Faults:
    """Those among a selection, under today's names of their classes."""

    selection: Selection
    renames: Mapping[str, str]
    excused: Sequence[str]  # the classes that are not the model's fault
    scope: Mapping[str, str] = field(default_factory=dict)

    def within(self, **scope: str | None) -> "Faults":
        """By `error_class`, `cluster_id`, `source`, or `called` and `due`."""
        return replace(self, scope={name: value for name, value in scope.items() if value is not None})

    def table(self) -> str:
        classes = f"""CASE
            WHEN found_by = 'model' THEN [coalesce(nullif(error_class, ''), '{NONE}')]
            WHEN len(classes) = 0 THEN ['{NONE}'] ELSE classes END"""
        if self.renames:
            renamed = "coalesce($new_names[list_position($old_names, name)], name)"
            classes = f"list_distinct([{renamed} FOR name IN {classes}])"
        conditions = ["true", *(condition for name, condition in _SCOPES.items() if name in self.scope)]
        # The labeller's p_error is the chance that the model erred, which says nothing of an outage.
        return f"""(
            FROM (
                SELECT
                    *, {classes} AS fault_classes, weight * chance AS expected
                FROM (
                    SELECT *, if(found_by != 'model' OR list_contains($excused, error_class), 1, p_error) AS chance
                    FROM marked_steps WHERE found_by NOT NULL AND {self.selection.holds_step()}
                )
            ) WHERE {" AND ".join(conditions)})"""

    def ask(self, connection: Connection, query: str, **values: Any) -> pyarrow.Table:
        names = {"old_names": list(self.renames), "new_names": list(self.renames.values())}
        return self.selection.ask(connection, query, excused=list(self.excused), **names, **self.scope, **values)


class WeeklyTraffic(NamedTuple):
    """The steps of the real traffic in the last week, and in the one before."""

    every: tuple[float, float]
    by_judge: tuple[float, float] | None  # as the judge's random picks measure them, if it read any step


def read_tallies(connection: Connection, faults: Faults, *keys: Key) -> list[Row]:
    """A row for each value of the keys, with the most expected faults first."""
    table = faults.table()
    for key in keys:
        table = f"(SELECT *, {_KEYS[key]} AS {key} FROM {table})"
    names = ", ".join(keys)
    query = f"SELECT {names}, {_TALLY} FROM {table} GROUP BY ALL ORDER BY round(expected_faults, 6) DESC, {names}"
    return list(faults.ask(connection, query).to_pylist())


def read_courses(connection: Connection, faults: Faults, key: Key, week_starts: tuple[int, int]) -> list[Row]:
    """Tallies with their conversations, and the sums for trends: of all faults, and as the judge's picks weigh them."""
    last_week, this_week = week_starts
    weights = {"every": "weight", "by_judge": "coalesce(weight / nullif(judge_chance, 0), 0)"}
    by_conversation = (
        f"sum(if(time >= {this_week}, {weight}, 0)) AS new_{name}, sum(if(time >= {last_week}, {weight}, 0)) AS {name}"
        for name, weight in weights.items()
    )
    # A conversation's steps come and go together, so one that loops is no trend.
    trends = (f"[sum(new_{name}), sum({name}), sum({name} * {name})] AS {name}" for name in weights)
    query = f"""
        SELECT
            name, sum(by_people)::BIGINT AS by_people, sum(by_rule)::BIGINT AS by_rule,
            sum(suspected)::BIGINT AS suspected, sum(expected_faults) AS expected_faults,
            count(*) AS conversations, sum(surest) AS estimated_conversations, {", ".join(trends)}
        FROM (
            SELECT name, {_TALLY}, max(expected) AS surest, {", ".join(by_conversation)}
            FROM (SELECT *, {_KEYS[key]} AS name FROM {faults.table()}) GROUP BY name, conversation
        )
        WHERE name NOT NULL GROUP BY name ORDER BY round(sum(expected_faults), 6) DESC, name"""
    return list(faults.ask(connection, query).to_pylist())


def read_daily(connection: Connection, faults: Faults, key: Key) -> pyarrow.Table:
    """The `expected` faults of each `name` and `day`, oldest first."""
    query = f"""SELECT name, day, sum(expected) AS expected FROM (SELECT *, {_KEYS[key]} AS name FROM {faults.table()})
                WHERE name NOT NULL GROUP BY ALL ORDER BY day"""
    return faults.ask(connection, query)


def read_weekly_traffic(connection: Connection, selection: Selection, week_starts: tuple[int, int]) -> WeeklyTraffic:
    """The selection must be cut at those times."""
    query = f"""
        SELECT first_time >= {week_starts[1]} AS is_new, sum(weight * steps) AS every,
               sum(weight * judge_expansion) AS by_judge, sum(judge_read) > 0 AS was_read
        FROM {selection.parts()} WHERE first_time >= {week_starts[0]} GROUP BY 1"""
    weeks = {row["is_new"]: row for row in selection.ask(connection, query).to_pylist()}

    def of(name: str) -> tuple[float, float]:
        return weeks.get(True, {}).get(name, 0.0), weeks.get(False, {}).get(name, 0.0)

    return WeeklyTraffic(of("every"), of("by_judge") if any(of("was_read")) else None)


def read_members(connection: Connection) -> tuple[list[Row], list[tuple[str, list[str], int]]]:
    """All clusters' faults by their cause, oldest first, and by the classes that people gave them."""
    members = "marked_steps WHERE cluster_id NOT NULL AND found_by NOT NULL"
    causes = f"""
        SELECT
            cluster_id, check_name, subject, cause, is_policy, found_class, error_class, count(*) AS steps,
            count(DISTINCT conversation) AS conversations, min(time) AS first_time
        FROM {members} GROUP BY ALL ORDER BY first_time, cause, subject, check_name"""
    labelled = f"SELECT cluster_id, classes, count(*) FROM {members} AND found_by = 'person' GROUP BY ALL"
    return dict_rows(connection, causes), connection.execute(labelled).fetchall()


def read_examples(connection: Connection, faults: Faults, most: int) -> list[Row]:
    """Each cluster's surest steps, each from another conversation."""
    order = "ORDER BY chance DESC, time, arrival"
    query = f"""
        SELECT e.cluster_id, step_id, findings, p.check_name, p.cause FROM (
            FROM (
                SELECT step_id, cluster_id, chance, time, arrival FROM {faults.table()} WHERE cluster_id NOT NULL
                QUALIFY row_number() OVER (PARTITION BY cluster_id, conversation {order}) = 1
            ) QUALIFY row_number() OVER (PARTITION BY cluster_id {order}) <= {most}
        ) e JOIN prelabels p USING (step_id) {order}"""
    return list(faults.ask(connection, query).to_pylist())


def read_releases(connection: Connection, faults: Faults) -> list[Row]:
    """Each pair of a prompt version and a model, oldest first, with its traffic and the faults that detectors found."""
    found = f"{faults.table()} WHERE p_error >= {FLAGGED}"
    query = f"SELECT coalesce(bool_or(unjudged_p_error < {FLAGGED}), false) FROM {found}"
    # If the judge finds some of them, only its random picks measure every release alike.
    steps, stood_for, weight = (
        ("judge_picked", "judge_expansion", "weight / nullif(judge_chance, 0)")
        if faults.ask(connection, query)[0][0].as_py()
        else ("prelabelled", "prelabelled", "weight")
    )
    query = f"""
        SELECT prompt_version, model, steps, traffic, coalesce(faults, 0) AS faults, coalesce(size, 0) AS size,
               coalesce(squares, 0) AS squares
        FROM (
            SELECT prompt_version, model, sum({steps})::BIGINT AS steps, sum(weight * {stood_for}) AS traffic,
                   min({PLACE}) AS place
            FROM {faults.selection.parts()} WHERE {steps} > 0 GROUP BY ALL
        ) LEFT JOIN (
            SELECT prompt_version, model, sum(faults)::BIGINT AS faults, sum(size) AS size, sum(size * size) AS squares
            FROM (
                SELECT prompt_version, model, count({weight}) AS faults, sum({weight}) AS size FROM {found}
                GROUP BY prompt_version, model, conversation
            ) GROUP BY ALL
        ) USING (prompt_version, model) ORDER BY place"""
    return list(faults.ask(connection, query).to_pylist())
