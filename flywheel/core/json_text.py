"""JSON that travels as text, where it may be cut short or written as a Python repr."""

import json
from typing import Any

from pydantic_core import from_json

from flywheel.core.files import MAX_NESTING, nesting_exceeds
from flywheel.core.json_values import from_repr, to_json


def parse(text: str) -> Any:
    """The value, or None if the text is not JSON. Big integers stay exact."""
    try:
        return from_json(text)
    except (ValueError, TypeError):
        pass
    # The fast parser refuses the half of an emoji that cutting a string leaves, and this one does not.
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return None if nesting_exceeds(value, MAX_NESTING) else value


def parse_loosely(value: Any) -> Any:
    """The value behind JSON text or the repr of a list or dict, else None. Anything but text is returned as it is."""
    if not isinstance(value, str):
        return value
    if (parsed := parse(value)) is not None or (printed := from_repr(value.strip())) is None:
        return parsed
    try:
        return parse(to_json(printed))
    except (ValueError, TypeError, RecursionError):
        return None


def parse_start(text: str) -> Any:
    """What can be read of JSON that was cut short. The last item of each open list or object may be incomplete."""
    try:
        return from_json(text, allow_partial=True)
    except (ValueError, TypeError):
        return None
