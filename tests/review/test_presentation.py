"""What a record shows, and how typed calls are read."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.core.errors import FlywheelError
from flywheel.core.escaping import spelled_out
from flywheel.core.messages import Call
from flywheel.records import Gap
from flywheel.review.corrections import canonical, format_calls, parse_calls, problems_of
from flywheel.review.presentation import sections_of
from tests.builders import call, step

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=6,
)
CALLS = st.builds(Call, st.text(min_size=1), st.dictionaries(st.text(max_size=5), VALUES, max_size=3).map(json.dumps))


@given(st.lists(CALLS, max_size=3))
def test_what_is_shown_or_copied_reads_back_as_the_same_calls(calls):
    shown = spelled_out(format_calls(calls))
    assert canonical(parse_calls(shown)) == canonical(parse_calls(f"```json\n{shown}\n```")) == canonical(calls)


@given(st.text() | VALUES.map(json.dumps))
def test_anything_typed_gives_calls_or_advice(text):
    try:
        assert all(found.parsed_arguments() is not None for found in parse_calls(text))
    except FlywheelError as error:
        assert "or no call" in str(error)


@pytest.mark.parametrize(
    "typed",
    [
        '{"name":\xa0"get_order", "arguments": {"order_id": "A-1"}}',
        "{“name”: “get_order”, “arguments”: {“order_id”: “A-1”}}",
        '[{"type": "function", "function": {"name": "get_order", "arguments": "{\\"order_id\\": \\"A-1\\"}"}}]',
    ],
)
def test_calls_as_people_paste_them(typed):
    assert parse_calls(typed) == (Call("get_order", '{"order_id": "A-1"}'),)


@pytest.mark.parametrize(
    "typed", ['{"name": "f", "args": {}}', '{"name": "f", "arguments": {"n": NaN}}', "[" * 100_000, '{"order_id": 1}']
)
def test_what_is_not_a_call_is_refused(typed):
    with pytest.raises(FlywheelError):
        parse_calls(typed)


def test_a_tool_that_a_gap_may_hide_is_not_held_against_a_correction():
    assert problems_of([call("track")], step()) != []
    assert problems_of([call("track")], step(tools=None)) == problems_of([call("track")], step(gaps=(Gap.TOOLS,))) == []


def test_a_record_shows_the_request_the_call_its_result_and_the_tools():
    sections = sections_of(step(calls=(call("get_order", "not found", True, order_id="A-1042"),)), {})
    assert sections["request"] == "Where is order A-1042?"
    assert sections["step"] == '{"name": "get_order", "arguments": {"order_id": "A-1042"}}'
    assert sections["result"] == "get_order FAILED: not found"
    assert 'order_id (required): {"type": "string"}' in sections["schema"]
    assert sections["tools"].startswith("refund_order(order_id, amount, reason)")


def test_a_long_conversation_is_short_but_keeps_where_an_argument_came_from():
    messages = [
        {"role": ("user", "tool")[n % 2], "content": f"turn {n}: " + "filler " * 20 ** (n % 2)} for n in range(2000)
    ]
    messages[501]["content"] = "padding " * 5000 + "the order is Z-9911 " + "padding " * 5000
    history = sections_of(step(messages=messages, calls=(call("get_order", order_id="Z-9911"),)), {})["history"]

    assert len(history) < 10_000
    before, marked = history.split("\n>>> THE STEP IN QUESTION <<<\n")
    assert all(text in before for text in ("turn 0:", "the order is Z-9911", "500 messages left out", "turn 1999:"))
    assert "Z-9911" in marked


def test_a_bare_yes_is_shown_with_what_it_agrees_to():
    turns = [("user", "Cancel order A-1042."), ("assistant", "Shall I cancel it now?"), ("user", "Yes, go ahead.")]
    agreed = step("a", messages=[{"role": role, "content": text} for role, text in turns])
    assert sections_of(agreed, {})["request"] == "\n".join(f"{role.upper()}: {text}" for role, text in turns)


def test_a_record_gives_the_day_that_relative_dates_count_from():
    dated = step("a", started_at=datetime(2026, 3, 31, 12, tzinfo=UTC))
    assert "Tuesday 2026-03-31" in sections_of(dated, {})["about"]
