"""Pre-labels, their clusters, and the scores that they are made from, which are in the table `examinations`."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from flywheel.records import Finding, Label, Prelabel
from flywheel.store.database import Connection, delete_rows, given, insert_rows, rows_for, scalar
from flywheel.store.labels import append_labels
from flywheel.store.lookups import matching
from flywheel.store.steps import stored_among


def finding_json(finding: Finding) -> str:
    return json.dumps({"error_class": finding.error_class, "evidence": finding.evidence, "check": finding.check})


def read_prelabels(connection: Connection, step_ids: Collection[str]) -> dict[str, Prelabel]:
    query = f"SELECT step_id, p_error, findings, error_class, cluster_id FROM {matching('prelabels', 'step_id')}"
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
    insert_rows(connection, "due_steps", [{"step_id": row["step_id"]} for row in rows if row["step_id"] in present])
    connection.execute("UPDATE labeller SET state = ''")


def keep_rule_labels(connection: Connection, labels: Sequence[Label], among: Collection[str]) -> None:
    """Make these the rules' only standing labels `among` some steps."""
    kept = stored_among(connection, [label.step_id for label in labels])
    query = """INSERT INTO withdrawals BY NAME
               SELECT step_id, number FROM standing_labels SEMI JOIN wanted USING (step_id) WHERE source = 'rule'"""
    rows_for(connection, query, step_id=[step_id for step_id in among if step_id not in kept])
    append_labels(connection, [label for label in labels if label.step_id in kept])


def read_summary(connection: Connection, state: str) -> dict[str, Any] | None:
    summary = scalar(connection, "SELECT summary FROM labeller WHERE state = ?", [state])
    return dict(json.loads(summary)) if summary else None


def write_summary(connection: Connection, state: str, summary: dict[str, Any]) -> None:
    connection.execute("DELETE FROM labeller")
    insert_rows(connection, "labeller", [{"state": state, "summary": json.dumps(summary)}])
