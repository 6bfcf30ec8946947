"""Checking a call's arguments against its tool's JSON Schema. Labelling, review and scoring all use this."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from flywheel.core.json_values import Json, as_dict
from flywheel.core.messages import Tool

_CLASS_OF_KEYWORD = {"type": "type_mismatch", "enum": "hallucinated_enum", "const": "hallucinated_enum"}
_OPEN_KEYWORDS = ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref", "if")

# Schemas come from traces, so a pattern that backtracks or references that multiply must not stall the caller.
_PATTERN_SECONDS = 0.1
_MAX_PATTERN_REPEATS = 100_000
_KEYWORDS_PER_CALL, _KEYWORDS_PER_CHARACTER = 2000, 20
_budget: ContextVar[Iterator[int]] = ContextVar("budget")


@dataclass(frozen=True, slots=True)
class Violation:
    error_class: str
    path: str  # such as "items[0].id"
    reason: str  # quotes the value, so it is trace text
    schema: Json = field(default_factory=dict, compare=False)  # of that value, or of the object that has no such name


def child_schema(schema: Json, key: str | int) -> Json:
    """The schema of an object's property, or of a list's item."""
    return as_dict(schema.get("items") if isinstance(key, int) else as_dict(schema.get("properties")).get(key))


def format_path(parts: Iterable[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).removeprefix(".")


def violations(tool: Tool, arguments: dict[str, Any]) -> list[Violation]:
    """How the arguments break the schema. A schema that is itself broken, or too costly, gives no violations."""
    schema = tool.parameters
    _budget.set(iter(range(_KEYWORDS_PER_CALL + _KEYWORDS_PER_CHARACTER * _size(arguments))))
    try:
        # An empty registry, so that a $ref in untrusted text is never fetched.
        validator = _Validator(_normalised(schema), registry=Registry())
        found = [violation for error in validator.iter_errors(arguments) for violation in _explain(error)]
    except Exception:
        return []
    # JSON Schema allows undeclared names unless told otherwise, but a function does not.
    if isinstance(schema.get("properties"), dict) and schema.keys().isdisjoint(_OPEN_KEYWORDS):
        found += _unexpected([], arguments, schema)
    return list(dict.fromkeys(found))


def _size(value: Any) -> int:
    try:
        return len(json.dumps(value))
    except (RecursionError, ValueError):
        return 0


def _normalised(schema: Any) -> Any:
    """The schema in one dialect, and without the keywords that would run a regular expression with no time limit."""
    if isinstance(schema, list):
        return [_normalised(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {key: value if key in ("enum", "const") else _normalised(value) for key, value in schema.items()}
    if isinstance(result.get("$schema"), str):  # it would swap our validator for a stock one
        del result["$schema"]
    if result.pop("patternProperties", None) is not None:
        result["additionalProperties"] = True
    # Generators still write OpenAPI 3.0 and draft 4.
    if isinstance(result.get("required"), bool):
        del result["required"]
    for limit, flag in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(result.get(flag), bool) and result.pop(flag) and limit in result:
            result[flag] = result.pop(limit)
    if isinstance(result.get("items"), list):
        result["prefixItems"] = result.pop("items")
    return {"if": {"type": "null"}, "else": result} if result.get("nullable") is True else result


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[ValidationError]:
    if not isinstance(instance, str):
        return
    # Compiling unrolls counted repeats, and nested ones multiply.
    if math.prod(int(count) or 1 for count in regex.findall(r"\{(\d+)", pattern)) > _MAX_PATTERN_REPEATS:
        return
    if not regex.search(pattern, instance, timeout=_PATTERN_SECONDS):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _unique_items(validator: Any, is_unique: bool, instance: Any, schema: Any) -> Iterator[ValidationError]:
    # The stock check compares every pair of objects.
    items = [json.dumps(item, sort_keys=True) for item in instance] if isinstance(instance, list) else []
    if is_unique and len(set(items)) < len(items):
        yield ValidationError("the list holds an item twice")


def _metered(keyword: Callable[..., Any]) -> Callable[..., Any]:
    def check(*arguments: Any) -> Any:
        if next(_budget.get(), None) is None:
            raise TimeoutError
        return keyword(*arguments)

    return check


_KEYWORDS: dict[str, Callable[..., Any]] = {
    **Draft202012Validator.VALIDATORS,
    "pattern": _pattern,
    "uniqueItems": _unique_items,
}
_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {name: _metered(keyword) for name, keyword in _KEYWORDS.items()}
)


def _explain(error: ValidationError) -> list[Violation]:
    if error.context:
        error = best_match([error]) or error
    place, instance, schema = list(error.absolute_path), error.instance, error.schema
    if isinstance(instance, dict) and isinstance(schema, dict):
        if error.validator == "required":
            paths = {format_path([*place, name]): name for name in schema["required"] if name not in instance}
            return [
                Violation("missing_arg", path, f"{path} is required but absent", child_schema(schema, name))
                for path, name in paths.items()
            ]
        if error.validator == "additionalProperties":
            return _unexpected(place, instance, schema)
    path = format_path(place)
    error_class = _CLASS_OF_KEYWORD.get(str(error.validator), "wrong_value")
    return [Violation(error_class, path, f"{path or 'arguments'}: {error.message[:300]}", as_dict(schema))]


def _unexpected(place: list[str | int], value: dict[str, Any], schema: dict[str, Any]) -> list[Violation]:
    paths = [format_path([*place, name]) for name in value if name not in schema.get("properties", {})]
    return [Violation("unexpected_arg", path, f"{path} is not a parameter of this tool", schema) for path in paths]
