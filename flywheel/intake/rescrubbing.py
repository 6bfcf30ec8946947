"""The store's side of scrubbing: what is remembered, and late discoveries in what is already stored."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace

from flywheel.core.clock import now
from flywheel.privacy.locations import Source
from flywheel.privacy.rewriting import Rescrubber
from flywheel.privacy.vault import Entry, Memory
from flywheel.records import Step
from flywheel.store.contents import encode
from flywheel.store.database import Connection, given, insert_rows, to_column
from flywheel.store.steps import (
    calls_from_column,
    calls_to_column,
    read_conversations,
)
from flywheel.workspace import Workspace

OF_CONVERSATION = "step_id IN (SELECT step_id FROM steps WHERE conversation_id = ?)"


def read_remembered(connection: Connection, conversation_ids: Collection[str]) -> dict[str, list[Entry]]:
    query = """SELECT conversation_id, digest, head, length, kind, stand_in
               FROM remembered_values SEMI JOIN wanted USING (conversation_id) ORDER BY digest"""
    with given(connection, "wanted", conversation_id=list(conversation_ids)):
        rows = connection.execute(query).fetchall()
    remembered = defaultdict(list)
    for conversation_id, *columns in rows:
        remembered[conversation_id].append(Entry(*columns))
    return dict(remembered)


def rescrubber_for(workspace: Workspace, connection: Connection, conversation_id: str) -> Rescrubber:
    """What applies a stored conversation's discoveries to copies of its steps, labels, text or JSON."""
    entries = read_remembered(connection, [conversation_id]).get(conversation_id, [])
    stored = read_conversations(connection, [conversation_id]).get(conversation_id, [])
    return Rescrubber(Memory(workspace.key, conversation_id, entries), stored, workspace.settings.privacy.fields)


def add_discoveries(
    workspace: Workspace, connection: Connection, discoveries: Mapping[str, Sequence[Entry]]
) -> list[Step]:
    """Remember new values, and replace them in stored labels. Returns the stored steps that must be written again."""
    rows = [{"conversation_id": name} | asdict(entry) for name, entries in discoveries.items() for entry in entries]
    if not rows:
        return []
    insert_rows(connection, "remembered_values", rows)
    stored = read_conversations(connection, {row["conversation_id"] for row in rows})
    remembered = read_remembered(connection, stored)
    changed: list[Step] = []
    for conversation_id, steps in stored.items():
        memory = Memory(workspace.key, conversation_id, remembered[conversation_id])
        rescrubber = Rescrubber(memory, steps, workspace.settings.privacy.fields)
        new = [after for before, after in zip(steps, rescrubber.steps(steps), strict=True) if after != before]
        has_changed_labels = _rewrite_labels(connection, conversation_id, rescrubber)
        if new or has_changed_labels:
            connection.execute("INSERT INTO pending_purges VALUES (?, ?)", [conversation_id, to_column(now())])
        if new:
            _rewrite_evidence(connection, conversation_id, rescrubber)
            changed += _at_stored_positions(connection, conversation_id, new)
    return changed


def rescrubbed_calls(stored: str, rescrubber: Rescrubber) -> str:
    """A column that holds calls as JSON."""
    old = calls_from_column(stored)
    new = rescrubber.calls(old)
    return stored if new == old else calls_to_column(new)


def _at_stored_positions(connection: Connection, conversation_id: str, steps: list[Step]) -> list[Step]:
    """Reading renumbers steps, and writing those numbers back would reorder them among the others."""
    query = "SELECT step_id, position FROM steps WHERE conversation_id = ?"
    positions = dict(connection.execute(query, [conversation_id]).fetchall())
    return [replace(step, index=positions[step.id]) for step in steps]


def _rewrite_labels(connection: Connection, conversation_id: str, rescrubber: Rescrubber) -> bool:
    query = f"SELECT number, note, correction FROM labels WHERE {OF_CONVERSATION}"
    has_changed = False
    for number, note, correction in connection.execute(query, [conversation_id]).fetchall():
        new = [note and rescrubber.text(note, Source.USER), correction and rescrubbed_calls(correction, rescrubber)]
        if new != [note, correction]:
            connection.execute("UPDATE labels SET note = ?, correction = ? WHERE number = ?", [*new, number])
            has_changed = True
    return has_changed


def _rewrite_evidence(connection: Connection, conversation_id: str, rescrubber: Rescrubber) -> None:
    # The labelling stage examines the rewritten steps again.
    connection.execute("DELETE FROM examinations WHERE conversation_id = ?", [conversation_id])
    connection.execute("DELETE FROM detections WHERE conversation_id = ?", [conversation_id])
    query = f"SELECT step_id, findings FROM prelabels WHERE {OF_CONVERSATION}"
    for step_id, text in connection.execute(query, [conversation_id]).fetchall():
        old = json.loads(text)
        new = [finding | {"evidence": rescrubber.text(finding["evidence"])} for finding in old]
        if new != old:
            connection.execute("UPDATE prelabels SET findings = ? WHERE step_id = ?", [encode(new).decode(), step_id])
