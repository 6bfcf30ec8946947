"""Pre-labels, their clusters, and the scores that they are made from, which are in the table `examinations`."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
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
    cause: str
    is_policy: bool
    is_evident: bool
    is_reviewed: bool
    was_suspect: bool
    is_suspect: bool = False
    p_error: float = 0.0
    unjudged_p_error: float | None = None  # without the judge and clusters, if it has read any step
    cluster_id: str | None = None
    cause_key: str | None = None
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
        SELECT step_id, e.conversation_id, score, makes_call, e.error_class, e.check_name, e.subject, e.cause,
               is_policy, is_evident,
               step_id IN (SELECT step_id FROM current_labels WHERE source = 'person' AND verdict != 'cannot_tell'),
               coalesce(p.check_name = e.check_name, false)
        FROM examinations e JOIN steps s USING (step_id)
        LEFT JOIN prelabels p USING (step_id)
        ORDER BY s.time, step_id"""
    return [StepEstimate(*row) for row in connection.execute(query).fetchall()]


def read_evidence(connection: Connection, step_ids: Sequence[str]) -> dict[str, dict[str, Any]]:
    with given(connection, "wanted", step_id=step_ids):
        query = "SELECT step_id, signals, checks, vector FROM examinations SEMI JOIN wanted USING (step_id)"
        return {row["step_id"]: row for row in dict_rows(connection, query)}


def read_known_causes(connection: Connection) -> dict[str, str]:
    """The cluster of each cause that a stored step has, by the cause's key."""
    query = "SELECT cause_key, min(cluster_id) FROM prelabels WHERE cause_key IS NOT NULL GROUP BY 1"
    return dict(connection.execute(query).fetchall())


def read_audits(connection: Connection) -> list[tuple[str, float, float]]:
    """Each audited step, its p_error when it was drawn, and its chance of being audited."""
    query = "SELECT step_id, p_error, audit_probability FROM picks WHERE is_audit AND p_error IS NOT NULL"
    return connection.execute(query).fetchall()


def replace_prelabels(connection: Connection, steps: Sequence[StepEstimate]) -> None:
    connection.execute("DELETE FROM examinations WHERE step_id NOT IN (SELECT step_id FROM steps)")
    connection.execute("DELETE FROM prelabels")
    names = "step_id p_error error_class cluster_id is_suspect remark check_name cause cause_key".split()
    names.append("unjudged_p_error")
    with given(connection, "estimates", **{name: [getattr(step, name) for step in steps] for name in names}):
        connection.execute(
            """INSERT INTO prelabels (step_id, p_error, findings, error_class, cluster_id, check_name, cause, cause_key,
                                      unjudged_p_error, judge_chance)
               SELECT step_id, p_error, '[' || concat_ws(
                          ',', nullif(array_to_string(findings, ','), ''), if(is_suspect, hunch, NULL), remark
                      ) || ']',
                      if(cluster_id IS NULL, NULL, estimates.error_class), cluster_id,
                      if(cluster_id IS NULL, NULL, estimates.check_name),
                      if(cluster_id IS NULL, NULL, estimates.cause), cause_key, unjudged_p_error, judge_chance
               FROM estimates JOIN examinations USING (step_id) LEFT JOIN (
                   SELECT step_id, max(if(is_picked, probability, 0)) AS judge_chance
                   FROM judgements LEFT JOIN judge_draws USING (conversation_id, version) GROUP BY 1
               ) USING (step_id)"""
        )


def read_summary(connection: Connection, state: str) -> dict[str, Any] | None:
    summary = scalar(connection, "SELECT summary FROM labeller WHERE state = ?", [state])
    return dict(json.loads(summary)) if summary else None


def write_summary(connection: Connection, state: str, summary: dict[str, Any]) -> None:
    connection.execute("DELETE FROM labeller")
    insert_rows(connection, "labeller", [{"state": state, "summary": json.dumps(summary)}])
