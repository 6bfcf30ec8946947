"""Pre-labels, their clusters, and the scores that they are made from, which are in the table `examinations`."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from flywheel.records import Finding, Label, LabelSource, Prelabel
from flywheel.store.database import Connection, delete_rows, dict_rows, given, insert_rows, rows_for, scalar
from flywheel.store.labels import append_labels
from flywheel.store.steps import stored_among


@dataclass(slots=True)
class StepEstimate:
    """A step on its way from its score to its pre-label."""

    step_id: str
    conversation_id: str
    score: float
    makes_call: bool
    error_class: str
    check_name: str
    subject: str
    is_evident: bool
    is_reviewed: bool
    was_suspect: bool
    is_suspect: bool = False
    p_error: float = 0.0
    cluster_id: str | None = None
    remark: str | None = None  # one more finding


def finding_json(finding: Finding) -> str:
    return json.dumps({"error_class": finding.error_class, "evidence": finding.evidence, "check": finding.check})


def read_prelabels(connection: Connection, step_ids: Collection[str]) -> dict[str, Prelabel]:
    query = "SELECT step_id, p_error, findings, error_class, cluster_id FROM prelabels SEMI JOIN wanted USING (step_id)"
    rows = rows_for(connection, query, step_id=step_ids)
    return {
        step_id: Prelabel(step_id, p_error, tuple(Finding(**item) for item in json.loads(findings)), *rest)
        for step_id, p_error, findings, *rest in rows
    }


def input_counts(connection: Connection) -> tuple[Any, ...]:
    """Figures that change whenever a step or a person's label is added, changed or erased."""
    steps = connection.execute("SELECT count(*), max(revision) FROM steps").fetchall()
    answers = connection.execute("SELECT count(*), sum(number) FROM standing_labels WHERE source = 'person'").fetchall()
    answered_picks = "SELECT count(*) FROM picks SEMI JOIN (FROM labels WHERE source = 'person') USING (step_id)"
    return *steps, *answers, scalar(connection, answered_picks)


def stale_conversations(connection: Connection, version: str, own_versions: Mapping[str, str]) -> dict[str, int]:
    """The newest revision of each conversation that lacks scores of its own version, or else of the common one."""
    query = """SELECT conversation_id, max(revision), count(*) FROM steps GROUP BY 1
               EXCEPT SELECT conversation_id, max(revision), count(*)
               FROM examinations LEFT JOIN own USING (conversation_id) WHERE recipe = coalesce(version, ?) GROUP BY 1"""
    with given(connection, "own", conversation_id=list(own_versions), version=list(own_versions.values())):
        return {name: revision for name, revision, _ in connection.execute(query, [version]).fetchall()}


def replace_scores(connection: Connection, rows: Sequence[dict[str, Any]]) -> None:
    """Store whole conversations' scores, but for steps that were erased meanwhile."""
    present = stored_among(connection, [row["step_id"] for row in rows])
    delete_rows(connection, "examinations", "conversation_id", [row["conversation_id"] for row in rows])
    insert_rows(connection, "examinations", [row for row in rows if row["step_id"] in present])
    connection.execute("DELETE FROM labeller")


def keep_labels(
    connection: Connection, source: LabelSource, labels: Sequence[Label], among: Collection[str] | None = None
) -> None:
    """Make these the source's only standing labels, on all steps or `among` some."""
    kept, scope = stored_among(connection, [label.step_id for label in labels]), None if among is None else set(among)
    standing = dict_rows(connection, "SELECT step_id, number FROM standing_labels WHERE source = ?", [source])
    lapsed = [row for row in standing if row["step_id"] not in kept and (scope is None or row["step_id"] in scope)]
    insert_rows(connection, "withdrawals", lapsed)
    append_labels(connection, [label for label in labels if label.step_id in kept])


def read_estimates(connection: Connection) -> list[StepEstimate]:
    """Every scored step, oldest first."""
    query = """
        SELECT step_id, e.conversation_id, score, makes_call, e.error_class, e.check_name, e.subject, is_evident,
               step_id IN (SELECT step_id FROM current_labels WHERE source = 'person' AND verdict != 'cannot_tell'),
               coalesce(c.check_name = e.check_name, false)
        FROM examinations e JOIN steps s USING (step_id)
        LEFT JOIN prelabels USING (step_id) LEFT JOIN clusters c USING (cluster_id)
        ORDER BY s.time, step_id"""
    return [StepEstimate(*row) for row in connection.execute(query).fetchall()]


def read_evidence(connection: Connection, step_ids: Sequence[str]) -> dict[str, dict[str, Any]]:
    with given(connection, "wanted", step_id=step_ids):
        query = "SELECT step_id, signals, checks, vector FROM examinations SEMI JOIN wanted USING (step_id)"
        return {row["step_id"]: row for row in dict_rows(connection, query)}


def read_leaders(connection: Connection) -> list[tuple[str, str, str]]:
    return connection.execute("SELECT error_class, check_name, subject FROM clusters ORDER BY position").fetchall()


def read_audits(connection: Connection) -> list[tuple[str, float, float]]:
    """Each audited step, its p_error when it was drawn, and its chance of being audited."""
    query = "SELECT step_id, p_error, audit_probability FROM picks WHERE is_audit AND p_error IS NOT NULL"
    return connection.execute(query).fetchall()


def replace_prelabels(connection: Connection, steps: Sequence[StepEstimate], leaders: Sequence[dict[str, str]]) -> None:
    connection.execute("DELETE FROM examinations WHERE step_id NOT IN (SELECT step_id FROM steps)")
    connection.execute("DELETE FROM prelabels; DELETE FROM clusters")
    insert_rows(connection, "clusters", [leader | {"position": number} for number, leader in enumerate(leaders)])
    names = "step_id", "p_error", "error_class", "cluster_id", "is_suspect", "remark"
    with given(connection, "estimates", **{name: [getattr(step, name) for step in steps] for name in names}):
        connection.execute(
            """INSERT INTO prelabels (step_id, p_error, findings, error_class, cluster_id)
               SELECT step_id, p_error, '[' || concat_ws(
                          ',', nullif(array_to_string(findings, ','), ''), if(is_suspect, hunch, NULL), remark
                      ) || ']',
                      if(cluster_id IS NULL, NULL, estimates.error_class), cluster_id
               FROM estimates JOIN examinations USING (step_id)"""
        )


def read_summary(connection: Connection, state: str) -> dict[str, Any] | None:
    summary = scalar(connection, "SELECT summary FROM labeller WHERE state = ?", [state])
    return dict(json.loads(summary)) if summary else None


def write_summary(connection: Connection, state: str, summary: dict[str, Any]) -> None:
    connection.execute("DELETE FROM labeller")
    insert_rows(connection, "labeller", [{"state": state, "summary": json.dumps(summary)}])


def read_clusters(connection: Connection) -> list[dict[str, Any]]:
    """Each cluster's figures, those with the most expected faults first. A member found sound does not count."""
    query = """
    WITH members AS (
        SELECT p.cluster_id, p.step_id, p.error_class, p.findings, e.subject, s.time, 1 / s.probability AS weight,
               CASE l.verdict WHEN 'error' THEN 1 ELSE p.p_error END AS p_error, l.verdict IS NOT NULL AS is_reviewed,
               l.classes
        FROM prelabels p JOIN steps s USING (step_id) JOIN examinations e USING (step_id)
        LEFT JOIN (FROM current_labels WHERE source = 'person' AND verdict != 'cannot_tell') l USING (step_id)
        WHERE p.cluster_id IS NOT NULL AND l.verdict IS DISTINCT FROM 'ok'
    )
    SELECT cluster_id, check_name, list(members.error_class) AS guessed, flatten(list(classes)) AS labelled,
           count(*) AS steps,
           sum(weight) AS weighted_size, sum(weight * p_error) AS expected_faults, count_if(is_reviewed) AS confirmed,
           min(time) AS first_seen, list(time ORDER BY step_id) AS times, list(weight ORDER BY step_id) AS weights,
           list(members.subject ORDER BY step_id) AS subjects,
           arg_max([step_id, findings], (p_error, step_id), 3) AS examples
    FROM members JOIN clusters USING (cluster_id)
    GROUP BY ALL ORDER BY expected_faults DESC, weighted_size DESC, cluster_id
    """
    return dict_rows(connection, query)


def time_span(connection: Connection) -> tuple[datetime, datetime]:
    """The times of the oldest and the newest step, of which there must be one."""
    return connection.execute("SELECT min(time), max(time) FROM steps").fetchall()[0]


def traffic_between(connection: Connection, start: datetime, end: datetime) -> float:
    """Steps of the real traffic, before sampling."""
    query = "SELECT coalesce(sum(1 / probability), 0) FROM steps WHERE time > ? AND time <= ?"
    return float(scalar(connection, query, [start, end]))
