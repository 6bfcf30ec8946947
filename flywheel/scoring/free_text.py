"""Comparing prose by meaning."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flywheel.workspace import Workspace

Similarity = Callable[[str, str], float]

_WORD = re.compile(r"\w+")
# Embeddings barely tell one number, id or address from another, nor a statement from its negation.
_FIGURE = re.compile(r"\S+@[\w.-]*\w|(?<![\w-])-?\d+(?:[.,:/-]\d+)*|\d+")
_NEGATION = re.compile(r"\b(?:not|no|never|without|cannot)\b|n['’]t\b")
_CODE = re.compile(r"[=*{}<>|\\]|\bselect\b.+\bfrom\b|://", re.DOTALL)


def is_named(patterns: Sequence[str], tool: str, argument: str) -> bool:
    return any(fnmatchcase(f"{tool}.{argument}" if "." in pattern else argument, pattern) for pattern in patterns)


def means_the_same(expected: str, actual: str, similarity: Similarity, threshold: float) -> bool:
    """The cheap tests come first, so that most runs never load the embedding model."""
    expected, actual = expected.casefold(), actual.casefold()
    if _CODE.search(expected[:2000]) or _CODE.search(actual[:2000]):
        return expected.split() == actual.split()
    if set(_FIGURE.findall(expected[:2000])) != set(_FIGURE.findall(actual[:2000])):
        return False
    expected_words, actual_words = _WORD.findall(expected), _WORD.findall(actual)
    if expected_words == actual_words:
        return True
    if not set(expected_words) & set(actual_words) and min(len(expected_words), len(actual_words)) < 2:
        return False
    if bool(_NEGATION.search(expected)) != bool(_NEGATION.search(actual)):
        return False
    return similarity(expected, actual) >= threshold


def embedding_similarity(workspace: "Workspace") -> Similarity:
    """Cosine similarity under the workspace's embedding model, which is loaded on first use."""

    @cache
    def embedder() -> "Callable[[list[str]], Sequence[Sequence[float]]]":
        from flywheel.embeddings import load_embedder

        return load_embedder(workspace).embed

    @lru_cache(maxsize=10_000)
    def similarity(first: str, second: str) -> float:
        one, other = embedder()([first, second])
        return float(sum(a * b for a, b in zip(one, other, strict=True)))

    return similarity
