import json

import pytest

from flywheel.core.errors import FlywheelError
from flywheel.core.messages import to_json_list
from flywheel.spans.tool_files import read_tools
from flywheel.spans.tools import tools_from
from tests.dialects.spans import TOOLS

FUNCTIONS = [tool["function"] for tool in TOOLS]
MCP = [{"name": one["name"], "description": one["description"], "inputSchema": one["parameters"]} for one in FUNCTIONS]


def read(tmp_path, text):
    path = tmp_path / "tools.json"
    path.write_text(text)
    return to_json_list(read_tools(path))


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(TOOLS),
        "\ufeff" + json.dumps({"tools": TOOLS}, indent=2),
        json.dumps({"functions": FUNCTIONS}),
        json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"tools": MCP}}),
        "\r\n".join(map(json.dumps, MCP + MCP)),
    ],
)
def test_every_form_gives_the_same_tools(tmp_path, text):
    assert read(tmp_path, text) == TOOLS


def test_mcp_annotations_are_kept(tmp_path):
    hints = {"annotations": {"readOnlyHint": True}}
    assert read(tmp_path, json.dumps([MCP[0] | hints])) == [TOOLS[0] | hints]


def test_geminis_declarations_become_json_schema():
    schema = {"type": "OBJECT", "properties": {"type": {"type": "STRING"}}}
    (tool,) = tools_from({"function_declarations": [{"name": "find", "parameters": schema}]})
    assert tool["function"]["parameters"] == {"type": "object", "properties": {"type": {"type": "string"}}}


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([], "no tools"),
        ([MCP[0], {"description": "x"}], "item 2: a tool has no name"),
        ({"tools": [MCP[0] | {"inputSchema": 3}]}, r"tools\[0\]: a tool's parameters must be a JSON Schema object"),
        ([MCP[0], MCP[0] | {"description": "Another."}], "'get_order' is defined twice"),
    ],
)
def test_bad_files_are_refused(tmp_path, value, cause):
    with pytest.raises(FlywheelError, match=cause):
        read(tmp_path, json.dumps(value))
