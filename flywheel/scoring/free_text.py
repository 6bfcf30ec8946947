"""Comparing prose by meaning."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from flywheel.workspace import Workspace

Similarity = Callable[[str, str], float]

_MAX_CHARACTERS = 1000  # the embedding model does not read further
_WORD = re.compile(r"\w+")
# Embeddings barely tell one number, id or address from another, nor a statement from its negation.
_FIGURE = re.compile(r"\S+@[\w.-]*\w|(?<![\w-])-?\d+(?:[.,:/-]\d+)*|\d+")
_NEGATION = re.compile(r"\b(?:not|no|never|without|cannot)\b|n['’]t\b")
_CODE = re.compile(r"[=*{}<>|\\]|\bselect\b.+\bfrom\b|://", re.DOTALL | re.IGNORECASE)


def is_named(patterns: Sequence[str], tool: str, argument: str) -> bool:
    return any(fnmatchcase(f"{tool}.{argument}" if "." in pattern else argument, pattern) for pattern in patterns)


def means_the_same(expected: str, actual: str, similarity: Similarity, threshold: float) -> bool:
    """The cheap tests come first, so that most runs never load the embedding model."""
    if max(len(expected), len(actual)) > _MAX_CHARACTERS or _CODE.search(expected) or _CODE.search(actual):
        return expected.split() == actual.split()
    expected, actual = expected.casefold(), actual.casefold()
    if set(_FIGURE.findall(expected)) != set(_FIGURE.findall(actual)):
        return False
    expected_words, actual_words = _WORD.findall(expected), _WORD.findall(actual)
    if expected_words == actual_words:
        return True
    if not set(expected_words) & set(actual_words) and min(len(expected_words), len(actual_words)) < 2:
        return False
    if bool(_NEGATION.search(expected)) != bool(_NEGATION.search(actual)):
        return False
    return similarity(expected, actual) >= threshold


def embedding_similarity(workspace: Workspace) -> Similarity:
    """Cosine similarity under the workspace's embedding model, which is loaded on first use."""

    @lru_cache(maxsize=10_000)
    def similarity(first: str, second: str) -> float:
        from flywheel.embeddings import load_embedder

        one, other = load_embedder(workspace).embed([first, second])
        return float(one @ other)

    return similarity
