"""Which agent took each step, and hand-offs between agents."""

import json

import pytest

from flywheel.core.messages import Tool
from flywheel.core.policy import ToolPolicy
from flywheel.scoring.side_effects import may_write
from flywheel.spans.chat_rows import steps_of_row
from tests.dialects.spans import ASK, chat, recording, span, steps_of

NAMING = "google-adk openinference-langgraph openinference-openai-agents otel-genai-openai-agents pydantic-ai strands"


@pytest.mark.parametrize("producer", [*NAMING.split(), "openinference-langgraph-double", "vercel-ai-6", "vercel-ai-7"])
def test_recorded_frameworks_name_their_agent(producer):
    spans, logs = recording(producer)
    assert {step.agent for step in steps_of(*spans, logs=logs)} == {"support"}


@pytest.mark.parametrize(
    ("attributes", "agent"),
    [
        ({"flywheel.agent.name": "billing", "gen_ai.agent.name": "other"}, "billing"),
        ({"openinference.span.kind": "AGENT", "graph.node.id": "billing"}, "billing"),
        ({"openinference.span.kind": "CHAIN", "graph.node.id": "billing"}, "router"),
        ({"traceloop.span.kind": "agent", "traceloop.entity.name": "billing"}, "billing"),
        ({"traceloop.span.kind": "task", "traceloop.entity.name": "billing"}, "router"),
        ({"metadata": json.dumps({"langgraph_checkpoint_ns": "billing:1f|model:2e"})}, "billing"),
        ({"metadata": json.dumps({"langgraph_checkpoint_ns": "tools:1f|model:2e"})}, "router"),
    ],
)
def test_the_nearest_name_above_counts_and_a_siblings_does_not(attributes, agent):
    root = span(0)
    router = span(1, {"gen_ai.agent.name": "router"}, parent=root)
    inner = span(3, attributes, parent=router)
    calls = chat(2, "a", parent=router), chat(4, "b", parent=inner), chat(5, "c", parent=root)
    assert [step.agent for step in steps_of(root, router, inner, *calls)] == ["router", agent, None]


def test_a_row_or_its_messages_name_the_agent():
    messages = [ASK, {"role": "assistant", "content": "a"}, {"role": "assistant", "content": "b", "name": "billing"}]
    for given, first in (("router", "router"), ({"id": 7}, None)):
        assert [step.agent for step in steps_of_row({"messages": messages, "agent": given}, "")] == [first, "billing"]


@pytest.mark.parametrize(
    ("name", "parameters", "is_write"),
    [
        ("transfer_to_billing", [], False),
        ("transfer_to_agent", ["agent_name"], False),
        ("delegate_to_refund_agent", ["task_description"], False),
        ("transfer_back_to_supervisor", [], False),
        ("transfer_to_savings", ["account_id", "sum"], True),
        ("transfer_to_human_agents", ["summary"], True),
        ("forward_to_supplier", ["message"], True),
    ],
)
def test_a_hand_off_is_no_write_unless_the_policy_says_so(name, parameters, is_write):
    schema = {"type": "object", "properties": {key: {"type": "string"} for key in parameters}}
    tool = Tool.from_json({"type": "function", "function": {"name": name, "parameters": schema}})
    assert may_write(ToolPolicy(), name, tool) is is_write
    assert may_write(ToolPolicy(tools={name: {"writes": True}}), name, tool)


def test_a_hand_off_to_a_known_agent_is_no_hand_over_to_a_person():
    names = ["transfer_to_billing_agent", "transfer_to_agent", "transfer_to_support_agent", "transfer_to_human"]
    assert [ToolPolicy().hands_over(name, {"Billing Agent", "human"}) for name in names] == [False, False, True, True]
