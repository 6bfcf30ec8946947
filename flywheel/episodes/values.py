"""The values inside arguments and results."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from flywheel.core.json_text import parse_loosely
from flywheel.core.json_values import leaves
from flywheel.core.text import name_words

_ID_WORDS = frozenset("id ids uuid number numbers code reference ref sku token".split())
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")
_CODE = re.compile(r"(?=\S*\d)(?!\d{4}-\d\d-\d\d|\d\d?:\d\d)\S{3,}")  # has a digit, and is no date or time


def plain_values(value: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each text or number, with the keys that lead to it."""
    for path, leaf in leaves(value):
        if isinstance(leaf, str | int | float) and not isinstance(leaf, bool):
            yield tuple(key for key in path if isinstance(key, str)), leaf


def values_at(value: Any, path: str) -> list[Any]:
    """If nothing is at the whole path, its first keys may have been left out."""
    found = [(".".join(keys), leaf) for keys, leaf in plain_values(value)]
    exact = [leaf for keys, leaf in found if not path or keys == path]
    return exact or [leaf for keys, leaf in found if keys.endswith(f".{path}")]


def plain(leaf: str | float) -> str | Decimal:
    """One tool's "35.00" is another's 35, but "007" is no number."""
    return Decimal(text) if _NUMBER.fullmatch(text := str(leaf)) else text


def content_of(result: str) -> Any:
    parsed = parse_loosely(result)
    return result if parsed is None else parsed


def names_an_id(path: tuple[str, ...]) -> bool:
    return bool(path) and not _ID_WORDS.isdisjoint(name_words(path[-1])[-1:])


def identifiers(arguments: Any) -> set[str]:
    return {
        str(leaf).casefold()
        for path, leaf in plain_values(arguments)
        if names_an_id(path) or (isinstance(leaf, str) and _CODE.fullmatch(leaf))
    }


def mentions(identifier: str, text: str) -> bool:
    return identifier in text.casefold() and bool(re.search(rf"(?<!\w){re.escape(identifier)}(?!\w)", text.casefold()))
