"""Late discoveries: a value that scrubbing recognised only after copies of it had been made."""

import json
from collections.abc import Mapping

from flywheel.privacy.rewriting import Rescrubber
from flywheel.records import Label
from flywheel.regression.cases import Case
from flywheel.store.contents import encode
from flywheel.store.database import Connection
from flywheel.store.steps import call_from_json, call_to_json

_OF_CONVERSATION = "step_id IN (SELECT step_id FROM steps WHERE conversation_id = ?)"


def rewrite_derived_rows(connection: Connection, conversation_id: str, rescrubber: Rescrubber) -> None:
    """Scrubbing has already rewritten the steps, labels and evidence. These rows hold text from them too."""
    connection.execute("DELETE FROM embeddings WHERE conversation_id = ?", [conversation_id])
    query = f"SELECT key, calls FROM proposals WHERE {_OF_CONVERSATION}"
    for key, text in connection.execute(query, [conversation_id]).fetchall():
        calls = tuple(map(call_from_json, json.loads(text)))
        label = rescrubber.label(Label(step_id="", verdict="ok", source="rule", author="", correction=calls))
        text = encode([call_to_json(call) for call in label.correction or ()]).decode()
        connection.execute("UPDATE proposals SET calls = ? WHERE key = ?", [text, key])
    query = f"SELECT key, attempt, reason FROM returned_corrections WHERE {_OF_CONVERSATION}"
    for key, *texts in connection.execute(query, [conversation_id]).fetchall():
        values = [*map(rescrubber.text, texts), key]
        connection.execute("UPDATE returned_corrections SET attempt = ?, reason = ? WHERE key = ?", values)


def holds_discovery(case: Case, rescrubbers: Mapping[str, Rescrubber]) -> bool:
    frozen = case.model_dump(mode="json", include={"messages", "tools", "expect"})
    return bool(rescrubbers[case.conversation_id].json(frozen) != frozen)
