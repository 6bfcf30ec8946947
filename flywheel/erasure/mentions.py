"""Finding a person's email address, phone number or id in text that was never scrubbed."""

import html
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from flywheel.core.json_values import leaves
from flywheel.privacy.pseudonymising import national_number
from flywheel.privacy.tokens import bare, fold

PHONE_NUMBER = re.compile(r"\+?[\d\s().-]{7,}")

# Neither the end nor the start of a longer id or address.
_START, _END = r"(?<![a-z0-9])(?<![a-z0-9][._+-])", r"(?![a-z0-9]|[._-][a-z0-9])"
# An address also starts after a label, as in contact-ADDRESS. Any other word there may be part of someone's name.
_LABELS = "contact email mail mailto address from to cc user customer account file export invoice receipt report"
_ADDRESS_START = rf"(?:{_START}|(?<![a-z0-9])(?:{_LABELS.replace(' ', '|')})[._-])"
# It ends where its domain cannot go on: into a country code, or into more labels and a top-level domain.
_ADDRESS_END = r"(?![a-z0-9]|\.[a-z]{2}(?![a-z0-9])|[.-][a-z0-9-]{1,63}\.[a-z]{2})"
_BEFORE_SHORT_WORD = re.compile(r"\.(?=[A-Z][a-z][\s,'’])")  # ".It is" starts a sentence, and is no country code
_CUE = r"(?:(?:user|customer|account|member|client)[ _.-]?(?:id|name|number)|phone|tel)\W{1,8}(?:is\W{1,3})?"
_ESCAPE = re.compile(r"\\++(?:u([0-9a-fA-F]{4})|[nrt])?")
_SHORTEST_ID, _SHORTEST_DISTINCTIVE_ID, _SHORTEST_DISTINCTIVE_NUMBER = 4, 6, 10


class Mention:
    """An id that could be a word, a name or an amount counts only where the text calls it an id."""

    def __init__(self, user: str) -> None:
        self._user = fold(user.strip())
        self._pattern = re.compile(_pattern_of(self._user))
        self.is_in_longer_address = False  # in any text so far

    def is_in(self, value: Any) -> bool:
        texts = [_plain(text) for text in _texts(value)]
        if any(map(self._pattern.search, texts)):
            return True
        self.is_in_longer_address |= "@" in self._user[1:] and any(self._user in text for text in texts)
        return False


def _pattern_of(user: str) -> str:
    if "@" in user[1:]:
        spelt = {"@": r"(?:@|\s?[\[( ]at[\]) ]\s?)", ".": r"(?:\.|\s?[\[( ]dot[\]) ]\s?)"}
        return _ADDRESS_START + "".join(spelt.get(char, re.escape(char)) for char in user) + _ADDRESS_END
    if PHONE_NUMBER.fullmatch(user) and len(digits := bare(user)) > _SHORTEST_DISTINCTIVE_ID:
        national = r"[\s().-]{0,3}".join(national_number(user, user.startswith("+")))
        number = rf"(?:(?:\+|00)\d{{1,3}}|1)?0?{national}(?!\d)"
        is_distinctive = not user.isdigit() or len(digits) >= _SHORTEST_DISTINCTIVE_NUMBER
        return rf"(?<!\d){number}|(?<!\d){digits}(?!\d)" if is_distinctive else _CUE + number
    if len(user) < _SHORTEST_ID:
        return r"(?!)"
    is_distinctive = len(user) >= _SHORTEST_DISTINCTIVE_ID and bool(re.search(r"[\d_@]", user)) and not user.isdigit()
    return (_START if is_distinctive else f"(?:{_CUE}|(?<![a-z0-9])@)") + re.escape(user) + _END


def _plain(text: str) -> str:
    """Spans hold JSON as text, often within JSON, and tools return pages and URLs."""
    unescaped = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
    plain = html.unescape(unquote(unescaped))
    spaced = _BEFORE_SHORT_WORD.sub(". ", plain)
    return fold(plain if spaced == plain else f"{plain} | {spaced}")


def _texts(value: Any) -> Iterator[str]:
    """Each leaf follows its keys, of which the last may be the cue. A float's digits are nobody's number."""
    for path, leaf in leaves(value):
        keys = " | ".join(key for key in path if isinstance(key, str))
        yield f"{keys}: {'' if isinstance(leaf, float) else leaf}"
