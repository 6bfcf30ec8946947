"""Late discoveries: a value that scrubbing recognised only after copies of it had been made."""

import json
from collections.abc import Mapping

from flywheel.intake.rescrubbing import OF_CONVERSATION, rescrubbed_calls
from flywheel.privacy.rewriting import Rescrubber
from flywheel.regression.cases import Case
from flywheel.store.database import Connection


def rewrite_derived_rows(connection: Connection, conversation_id: str, rescrubber: Rescrubber) -> None:
    """Scrubbing has already rewritten the steps, labels and evidence. These rows hold text from them too."""
    connection.execute("DELETE FROM embeddings WHERE conversation_id = ?", [conversation_id])
    query = f"SELECT key, calls FROM proposals WHERE {OF_CONVERSATION}"
    for key, text in connection.execute(query, [conversation_id]).fetchall():
        connection.execute("UPDATE proposals SET calls = ? WHERE key = ?", [rescrubbed_calls(text, rescrubber), key])
    query = f"SELECT key, attempt, reason FROM returned_corrections WHERE {OF_CONVERSATION}"
    for key, *texts in connection.execute(query, [conversation_id]).fetchall():
        values = [*map(rescrubber.text, texts), key]
        connection.execute("UPDATE returned_corrections SET attempt = ?, reason = ? WHERE key = ?", values)


def holds_discovery(case: Case, rescrubbers: Mapping[str, Rescrubber]) -> bool:
    # Through JSON, so that tuples are lists on both sides.
    frozen = json.loads(json.dumps(case.model_dump(include={"messages", "tools", "expect", "task", "checks"})))
    return bool(rescrubbers[case.conversation_id].json(frozen) != frozen)
