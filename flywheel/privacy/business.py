"""The business values that a conversation shows by its keys and schemas, which its prose then keeps too."""

import re
from bisect import insort
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from flywheel.privacy import kinds
from flywheel.privacy.tokens import bare, fold, tokens_of

_BEFORE_A_PLACE = re.compile(r"(?i)\b(?:to|from|in|at|via|near|into|through|of)[ *]+\Z")
_WORDS_ONLY = re.compile(r"[^\d_@/]+|[^_@/]* [^_@/]*")  # not an id, which may be made of a name
_MOST_VALUES_COMPARED = 50


def _tokens_and_whole(value: str) -> set[str]:
    tokens = tokens_of(value)
    return {*tokens, "".join(tokens)}


class BusinessValues:
    def __init__(self, values: Iterable[str], fixed: Iterable[str]) -> None:
        self._values, self._fixed = set(values), set(fixed)

    def extend(self, values: set[str], fixed: set[str]) -> None:
        """Take in a later turn's values, at a cost that does not depend on the earlier ones."""
        for value in (values | fixed) - self._values - self._fixed:
            for token in _tokens_and_whole(value):
                insort(self._by_token[token], value, key=lambda value: (len(value), value))
        self._folded_fixed.update(map(fold, fixed))
        self._values |= values
        self._fixed |= fixed

    @cached_property
    def _by_token(self) -> dict[str, list[str]]:
        by_token = defaultdict(list)
        for value in sorted(sorted({*self._values, *self._fixed}), key=len):
            for token in _tokens_and_whole(value):
                by_token[token].append(value)
        return by_token

    @cached_property
    def _folded_fixed(self) -> set[str]:
        return set(map(fold, self._fixed))

    def _holding(self, token: str) -> list[str]:
        return self._by_token.get(token, [])[:_MOST_VALUES_COMPARED]

    def overrule(self, kind: str, text: str, *, is_guess: bool) -> bool:
        """Whether something that was taken for an identifier is known to be a business value."""
        if kind != kinds.PERSON and fold(text) in self._folded_fixed:
            return True
        if not is_guess or not (tokens := tokens_of(text)):
            return False
        if kind not in (kinds.PERSON, kinds.ADDRESS):
            return bool(self._holding("".join(tokens)))
        # The case must agree for one word: the airport MIA and the colour rose say nothing of Mia and Rose.
        is_loose = len(tokens) > 1 or kind != kinds.PERSON or not text.istitle()
        return any(
            _WORDS_ONLY.fullmatch(value) and (fold(text) in fold(value) if is_loose else text in value)
            for value in self._holding(tokens[0])
        )

    def name_a_tool(self, word: str) -> bool:
        """Whether a word in lower case is part of the name of a tool or a parameter."""
        return any(value in self._folded_fixed for value in map(fold, self._holding(word)))

    def claim(self, text: str, start: int, end: int) -> bool:
        """Whether a lone name or short number in prose means the business value that is spelled the same."""
        word = text[start:end]
        follows_preposition = bool(_BEFORE_A_PLACE.search(text[max(0, start - 12) : start]))
        if follows_preposition and len(word) == 3 and word.isupper() and not text.isupper():
            return True  # an airport code
        for value in self._holding(bare(word)):
            at = value.lower().find(word.lower())
            if fold(value) == fold(word):
                if (value == word and not word.istitle()) or (
                    follows_preposition and word.istitle() != value.isupper()
                ):
                    return True
            elif 0 <= at <= start and text[start - at : start - at + len(value)].lower() == value.lower():
                return True  # within a longer value, as in "San Jose" or a tool's name
            elif follows_preposition and value.startswith(f"{word},"):
                return True
        return False
