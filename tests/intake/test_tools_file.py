"""A file of tools fills gaps, and never makes a good call look bad."""

import pytest

from flywheel.core.messages import Call, ToolResult, parse_tools, to_json_list
from flywheel.intake.storing import with_tools
from flywheel.records import Gap, Step
from tests.builders import GET_ORDER, REFUND_ORDER

NAME_ONLY = {"type": "function", "function": {"name": "get_order"}}
NEWER = {"type": "function", "function": {"name": "get_order", "parameters": {"type": "object"}}}
PING = {"type": "function", "function": {"name": "ping", "parameters": {"type": "object"}}}
FILE = [GET_ORDER, REFUND_ORDER]


@pytest.mark.parametrize(
    ("recorded", "calls", "tools", "gaps"),
    [
        (None, [], FILE, ()),
        ([NAME_ONLY], [], FILE, ()),
        ([NEWER], [], [NEWER, REFUND_ORDER], ()),
        ([PING], [Call("ping", "{}")], [*FILE, PING], (Gap.TOOLS,)),
        (None, [Call("ping", "{}", result=ToolResult("pong"))], FILE, (Gap.TOOLS,)),
        (None, [Call("ping", "{}", result=ToolResult("no such tool", is_error=True))], FILE, ()),
    ],
)
def test_what_the_step_recorded_outranks_the_file(recorded, calls, tools, gaps):
    step = Step(
        id="s", conversation_id="c", tools=recorded and parse_tools(recorded), calls=tuple(calls), gaps=(Gap.TOOLS,)
    )
    [filled] = with_tools([step], parse_tools(FILE))
    assert (to_json_list(filled.tools), filled.gaps) == (tools, gaps)
