"""Making pre-labels from scores and answers: which steps are due, what they need, and writing the result."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from flywheel.store.database import Connection, column, delete_rows, dict_rows, given, insert_rows, rows_for, scalar
from flywheel.store.lookups import matching

_ANSWERS = """
SELECT *, (hash(verdict, classes, note) >> 1)::BIGINT AS answer
FROM current_labels WHERE source = 'person' AND verdict != 'cannot_tell'
"""
_FINDINGS = """'[' || concat_ws(
    ',', nullif(array_to_string(e.findings, ','), ''), if({is_suspect}, e.hunch, NULL), {remark}
) || ']'"""


class Answer(NamedTuple):
    """What people settled on for a scored step."""

    step_id: str
    verdict: str
    classes: list[str]
    note: str | None
    digest: int
    first_answered: int  # in microseconds
    conversation_id: str
    score: float
    is_audit: bool
    drawn_p_error: float | None
    audit_probability: float | None


@dataclass(slots=True)
class StepEstimate:
    """A step on its way from its score to its pre-label."""

    step_id: str
    time: int
    score: float
    conversation_id: str
    error_class: str
    check_name: str
    subject: str
    cause: str
    is_policy: bool
    is_evident: bool
    was_suspect: bool
    is_suspect: bool = False
    is_marked: bool = False  # by the judge
    answer: int | None = None  # its digest
    p_error: float = 0.0
    unjudged_p_error: float | None = None  # without the judge and clusters, if it has read any step
    cluster_id: str | None = None
    cause_key: str | None = None
    found_cluster: str | None = None
    found_key: str | None = None


class Peers(NamedTuple):
    """Steps whose answers speak for each other.

    No label may come from the judge, so a step that it marked is in no consensus with steps that it did not mark.
    """

    found_cluster: str
    is_marked: bool


def read_answers(connection: Connection) -> list[Answer]:
    """In the order in which they were first given."""
    query = f"""
        SELECT step_id, verdict, classes, note, answer, first_answered, conversation_id, score,
               coalesce(is_audit, false), p_error, audit_probability
        FROM ({_ANSWERS}) JOIN (
            SELECT step_id, min(number) AS first_label, epoch_us(min(created_at)) AS first_answered
            FROM labels WHERE source = 'person' GROUP BY 1
        ) USING (step_id) LEFT JOIN picks USING (step_id) JOIN examinations USING (step_id) ORDER BY first_label"""
    return [Answer(*row) for row in connection.execute(query).fetchall()]


def scored_count(connection: Connection) -> int:
    return int(scalar(connection, "SELECT count(*) FROM examinations"))


def read_call_scores(connection: Connection, decimals: int) -> list[tuple[float, float]]:
    """Each rounded score that a call has, and its votes."""
    query = f"SELECT round(score, {decimals}), sum(vote) FROM examinations WHERE vote > 0 GROUP BY 1 ORDER BY 1"
    return connection.execute(query).fetchall()


def read_evidence(connection: Connection, step_ids: Sequence[str]) -> dict[str, dict[str, Any]]:
    with given(connection, "wanted", step_id=step_ids):
        query = f"SELECT step_id, signals, checks, vector FROM {matching('examinations', 'step_id')}"
        return {row["step_id"]: row for row in dict_rows(connection, query)}


def read_fit(connection: Connection, digest: str) -> dict[str, Any] | None:
    stored = scalar(connection, "SELECT fit FROM labeller_fit WHERE digest = ?", [digest])
    return dict(json.loads(stored)) if stored else None


def write_fit(connection: Connection, digest: str, fit: Mapping[str, Any]) -> None:
    connection.execute("DELETE FROM labeller_fit")
    insert_rows(connection, "labeller_fit", [{"digest": digest, "fit": json.dumps(fit)}])


def make_all_due(connection: Connection) -> None:
    connection.execute("DELETE FROM due_steps; INSERT INTO due_steps SELECT step_id FROM steps ORDER BY time, step_id")


def make_judged_due(connection: Connection, versions: Sequence[str]) -> None:
    query = "INSERT INTO due_steps SELECT DISTINCT step_id FROM judgements WHERE version IN (FROM wanted)"
    rows_for(connection, query, version=versions)


def make_answered_due(connection: Connection, answers: Collection[Answer]) -> None:
    """The steps whose pre-labels were made with other answers than these, or with one that has gone."""
    query = """
        INSERT INTO due_steps SELECT step_id FROM (SELECT step_id, digest::BIGINT AS digest FROM wanted)
        FULL JOIN (SELECT step_id, answer FROM prelabels WHERE answer IS NOT NULL) USING (step_id)
        WHERE answer IS DISTINCT FROM digest"""
    rows_for(connection, query, step_id=[one.step_id for one in answers], digest=[one.digest for one in answers])


def due_count(connection: Connection) -> int:
    return int(scalar(connection, "SELECT count(*) FROM due_steps"))


def next_due(connection: Connection, most: int) -> list[str]:
    return column(connection, f"SELECT step_id FROM due_steps LIMIT {most}")


def read_estimates(connection: Connection, step_ids: Collection[str]) -> list[StepEstimate]:
    """Those of the steps that are scored, oldest first."""
    query = f"""
        SELECT step_id, epoch_us(time), score, e.conversation_id, e.error_class, e.check_name, subject, e.cause,
               is_policy, is_evident, coalesce(p.check_name = e.check_name, false)
        FROM {matching("examinations", "step_id")} e
        JOIN (SELECT step_id, time FROM steps SEMI JOIN wanted USING (step_id)) USING (step_id)
        LEFT JOIN (FROM prelabels SEMI JOIN wanted USING (step_id)) p USING (step_id)
        ORDER BY time, step_id"""
    return [StepEstimate(*row) for row in rows_for(connection, query, step_id=step_ids)]


def read_known_causes(connection: Connection) -> dict[str, str]:
    """The cluster of each cause that a stored step has, by the cause's key."""
    query = """
        SELECT DISTINCT found_key, found_cluster, 0 AS rank FROM prelabels WHERE found_key != cause_key
        UNION ALL SELECT cause_key, min(cluster_id), 1 FROM prelabels WHERE cause_key IS NOT NULL GROUP BY 1
        ORDER BY rank"""
    return {key: cluster_id for key, cluster_id, _ in connection.execute(query).fetchall()}


def first_steps_of_causes(connection: Connection, without: Collection[str]) -> list[str]:
    query = """
        SELECT arg_min(step_id, (time, step_id))
        FROM (FROM prelabels ANTI JOIN wanted USING (step_id) WHERE cause_key IS NOT NULL) JOIN steps USING (step_id)
        GROUP BY found_key, cause_key, error_class"""
    return [step_id for (step_id,) in rows_for(connection, query, step_id=without)]


def replace_prelabels(connection: Connection, due: Collection[str], steps: Sequence[StepEstimate]) -> None:
    """`steps` are those of `due` that are scored. No consensus is applied yet."""
    names = """step_id p_error unjudged_p_error is_suspect is_marked answer error_class check_name cause cluster_id
               cause_key found_cluster found_key""".split()
    delete_rows(connection, "due_steps", "step_id", due)
    if not steps:
        return
    with given(connection, "estimates", **{name: [getattr(step, name) for step in steps] for name in names}):
        connection.execute("DELETE FROM prelabels WHERE step_id IN (SELECT step_id FROM estimates)")
        connection.execute(
            f"""INSERT INTO prelabels BY NAME SELECT
                    estimates.* EXCLUDE (is_suspect, error_class, check_name, cause), request, judge_chance,
                    {_FINDINGS.format(is_suspect="is_suspect", remark="NULL")} AS findings,
                    if(cluster_id IS NULL, NULL, p_error) AS own_p_error,
                    if(cluster_id IS NULL, NULL, estimates.error_class) AS error_class,
                    if(cluster_id IS NULL, NULL, estimates.check_name) AS check_name,
                    if(cluster_id IS NULL, NULL, estimates.cause) AS cause
                FROM estimates JOIN {matching("examinations", "step_id", "estimates")} e USING (step_id) LEFT JOIN (
                    SELECT step_id, max(if(is_picked, probability, 0)) AS judge_chance
                    FROM (FROM judgements SEMI JOIN estimates USING (step_id))
                    LEFT JOIN judge_draws USING (conversation_id, version) GROUP BY 1
                ) USING (step_id)"""
        )


def read_answered_members(connection: Connection) -> dict[str, tuple[Peers, str, str]]:
    """By step id, each one's peers, check and class."""
    query = """SELECT step_id, found_cluster, is_marked, check_name, error_class FROM prelabels
               WHERE answer IS NOT NULL AND found_cluster IS NOT NULL"""
    rows = connection.execute(query).fetchall()
    return {step_id: (Peers(cluster, marked), check, name) for step_id, cluster, marked, check, name in rows}


def marked_among_answered(connection: Connection) -> set[str]:
    return set(column(connection, "SELECT step_id FROM prelabels WHERE answer IS NOT NULL AND is_marked"))


def spread_consensus(connection: Connection, agreed: Sequence[Mapping[str, Any]]) -> None:
    """Rewrite the unanswered members whose consensus is new, changed or gone.

    `agreed` has a row for each of the peers that agree. A step's own p_error counts as two more reviews.
    """
    names = (*Peers._fields, "errors", "reviewed", "agreed_class", "check", "evidence")
    remark = """'{"error_class": ' || to_json(coalesce(agreed_class, e.error_class))::VARCHAR || ', "evidence": '
                || to_json(evidence)::VARCHAR || ', "check": ' || to_json("check")::VARCHAR || '}'"""
    changed = f"""
        SELECT p.step_id, p.own_p_error, a.* EXCLUDE ({", ".join(Peers._fields)}),
               evidence || ' ' || coalesce(agreed_class::VARCHAR, '') AS digest
        FROM (FROM prelabels WHERE found_cluster IS NOT NULL AND answer IS NULL) p
        LEFT JOIN agreed a ON a.found_cluster = p.found_cluster AND a.is_marked::BOOLEAN = p.is_marked
        WHERE p.consensus IS DISTINCT FROM digest"""
    with given(connection, "agreed", **{name: [row[name] for row in agreed] for name in names}):
        connection.execute(f"CREATE OR REPLACE TEMP TABLE changed AS {changed}")
    if not scalar(connection, "SELECT count(*) FROM changed"):
        return
    connection.execute(
        f"""UPDATE prelabels SET
                p_error = coalesce((errors::INT + 2 * c.own_p_error) / (reviewed::INT + 2), c.own_p_error),
                error_class = coalesce(agreed_class, e.error_class), consensus = digest, change = nextval('changes'),
                findings = {_FINDINGS.format(is_suspect="true", remark=remark)}
            FROM (SELECT * REPLACE (agreed_class::VARCHAR AS agreed_class) FROM changed) c
            JOIN examinations e USING (step_id) WHERE prelabels.step_id = c.step_id"""
    )


def change_model_labels(
    connection: Connection, threshold: float | None, certain: Sequence[str], taxonomy_version: str
) -> list[tuple[str, str]]:
    """Withdraw the model's labels that have lapsed. Gives the step and the class of each one that is missing."""
    accepted = """SELECT step_id, error_class FROM prelabels
                  WHERE p_error >= ? AND answer IS NULL AND NOT is_marked AND NOT list_contains(?, check_name)"""
    standing = "FROM standing_labels WHERE source = 'model'"
    connection.execute(
        f"""INSERT INTO withdrawals BY NAME
            SELECT step_id, number FROM ({standing}) ANTI JOIN ({accepted}) USING (step_id)""",
        [threshold, certain],
    )
    query = f"{accepted} EXCEPT SELECT step_id, classes[1] {standing} AND taxonomy_version = ? ORDER BY 1"
    return connection.execute(query, [threshold, certain, taxonomy_version]).fetchall()


def cluster_ids(connection: Connection) -> set[str]:
    return set(column(connection, "SELECT DISTINCT cluster_id FROM prelabels WHERE cluster_id IS NOT NULL"))


def prelabel_counts(connection: Connection, flagged: float, cleared: Collection[str]) -> tuple[int, int, int]:
    """The steps, those with a p_error of `flagged` or more, and the clusters that have a step that is not `cleared`."""
    query = """SELECT count(*), count(*) FILTER (p_error >= ?), (
                   SELECT count(DISTINCT cluster_id) FROM prelabels ANTI JOIN wanted USING (step_id)
                   WHERE cluster_id IS NOT NULL
               ) FROM prelabels"""
    [(steps, flagged_steps, clusters)] = rows_for(connection, query, [flagged], step_id=cleared)
    return steps, flagged_steps, clusters
