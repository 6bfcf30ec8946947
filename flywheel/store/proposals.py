"""Candidates' valid but different answers, and what people said of them."""

from collections.abc import Collection, Mapping, Sequence

from flywheel.core.messages import Call
from flywheel.store.database import Connection, given, insert_rows, rows_for
from flywheel.store.steps import calls_from_column, calls_to_column


def add_proposals(connection: Connection, proposals: Mapping[str, tuple[str, Sequence[Call]]]) -> int:
    """Store each (step id, calls) whose key is new and whose step exists, and count them."""
    # List parameters, since `given` needs PyArrow, which the gate extra lacks.
    query = """INSERT INTO proposals BY NAME
               FROM (SELECT unnest(?::TEXT[]) AS key, unnest(?::TEXT[]) AS step_id, unnest(?::TEXT[]) AS calls)
               SEMI JOIN steps USING (step_id) ANTI JOIN proposals USING (key) RETURNING key"""
    step_ids = [step_id for step_id, _ in proposals.values()]
    calls = [calls_to_column(calls) for _, calls in proposals.values()]
    return len(connection.execute(query, [list(proposals), step_ids, calls]).fetchall())


def proposed_calls(connection: Connection, step_ids: Collection[str]) -> dict[str, tuple[Call, ...]]:
    """By key."""
    rows = rows_for(connection, "SELECT key, calls FROM proposals WHERE step_id IN (FROM wanted)", step_id=step_ids)
    return {key: calls_from_column(calls) for key, calls in rows}


def judged_proposals(connection: Connection) -> list[tuple[str, tuple[Call, ...], bool | None]]:
    """Each one's step id and calls, and whether all who answered accept it. None if nobody has."""
    rows = connection.execute(
        """SELECT p.step_id, p.calls, bool_and(v.verdict = 'ok')
           FROM proposals p LEFT JOIN proposal_verdicts v USING (key) GROUP BY ALL ORDER BY ALL"""
    ).fetchall()
    return [(step_id, calls_from_column(calls), accepted) for step_id, calls, accepted in rows]


def set_proposal_verdicts(connection: Connection, rows: Sequence[Mapping[str, str | None]]) -> None:
    """A row without a verdict withdraws its author's. Other authors' stay, so a verdict outlives its account."""
    with given(connection, "answered", key=[row["key"] for row in rows], author=[row["author"] for row in rows]):
        connection.execute("DELETE FROM proposal_verdicts WHERE (key, author) IN (SELECT (key, author) FROM answered)")
    insert_rows(connection, "proposal_verdicts", [row for row in rows if row["verdict"]])
