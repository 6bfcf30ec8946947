"""The name model: how likely each token is to be part of a person's name."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from flywheel.core.errors import UnavailableError, describe_safely
from flywheel.models.encoder import Encoder, damaged

VOCABULARY_FILE = "vocabulary.json"
MAX_TOKENS = 500

TokenScore = tuple[int, int, float]  # start, end, and the probability that it is part of a person's name


class NameModel:
    def __init__(self, folder: Path) -> None:
        self._encoder = Encoder(folder, MAX_TOKENS, stride=16)
        try:
            vocabulary = json.loads((folder / VOCABULARY_FILE).read_bytes())
        except (OSError, ValueError):
            raise damaged(folder) from None
        self.words = frozenset(vocabulary["words"])
        self.names = frozenset(vocabulary["names"])
        self.proper_nouns = frozenset(vocabulary["proper_nouns"])

    def score(self, sentences: Sequence[str], threads: int) -> list[list[TokenScore]]:
        try:
            encoded = map(self._encoder.tokenize, sentences)
            parts = [(number, part) for number, whole in enumerate(encoded) for part in (whole, *whole.overflowing)]
            scores = self._encoder.run([part.ids for _, part in parts], "Finding names", threads)
        except Exception as error:
            raise UnavailableError(
                f"The name model failed: {describe_safely(error)}. "
                "Nothing was stored, and spooled traces wait in the spool."
            ) from None
        results: list[list[TokenScore]] = [[] for _ in sentences]
        for (number, part), row in zip(parts, scores, strict=True):
            tokens = zip(part.offsets, row.tolist(), strict=True)
            results[number] += [(start, end, probability) for (start, end), probability in tokens if end > start]
        return results


load_name_model = cache(NameModel)
