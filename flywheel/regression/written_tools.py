"""Tools as people and benchmarks write them, made into what a strict server accepts."""

from pathlib import Path
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.json_text import parse_loosely
from flywheel.core.json_values import as_dict, as_list, first
from flywheel.core.messages import Tool, function_of, with_function
from flywheel.core.schemas import violations
from flywheel.core.yaml_records import Unquoted, resolved, unresolved_records
from flywheel.regression.python_types import says_optional, schema_of_type
from flywheel.spans.tools import tools_from

_PARAMETER_KEYS = (
    *("parameters", "input_parameters", "arguments", "args", "params", "properties"),
    *("input_schema", "inputSchema", "schema", "args_schema"),
)
_SCHEMA_MAPS = ("properties", "$defs", "definitions")
_SCHEMA_PARTS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}


def by_name(tools: list[Tool], place: object) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for tool in tools:
        if named.setdefault(tool.name, tool) != tool:
            raise FlywheelError(f"{place}: the tool {tool.name!r} is defined twice, differently. Remove one.")
    return named


def read_tools(path: Path) -> list[Tool]:
    """From JSON or YAML: a list, one tool a line, an object of tools by name, or a reply to MCP's `tools/list`."""
    tools = []
    for place, record in unresolved_records(path):
        listed = first(as_dict(as_dict(record).get("result", record)), "tools", "functions")
        tools += tools_in(record if listed is None else listed, place)
    if not tools:
        raise FlywheelError(f"{path}: no tools. Give a list of tools in OpenAI's, Anthropic's or MCP's form.")
    return list(by_name(tools, path).values())


def tools_in(written: Any, place: str) -> list[Tool]:
    """A list of definitions, a single one, or an object of them by name. Any of these may be JSON text."""
    written = parse_loosely(written)
    if isinstance(written, dict):
        is_by_name = "function" not in written and all(isinstance(item, dict) for item in written.values())
        if not is_by_name:
            return _tools(written, place)
        return [tool for name, item in written.items() for tool in _tools({"name": name} | item, f"{place}.{name}")]
    if not isinstance(written, list):
        raise FlywheelError(f"{place}: not a list of tools. Write each as {{name, description, parameters}}.")
    return [tool for number, item in enumerate(written) for tool in _tools(item, f"{place}.{number}")]


def _tools(definition: Any, place: str) -> list[Tool]:
    definition = parse_loosely(definition)
    fields = function_of(as_dict(definition))
    written = first(fields, *_PARAMETER_KEYS)
    if name := next((fields[key] for key in ("function", "function_name") if isinstance(fields.get(key), str)), None):
        definition = fields = {"name": name} | {key: item for key, item in fields.items() if key != "function"}
    plain = resolved(definition, {"properties": {"name": _TEXT, "description": _TEXT}})
    if fields:
        own = function_of(plain)
        for key in (*_PARAMETER_KEYS, "required"):
            own.pop(key, None)
        if own.get("type") == "object":  # a schema that was filed under the tool's name
            del own["type"]
    try:
        found = tools_from(plain)
    except FlywheelError as error:
        raise FlywheelError(f"{place}: {error}.") from None
    tools = []
    for tool in found:
        function = {key: value for key, value in function_of(tool).items() if value is not None}
        own_schema = function.get("parameters") if written is None else written
        parameters = _parameters(own_schema, fields.get("required"), f"{place}.parameters")
        tools.append(Tool.from_json(with_function(tool, function | {"parameters": parameters})))
    return tools


def _parameters(written: Any, required: Any, place: str) -> dict[str, Any]:
    written = parse_loosely(written) if resolved(written) else {}
    if isinstance(written, list):
        items = [{"name": item} if isinstance(item, str) else as_dict(item) for item in written]
        if all("name" in item for item in items):
            fields = {str(item["name"]): {k: v for k, v in item.items() if k != "name"} for item in items}
            written = _from_fields(fields, required)
    if not isinstance(written, dict):
        raise FlywheelError(f"{place}: not a JSON Schema. Write {{type: object, properties: {{...}}}}.")
    if list(written) == ["json"] and _is_schema(as_dict(written["json"])):  # Bedrock wraps it
        written = written["json"]
    schema: dict[str, Any] = _schema(written if _is_schema(written) else _from_fields(written, required))
    # Servers want an object with properties, even for a tool that takes nothing.
    is_open = schema.keys() & {"$ref", "anyOf", "oneOf", "allOf"}
    return {"type": "object"} | schema | ({} if is_open or "properties" in schema else {"properties": {}})


def _is_schema(written: dict[str, Any]) -> bool:
    """The other form lists the parameters by name, and one of them may be called type or properties."""
    if isinstance(kind := written.get("type"), str) and kind.lower() in ("object", "dict"):
        return True
    properties = written.get("properties")
    has_properties = isinstance(properties, dict) and all(isinstance(item, dict) for item in properties.values())
    return has_properties or "$ref" in written or any(as_list(written.get(key)) for key in ("anyOf", "oneOf", "allOf"))


def _from_fields(fields: dict[str, Any], required: Any) -> dict[str, Any]:
    """If none is said to be required, each is, unless it is called optional or has a default."""
    if isinstance(fields.get("required"), list):
        required, fields = fields["required"], {name: field for name, field in fields.items() if name != "required"}
    properties = {name: field if isinstance(field, dict) else {"type": field} for name, field in fields.items()}
    if isinstance(required, list) or any(
        resolved(field.get("required"), _FLAG) is True for field in properties.values()
    ):
        return {"type": "object", "properties": properties, "required": as_list(required)}
    for name, field in properties.items():
        is_optional = says_optional(str(field.get("type"))) or resolved(field.get("optional"), _FLAG) is True
        properties[name] = {"required": not is_optional and "default" not in field} | field
    return {"type": "object", "properties": properties}


def _schema(written: Any) -> Any:
    if isinstance(written, list):
        return [_schema(item) for item in written]
    if not isinstance(written, dict):
        return resolved(written)
    nested = (*_SCHEMA_MAPS, *_SCHEMA_PARTS)
    schema = {key: None if key in nested else resolved(item) for key, item in written.items() if key != "optional"}
    for key in written.keys() & _SCHEMA_PARTS:
        schema[key] = _schema(
            {"type": written[key]} if key == "items" and isinstance(written[key], str) else written[key]
        )
    for key in written.keys() & _SCHEMA_MAPS:
        parts = as_dict(written[key]).items()
        schema[key] = {name: _schema({"type": part} if isinstance(part, str) else part) for name, part in parts}
    schema = _with_json_type(
        {key: item for key, item in schema.items() if item is not None or key in ("default", "const")}
    )
    if not isinstance(schema.get("required", []), list):
        del schema["required"]
    parts = as_dict(written.get("properties")).items()
    if flagged := [name for name, part in parts if resolved(as_dict(part).get("required"), _FLAG) is True]:
        schema["required"] = schema.get("required", []) + flagged
    if "required" in schema:
        schema["required"] = list(dict.fromkeys(map(str, schema["required"])))
    if "description" in schema:
        schema["description"] = str(written["description"])
    if isinstance(written.get("enum"), list):
        schema["enum"] = resolved(written["enum"], {"items": schema})
    if "default" in schema:
        _coerce_default(schema, written["default"])
    return schema


def _with_json_type(schema: dict[str, Any]) -> dict[str, Any]:
    kind = schema.get("type")
    if isinstance(kind, list):
        schema["type"] = [schema_of_type(str(name)).get("type", name) for name in kind]
    elif isinstance(kind, str):
        meant = schema_of_type(kind)
        schema = {key: item for key, item in schema.items() if key != "type" or "type" in meant}
        schema |= {key: item for key, item in meant.items() if key == "type" or key not in schema}
    if "array" in as_list(schema.get("type")):
        schema.setdefault("items", {})  # OpenAI refuses an array without
    return schema


def _coerce_default(schema: dict[str, Any], written: Any) -> None:
    """The scorer takes an omitted argument for its default, so the default 2 must not stay written as "2"."""
    schema["default"] = resolved(written, schema)
    if isinstance(written, str) and schema.get("type") in ("integer", "number", "boolean"):
        meant = resolved(Unquoted(written), schema)
        probe = Tool.of(parameters={"properties": {"value": {"type": schema["type"]}}})
        if not violations(probe, {"value": meant}):
            schema["default"] = meant
