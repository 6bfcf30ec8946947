import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.core.errors import FlywheelError
from flywheel.core.messages import ToolResult, to_json_list
from flywheel.records import Gap
from flywheel.spans.chat_rows import MAX_MESSAGES, steps_of_row
from tests.builders import GET_ORDER
from tests.dialects.spans import ASK, answer, calling, results
from tests.dialects.test_recordings import JUNK, spoil

ORDER = {"order_id": "A-1"}
FUNCTION = GET_ORDER["function"]
DONE = {"role": "assistant", "content": "I found none."}
OPENAI = {
    "id": "r1",
    "model": "m",
    "tools": [GET_ORDER],
    "messages": [
        {"role": "system", "content": "Be brief."},
        ASK,
        calling(("c1", "get_order", ORDER)) | {"content": "Looking."},
        answer("c1", "Error: none"),
        DONE,
    ],
}
ANTHROPIC = OPENAI | {
    "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
    "tools": [{"name": "get_order", "description": FUNCTION["description"], "input_schema": FUNCTION["parameters"]}],
    "messages": [
        ASK,
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm.", "signature": "x"},
                {"type": "text", "text": "Looking."},
                {"type": "tool_use", "id": "c1", "name": "get_order", "input": ORDER},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "Error: none"}]}
            ],
        },
        DONE,
    ],
}
RESPONSES = {
    "id": "r1",
    "model": "m",
    "instructions": "Be brief.",
    "tools": [{"type": "function", **FUNCTION}, {"type": "web_search"}],
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": ASK["content"]}]},
        {"type": "reasoning", "summary": []},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
        {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "get_order", "arguments": json.dumps(ORDER)},
        {"type": "function_call_output", "call_id": "c1", "output": "Error: none"},
    ],
    "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": DONE["content"]}]}],
}


def read(*messages, **fields):
    return steps_of_row({"id": "r1", "messages": list(messages), "tools": []} | fields, "file, line 3")


def test_an_openai_row_comes_out_unchanged():
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}], "extra": 1}
    row = OPENAI | {"messages": [picture, *OPENAI["messages"]]}
    first, second = steps_of_row(row, "here")
    assert all(ours.json is theirs for ours, theirs in zip(second.messages, row["messages"][:-1], strict=True))
    assert first.tools is second.tools
    assert first.tools[0].json is GET_ORDER
    assert (first.conversation_id, first.source_id, first.text, first.gaps) == ("r1", "r1", "Looking.", ())
    assert (first.calls[0].result, second.index, second.calls) == (ToolResult("Error: none", True), 1, ())
    assert first.id != second.id


@pytest.mark.parametrize(
    "row",
    [
        ANTHROPIC,
        RESPONSES,
        {**RESPONSES, "system": "Be brief.", "messages": RESPONSES["input"] + RESPONSES["output"]},
        OPENAI | {"messages": json.dumps(OPENAI["messages"]), "tools": json.dumps(OPENAI["tools"])},
    ],
)
def test_other_shapes_give_the_same_steps(row):
    assert steps_of_row(row, "here") == steps_of_row(OPENAI, "here")


def test_legacy_function_calls_get_ids_that_a_model_can_replay():
    asked = {"role": "assistant", "content": None, "function_call": {"name": "get_order", "arguments": ORDER}}
    result = {"role": "function", "name": "get_order", "content": "sent"}
    first, second = read(ASK, asked, result, DONE, tools=None, functions=[FUNCTION])
    assert (first.calls[0].parsed_arguments(), results(first), to_json_list(first.tools)) == (
        ORDER,
        ["sent"],
        [GET_ORDER],
    )
    assert second.messages[2].call_id == second.messages[1].calls[0].id != ""


def test_a_models_odd_arguments_are_kept():
    written = ["{'order_id': 'A-1'}", '{"order_id": ', '"{}"', ""]
    (step,) = read(ASK, calling(*(("c", "get_order", text) for text in written)))
    assert ([call.arguments for call in step.calls], step.gaps) == (written, ())


@pytest.mark.parametrize("call_id", ["same", "", None])
def test_reused_and_missing_ids_are_paired_by_position(call_id):
    one = (call_id, "get_order", ORDER)
    steps = read(ASK, calling(one, one), answer(call_id, "1"), answer(call_id, "2"), calling(one), answer(call_id, "3"))
    assert [results(step) for step in steps] == [["1", "2"], ["3"]]


@given(st.permutations(range(4)))
def test_results_in_any_order_find_their_calls(order):
    asked = calling(*((f"c{n}", "get_order", ORDER) for n in range(4)))
    assert results(read(ASK, asked, *(answer(f"c{n}", str(n)) for n in order))[0]) == ["0", "1", "2", "3"]


def test_a_result_may_come_a_turn_late_or_never():
    asked = calling(("c1", "get_order", ORDER), ("c2", "get_order", ORDER))
    first, *_ = read(ASK, asked, ASK, DONE, answer("c2", "late"))
    assert (results(first), first.gaps) == ([None, "late"], (Gap.RESULTS,))


def test_anthropics_error_flag_marks_the_result_and_leaves_the_history():
    result = {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "no", "is_error": True}],
    }
    first, second = read(ASK, calling(("c1", "get_order", ORDER)), result, DONE)
    assert (first.calls[0].result, second.messages[2].json) == (ToolResult("no", True), answer("c1", "no"))


@pytest.mark.parametrize(
    "time",
    ["2027-01-15T08:00:00Z", "2027-01-15 08:00:00", "2027-01-15T09:00:00+01:00", 1800000000, "1800000000000"],
)
def test_optional_fields(time):
    (step,) = read(ASK, DONE, id=7.0, time=time, user="u1", prompt_version=3, feedback=-1, metadata={"plan": "pro"})
    assert step.started_at == datetime(2027, 1, 15, 8, tzinfo=UTC)
    assert (step.source_id, step.user_id, step.prompt_version, step.feedback) == ("7", "u1", "3", -1)
    assert step.metadata == {"plan": "pro"}


def test_a_row_without_id_or_tools():
    (step,) = read(ASK, DONE, id=None, tools=None)
    assert (step.source_id, step.tools, step.gaps) == (None, None, (Gap.TOOLS,))
    assert step.id == read(ASK, DONE, id=None, tools=None)[0].id != read(DONE, id=None)[0].id


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": None}, "not a chat row"),
        ({"messages": "secret"}, "messages must be a list"),
        ({"messages": [ASK, "secret"]}, "messages[1]: a message must be an object"),
        ({"messages": [{"role": "secret"}]}, "messages[0]: the role must be"),
        ({"messages": [{"content": "secret"}]}, "messages[0]: the role must be"),
        ({"messages": [DONE | {"tool_calls": [{"secret": 1}]}]}, "messages[0]: a tool call has no name"),
        ({"messages": [ASK] * (MAX_MESSAGES + 1)}, "over the limit of 5,000 messages"),
        ({"tools": [{"description": "secret"}]}, "tools[0]: a tool has no name"),
        ({"id": ["secret"]}, "id must be text or a number"),
        ({"time": "01/02/2027 secret"}, "time must be ISO 8601"),
        ({"metadata": "secret"}, "metadata must be an object"),
    ],
)
def test_bad_rows_are_refused_by_place_and_cause(fields, cause):
    with pytest.raises(FlywheelError) as refusal:
        read(ASK, DONE, **fields)
    assert str(refusal.value).startswith(f"file, line 3: {cause}")
    assert "secret" not in str(refusal.value)


@given(st.sampled_from([OPENAI, ANTHROPIC, RESPONSES]), JUNK, st.randoms(use_true_random=False))
def test_any_damage_is_read_or_refused(row, junk, chooser):
    try:
        steps = steps_of_row(spoil(json.loads(json.dumps(row)), junk, chooser), "here")
    except FlywheelError as refusal:
        assert str(refusal).startswith("here: ")
    else:
        assert all(isinstance(call.name + call.arguments + call.id, str) for step in steps for call in step.calls)
