"""JSON that travels as text, where it may be cut short or written as a Python repr."""

import ast
import json
import warnings
from typing import Any

from pydantic_core import from_json

from flywheel.files import MAX_NESTING, nesting_exceeds

# Python's parser needs hundreds of bytes of memory for each character.
MAX_REPR_CHARACTERS = 2**20

to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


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
    parsed = parse(value)
    if parsed is not None or value[:1] + value[-1:] not in ("[]", "{}") or len(value) > MAX_REPR_CHARACTERS:
        return parsed
    try:
        with warnings.catch_warnings(action="ignore"):  # a warning about an escape would quote the text
            return parse(to_json(ast.literal_eval(value)))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def parse_start(text: str) -> Any:
    """What can be read of JSON that was cut short. The last item of each open list or object may be incomplete."""
    try:
        return from_json(text, allow_partial=True)
    except (ValueError, TypeError):
        return None


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_name(value: Any) -> str:
    """An id or a name, which some senders write as a number. Anything else is no name."""
    return value if isinstance(value, str) else str(value) if type(value) is int else ""


def first(fields: dict[str, Any], *keys: str) -> Any:
    """The value of the first of these keys that is set."""
    for key in keys:
        if (value := fields.get(key)) is not None:
            return value
    return None
