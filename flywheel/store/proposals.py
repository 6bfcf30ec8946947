"""Candidates' valid but different answers, and what people said of them."""

from collections.abc import Collection, Mapping, Sequence

from flywheel.core.messages import Call
from flywheel.store.database import Connection, given, insert_rows, rows_for
from flywheel.store.steps import calls_from_column, calls_to_column


def add_proposals(connection: Connection, proposals: Mapping[str, tuple[str, Sequence[Call], str | None, int]]) -> int:
    """Store each (step id, calls, text, urgency) whose key is new and whose step exists, and count them."""
    # List parameters, since `given` needs PyArrow, which the gate extra lacks.
    query = """INSERT INTO proposals BY NAME
               FROM (SELECT unnest(?::TEXT[]) AS key, unnest(?::TEXT[]) AS step_id, unnest(?::TEXT[]) AS calls,
                            unnest(?::TEXT[]) AS text, unnest(?::INTEGER[]) AS urgency)
               SEMI JOIN steps USING (step_id) ANTI JOIN proposals USING (key) RETURNING key"""
    rows = [(key, step_id, calls_to_column(calls), *rest) for key, (step_id, calls, *rest) in proposals.items()]
    return len(connection.execute(query, list(map(list, zip(*rows, strict=True)))).fetchall()) if rows else 0


def proposed_replies(
    connection: Connection, step_ids: Collection[str]
) -> dict[str, tuple[tuple[Call, ...], str | None]]:
    """Each one's calls and text, by key."""
    query = "SELECT key, calls, text FROM proposals WHERE step_id IN (FROM wanted)"
    return {key: (calls_from_column(calls), text) for key, calls, text in rows_for(connection, query, step_id=step_ids)}


def judged_proposals(connection: Connection) -> list[tuple[str, tuple[Call, ...], bool | None, str | None]]:
    """Each one's step id and calls, whether all who answered accept it (None if nobody has), and its text."""
    rows = connection.execute(
        """SELECT p.step_id, p.calls, bool_and(v.verdict = 'ok'), p.text
           FROM proposals p LEFT JOIN proposal_verdicts v USING (key) GROUP BY ALL ORDER BY ALL"""
    ).fetchall()
    return [(step_id, calls_from_column(calls), accepted, text) for step_id, calls, accepted, text in rows]


def set_proposal_verdicts(connection: Connection, rows: Sequence[Mapping[str, str | None]]) -> None:
    """A row without a verdict withdraws its author's. Other authors' stay, so a verdict outlives its account."""
    with given(connection, "answered", key=[row["key"] for row in rows], author=[row["author"] for row in rows]):
        connection.execute("DELETE FROM proposal_verdicts WHERE (key, author) IN (SELECT (key, author) FROM answered)")
    insert_rows(connection, "proposal_verdicts", [row for row in rows if row["verdict"]])
