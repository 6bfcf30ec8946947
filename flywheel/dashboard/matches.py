"""Where a search found its phrase in a step, and a short piece of the text there."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from flywheel.insights.listing import StepRow

_LENGTH, _LEAD_IN = 300, 30
# Arguments and results are JSON, and a search reads through its escapes.
_ESCAPE = re.compile(r'\\+(?:u([0-9a-fA-F]{4})|([nrt])|(?=["/]))')


class Match(NamedTuple):
    place: str
    excerpt: str


def excerpt(text: str, phrase: str = "") -> str:
    """The start of the text, or the part that has the phrase."""
    text, start = _find(text, phrase) or (text, 0)
    if start > _LEAD_IN:
        lead_in = text[start - _LEAD_IN : start]
        text = f"…{lead_in.partition(' ')[2] or lead_in}{text[start:]}"
    return " ".join(text[:_LENGTH].split()) + "…" * (len(text) > _LENGTH)


def match_of(row: StepRow, phrase: str) -> Match | None:
    """None if there is no phrase, or the request shows it."""
    if not phrase or _find(row.request, phrase):
        return None
    for place, text in ("Reply", row.reply), ("Result", row.results), ("Message before it", row.last_message):
        if _find(text, phrase):
            return Match(place, excerpt(text, phrase))
    return Match("Matched by an id or a name in its record", "")


def whole_words(phrase: str, texts: Iterable[str]) -> list[str]:
    """The phrase as it stands in these texts, with the rest of the words that it begins and ends in."""
    pattern = re.compile(rf"[^\W_]{{0,40}}{_pattern(phrase)}[^\W_]*", re.IGNORECASE)
    found = (word for text in texts if phrase.strip() and _find(text, phrase) for word in pattern.findall(text))
    return list(dict.fromkeys([phrase, *found]))


def _find(text: str, phrase: str) -> tuple[str, int] | None:
    """The text as it must be read to have the phrase, and where that starts."""
    pattern = re.compile(_pattern(phrase), re.IGNORECASE)
    found = pattern.search(text) or pattern.search(_unescaped(text))
    return found and (found.string, found.start())


def _pattern(phrase: str) -> str:
    return r"\s+".join(map(re.escape, phrase.split()))


def _unescaped(text: str) -> str:
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " " if found[2] else "", text)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\\\\", "\\")
