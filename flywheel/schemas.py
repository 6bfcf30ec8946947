"""Checking a call's arguments against its tool's JSON Schema. Labelling, review and scoring all judge by this."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match
from referencing import Registry

from flywheel.records import Tool

_CLASS_OF_KEYWORD = {"type": "type_mismatch", "enum": "hallucinated_enum", "const": "hallucinated_enum"}


@dataclass(frozen=True, slots=True)
class Violation:
    error_class: str
    path: str  # such as "items[0].id"
    reason: str  # quotes the value, so it is trace text


def find_tool(tools: Iterable[Tool] | None, name: str) -> Tool | None:
    return next((tool for tool in tools or () if tool["function"]["name"] == name), None)


def parameters_of(tool: Tool) -> dict[str, Any]:
    parameters = tool["function"].get("parameters")
    return parameters if isinstance(parameters, dict) else {}


def format_path(parts: Iterable[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).removeprefix(".")


def violations(tool: Tool, arguments: dict[str, Any]) -> list[Violation]:
    """How the arguments break the schema. A schema that is itself broken accuses nobody."""
    schema = parameters_of(tool)
    # An empty registry, so that a $ref in untrusted text is never fetched.
    validator = Draft202012Validator(schema, registry=Registry())
    try:
        found = [violation for error in validator.iter_errors(arguments) for violation in _explain(error)]
    except Exception:
        return []
    # JSON Schema allows undeclared names unless told otherwise, but a function does not.
    is_open = any(word in schema for word in ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf"))
    if isinstance(schema.get("properties"), dict) and not is_open:
        found += _unexpected([], arguments, schema)
    return list(dict.fromkeys(found))


def _explain(error: ValidationError) -> list[Violation]:
    if error.context:
        error = best_match([error]) or error
    place, instance, schema = list(error.absolute_path), error.instance, error.schema
    if isinstance(instance, dict) and isinstance(schema, dict):
        if error.validator == "required":
            paths = [format_path([*place, name]) for name in schema["required"] if name not in instance]
            return [Violation("missing_arg", path, f"{path} is required but absent") for path in paths]
        if error.validator == "additionalProperties" and "patternProperties" not in schema:
            return _unexpected(place, instance, schema)
    path = format_path(place)
    error_class = _CLASS_OF_KEYWORD.get(str(error.validator), "wrong_value")
    return [Violation(error_class, path, f"{path or 'arguments'}: {error.message[:300]}")]


def _unexpected(place: list[str | int], value: dict[str, Any], schema: dict[str, Any]) -> list[Violation]:
    paths = [format_path([*place, name]) for name in value if name not in schema.get("properties", {})]
    return [Violation("unexpected_arg", path, f"{path} is not a parameter of this tool") for path in paths]
