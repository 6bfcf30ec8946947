"""Rows that a program hands over in memory, read as the same lines of a file would be."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic_core import to_jsonable_python

from flywheel.core.files import MAX_NESTING, MAX_RECORD_CHARACTERS, Refuse, nesting_exceeds


def row_records(number: int, row: object, refuse: Refuse) -> Iterator[tuple[str, Any]]:
    """Yield (place, a JSON copy of the row), unless it is refused. NaN, a data frame's empty cell, becomes null."""
    place = f"row {number}"
    try:
        text = json.dumps(row, default=_jsonable)
        value = json.loads(text, parse_constant=lambda _: None)
    except (TypeError, ValueError, RecursionError):
        refuse(f"{place}: cannot be written as JSON. Use dictionaries, lists, text, numbers and dates.")
        return
    if len(text) > MAX_RECORD_CHARACTERS or nesting_exceeds(value, MAX_NESTING):
        refuse(f"{place}: over the limit of {MAX_RECORD_CHARACTERS:,} characters or {MAX_NESTING} levels. Split it.")
    else:
        yield place, value


def _jsonable(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else to_jsonable_python(value)  # NumPy; dates and models
