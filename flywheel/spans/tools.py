"""Tool definitions in any provider's form, as OpenAI's chat API takes them."""

from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.files import MAX_NESTING, nesting_exceeds
from flywheel.core.json_text import parse_loosely
from flywheel.core.json_values import Json, as_dict, first

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")
_GROUP_KEYS = ("function_declarations", "functionDeclarations", "tools")
_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def tools_from(definition: Any) -> list[Json]:
    """The functions that one entry of a tool list defines: none if the provider runs it, several if it is a group."""
    definition = parse_loosely(definition)
    if not isinstance(definition, dict):
        raise FlywheelError("a tool must be an object with a name and its parameters")
    if nesting_exceeds(definition, MAX_NESTING):
        raise FlywheelError(f"a tool is nested deeper than the limit of {MAX_NESTING} levels")
    if isinstance(group := first(definition, *_GROUP_KEYS), list):
        return [tool for member in group for tool in tools_from(member)]
    fields = as_dict(first(definition, "function", "toolSpec", "custom")) or definition
    kind, name = definition.get("type"), fields.get("name")
    if name is None and definition.get("function") is None and _is_hosted(definition):
        return []
    if not isinstance(name, str) or not name:
        raise FlywheelError("a tool has no name. Give it one, as text")
    schema = _schema(fields)
    if schema is None and kind == "custom":
        schema = _FREE_TEXT
    if kind == "function" and fields is definition.get("function") and schema is fields.get("parameters"):
        return [definition]
    function = {"name": name, "description": fields.get("description"), "parameters": schema}
    function["strict"] = fields.get("strict")
    tool = {"type": "function", "function": {key: value for key, value in function.items() if value is not None}}
    return [tool | {"annotations": definition["annotations"]} if as_dict(definition.get("annotations")) else tool]


def _is_hosted(definition: dict[str, Any]) -> bool:
    """Such as {"type": "web_search"}, or Gemini's {"google_search": {}}."""
    if "type" in definition:
        return definition["type"] not in ("function", "object")
    return list(definition.values()) == [{}]


def _schema(fields: dict[str, Any]) -> dict[str, Any] | None:
    written = first(fields, *_SCHEMA_KEYS)
    if written in (None, "null"):
        return None
    schema = parse_loosely(written)
    if not isinstance(schema, dict):
        raise FlywheelError("a tool's parameters must be a JSON Schema object")
    if len(schema) == 1:  # Bedrock and the Vercel AI SDK wrap it
        schema = as_dict(parse_loosely(first(schema, "json", "jsonSchema"))) or schema
    return as_dict(_with_lower_case_types(schema)) if schema.get("type") == "OBJECT" else schema


def _with_lower_case_types(schema: Any) -> Any:
    """Gemini spells JSON Schema's types in capitals."""
    if isinstance(schema, list):
        return [_with_lower_case_types(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: value.lower() if key == "type" and isinstance(value, str) else _with_lower_case_types(value)
        for key, value in schema.items()
    }


def has_schema(tool: Json) -> bool:
    return tool["function"].get("parameters") is not None
