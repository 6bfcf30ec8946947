"""Comparing prose. Embeddings score opposite statements as similar, so they are never used for a write."""

import re
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from fnmatch import fnmatchcase

from flywheel.core.text import name_words
from flywheel.scoring.score import UNJUDGED, Outcome

Similarity = Callable[[str, str], float]

_MAX_CHARACTERS = 1000  # the embedding model does not read further
_WORD = re.compile(r"\w+")
# Embeddings barely tell one number, id or address from another, nor a statement from its negation.
_FIGURE = re.compile(r"\S+@[\w.-]*\w|(?<![\w-])-?\d+(?:[.,:/-]\d+)*|\d+")
_NEGATION = re.compile(r"\b(?:not|no|never|without|cannot)\b|n['’]t\b")
_DAY = re.compile(
    r"\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun|to|yester)day|tomorrow|january|february|march|april|may|june|july|"
    r"august|september|october|november|december)\b"
)
_CODE = re.compile(r"[=*{}<>|\\]|\bselect\b.+\bfrom\b|://", re.DOTALL | re.IGNORECASE)
_MESSAGE_WORDS = frozenset(
    "answer body comment content description message msg note reason reply response subject summary text".split()
)


def is_named(patterns: Sequence[str], tool: str, argument: str) -> bool:
    return any(fnmatchcase(f"{tool}.{argument}" if "." in pattern else argument, pattern) for pattern in patterns)


def is_message_argument(argument: str) -> bool:
    """Whether the argument's name is that of a message rather than a query, whatever its tool is called."""
    words = {word.removesuffix("s") for word in name_words(argument)}
    return bool(words & _MESSAGE_WORDS) and not words & {"query", "search"}


def compare_written(expected: str, actual: str) -> Outcome:
    """Two different texts in a write or a message. Only a figure in the place of another is known to be wrong."""
    due, given = (set(_FIGURE.findall(text.casefold())) for text in (expected, actual))
    return "fail" if due - given and given - due else UNJUDGED


def compare_read(expected: str, actual: str, similarity: Similarity, threshold: float) -> Outcome:
    """Two different texts in a read. The cheap tests come first, so that most runs never load the embedding model."""
    if max(len(expected), len(actual)) > _MAX_CHARACTERS or _CODE.search(expected) or _CODE.search(actual):
        return "pass" if expected.split() == actual.split() else "fail"
    expected, actual = expected.casefold(), actual.casefold()
    if set(_FIGURE.findall(expected)) != set(_FIGURE.findall(actual)):
        return "fail"
    expected_words, actual_words = _WORD.findall(expected), _WORD.findall(actual)
    if expected_words == actual_words:
        return "pass"
    if not set(expected_words) & set(actual_words) and min(len(expected_words), len(actual_words)) < 2:
        return "fail"
    if bool(_NEGATION.search(expected)) != bool(_NEGATION.search(actual)) or similarity(expected, actual) < threshold:
        return "fail"
    is_other_day = set(_DAY.findall(expected)) != set(_DAY.findall(actual))
    return UNJUDGED if is_other_day or _swaps_words(expected_words, actual_words) else "pass"


def _swaps_words(expected: list[str], actual: list[str]) -> bool:
    """Whether words were replaced or swapped. Embeddings score such texts as close, whatever the words mean."""
    alignment, shorter = SequenceMatcher(None, expected, actual, autojunk=False), min(len(expected), len(actual))
    kept = sum(block.size for block in alignment.get_matching_blocks())
    if kept >= min(shorter - 1, shorter // 2 + 1) and any(edit[0] == "replace" for edit in alignment.get_opcodes()):
        return True
    if len(expected) != len(actual):
        return False
    in_place = sum(one == other for one, other in zip(expected, actual, strict=True))
    return 2 * in_place >= len(expected) or (in_place > 0 and sorted(expected) == sorted(actual))
