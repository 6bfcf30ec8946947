"""Asking people whether a candidate's valid but different answer is right too."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from flywheel.core.messages import Call
from flywheel.review.corrections import canonical
from flywheel.store.database import column, given, insert_rows
from flywheel.store.steps import calls_from_column, calls_to_column
from flywheel.workspace import Workspace


class Alternative(NamedTuple):
    step_id: str
    calls: tuple[Call, ...]
    accepted: bool | None  # None: nobody has decided yet


def ask(workspace: Workspace, proposals: Iterable[tuple[str, Sequence[Call]]]) -> int:
    """Queue the (step id, calls) not asked before, and count them. This needs no server: the next push sends them."""
    rows = {}
    for step_id, calls in proposals:
        key = f"{step_id}:{hashlib.sha256(canonical(calls).encode()).hexdigest()[:12]}"
        bare = calls_to_column(Call(call.name, call.arguments) for call in calls)
        rows[key] = {"step_id": step_id, "key": key, "calls": bare}
    with workspace.store.writing() as connection:
        with given(connection, "proposed", key=list(rows), step_id=[row["step_id"] for row in rows.values()]):
            query = "SELECT key FROM proposed SEMI JOIN steps USING (step_id) ANTI JOIN proposals USING (key)"
            new = column(connection, query)
        insert_rows(connection, "proposals", [rows[key] for key in new])
    return len(new)


def verdicts(workspace: Workspace) -> list[Alternative]:
    """Every proposal as of the last pull. It is accepted only if all who answered accept it."""
    with workspace.store.reading() as connection:
        rows = connection.execute(
            """SELECT p.step_id, p.calls, bool_and(v.verdict = 'ok')
               FROM proposals p LEFT JOIN proposal_verdicts v USING (key) GROUP BY ALL ORDER BY ALL"""
        ).fetchall()
    return [Alternative(step_id, calls_from_column(calls), accepted) for step_id, calls, accepted in rows]
