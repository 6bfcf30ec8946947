"""Text as runs of letters and digits, so that a value is recognised whatever its case, accents or punctuation."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
TOKEN = regex.compile(
    rf"[\p{{Lu}}\p{{Lt}}\p{{M}}]*+[\p{{Ll}}\p{{M}}]++|\d++|[\p{{Lu}}\p{{Lt}}\p{{M}}]++|[{UNSPACED}]"
    rf"|(?:(?![{UNSPACED}])[\p{{Lo}}\p{{Lm}}\p{{M}}])++"
)
WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*+")
_AT_TOKENS = regex.compile(f"({TOKEN.pattern})")
_AT_ASCII_TOKENS = re.compile(r"([A-Z]*+[a-z]++|[0-9]++|[A-Z]++)")  # the same, several times as fast

_OTHER_LETTER = re.compile(r"[^\x00-\x7f\u2010-\u2027\u2190-\u21ff]")  # than ASCII, dashes, quotes and arrows

Edit = tuple[int, int, str]


def has_only_ascii_letters(text: str) -> bool:
    return text.isascii() or not _OTHER_LETTER.search(text)


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    return "".join(char for char in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(char))


def tokens_of(text: str) -> list[str]:
    if text.isascii():
        return list(map(str.lower, _AT_ASCII_TOKENS.findall(text)))
    return [fold(token) for token in TOKEN.findall(text)]


def bare(text: str) -> str:
    """Only the letters and digits, folded."""
    return text.lower() if text.isascii() and text.isalnum() else "".join(tokens_of(text))


def core(text: str) -> tuple[int, int]:
    """From the first letter or digit to the last."""
    offsets = [token.span() for token in TOKEN.finditer(text)]
    return (offsets[0][0], offsets[-1][1]) if offsets else (0, 0)


def _longest_prefix(digits: str, before: str) -> int:
    """How many of a number's first digits may be a country code or a trunk prefix."""
    if len(digits) > 7 or digits.startswith("00") or before.endswith(("+", "+(", "+ ")):
        return 5
    return digits[0] in "01"


class Place(NamedTuple):
    start: int
    end: int
    letters: str
    is_inside_number: bool


class Index:
    """Where in a text a value may start, by its first two letters or digits."""

    def __init__(self, text: str) -> None:
        is_ascii = has_only_ascii_letters(text)
        self._pieces: list[str] = (_AT_ASCII_TOKENS if is_ascii else _AT_TOKENS).split(text)
        self.tokens = list(map(str.lower if is_ascii else fold, self._pieces[1::2]))
        self.bare = "".join(self.tokens)
        self._positions = list(accumulate(map(len, self.tokens), initial=0))  # of the tokens in `bare`
        # A phone number may follow a country code or a trunk zero without a break.
        self._inside_numbers = {
            position + skip
            for position, token, before in zip(self._positions, self.tokens, self._pieces[::2], strict=False)
            if token.isdigit()
            for skip in range(1, min(len(token), _longest_prefix(token, before) + 1))
        }
        letters = self.bare
        self.heads = {letters[position : position + 2] for position in (*self._positions[:-1], *self._inside_numbers)}
        self._places: dict[tuple[str, int], list[Place]] = {}

    def places(self, head: str, length: int) -> list[Place]:
        """Where a value with this head and length may be. They are kept, since conversations share instructions."""
        if (head, length) not in self._places:
            self._places[head, length] = [
                Place(start, end, self.bare[position : position + length], is_inside_number)
                for position, start, is_inside_number in self.starts(head)
                if (end := self.end_at(position + length)) is not None
            ]
        return self._places[head, length]

    def starts(self, head: str) -> Iterator[tuple[int, int, bool]]:
        """Each start is its place in `bare`, its place in the text, and whether it is inside a number."""
        position = -1
        while (position := self.bare.find(head, position + 1)) >= 0:
            number = bisect_right(self._positions, position) - 1
            skip = position - self._positions[number]
            if (not skip or position in self._inside_numbers) and self.bare[position : position + 2] == head:
                yield position, self._offsets[2 * number] + skip, skip > 0

    def end_at(self, position: int) -> int | None:
        """Where in the text a value ends, if it can end at this place in `bare`."""
        number = bisect_left(self._positions, position) - 1
        if number >= len(self.tokens):
            return None
        if self._positions[number + 1] == position:
            return self._offsets[2 * number + 1]
        token = self._pieces[2 * number + 1]
        if "가" <= token[0] <= "힣":  # a Korean name runs into its particle
            ends = list(accumulate(map(len, map(fold, token)), initial=self._positions[number]))
            return self._offsets[2 * number] + ends.index(position) if position in ends else None
        return None

    @cached_property
    def _offsets(self) -> list[int]:
        """Where each token starts and ends in the text."""
        return list(accumulate(map(len, self._pieces)))


def overlay(text: str, start: int, end: int, stand_in: str) -> Iterator[Edit]:
    """Write a stand-in's letters and digits over those of a value, in the value's own case and punctuation."""
    position = 0
    for token in TOKEN.finditer(text, start, end):
        old = token[0]
        new = stand_in[position : position + len(fold(old))]
        position += len(new)
        if new == fold(old):
            new = old  # a word that stays, such as "allée", keeps its accents
        elif old.isupper():
            new = new.upper()
        elif not old.islower():
            new = "".join(char.upper() if old[at : at + 1].isupper() else char for at, char in enumerate(new))
        yield token.start(), token.end(), unicodedata.normalize("NFC", new)  # folding takes Hangul apart


def edited(text: str, edits: Iterable[Edit]) -> str:
    """Apply edits that are in order and do not overlap."""
    pieces, done = [], 0
    for start, end, new in edits:
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]]) if pieces else text
