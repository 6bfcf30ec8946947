"""What each detector said of steps, in the forms that are compared with people's answers."""

import json
from collections.abc import Collection
from typing import NamedTuple

from flywheel.core.taxonomy import Taxonomy
from flywheel.store.database import Connection, column, rows_for, scalar
from flywheel.store.judgements import NEWEST, marks_from_column
from flywheel.store.lookups import matching

# Each step that a version answered for, with the edition of examples that was in force when it was asked.
_READINGS = """
WITH asked AS (
    SELECT unnest(step_ids) AS step_id, conversation_id, version, asked_at
    FROM judge_requests WHERE state IN ('answered', 'unreadable', 'cut')
),
readings AS (
    SELECT step_id, conversation_id, version, any_value(marks) AS marks, coalesce(max(asked_at), max(judged_at)) AS time
    FROM (FROM asked SEMI JOIN wanted USING (step_id))
    FULL JOIN (FROM judgements SEMI JOIN wanted USING (step_id)) USING (step_id, conversation_id, version)
    GROUP BY ALL
),
editions AS (
    SELECT *, (
        SELECT arg_max(if(examples > 0, edition, 0), edition) FROM judge_editions WHERE chosen_at <= time
    ) AS edition
    FROM readings
)
SELECT step_id, version, coalesce(edition, 0), marks,
       (SELECT coalesce(max(probability), 0) FROM judge_draws d
        WHERE is_picked AND d.conversation_id = e.conversation_id AND d.version = e.version)
FROM editions e ANTI JOIN judge_examples USING (conversation_id, edition) ORDER BY time, version
"""


class Opinion(NamedTuple):
    version: str
    confidence: float  # that the step is the model's fault
    is_marked: bool  # in any class, also one that blames a tool or the user


class Reading(NamedTuple):
    step_id: str
    version: str
    edition: int  # of its examples, or 0
    confidence: float | None  # None if its answer could not be used
    chance: float  # of being picked at random for the judge, or 0 if it was picked in another way


def raised_checks(connection: Connection, step_ids: Collection[str]) -> dict[str, list[str]]:
    """By step id. A step that has not been pre-labelled is left out."""
    query = f"SELECT step_id, checks FROM {matching('examinations', 'step_id')}"
    return dict(rows_for(connection, query, step_id=step_ids))


def checks_ever_raised(connection: Connection) -> list[str]:
    return column(connection, "SELECT DISTINCT unnest(checks) FROM examinations ORDER BY 1")


def newest_opinions(
    connection: Connection, taxonomy: Taxonomy, step_ids: Collection[str], until: int | None = None
) -> dict[str, Opinion]:
    """The judge's, of each of these steps that it has read, or had read by a time in microseconds."""
    query = f"""SELECT step_id, version, marks FROM judgements SEMI JOIN wanted USING (step_id)
                WHERE coalesce(epoch_us(judged_at) <= ?, true) {NEWEST}"""
    return {
        step_id: Opinion(version, _confidence(marks, taxonomy), marks != "[]")
        for step_id, version, marks in rows_for(connection, query, [until], step_id=step_ids)
    }


def versions_in_force(connection: Connection) -> list[str]:
    """Those whose opinion of some step is the newest."""
    versions = column(connection, "SELECT DISTINCT version FROM judgements")
    if len(versions) < 2:
        return versions
    return column(connection, f"SELECT DISTINCT version FROM (SELECT version FROM judgements {NEWEST})")


def fair_readings(connection: Connection, step_ids: Collection[str], taxonomy: Taxonomy) -> list[Reading]:
    """Each version's, oldest first, but for conversations from which that version had an example."""
    return [
        Reading(step_id, version, edition, None if marks is None else _confidence(marks, taxonomy), chance)
        for step_id, version, edition, marks, chance in rows_for(connection, _READINGS, step_id=step_ids)
    ]


def judge_versions(connection: Connection) -> list[str]:
    """Those that have answered, oldest first."""
    query = """SELECT version FROM (
                   SELECT version, judged_at FROM judgements
                   UNION ALL SELECT version, asked_at FROM judge_requests WHERE state IN ('unreadable', 'cut')
               ) GROUP BY 1 ORDER BY min(judged_at), 1"""
    return column(connection, query)


def judge_weights(connection: Connection) -> dict[str, float]:
    """Each version's weight in p_error, as of the last labelling."""
    stored = scalar(connection, "SELECT summary ->> 'judge_weights' FROM labeller")
    return dict(json.loads(stored or "{}"))


def _confidence(marks: str, taxonomy: Taxonomy) -> float:
    if marks == "[]":
        return 0.0
    return max((m.confidence for m in marks_from_column(marks) if taxonomy.blames_model(m.error_class)), default=0.0)
