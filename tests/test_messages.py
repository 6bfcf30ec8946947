import ast
import pickle
import warnings
from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import from_repr, leaves
from flywheel.core.messages import Call, Message, Tool
from flywheel.core.section import validated
from flywheel.regression.cases import Case
from flywheel.store.contents import encode
from tests.builders import GET_ORDER
from tests.regression.shop import order_case

ROOT = Path(__file__).parent.parent
PICTURE = {"type": "image_url", "image_url": {"url": "data:,"}}
keys = st.sampled_from("role content tool_calls function name arguments id type text parameters refusal".split())
values = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=10,
)


@pytest.mark.parametrize(
    ("fields", "text", "shown"),
    [
        ({"content": None}, "", ""),
        ({"content": None, "refusal": "No."}, "No.", "No."),
        ({"content": [{"type": "text", "text": "This"}, PICTURE, "one"]}, "This\none", "This\none\n[image_url]"),
        ({"content": {"città": 1}}, '{"città": 1}', '{"città": 1}'),
    ],
)
def test_a_messages_text(fields, text, shown):
    message = Message.from_json({"role": "user"} | fields)
    assert (message.text, message.shown_text) == (text, shown)


def test_a_message_is_typed_and_immutable():
    made = Call("get_order", '{"id": ', "c1")
    message = Message.of("assistant", None, [made])
    assert (message.role, message.calls, pickle.loads(pickle.dumps(message))) == ("assistant", (made,), message)
    with pytest.raises(FrozenInstanceError):
        message.text = "changed"
    with pytest.raises(TypeError):
        message["role"]


@settings(derandomize=True)
@given(st.dictionaries(keys, values))
def test_any_object_is_parsed_and_keeps_its_json(record):
    before = encode(record)
    message, tool = Message.from_json(record), Tool.from_json(record)
    assert encode(message) == encode(tool) == before
    texts = [message.role, message.text, tool.name, *(call.name + call.arguments for call in message.calls)]
    assert all(isinstance(text, str) for text in texts)


def test_a_case_takes_json_and_shares_what_is_parsed():
    case = order_case(1, tools=[GET_ORDER])
    assert (case.tools[0].name, case.model_dump()["tools"]) == ("get_order", [GET_ORDER])
    assert order_case(2, tools=case.tools).tools is case.tools
    with pytest.raises(FlywheelError, match=r"here: messages: .*not a list of objects"):
        validated(Case, dict(case) | {"messages": ["Hello"]}, "here")


def test_leaves_come_in_order_at_any_depth():
    value = {"a": [1, {"b": None}], "c": {}}
    assert list(leaves(value)) == [(("a", 0), 1), (("a", 1, "b"), None), (("c",), {})]
    assert list(leaves(value, lambda path, _: len(path) == 1)) == [(("a",), value["a"]), (("c",), {})]
    deep = 7
    for _ in range(2000):
        deep = [deep]
    assert list(leaves(deep)) == [((0,) * 2000, 7)]


def test_a_repr_is_read_with_no_warning():
    with warnings.catch_warnings(action="error"):
        assert from_repr(r"['C:\dir', 'a\nb\\d']") == ["C:\\dir", "a\nb\\d"]
    assert from_repr("[open('x')]") is from_repr("'text'") is None


def keys_used(node):
    if isinstance(node, ast.Subscript):
        return [node.slice]
    if isinstance(node, ast.Dict):
        # A table of handlers is no JSON.
        return [key for key, value in zip(node.keys, node.values, strict=True) if not isinstance(value, ast.Lambda)]
    if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in (
        "get",
        "pop",
        "first",
        "setdefault",
    ):
        return node.args
    is_field = isinstance(node, ast.Attribute) and node.attr == "tool_calls"
    return [ast.Constant(node.attr)] if is_field else []


def test_few_files_know_the_wire_form_of_a_call():
    knowing = {
        str(path.relative_to(ROOT))
        for folder in ("flywheel", "connectors", "flows")
        for path in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        for key in keys_used(node)
        if isinstance(key, ast.Constant) and key.value in ("function", "tool_calls")
    }
    assert "flywheel/core/messages.py" in knowing and len(knowing) <= 8, sorted(knowing)
