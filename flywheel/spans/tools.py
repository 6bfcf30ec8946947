"""Tool definitions in any provider's form, as OpenAI's chat API takes them."""

import re
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.files import MAX_NESTING, nesting_exceeds
from flywheel.core.json_text import parse_loosely
from flywheel.core.json_values import Json, as_dict, as_name, first
from flywheel.core.markers import FREE_TEXT
from flywheel.core.schema_dialects import rewritten, with_standard_words
from flywheel.spans.provider_tools import brings_more_tools, function_for, is_run_by_the_application, kind_of

# Keys beside `function`, which `spans.offers` reads and takes away.
NAMESPACE, HOSTED, BRINGS_MORE = "_namespace", "_hosted", "_brings_more"
MARKS = frozenset((NAMESPACE, HOSTED, BRINGS_MORE))

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")
_GROUP_KEYS = ("function_declarations", "functionDeclarations", "tools")
_OWN_KINDS = ("", "function", "object", "custom", "tool", "dynamic")
_HOSTED_KINDS = re.compile(
    "web_?(search|fetch)|file_search|code_(execution|interpreter)|image_generation|google_|url_context|x_search|advisor"
)
_HOSTED_KEYS = re.compile("(?i)search|retrieval|execution|context|maps|computer|mcp|systemTool|cachePoint")


def tools_from(definition: Any) -> list[Json]:
    """The functions that one entry of a tool list defines: none if the provider runs it, several if it is a group."""
    return [unmarked(tool) for tool in marked_tools_from(definition) if HOSTED not in tool]


def unmarked(tool: Json) -> Json:
    return tool if MARKS.isdisjoint(tool) else {key: value for key, value in tool.items() if key not in MARKS}


def marked_tools_from(definition: Any) -> list[Json]:
    """As `tools_from`, with the provider's tools too, and with the marks that say how calls find them."""
    definition = parse_loosely(definition)
    if not isinstance(definition, dict):
        raise FlywheelError("a tool must be an object with a name and its parameters")
    if nesting_exceeds(definition, MAX_NESTING):
        raise FlywheelError(f"a tool is nested deeper than the limit of {MAX_NESTING} levels")
    if isinstance(group := first(definition, *_GROUP_KEYS), list):
        mark = {NAMESPACE: as_name(definition.get("name"))} if definition.get("type") == "namespace" else {}
        return [tool | mark for member in group for tool in marked_tools_from(member)]
    fields = as_dict(first(definition, "function", "toolSpec", "custom")) or definition
    if fields is definition and definition.get("function") is None and (found := _providers_tools(definition)):
        return found
    kind, name = definition.get("type"), fields.get("name")
    if not isinstance(name, str) or not name:
        raise FlywheelError("a tool has no name. Give it one, as text")
    schema = _schema(fields)
    if schema is None and kind == "custom":
        schema = FREE_TEXT
    if kind == "function" and fields is definition.get("function") and schema is fields.get("parameters"):
        return [definition]
    function = {"name": name, "description": fields.get("description"), "parameters": schema}
    function["strict"] = fields.get("strict")
    tool = {"type": "function", "function": {key: value for key, value in function.items() if value is not None}}
    return [tool | {"annotations": definition["annotations"]} if as_dict(definition.get("annotations")) else tool]


def _providers_tools(definition: Json) -> list[Json]:
    """Such as {"type": "web_search"}, Gemini's {"google_search": {}} or Bedrock's {"systemTool": {"name": ...}}."""
    name, kind = as_name(definition.get("name")), kind_of(definition)
    if "type" not in definition and not name:
        given = {key: value for key, value in definition.items() if value is not None}
        if list(given.values()) != [{}] and not all(map(_HOSTED_KEYS.search, given)):
            return []
        return [_hosted(as_name(as_dict(value).get("name")) or key, key) for key, value in given.items()]
    if kind in _OWN_KINDS:
        return []
    if is_run_by_the_application(kind, definition) and first(definition, *_SCHEMA_KEYS[1:]) is None:
        mark = {BRINGS_MORE: True} if brings_more_tools(kind) else {}
        return [{"type": "function", "function": function_for(kind, definition)} | mark]
    # Frameworks also give the type "mcp" to tools that the application calls on a server of its own.
    is_known = (
        _HOSTED_KINDS.match(kind) or kind == "namespace" or (brings_more_tools(kind) and definition["type"] != "mcp")
    )
    is_hosted = not name or (is_known and first(definition, *_SCHEMA_KEYS) is None)
    return [_hosted(name or kind, kind)] if is_hosted else []


def _hosted(name: str, kind: str) -> Json:
    # A namespace comes here if its members were not recorded. Gemini's computer_use has the application run its calls.
    is_open = brings_more_tools(kind) or kind in ("namespace", "computer_use", "computerUse")
    return {"type": "function", "function": {"name": name}, HOSTED: True} | ({BRINGS_MORE: True} if is_open else {})


def _schema(fields: dict[str, Any]) -> dict[str, Any] | None:
    written = first(fields, *_SCHEMA_KEYS)
    if written in (None, "null"):
        return None
    schema = parse_loosely(written)
    if not isinstance(schema, dict):
        raise FlywheelError("a tool's parameters must be a JSON Schema object")
    if len(schema) == 1:  # Bedrock and the Vercel AI SDK wrap it
        schema = as_dict(parse_loosely(first(schema, "json", "jsonSchema"))) or schema
    is_geminis = schema.get("type") in ("OBJECT", "Type.OBJECT")
    return as_dict(rewritten(schema, with_standard_words)) if is_geminis else schema


def has_schema(tool: Json) -> bool:
    return tool["function"].get("parameters") is not None
