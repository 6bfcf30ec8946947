"""The taxonomy, the policy and its proposal."""

import json

import pytest

from flywheel.core.errors import FlywheelError
from flywheel.core.messages import Tool
from flywheel.core.policy import ToolPolicy, load_policy
from flywheel.core.taxonomy import load_taxonomy
from tests.builders import call, tool, write_steps
from tests.labelling.dialogues import TOOLS, dialogue

OWN_CLASS = """
version: 2.10
classes:
  wrong_value: {severity: critical}
  bad_shape:
    definition: The arguments have the wrong shape, café or not.
    example: A string for a number.
    severity: low
    fault: model
    lever: Strict mode.
    replaces: [type_mismatch, unexpected_arg]
"""


def test_only_an_outage_is_not_the_models_fault(workspace, cli):
    taxonomy = load_taxonomy(workspace.home)
    assert [name for name in taxonomy.classes if not taxonomy.blames_model(name)] == ["tool_outage"]
    assert len(json.loads(cli("taxonomy", "--json").out)["classes"]) == 23
    assert "Fix: " in cli("taxonomy").out


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_users_extend_it_and_old_names_still_resolve(workspace, encoding, newline):
    (workspace.home / "taxonomy.yaml").write_text(OWN_CLASS, encoding, newline=newline)
    taxonomy = load_taxonomy(workspace.home)
    assert taxonomy.version.startswith("2-2.10-")
    assert taxonomy.classes["wrong_value"].severity == "critical"
    assert "café" in taxonomy.classes["bad_shape"].definition
    assert "type_mismatch" not in taxonomy.classes
    assert taxonomy.current_name("type_mismatch") == "bad_shape"
    assert taxonomy.current_name("long_gone") == "long_gone"


def test_any_edit_is_a_new_version(workspace):
    versions = {load_taxonomy(workspace.home).version}
    for text in (OWN_CLASS, OWN_CLASS.replace("Strict", "Stricter"), "# a comment\n" + OWN_CLASS):
        (workspace.home / "taxonomy.yaml").write_text(text)
        versions.add(load_taxonomy(workspace.home).version)
    assert len(versions) == 3


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("taxonomy", "classes:\n  mine: {definition: x}", "class mine: example: Field required"),
        ("taxonomy", "classes:\n  wrong_tool: {replaces: [wrong_tool]}", "wrong_tool is replaced"),
        ("taxonomy", "format: 2", "format"),
        ("policy", "tools:\n  a: {}\n  a: {}", "line 3: not valid YAML (this key is given twice)"),
        ("policy", "tools:\n  a: {write: true}", "tools.a.write: no such field"),
        ("policy", "tools: [", "line 1: not valid YAML"),
        ("policy", "- a: {}\n- b: {}", "Write one mapping"),
        ("policy", "[" * 5000, "nested deeper than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_its_place(workspace, name, text, problem):
    (workspace.home / f"{name}.yaml").write_text(text)
    with pytest.raises(FlywheelError) as refusal:
        load_taxonomy(workspace.home), load_policy(workspace.home)
    assert f"{name}.yaml" in str(refusal.value)
    assert problem in str(refusal.value)


def test_after_takes_one_name_and_refuses_a_circle(workspace):
    path = workspace.home / "policy.yaml"
    path.write_text("tools:\n  refund:\n    after: look\n")
    assert load_policy(workspace.home).prerequisites("refund") == ("look",)
    path.write_text("tools:\n  refund: {after: look}\n  look: {after: refund}\n")
    with pytest.raises(FlywheelError, match=r"policy.yaml.*circle.*look"):
        load_policy(workspace.home)


def test_the_file_beats_annotations_and_annotations_beat_names():
    policy = ToolPolicy(tools={"get_token": {"writes": True}})
    writing = ["cancelOrder", "orders.delete", "get_token"]
    reading = ["get_refund_status", "exchange.convert", "transfer_to_operator", "weather"]
    assert [name for name in writing + reading if policy.writes(name)] == writing
    assert not policy.writes(
        "send_preview", Tool.from_json(tool("send_preview") | {"annotations": {"readOnlyHint": True}})
    )
    assert policy.writes("get_token", Tool.from_json(tool("get_token") | {"annotations": {"readOnlyHint": True}}))


def test_a_policy_is_proposed_from_traffic_and_never_overwrites(workspace, cli):
    tools = [*TOOLS, tool("purge: all\n") | {"annotations": {"destructiveHint": True}}]
    turns = ["Refund it", call("get_order", "ok"), "> Shall I?", "Yes", call("refund_order", "ok"), call("made_up")]
    write_steps(workspace.store, [step for n in range(6) for step in dialogue(*turns, name=f"c{n}", tools=tools)])
    assert "in 6 of 6 conversations" in cli("policy").out
    assert cli("policy", "--save").code == 0
    policy = load_policy(workspace.home)
    assert policy.prerequisites("refund_order") == ("get_order",)
    assert [name for name in policy.tools if policy.needs_confirmation(name)] == ["purge: all\n", "refund_order"]
    assert "made_up" not in policy.tools
    assert cli("policy", "--save").code == 2
    (workspace.home / "policy.yaml").write_text("tools:\n  refund_order: {confirm: no}")
    assert "confirm: false" in cli("policy").out
