import pytest

from flywheel.core.messages import Tool
from flywheel.regression.written_tools import tools_in

FIELDS = {"city": {"type": "string"}, "days": {"type": "integer"}}
SCHEMA = {"type": "object", "properties": FIELDS, "required": ["city"]}


@pytest.mark.parametrize(
    "written",
    [
        {"weather": SCHEMA},
        {"function": "weather", "schema": SCHEMA},
        {"function_name": "weather", "parameters": FIELDS, "required": ["city"]},
        {"name": "weather", "parameters": FIELDS | {"required": ["city"]}},
        {"name": "weather", "parameters": FIELDS | {"city": {"type": "string", "required": True}}},
        {"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}},
    ],
)
def test_each_form_gives_the_same_tool(written):
    assert tools_in(written, "") == [Tool.of(name="weather", parameters=SCHEMA)]
