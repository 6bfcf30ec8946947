"""Reading JSON values whose shape is not known. The SDK uses this, so it imports only the standard library."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

Json = dict[str, Any]
JsonPath = tuple[str | int, ...]

# Python's parser is slow, and needs hundreds of bytes of memory for each character.
MAX_REPR_CHARACTERS = 2**20

to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode

_ESCAPE = re.compile(r"""(\\[\n\\'"abfnrtvxuUN0-7])|\\""")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)


def as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_name(value: Any) -> str:
    """An id or a name, which some senders write as a number. Anything else is no name."""
    return value if isinstance(value, str) else str(value) if type(value) is int else ""


def first(fields: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first of these keys that is set."""
    for key in keys:
        if (value := fields.get(key)) is not None:
            return value
    return None


def leaves(value: Any, is_leaf: Callable[[JsonPath, Any], bool] | None = None) -> Iterator[tuple[JsonPath, Any]]:
    """In order, each value with its path: scalars, empty lists and objects, and any other that `is_leaf` picks."""
    stack: list[Iterator[tuple[JsonPath, Any]]] = [iter([((), value)])]
    while stack:
        for path, item in stack[-1]:
            if item and isinstance(item, dict | list) and not (is_leaf and is_leaf(path, item)):
                stack.append(_children(path, item))
                break
            yield path, item
        else:
            stack.pop()


def _children(path: JsonPath, value: Json | list[Any]) -> Iterator[tuple[JsonPath, Any]]:
    return (((*path, key), item) for key, item in (value.items() if isinstance(value, dict) else enumerate(value)))


def decoded(value: Any, longest_repr: int = 20_000) -> Any:
    """The list, object or string that JSON text or a Python repr stands for. Anything else comes back as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[", '"')):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return from_repr(value.strip(), longest_repr) or value


def from_repr(text: str, longest: int = MAX_REPR_CHARACTERS) -> Any:
    """The list or dict that Python prints as this text, else None."""
    if text[:1] + text[-1:] not in ("[]", "{}") or len(text) > longest:
        return None
    try:
        # A backslash that escapes nothing is doubled, since Python's warning about it would quote the text.
        return ast.literal_eval(_ESCAPE.sub(lambda found: found[1] or r"\\", text))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
