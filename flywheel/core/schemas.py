"""Checking a call's arguments against its tool's JSON Schema. Labelling, review and scoring all use this."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from flywheel.core.json_values import Json, as_dict
from flywheel.core.messages import Call, Tool
from flywheel.core.schema_dialects import as_2020_12, rewritten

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
    _budget.set(iter(range(_KEYWORDS_PER_CALL + _KEYWORDS_PER_CHARACTER * _size(arguments))))
    try:
        schema = rewritten(tool.parameters, _normalised)
        # An empty registry, so that a $ref in untrusted text is never fetched.
        validator = _Validator(schema, registry=Registry())
        found = [violation for error in validator.iter_errors(arguments) for violation in _explain(error)]
    except Exception:
        return []
    # JSON Schema allows undeclared names unless told otherwise, but a function does not.
    if isinstance(schema.get("properties"), dict) and schema.keys().isdisjoint(_OPEN_KEYWORDS):
        found += _unexpected([], arguments, schema)
    return list(dict.fromkeys(found))


def best_fitting(tools: Sequence[Tool], call: Call) -> Tool:
    """Of several tools with the call's name, the one whose schema its arguments break least."""
    if len(tools) == 1 or (arguments := call.parsed_arguments()) is None:
        return tools[0]
    return min(tools, key=lambda tool: len(violations(tool, arguments)))


def _size(value: Any) -> int:
    try:
        return len(json.dumps(value))
    except (RecursionError, ValueError):
        return 0


def _normalised(schema: Json) -> Json:
    """One level in one dialect, and without the keywords that would run a regular expression with no time limit."""
    result = as_2020_12(schema)
    result.pop("$schema", None)  # it would swap our validator for a stock one
    if result.pop("patternProperties", None) is not None:
        result["additionalProperties"] = True
    if result.get("nullable") is not True:
        return result
    definitions = {key: result.pop(key) for key in ("$defs", "definitions") if key in result}
    return {"if": {"type": "null"}, "else": result} | definitions


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[ValidationError]:
    if not isinstance(instance, str):
        return
    # Compiling unrolls counted repeats, and nested ones multiply.
    if math.prod(int(count) or 1 for count in regex.findall(r"\{(\d+)", pattern)) > _MAX_PATTERN_REPEATS:
        return
    if not regex.search(pattern, instance, timeout=_PATTERN_SECONDS):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _multiple_of(validator: Any, unit: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    # By the digits as written: in binary floats, 19.99 is no multiple of 0.01.
    if validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(unit)):
        yield ValidationError(f"{instance!r} is not a multiple of {unit}")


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
    "multipleOf": _multiple_of,
    "uniqueItems": _unique_items,
}
_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {name: _metered(keyword) for name, keyword in _KEYWORDS.items()}
)


def _explain(error: ValidationError) -> list[Violation]:
    if error.context:
        return _explain_union(error)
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


def _explain_union(error: ValidationError) -> list[Violation]:
    """By the branch that the value comes nearest to. A value of no branch's type has the wrong type."""
    branches: dict[str | int, list[Violation]] = defaultdict(list)
    for cause in error.context:
        branches[cause.relative_schema_path[0]] += _explain(cause)
    path = format_path(error.absolute_path)

    def distance(found: list[Violation]) -> tuple[bool, bool, int]:
        has_other_type = any(each.error_class == "type_mismatch" and each.path == path for each in found)
        has_other_tag = any(each.error_class == "hallucinated_enum" and each.path != path for each in found)
        return has_other_type, has_other_tag, len(found)

    return min(branches.values(), key=distance)


def _unexpected(place: list[str | int], value: dict[str, Any], schema: dict[str, Any]) -> list[Violation]:
    paths = [format_path([*place, name]) for name in value if name not in schema.get("properties", {})]
    return [Violation("unexpected_arg", path, f"{path} is not a parameter of this tool", schema) for path in paths]
