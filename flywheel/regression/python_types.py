"""Types as benchmarks write them, such as `List[Tuple[int, int]]` or `str, optional`, as JSON Schema."""

import ast
import re
from functools import lru_cache
from typing import Any

_NAMES = {
    "string": "str string text char callable date datetime",
    "integer": "int integer long",
    "number": "float number double decimal",
    "boolean": "bool boolean",
    "array": "list array tuple set frozenset sequence iterable",
    "object": "dict object mapping map",
    "null": "none nonetype null",
}
_TYPES = {name: json_type for json_type, names in _NAMES.items() for name in names.split()}
_REMARK = re.compile(r"\s*[,(]\s*(optional|default|required)\b.*", re.IGNORECASE | re.DOTALL)
_OPTIONAL = re.compile(r"[,(]\s*(optional|default)\b|^\s*optional\[", re.IGNORECASE)
_MAX_CHARACTERS = 200


def says_optional(text: str) -> bool:
    return bool(_OPTIONAL.search(text[:_MAX_CHARACTERS]))


@lru_cache(maxsize=1024)
def schema_of_type(text: str) -> dict[str, Any]:
    """A type that is not understood allows any value. The text is parsed, and never run."""
    text = _REMARK.sub("", text[:_MAX_CHARACTERS]).strip().lower()
    if not re.fullmatch(r"[\w\s\[\](),.|]+", text):
        return {}
    try:
        return _schema(ast.parse(text.replace(" or ", " | "), mode="eval").body)
    except SyntaxError:
        return {}


def _schema(node: ast.expr) -> dict[str, Any]:
    if isinstance(node, ast.BinOp):
        return _either([_schema(node.left), _schema(node.right)])
    inner: list[ast.expr] = []
    if isinstance(node, ast.Subscript):
        inner = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        node = node.value
    elif isinstance(node, ast.Call):
        inner, node = node.args, node.func
    name = ast.unparse(node).rpartition(".")[2]
    parts = [_schema(part) for part in inner if ast.unparse(part) != "..."]
    if name in ("union", "optional"):
        return _either(parts + [{"type": "null"}] * (name == "optional"))
    if _TYPES.get(name) == "array":
        is_fixed = name == "tuple" and 1 < len(parts) == len(inner)
        size = {"minItems": len(parts), "maxItems": len(parts)} if is_fixed else {}
        return {"type": "array", "items": _either(parts), **size}
    if _TYPES.get(name) == "object" and len(parts) == 2 and parts[1]:
        return {"type": "object", "additionalProperties": parts[1]}
    return {"type": _TYPES[name]} if name in _TYPES else {}


def _either(schemas: list[dict[str, Any]]) -> dict[str, Any]:
    distinct = [schema for number, schema in enumerate(schemas) if schema not in schemas[:number]]
    if {"type": "number"} in distinct and {"type": "integer"} in distinct:
        distinct.remove({"type": "integer"})
    if not distinct or {} in distinct:
        return {}
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
