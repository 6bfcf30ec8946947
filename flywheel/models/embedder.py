"""Sentence embeddings, from a converted sentence-transformers model."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flywheel.models.encoder import Encoder

Vectors = NDArray[np.float32]

MAX_TOKENS = 128
_MAX_CHARACTERS = 8 * MAX_TOKENS


class Embedder:
    def __init__(self, folder: Path) -> None:
        self._encoder = Encoder(folder, MAX_TOKENS)
        self.dimensions = len(self._encoder.run([self._encoder.tokenize("").ids], "Embedding")[0])

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One unit vector a text, from its first 128 tokens."""
        distinct = list(dict.fromkeys(texts))
        rows = [self._encoder.tokenize(text[:_MAX_CHARACTERS]).ids for text in distinct]
        outputs = dict(zip(distinct, self._encoder.run(rows, "Embedding"), strict=True))
        vectors = np.array([outputs[text] for text in texts], np.float32).reshape(len(texts), self.dimensions)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors


load_embedder = cache(Embedder)
