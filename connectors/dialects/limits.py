"""What the sending SDK's span limits took away. It counts dropped attributes, but cuts long values silently."""

from collections.abc import Iterable
from typing import Any

from flywheel.core.json_text import parse_loosely

_SHORTEST_LIMIT = 32


def length_limit(values: Iterable[Any], documents: Iterable[Any] = ()) -> int | None:
    """The length at which a span's values were cut, if they show one.

    `documents` are values that the producer serialised itself, so that only a cut can have broken them. Any other
    value may have been written that way, and counts as cut only at a length that a person would choose as a limit.
    """
    texts = [value for value in values if isinstance(value, str)]
    limit = max(map(len, texts), default=0)
    if limit < _SHORTEST_LIMIT:
        return None
    if any(isinstance(text, str) and len(text) == limit and _is_broken(text) for text in documents):
        return limit
    if limit % 50 and limit % 64 and limit & (limit + 1):
        return None
    longest = {text for text in texts if len(text) == limit}
    if any(map(_is_broken, longest)):
        return limit
    stops_midway = [text for text in longest if text[-1] not in '.!?"]}\n']
    is_usual_limit = limit % 1000 == 0 or limit % 256 == 0
    return limit if len(stops_midway) > (0 if is_usual_limit else 1) else None


def _is_broken(text: str) -> bool:
    return text.startswith(("{", "[{", '["', '"')) and parse_loosely(text) is None


def uncut(value: Any, limit: int | None) -> Any:
    """The value, or None if the limit cut it."""
    return None if isinstance(value, str) and len(value) == limit and parse_loosely(value) is None else value
