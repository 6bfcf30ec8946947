"""The labelling stage's caches: each detector's results, and the vectors of texts."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from flywheel.store.database import Connection, dict_rows, given, insert_rows, rows_for
from flywheel.store.lookups import matching
from flywheel.store.steps import stored_among


def read_detections(connection: Connection, detector: str, keys: Mapping[str, str]) -> list[dict[str, Any]]:
    """The detector's rows for these conversations, where they were stored under the conversation's key."""
    with given(connection, "wanted", conversation_id=list(keys)):
        rows = dict_rows(connection, f"FROM {matching('detections', 'conversation_id')}")
    return [row for row in rows if (row["detector"], row["key"]) == (detector, keys[row["conversation_id"]])]


def replace_detections(
    connection: Connection, detector: str, rows: Sequence[dict[str, Any]], revisions: Mapping[str, int]
) -> None:
    """Store whole conversations' rows, unless a conversation was erased or changed since it had this revision."""
    with given(connection, "wanted", conversation_id=[row["conversation_id"] for row in rows]):
        connection.execute("DELETE FROM detections WHERE detector = ? AND conversation_id IN (FROM wanted)", [detector])
        query = "SELECT conversation_id, max(revision) FROM steps WHERE conversation_id IN (FROM wanted) GROUP BY 1"
        unchanged = {name for name, revision in connection.execute(query).fetchall() if revision == revisions[name]}
    present = stored_among(connection, [row["step_id"] for row in rows if row["conversation_id"] in unchanged])
    insert_rows(connection, "detections", [row for row in rows if row["step_id"] in present])


def read_vectors(connection: Connection, model: str, hashes: Sequence[int]) -> dict[int, bytes]:
    query = f"SELECT hash, vector, model FROM {matching('embeddings', 'hash')}"
    return {number: vector for number, vector, own in rows_for(connection, query, hash=hashes) if own == model}


def add_vectors(
    connection: Connection, model: str, owners: Sequence[str], hashes: Sequence[int], vectors: Sequence[bytes]
) -> None:
    """Those of a conversation that was erased while its texts were being embedded are left out."""
    query = "INSERT INTO embeddings BY NAME SELECT *, ? AS model FROM new SEMI JOIN steps USING (conversation_id)"
    with given(connection, "new", conversation_id=owners, hash=hashes, vector=vectors):
        connection.execute(query, [model])


def delete_unused(connection: Connection, detectors: Collection[str], model: str) -> None:
    """Drop what belongs to other detectors than these, or to another embedding model."""
    connection.execute("DELETE FROM detections WHERE NOT list_contains(?, detector)", [list(detectors)])
    connection.execute("DELETE FROM embeddings WHERE model != ?", [model])
