"""Embedding with the workspace's model, here or on the Dask cluster."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from flywheel.models import embedder
from flywheel.models.conversion import converted_model
from flywheel.models.embedder import Embedder, Vectors
from flywheel.workers import map_for
from flywheel.workspace import Workspace


def load_embedder(workspace: Workspace) -> Embedder:
    return embedder.load_embedder(converted_model("embedding", workspace.embedding_model))


def embed_in_bulk(workspace: Workspace, texts: Sequence[str]) -> Vectors:
    """The same vectors as `load_embedder` gives, from the Dask cluster if there is one."""
    return np.array(map_for(workspace)(_embed, converted_model("embedding", workspace.embedding_model), texts))


def _embed(model: Path, texts: Sequence[str]) -> list[Vectors]:
    return list(embedder.load_embedder(model).embed(texts))
