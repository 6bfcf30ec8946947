"""Appending labels, and reading the one that stands for each step."""

import json
from collections.abc import Collection, Sequence
from typing import Any

from flywheel.records import Label
from flywheel.store.contents import encode
from flywheel.store.database import Connection, dict_rows, from_column, given, insert_rows, now, to_column
from flywheel.store.steps import call_from_json, call_to_json

_PLAIN_FIELDS = ("step_id", "verdict", "source", "author", "note", "taxonomy_version")


def append_labels(connection: Connection, labels: Sequence[Label]) -> int:
    """Append each label that differs from its author's last on that step, and say how many did."""
    with given(connection, "wanted", step_id=[label.step_id for label in labels]):
        stored = dict_rows(connection, "SELECT * FROM labels SEMI JOIN wanted USING (step_id) ORDER BY number")
    last = {(row["step_id"], row["source"], row["author"]): row for row in stored}
    newest = {(label.step_id, label.source, label.author): _to_row(label) for label in labels}
    rows = [row for key, row in newest.items() if any(last.get(key, {}).get(name) != row[name] for name in row)]
    insert_rows(connection, "labels", [row | {"created_at": to_column(now())} for row in rows])
    return len(rows)


def current_labels(connection: Connection, step_ids: Collection[str] | None = None) -> dict[str, Label]:
    if step_ids is None:
        rows = dict_rows(connection, "SELECT * FROM current_labels")
    else:
        with given(connection, "wanted", step_id=list(step_ids)):
            rows = dict_rows(connection, "SELECT * FROM current_labels SEMI JOIN wanted USING (step_id)")
    return {row["step_id"]: _from_row(row) for row in rows}


def _to_row(label: Label) -> dict[str, Any]:
    calls = None if label.correction is None else encode([call_to_json(call) for call in label.correction]).decode()
    return {name: getattr(label, name) for name in _PLAIN_FIELDS} | {
        "classes": list(label.classes),
        "correction": calls,
    }


def _from_row(row: dict[str, Any]) -> Label:
    return Label(
        **{name: row[name] for name in _PLAIN_FIELDS},
        classes=tuple(row["classes"]),
        correction=None if row["correction"] is None else tuple(map(call_from_json, json.loads(row["correction"]))),
        created_at=from_column(row["created_at"]),
    )
