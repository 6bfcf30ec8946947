"""Appending labels, and reading the one that stands for each step."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from flywheel.core.clock import now
from flywheel.records import Label
from flywheel.store.database import Connection, column, dict_rows, from_column, given, insert_rows, scalar, to_column
from flywheel.store.steps import calls_from_column, calls_to_column

# A vote is a first opinion. A tie-break settles votes that differ. A correction only mends the call.
Role = Literal["vote", "tie-break", "correction"]

_PLAIN_FIELDS = ("step_id", "verdict", "source", "author", "note", "taxonomy_version")


def append_labels(
    connection: Connection,
    labels: Sequence[Label],
    role: Role = "vote",
    attempt_keys: Mapping[tuple[str, str], str] | None = None,
) -> int:
    """Append each label that differs from its author's last on that step, and say how many did.

    `attempt_keys`, by step id and author, tie an unusable correction to the labels that mend it.
    """
    stored = _rows(connection, "standing_labels", [label.step_id for label in labels])
    last = {(row["step_id"], row["source"], row["author"]): row for row in stored if row["role"] == role}
    newest = {(label.step_id, label.source, label.author): _to_row(label) for label in labels}
    rows = []
    for key, row in newest.items():
        old, attempt_key = last.get(key, {}), (attempt_keys or {}).get((row["step_id"], row["author"]), "")
        # An export leaves unusable corrections out, and reading it back must not undo their mending.
        if not attempt_key and old.get("verdict") == row["verdict"] and old["correction"] == row["correction"]:
            attempt_key = old["attempt_key"]
        row = row | {"attempt_key": attempt_key}
        if any(old.get(name) != row[name] for name in row):
            rows.append(row | {"role": role, "created_at": to_column(now())})
    insert_rows(connection, "labels", rows)
    return len(rows)


def withdraw_label(connection: Connection, step_id: str, author: str, role: Role) -> None:
    """Stop a person's label from counting. It stays in the table."""
    connection.execute(
        """INSERT INTO withdrawals BY NAME SELECT step_id, number FROM standing_labels
           WHERE source = 'person' AND step_id = ? AND author = ? AND role = ?""",
        [step_id, author, role],
    )


def current_labels(connection: Connection, step_ids: Collection[str] | None = None) -> dict[str, Label]:
    """One label a step. While people disagree about a step, its verdict is cannot_tell."""
    return {row["step_id"]: _from_row(row) for row in _rows(connection, "current_labels", step_ids)}


def labels_by_people(
    connection: Connection, step_ids: Collection[str] | None = None, role: Role = "vote"
) -> dict[str, list[Label]]:
    """Each person's last word on each step, oldest first."""
    labels: dict[str, list[Label]] = {}
    for row in _rows(connection, "standing_labels", step_ids):
        if row["source"] == "person" and row["role"] == role:
            labels.setdefault(row["step_id"], []).append(_from_row(row))
    return labels


def label_authors(connection: Connection) -> list[str]:
    return column(connection, "SELECT author FROM labels WHERE source = 'person' GROUP BY 1 ORDER BY 1 DESC")


def votes_by_step(connection: Connection) -> list[list[tuple[str, str]]]:
    """For each reviewed step, the author and verdict of each first opinion."""
    query = "SELECT list((author, verdict)) FROM standing_labels WHERE source = 'person' AND role = 'vote'"
    return column(connection, f"{query} GROUP BY step_id")


def reviewed_count(connection: Connection) -> int:
    return int(scalar(connection, "SELECT count(*) FROM settled_verdicts"))


def disputed_count(connection: Connection) -> int:
    return int(scalar(connection, "SELECT count(*) FROM settled_verdicts WHERE settled IS NULL"))


def _rows(connection: Connection, view: str, step_ids: Collection[str] | None) -> list[dict[str, Any]]:
    if step_ids is None:
        return dict_rows(connection, f"SELECT * FROM {view} ORDER BY number")
    with given(connection, "wanted", step_id=list(step_ids)):
        return dict_rows(connection, f"SELECT * FROM {view} SEMI JOIN wanted USING (step_id) ORDER BY number")


def _to_row(label: Label) -> dict[str, Any]:
    calls = None if label.correction is None else calls_to_column(label.correction)
    return {name: getattr(label, name) for name in _PLAIN_FIELDS} | {
        "classes": list(label.classes),
        "correction": calls,
    }


def _from_row(row: dict[str, Any]) -> Label:
    return Label(
        **{name: row[name] for name in _PLAIN_FIELDS},
        classes=tuple(row["classes"]),
        correction=None if row["correction"] is None else calls_from_column(row["correction"]),
        created_at=from_column(row["created_at"]),
    )
