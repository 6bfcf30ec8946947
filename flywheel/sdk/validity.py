"""The common part of JSON Schema, without a dependency. What it does not understand, it lets pass."""

from collections.abc import Mapping
from typing import Any

from flywheel.core.json_values import decoded

_TYPES: dict[str, type | tuple[type, ...]] = {
    "string": str,
    "integer": int,
    "number": (int, float),
    "boolean": bool,
    "array": (list, tuple),
    "object": Mapping,
    "null": type(None),
}
_OPENING_KEYWORDS = frozenset(("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf"))


def is_valid_call(name: str, arguments: Any, schemas: Mapping[str, Any]) -> bool:
    if schemas and name not in schemas:
        return False
    if arguments is None:  # not recorded
        return True
    arguments = {} if arguments == "" else decoded(decoded(arguments))  # some instrumentation encodes them twice
    if not isinstance(arguments, Mapping):
        return False
    schema = decoded(schemas.get(name))
    if not isinstance(schema, Mapping):
        return True
    # JSON Schema allows undeclared names unless told otherwise, but a function does not.
    is_closed = "properties" in schema and _OPENING_KEYWORDS.isdisjoint(schema)
    if is_closed and not arguments.keys() <= schema["properties"].keys():
        return False
    return _fits(arguments, schema, schema)


def _fits(value: Any, schema: Any, root: Mapping[str, Any]) -> bool:
    if type(schema) is not dict:
        return schema is not False
    for keyword, rule in schema.items():
        if keyword == "type":
            fits = _has_type(value, rule) if isinstance(rule, str) else any(_has_type(value, name) for name in rule)
        elif keyword == "enum":
            fits = value in rule
        elif keyword == "const":
            fits = value == rule
        elif keyword in ("anyOf", "oneOf"):
            fits = any(_fits(value, option, root) for option in rule)
        elif keyword == "allOf":
            fits = all(_fits(value, option, root) for option in rule)
        elif keyword == "$ref":
            fits = _fits(value, _follow(rule, root), root)
        else:
            continue
        if not fits:
            return False
    return _parts_fit(value, schema, root)


def _parts_fit(value: Any, schema: dict[str, Any], root: Mapping[str, Any]) -> bool:
    if isinstance(value, str):
        # Not `pattern`: a regular expression from elsewhere could hold the interpreter for minutes.
        return bool(schema.get("minLength", 0) <= len(value) <= schema.get("maxLength", len(value)))
    if isinstance(value, (int, float)):
        return isinstance(value, bool) or schema.get("minimum", value) <= value <= schema.get("maximum", value)
    if isinstance(value, (list, tuple)):
        has_length = schema.get("minItems", 0) <= len(value) <= schema.get("maxItems", len(value))
        return has_length and ("prefixItems" in schema or all(_fits(part, schema.get("items"), root) for part in value))
    if isinstance(value, Mapping):
        properties = schema.get("properties", {})
        others = None if "patternProperties" in schema else schema.get("additionalProperties")
        return all(name in value for name in schema.get("required", ())) and all(
            _fits(part, properties.get(name, others), root) for name, part in value.items()
        )
    return True


def _has_type(value: Any, name: str) -> bool:
    if isinstance(value, bool):
        return name == "boolean" or name not in _TYPES
    if name == "integer" and isinstance(value, float):
        return value.is_integer()
    return isinstance(value, _TYPES.get(name, object))


def _follow(reference: str, root: Mapping[str, Any]) -> Any:
    target: Any = root if reference.startswith("#/") else None
    for part in reference.split("/")[1:]:
        target = target.get(part) if isinstance(target, Mapping) else None
    return target
