"""Tool definitions from a file, for producers that do not record them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.files import json_records
from flywheel.core.json_text import parse
from flywheel.core.json_values import Json, as_dict, first
from flywheel.core.messages import Tool, parse_tools
from flywheel.spans.tools import tools_from


def read_tools(path: Path) -> list[Tool]:
    """Tools in OpenAI's, Anthropic's or MCP's form: a list, one a line, or an object such as a `tools/list` reply."""
    tools: dict[str, Tool] = {}
    for place, record in json_records(path):
        listed = first(as_dict(as_dict(record).get("result", record)), "tools", "functions")
        try:
            found = parse_tools(tools_from(record)) if listed is None else tools_of(listed)
        except FlywheelError as error:
            raise FlywheelError(f"{place}: {error}.") from None
        for tool in found:
            if tools.setdefault(tool.name, tool) != tool:
                raise FlywheelError(
                    f"{place}: the tool {tool.name!r} is defined twice, differently. Remove one of them."
                )
    if not tools:
        raise FlywheelError(f"{path}: no tools. Give a JSON list of tools in OpenAI's or MCP's form.")
    return list(tools.values())


def tools_of(definitions: Any, read: Callable[[Any], list[Json]] = tools_from) -> list[Tool]:
    # Tables keep a list in a column as JSON text.
    listed = parse(definitions) if isinstance(definitions, str) else definitions
    if not isinstance(listed, list):
        raise FlywheelError("tools must be a list of tool definitions")
    tools = []
    for position, definition in enumerate(listed):
        try:
            tools += read(definition)
        except FlywheelError as error:
            raise FlywheelError(f"tools[{position}]: {error}") from None
    return parse_tools(tools)
