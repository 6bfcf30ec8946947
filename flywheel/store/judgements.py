"""What the judge said of each step."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from typing import Any

from flywheel.core.clock import now
from flywheel.core.messages import Call
from flywheel.records import Judgement, Mark
from flywheel.store.database import Connection, insert_rows, rows_for, to_column

NEWEST = "QUALIFY row_number() OVER (PARTITION BY step_id ORDER BY judged_at DESC, version) = 1"


def save_judgements(connection: Connection, judgements: Sequence[Judgement]) -> None:
    """Each replaces its version's earlier one. Those of steps that were erased meanwhile are left out."""
    step_ids = [each.step_id for each in judgements]
    query = (
        "DELETE FROM judgements USING wanted w WHERE judgements.step_id = w.step_id AND judgements.version = w.version"
    )
    rows_for(connection, query, step_id=step_ids, version=[each.version for each in judgements])
    query = "SELECT step_id, conversation_id FROM steps SEMI JOIN wanted USING (step_id)"
    conversations, time = dict(rows_for(connection, query, step_id=step_ids)), to_column(now())
    rows = [
        {
            "step_id": each.step_id,
            "conversation_id": conversations[each.step_id],
            "version": each.version,
            "confidence": each.confidence,
            "marks": marks_to_column(each.marks),
            "judged_at": time,
        }
        for each in judgements
        if each.step_id in conversations
    ]
    insert_rows(connection, "judgements", rows)


def read_judgements(connection: Connection, conversation_ids: Collection[str]) -> dict[str, Judgement]:
    """By step id, the newest judgement of each step of these conversations."""
    query = f"SELECT step_id, marks, version FROM judgements SEMI JOIN wanted USING (conversation_id) {NEWEST}"
    rows = rows_for(connection, query, conversation_id=conversation_ids)
    return {step_id: Judgement(step_id, marks_from_column(marks), version) for step_id, marks, version in rows}


def judgement_versions(connection: Connection) -> dict[str, str]:
    """For each judged conversation, a text that changes whenever its judgements do."""
    query = (
        "SELECT conversation_id, bit_xor(hash(step_id, version, marks, judged_at))::VARCHAR FROM judgements GROUP BY 1"
    )
    return dict(connection.execute(query).fetchall())


def marks_to_column(marks: Iterable[Mark]) -> str:
    return json.dumps([asdict(mark) for mark in marks])


def marks_from_column(text: str) -> tuple[Mark, ...]:
    return tuple(map(_mark, json.loads(text)))


def _mark(fields: dict[str, Any]) -> Mark:
    fields["quotes"] = tuple(fields["quotes"])
    fields["right_call"] = fields["right_call"] and Call(**fields["right_call"])
    return Mark(**fields)
