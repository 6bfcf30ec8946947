"""Replacing, in stored rows, an identifier that scrubbing recognised only after they were written."""

import json
from collections.abc import Collection
from dataclasses import replace

from flywheel.privacy.locations import Source
from flywheel.privacy.rewriting import Rescrubber
from flywheel.records import Mark, Step
from flywheel.store.contents import encode
from flywheel.store.database import Connection, rows_for
from flywheel.store.judgements import marks_from_column, marks_to_column
from flywheel.store.rule_drafts import delete_drafts
from flywheel.store.steps import calls_from_column, calls_to_column

_OF_CONVERSATION = "step_id IN (SELECT step_id FROM steps WHERE conversation_id = ?)"


def conversations_by_step(connection: Connection, step_ids: Collection[str]) -> dict[str, str]:
    query = "SELECT step_id, conversation_id FROM steps SEMI JOIN wanted USING (step_id)"
    return dict(rows_for(connection, query, step_id=step_ids))


def has_text_only_in(connection: Connection, conversation_id: str, step_ids: Collection[str]) -> bool:
    """Whether a conversation has no steps but these, and no label with a note or a correction."""
    query = """SELECT step_id, note IS NOT NULL OR correction IS NOT NULL
               FROM steps LEFT JOIN labels USING (step_id) WHERE steps.conversation_id = ?"""
    rows = connection.execute(query, [conversation_id]).fetchall()
    return all(step_id in step_ids and not has_text for step_id, has_text in rows)


def at_stored_positions(connection: Connection, conversation_id: str, steps: list[Step]) -> list[Step]:
    """Reading renumbers steps, and writing those numbers back would reorder them among the others."""
    query = "SELECT step_id, position FROM steps WHERE conversation_id = ?"
    positions = dict(connection.execute(query, [conversation_id]).fetchall())
    return [replace(step, index=positions[step.id]) for step in steps]


def rewrite_labels(connection: Connection, conversation_id: str, rescrubber: Rescrubber) -> bool:
    query = f"SELECT number, note, correction FROM labels WHERE {_OF_CONVERSATION}"
    has_changed = False
    for number, note, correction in connection.execute(query, [conversation_id]).fetchall():
        new = [note and rescrubber.text(note, Source.USER), correction and _rescrubbed_calls(correction, rescrubber)]
        if new != [note, correction]:
            connection.execute("UPDATE labels SET note = ?, correction = ? WHERE number = ?", [*new, number])
            has_changed = True
    return has_changed


def rewrite_judgements(connection: Connection, conversation_id: str, rescrubber: Rescrubber) -> None:
    # An answer that is still to come would quote the old text.
    query = "DELETE FROM judge_requests WHERE conversation_id = ? AND state != 'answered'"
    connection.execute(query, [conversation_id])
    query = "SELECT step_id, version, marks FROM judgements WHERE conversation_id = ?"
    for step_id, version, text in connection.execute(query, [conversation_id]).fetchall():
        new = marks_to_column(_rescrubbed_mark(mark, rescrubber) for mark in marks_from_column(text))
        if new != text:
            query = "UPDATE judgements SET marks = ? WHERE step_id = ? AND version = ?"
            connection.execute(query, [new, step_id, version])


def _rescrubbed_mark(mark: Mark, rescrubber: Rescrubber) -> Mark:
    return replace(
        mark,
        reason=rescrubber.text(mark.reason),
        quotes=tuple(map(rescrubber.text, mark.quotes)),
        policy=rescrubber.text(mark.policy, Source.INSTRUCTIONS),
        right_call=mark.right_call and rescrubber.calls([mark.right_call])[0],
    )


def rewrite_evidence(connection: Connection, conversation_id: str, rescrubber: Rescrubber) -> None:
    # The labelling stage examines the rewritten steps again.
    connection.execute("DELETE FROM examinations WHERE conversation_id = ?", [conversation_id])
    connection.execute("UPDATE labeller SET state = ''")
    connection.execute("DELETE FROM detections WHERE conversation_id = ?", [conversation_id])
    query = f"UPDATE prelabels SET cause = NULL, request = NULL, change = nextval('changes') WHERE {_OF_CONVERSATION}"
    connection.execute(query, [conversation_id])
    query = f"SELECT step_id, findings FROM prelabels WHERE {_OF_CONVERSATION}"
    for step_id, text in connection.execute(query, [conversation_id]).fetchall():
        old = json.loads(text)
        new = [finding | {"evidence": rescrubber.text(finding["evidence"])} for finding in old]
        if new != old:
            connection.execute("UPDATE prelabels SET findings = ? WHERE step_id = ?", [encode(new).decode(), step_id])


def rewrite_derived_rows(connection: Connection, conversation_id: str, rescrubber: Rescrubber) -> None:
    """The rows, other than labels and evidence, that hold text from the steps."""
    connection.execute("DELETE FROM embeddings WHERE conversation_id = ?", [conversation_id])
    connection.execute(f"DELETE FROM case_outlines WHERE {_OF_CONVERSATION}", [conversation_id])
    query = "SELECT rule_id, rule FROM rule_drafts WHERE conversation_id = ?"
    drafts = connection.execute(query, [conversation_id]).fetchall()
    delete_drafts(connection, [rule_id for rule_id, rule in drafts if rescrubber.text(rule) != rule])
    query = f"SELECT key, calls, text FROM proposals WHERE {_OF_CONVERSATION}"
    for key, calls, text in connection.execute(query, [conversation_id]).fetchall():
        values = [_rescrubbed_calls(calls, rescrubber), text and rescrubber.text(text), key]
        connection.execute("UPDATE proposals SET calls = ?, text = ? WHERE key = ?", values)
    query = f"SELECT key, attempt, reason FROM returned_corrections WHERE {_OF_CONVERSATION}"
    for key, *texts in connection.execute(query, [conversation_id]).fetchall():
        values = [*map(rescrubber.text, texts), key]
        connection.execute("UPDATE returned_corrections SET attempt = ?, reason = ? WHERE key = ?", values)


def _rescrubbed_calls(stored: str, rescrubber: Rescrubber) -> str:
    """A column that holds calls as JSON."""
    old = calls_from_column(stored)
    new = rescrubber.calls(old)
    return stored if new == old else calls_to_column(new)
