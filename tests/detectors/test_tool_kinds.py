import pytest

from flywheel.core.messages import Tool
from flywheel.core.policy import ToolPolicy
from tests.builders import tool


@pytest.mark.parametrize("name", ["transfer_to_billing", "transferBackToTriage", "execute", "run_sql_query", "think"])
def test_a_name_that_does_not_say_whether_it_writes_is_left_open(name):
    assert ToolPolicy().may_write(name)
    assert not ToolPolicy().writes(name)


def test_a_transfer_of_money_writes():
    assert ToolPolicy().writes("transfer_funds")
    assert ToolPolicy().writes(
        "transfer_to_savings", Tool.from_json(tool("transfer_to_savings", sum={"type": "number"}))
    )


def test_a_shell_that_can_destroy_does_not_write_with_every_command():
    shell = Tool.from_json(tool("execute") | {"annotations": {"destructiveHint": True}})
    assert not ToolPolicy().writes("execute", shell)
    assert ToolPolicy().writes("execute_trade", shell)
    assert ToolPolicy(tools={"execute": {"writes": True}}).writes("execute", shell)
