"""API-Bank's dialogues do not define their tools, and write every argument as text."""

import ast
import re
import warnings
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from flywheel.core.json_text import parse_loosely
from flywheel.core.json_values import as_dict
from flywheel.core.messages import Tool
from flywheel.core.yaml_records import Unquoted, resolved
from flywheel.regression.written_tools import tools_in

from .rows import Row, Text, has_fields

SEARCHER = "ToolSearcher"

_LAYOUTS = {r"\d{4}-\d\d-\d\d": "YYYY-MM-DD", r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d": "YYYY-MM-DD HH:MM:SS"}


class Outcome(Row):
    input: Any = None
    output: Any = None
    exception: Any = None


class ApiCall(Row):
    api_name: Text
    param_dict: dict[str, Any]
    result: Outcome


def _tool(name: str, description: Any, parameters: Any, place: str) -> Tool:
    """The benchmark does not say which parameters are required, and its answers leave some out."""
    fields = {key: as_dict(field) | {"required": False} for key, field in as_dict(parameters).items()}
    return tools_in({"name": name, "description": description, "parameters": fields}, place)[0]


def found_by(call: ApiCall, place: str) -> list[Tool]:
    output: Any = call.result.output if call.api_name == SEARCHER else None
    return [
        _tool(api["name"], api.get("description"), api["input_parameters"], f"{place}: result.output")
        for api in (output if isinstance(output, list) else [output])
        if has_fields(api, "name", "input_parameters")
    ]


def defined_near(path: Path) -> dict[str, Tool]:
    """In the benchmark's repository, the classes in apis/ define the tools."""
    folders = [parent / "apis" for parent in path.absolute().parents[:3]]
    sources = [source for folder in folders for source in sorted(folder.glob("*.py"))]
    return {tool.name: tool for source in sources for tool in _defined_in(source, source.stat().st_mtime_ns)}


@lru_cache(maxsize=512)
def _defined_in(source: Path, changed: int) -> list[Tool]:
    """The source is parsed, and never run."""
    tools = []
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        for api in (node for node in ast.parse(source.read_bytes()).body if isinstance(node, ast.ClassDef)):
            fields = {ast.unparse(line.targets[0]): line.value for line in api.body if isinstance(line, ast.Assign)}
            if has_fields(fields, "description", "input_parameters"):
                description, parameters = (ast.literal_eval(fields[key]) for key in ("description", "input_parameters"))
                tools.append(_tool(api.name, description, parameters, str(source)))
    return tools


def inferred(calls: list[ApiCall]) -> Tool:
    """Each result repeats the arguments in their true types."""
    fields: dict[str, Any] = {}
    for call in calls:
        for name, written in call.param_dict.items():
            value = as_dict(call.result.input).get(name)
            fields[name] = {"type": type(written if value is None else value).__name__}
            for pattern, layout in _LAYOUTS.items():
                if re.fullmatch(pattern, str(written)):
                    fields[name]["description"] = f"Format: {layout}"
    name = calls[0].api_name
    return _tool(name, re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name), fields, name)


def typed_arguments(call: ApiCall, tool: Tool) -> dict[str, Any]:
    return {name: _typed(value, tool.properties.get(name, {})) for name, value in call.param_dict.items()}


def _typed(value: Any, schema: dict[str, Any]) -> Any:
    if not isinstance(value, str) or schema.get("type") in ("string", None):
        return value
    typed = parse_loosely(value) if schema["type"] in ("array", "object") else resolved(Unquoted(value), schema)
    return value if typed is None else typed
