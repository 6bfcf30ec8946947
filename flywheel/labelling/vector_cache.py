"""Embedding each distinct text once, with the vectors kept in the store."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from flywheel.labelling.embeddings import embed_in_bulk
from flywheel.models.conversion import FORMAT_VERSION
from flywheel.models.embedder import Vectors
from flywheel.store.database import given
from flywheel.workspace import Workspace


def cached_vectors(workspace: Workspace, owners: Mapping[str, str]) -> dict[str, Vectors]:
    """The vector of each text. `owners` names for each a conversation that holds it."""
    model = f"{workspace.embedding_model.key}-v{FORMAT_VERSION}"
    hashes = {text: _hash(f"{model}\n{text}") for text in owners}
    if not hashes:
        return {}
    with workspace.store.reading() as connection, given(connection, "wanted", hash=list(hashes.values())):
        stored = dict(
            connection.execute("SELECT hash, vector FROM embeddings SEMI JOIN wanted USING (hash)").fetchall()
        )
    if texts := [text for text, number in hashes.items() if number not in stored]:
        new: dict[str, list[Any]] = {
            "conversation_id": [owners[text] for text in texts],
            "hash": [hashes[text] for text in texts],
            "vector": [vector.tobytes() for vector in embed_in_bulk(workspace, texts).astype(np.float16)],
        }
        with workspace.store.writing() as connection, given(connection, "new", **new):
            # The conversation may have been erased while its texts were being embedded.
            connection.execute("INSERT INTO embeddings SELECT * FROM new SEMI JOIN steps USING (conversation_id)")
        stored.update(zip(new["hash"], new["vector"], strict=True))
    return {text: np.frombuffer(stored[number], np.float16).astype(np.float32) for text, number in hashes.items()}


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8], signed=True)
