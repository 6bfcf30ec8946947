"""Finding a person's email address, phone number or id in text that was never scrubbed."""

import html
import re
from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any
from urllib.parse import unquote

from flywheel.privacy.pseudonymising import national_number
from flywheel.privacy.tokens import bare, fold

PHONE_NUMBER = re.compile(r"\+?[\d\s().-]{7,}")

# Neither the end nor the start of a longer id or address.
_START, _END = r"(?<![a-z0-9])(?<![a-z0-9][._+-])", r"(?![a-z0-9]|[._-][a-z0-9])"
_CUE = r"(?:(?:user|customer|account|member|client)[ _.-]?(?:id|name|number)|phone|tel)\W{1,8}(?:is\W{1,3})?"
_ESCAPE = re.compile(r"\\++(?:u([0-9a-fA-F]{4})|[nrt])?")
_SHORTEST_ID, _SHORTEST_TELLING_ID, _SHORTEST_TELLING_NUMBER = 4, 6, 10


class Mention:
    """An id that could be a word, a name or an amount counts only where the text calls it an id."""

    def __init__(self, user: str) -> None:
        self._pattern = re.compile(_pattern_of(fold(user.strip())))

    def is_in(self, value: Any) -> bool:
        return any(self._pattern.search(_plain(text)) for text in _texts(value))


def _pattern_of(user: str) -> str:
    if "@" in user[1:]:
        spelt = {"@": r"(?:@|\s?[\[( ]at[\]) ]\s?)", ".": r"(?:\.|\s?[\[( ]dot[\]) ]\s?)"}
        return _START + "".join(spelt.get(char, re.escape(char)) for char in user) + _END
    if PHONE_NUMBER.fullmatch(user) and len(digits := bare(user)) > _SHORTEST_TELLING_ID:
        national = r"[\s().-]{0,3}".join(national_number(user, user.startswith("+")))
        number = rf"(?:(?:\+|00)\d{{1,3}}|1)?0?{national}(?!\d)"
        is_telling = not user.isdigit() or len(digits) >= _SHORTEST_TELLING_NUMBER
        return rf"(?<!\d){number}|(?<!\d){digits}(?!\d)" if is_telling else _CUE + number
    if len(user) < _SHORTEST_ID:
        return r"(?!)"
    is_telling = len(user) >= _SHORTEST_TELLING_ID and bool(re.search(r"[\d_@]", user)) and not user.isdigit()
    return (_START if is_telling else f"(?:{_CUE}|(?<![a-z0-9])@)") + re.escape(user) + _END


def _plain(text: str) -> str:
    """Spans hold JSON as text, often within JSON, and tools return pages and URLs."""
    unescaped = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
    return fold(html.unescape(unquote(unescaped)))


def _texts(value: Any, key: object = "") -> Iterator[str]:
    """Each leaf follows its key, which may be the cue."""
    if isinstance(value, dict):
        for name, item in value.items():
            if not isinstance(item, str | int):
                yield str(name)
            yield from _texts(item, name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item, key)
    elif is_dataclass(value):
        yield from _texts({name: getattr(value, name) for name in value.__dataclass_fields__})
    elif isinstance(value, str | int):
        yield f"{key}: {value}"
