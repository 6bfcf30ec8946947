"""The dialects that tools' schemas are written in, as JSON Schema 2020-12."""

from collections.abc import Callable
from typing import Any

from flywheel.core.json_values import Json, as_list

_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_VALUES = ("enum", "const", "default", "example", "examples", "dependentRequired")
_COUNTS = [f"{end}{what}" for end in ("min", "max") for what in ("Items", "Length", "Properties")]
# Google's Python client names the keywords as its own fields.
_KEYWORDS = {
    **{f"{count[:3]}_{count[3:].lower()}": count for count in _COUNTS},
    "any_of": "anyOf",
    "one_of": "oneOf",
    "all_of": "allOf",
    "additional_properties": "additionalProperties",
    "property_ordering": "propertyOrdering",
    "defs": "$defs",
    "ref": "$ref",
    "x-nullable": "nullable",
}
_TYPES = {
    **{name: name for name in ("string", "number", "integer", "boolean", "array", "object", "null")},
    "str": "string",
    "float": "number",
    "int": "integer",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}


def rewritten(schema: Any, rewrite: Callable[[Json], Json]) -> Any:
    """The schema with `rewrite` applied to it and to each schema in it, but not to a parameter's name or a value."""
    if isinstance(schema, list):
        return [rewritten(item, rewrite) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {}
    for key, value in schema.items():
        keyword = _KEYWORDS.get(key, key)
        if keyword in _MAPS and isinstance(value, dict):
            result[key] = {name: rewritten(child, rewrite) for name, child in value.items()}
        else:
            result[key] = value if keyword in _VALUES else rewritten(value, rewrite)
    return rewrite(result)


def with_standard_words(schema: Json) -> Json:
    """One level of a schema, with JSON Schema's own keywords and types in the place of Gemini's and Python's."""
    given = {key: value for key, value in schema.items() if value is not None or key in ("const", "default")}
    result = {_KEYWORDS.get(key, key): value for key, value in given.items()}
    if isinstance(result.get("$ref"), str):
        result["$ref"] = result["$ref"].replace("#/defs/", "#/$defs/")
    if "type" in result:
        written = as_list(result["type"]) or [result["type"]]
        types = [_TYPES.get(str(name).lower().removeprefix("type.")) for name in written]
        if None in types:  # such as "any", or TYPE_UNSPECIFIED
            del result["type"]
        else:
            result["type"] = types if isinstance(result["type"], list) else types[0]
    # Gemini writes counts, and the members of every enum, as text.
    result |= {key: _number(result[key]) for key in _COUNTS if key in result}
    if result.get("type") in ("integer", "number") and isinstance(result.get("enum"), list):
        result["enum"] = list(map(_number, result["enum"]))
    return result


def _number(value: Any) -> Any:
    if not isinstance(value, str) or not value.removeprefix("-").replace(".", "", 1).isdecimal() or len(value) > 20:
        return value
    return float(value) if "." in value else int(value)


def as_2020_12(schema: Json) -> Json:
    """One level of a schema. Generators still write OpenAPI 3.0 and draft 4."""
    result = with_standard_words(schema)
    if isinstance(result.get("required"), bool):
        del result["required"]
    for limit, flag in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(result.get(flag), bool) and result.pop(flag) and limit in result:
            result[flag] = result.pop(limit)
    if isinstance(result.get("items"), list):
        result["prefixItems"] = result.pop("items")
    # OpenAI's strict mode makes a choice optional by its type alone.
    if "null" in as_list(result.get("type")) and isinstance(result.get("enum"), list) and None not in result["enum"]:
        result["enum"] = [*result["enum"], None]
    return result
