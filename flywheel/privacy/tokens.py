"""Text as runs of letters and digits, so that a value is recognised whatever its case, accents or punctuation."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate

import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
TOKEN = regex.compile(
    rf"[\p{{Lu}}\p{{Lt}}\p{{M}}]*+[\p{{Ll}}\p{{M}}]++|\d++|[\p{{Lu}}\p{{Lt}}\p{{M}}]++|[{UNSPACED}]"
    rf"|(?:(?![{UNSPACED}])[\p{{Lo}}\p{{Lm}}\p{{M}}])++"
)
WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*+")

Edit = tuple[int, int, str]


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    return "".join(char for char in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(char))


def tokens_of(text: str) -> list[str]:
    return [fold(token) for token in TOKEN.findall(text)]


def bare(text: str) -> str:
    """Only the letters and digits, folded."""
    return "".join(tokens_of(text))


def core(text: str) -> tuple[int, int]:
    """From the first letter or digit to the last."""
    offsets = [token.span() for token in TOKEN.finditer(text)]
    return (offsets[0][0], offsets[-1][1]) if offsets else (0, 0)


class Index:
    """Where in a text a value may start, by its first two letters or digits."""

    __slots__ = ("bare", "end_at", "starts", "tokens")

    def __init__(self, text: str) -> None:
        found = list(TOKEN.finditer(text))
        self.tokens = [fold(token[0]) for token in found]
        self.bare = "".join(self.tokens)
        positions = list(accumulate(map(len, self.tokens), initial=0))
        self.end_at = {position: token.end() for position, token in zip(positions[1:], found, strict=True)}
        # Each start is its place in `bare`, its place in the text, and whether it is inside a number.
        self.starts: dict[str, list[tuple[int, int, bool]]] = defaultdict(list)
        for position, token, folded in zip(positions, found, self.tokens, strict=False):
            self.starts[self.bare[position : position + 2]].append((position, token.start(), False))
            if folded.isdigit() and (len(folded) > 7 or folded[0] == "0"):
                # A phone number may follow a country code or a trunk zero without a break.
                for skip in range(1, min(len(folded), 6 if len(folded) > 7 else 2)):
                    head = self.bare[position + skip : position + skip + 2]
                    self.starts[head].append((position + skip, token.start() + skip, True))


def overlay(text: str, start: int, end: int, stand_in: str) -> Iterator[Edit]:
    """Write a stand-in's letters and digits over those of a value, in the value's own case and punctuation."""
    position = 0
    for token in TOKEN.finditer(text, start, end):
        old = token[0]
        new = stand_in[position : position + len(fold(old))]
        position += len(new)
        if old.isupper():
            new = new.upper()
        elif not old.islower():
            new = "".join(char.upper() if old[at : at + 1].isupper() else char for at, char in enumerate(new))
        yield token.start(), token.end(), new


def edited(text: str, edits: Iterable[Edit]) -> str:
    """Apply edits that are in order and do not overlap."""
    pieces, done = [], 0
    for start, end, new in edits:
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]]) if pieces else text
