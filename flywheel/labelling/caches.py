"""Running a detector once on each conversation, and embedding each distinct text once."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

import numpy as np

from flywheel.detectors.detector import Conversations, Detection, Detector
from flywheel.labelling.embeddings import embed_in_bulk
from flywheel.models.conversion import FORMAT_VERSION
from flywheel.models.embedder import Vectors
from flywheel.records import Finding
from flywheel.store import detections
from flywheel.store.database import Connection
from flywheel.workspace import Workspace


class DetectorCache:
    """One detector on one batch of conversations. `detect` needs no connection, so the store is free meanwhile."""

    def __init__(
        self, connection: Connection, detector: Detector, conversations: Conversations, revisions: Mapping[str, int]
    ) -> None:
        self._detector, self._revisions = detector, revisions
        version, inputs = detector.version, detector.input_versions
        by_id = {steps[0].conversation_id: steps for steps in conversations}
        self._keys = {
            name: f"{version} {revisions[name]} {len(steps)} {inputs.get(name, '')}" for name, steps in by_id.items()
        }
        rows = detections.read_detections(connection, detector.name, self._keys)
        self._results = {row["step_id"]: _detection(row) for row in rows}
        self._missing = [steps for steps in conversations if any(step.id not in self._results for step in steps)]
        self._new_rows: list[dict[str, Any]] = []

    def detect(self) -> Mapping[str, Detection]:
        found = self._detector.detect(self._missing) if self._missing else {}
        for step in (step for steps in self._missing for step in steps):
            detection = self._results[step.id] = found.get(step.id, Detection())
            place = {"step_id": step.id, "conversation_id": step.conversation_id, "detector": self._detector.name}
            self._new_rows.append(place | {"key": self._keys[step.conversation_id]} | _columns(detection))
        return self._results

    def save(self, connection: Connection) -> None:
        if self._new_rows:
            detections.replace_detections(connection, self._detector.name, self._new_rows, self._revisions)


def _columns(detection: Detection) -> dict[str, Any]:
    result = [astuple(finding) for finding in detection.findings], detection.signals
    return {
        "result": json.dumps(result, default=float, separators=(",", ":")) if any(result) else None,
        "vector": None if detection.vector is None else quantised(detection.vector),
    }


def _detection(row: dict[str, Any]) -> Detection:
    findings, signals = json.loads(row["result"]) if row["result"] else ((), {})
    vector = None if row["vector"] is None else (np.frombuffer(row["vector"], np.int8) / 127).astype(np.float32)
    return Detection([Finding(*fields) for fields in findings], signals, vector)


def quantised(vector: Vectors) -> bytes:
    return (vector * 127).round().astype(np.int8).tobytes()


def embedding_version(workspace: Workspace) -> str:
    return f"{workspace.embedding_model.key}-v{FORMAT_VERSION}"


def cached_vectors(workspace: Workspace, owners: Mapping[str, str]) -> dict[str, Vectors]:
    """The vector of each text. `owners` names for each a conversation that holds it, so that erasure finds it."""
    if not owners:
        return {}
    model, hashes = embedding_version(workspace), {text: _hash(text) for text in owners}
    with workspace.store.reading() as connection:
        stored = detections.read_vectors(connection, model, list(hashes.values()))
    if texts := [text for text, number in hashes.items() if number not in stored]:
        numbers = [hashes[text] for text in texts]
        vectors = [vector.tobytes() for vector in embed_in_bulk(workspace, texts).astype(np.float16)]
        with workspace.store.writing() as connection:
            detections.add_vectors(connection, model, [owners[text] for text in texts], numbers, vectors)
        stored.update(zip(numbers, vectors, strict=True))
    return {text: np.frombuffer(stored[number], np.float16).astype(np.float32) for text, number in hashes.items()}


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8], signed=True)
