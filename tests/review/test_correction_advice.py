"""A returned correction says what to type."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.core.errors import FlywheelError
from flywheel.core.messages import Tool
from flywheel.review.corrections import parse_calls, problems_of
from tests.builders import call, step

START = '{"name": "refund", "arguments": {"id": '
PROPERTIES = {
    "id": {"type": "string", "pattern": "^A-", "examples": ["A-1"]},
    "count": {"type": "integer", "minimum": 0},
    "why": {"enum": ["late", "broken"]},
    "gift": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
    "items": {"type": "array", "items": {"properties": {"sku": {"type": "string"}}, "required": ["sku"]}},
}
REFUND = Tool.of(name="refund", description="", parameters={"properties": PROPERTIES, "required": ["id"]})
AN_ID = 'text in double quotes, in the form of the pattern ^A-, such as "A-1"'


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("It should have asked first", "This box takes the call itself."),
        ('refund(id="A-1")', "This box takes the call itself."),
        (START + '"A-1 {["', "Type }} at its end."),
        (START + '["A-1"}}', 'After "id", type ] before the }.'),
        (START + '"A-1"}}}', "Delete what comes after"),
        (START + '"A-1"}}\n' + START + '"A-2"}}', "Put a comma between the calls, and [ ] around them all."),
        (START + '"A-1",}}', 'After "id", delete the comma before the closing bracket.'),
        (START + '"A-1"\n"count": 2}}', 'After "id", on line 2, add the missing comma'),
        (START + '"A-1}}', 'After "id", close the text with a double quote'),
        (START + "A-1}}", 'After "id", type a value. Text goes in double quotes.'),
        (START + "2026-03-01}}", 'After "id", put the value in double quotes'),
        (START + "None}}", "type null in place of None."),
        (START + '"C:\\data"}}', "type each backslash twice"),
        ("{'name': 'refund'}", "At the start, type double quotes"),
        ('{name: "refund"}', "put the next name in double quotes."),
        ('{"id": "A-1"}', "Say which tool to call"),
        ('{"name": "refund", "id": "A-1", "count": 2}', 'move every value into "arguments".'),
        ('{"name": "refund", "arguments": "A-1"}', 'After "arguments", type each name and its value inside { }.'),
    ],
)
def test_a_slip_in_typing(typed, advice):
    with pytest.raises(FlywheelError) as refusal:
        parse_calls(typed)
    assert advice in str(refusal.value).splitlines()[0]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({}, f'refund needs id. Inside "arguments", add "id": and then {AN_ID}.'),
        ({"id": 7}, f"For id in refund, type {AN_ID}."),
        ({"id": "A-1", "count": "2"}, "For count in refund, type a whole number without quotes, 0 or more."),
        ({"id": "A-1", "why": "Late"}, 'For why in refund, type "late" or "broken".'),
        ({"id": "A-1", "gift": "yes"}, "For gift in refund, type true or false without quotes."),
        ({"id": "A-1", "Counts": 2}, 'refund takes no Counts. Delete it with its value, or rename it "count".'),
        (
            {"id": "A-1", "items": [{}]},
            'refund needs items[0].sku. Inside "items[0]", add "sku": and then text in double quotes.',
        ),
    ],
)
def test_a_call_that_the_tool_would_refuse(arguments, advice):
    assert problems_of([call("refund", **arguments)], step(tools=[REFUND])) == [advice]


def test_a_tool_that_the_agent_did_not_have():
    [problem] = problems_of([call("refund", id="A-1"), call("Refunds")], step(tools=[REFUND]))
    assert problem.startswith('Call 2: The agent had no tool named Refunds. After "name", type "refund"')
    assert problems_of([call("refund")], step(tools=[]))[0].endswith("Type no call.")


@given(st.data())
def test_any_slip_gets_plain_advice_that_quotes_no_value(data):
    text = json.dumps({"name": "refund", "arguments": {"id": "SECRET", "items": [{"sku": 1.5}, True]}})
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.sampled_from([start, start + 1, len(text)]))
    try:
        parse_calls(text[:start] + data.draw(st.text("\"',:{}[]\\ \nx", max_size=1)) + text[end:])
    except FlywheelError as error:
        assert not any(word in str(error) for word in ("SECRET", "JSON", "Expecting", "  "))
