import json
import re
from datetime import date
from random import Random

import pytest

from flywheel.core.dates import relative_days
from flywheel.core.messages import Tool
from flywheel.core.schemas import violations
from flywheel.regression.cases import Case, Provenance
from flywheel.regression.written_tools import tools_in
from flywheel.scoring.expectation import Expectation, ExpectedCall
from flywheel.stress.catalogue import ToolCatalogue
from flywheel.stress.dates import relative_dates
from flywheel.stress.examples import Examples
from flywheel.stress.offers import look_alike_added, tool_removed
from flywheel.stress.values import other_values
from flywheel.stress.variants import Unsound
from flywheel.stress.withholding import detail_withheld
from tests.importing.helpers import names, passes

DAY = {"type": "string", "description": "As YYYY-MM-DD."}
DEFINITIONS = {
    "cancel_order": {"description": "Cancel an order.", "parameters": {"order_id": "str"}},
    "stop_purchase": {"description": "Call off something that was ordered.", "parameters": {"reference": "str"}},
    "list_orders": {"description": "List a customer's orders.", "parameters": {"email": "str"}},
    "get_tide": {"description": "Get the height of the tide on a day.", "parameters": {"day": DAY}},
    "buy_seats": {"description": "Buy theatre seats.", "parameters": {"seats": "int", "total": "float, optional"}},
    "transfer_to_human": {"description": "Pass the user to a person.", "parameters": {"summary": "str"}},
}
TOOLS = tools_in(DEFINITIONS, "")
CANCEL = ("cancel_order", {"order_id": "A-4242"})
TIDE = ("get_tide", {"day": "2024-05-20"})
SEATS = ("buy_seats", {"seats": 12})
TODAY = {"role": "system", "content": "The current time is 2024-05-15 15:00."}


def looked_up(result):
    function = {"name": "list_orders", "arguments": '{"email": "a@example.com"}'}
    return [
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": json.dumps(result)},
    ]


@pytest.fixture
def vary(workspace):
    catalogue = ToolCatalogue(workspace, [], TOOLS)

    def vary(change, call, said, *before, seed=0):
        case = Case(
            id="source",
            conversation_id="chat",
            provenance=Provenance(origin="confirmed"),
            expect=Expectation([[ExpectedCall(*call)]]),
            messages=[*before, {"role": "user", "content": said}],
            tools=TOOLS,
            writes=("cancel_order", "stop_purchase", "buy_seats"),
        )
        variant = change(case, call[0], catalogue, Random(seed))
        assert variant.question != case.question
        return variant

    return vary


def test_an_id_is_replaced_everywhere_and_its_neighbours_stay(vary):
    for seed in range(30):
        variant = vary(other_values, CANCEL, "Cancel A-4242.", *looked_up(["A-4242", "A-4243"]), seed=seed)
        new = re.search(r"A-\d{4}", variant.messages[-1].text)[0]
        assert new not in ("A-4242", "A-4243")
        assert json.loads(variant.messages[1].text) == [new, "A-4243"]
        assert passes(variant, ("cancel_order", {"order_id": new}))
        assert not passes(variant, CANCEL)


def test_a_number_stays_above_its_neighbour(vary):
    for seed in range(30):
        variant = vary(other_values, SEATS, "Not 9 seats but 12, at 7:30.", seed=seed)
        new = int(re.fullmatch(r"Not 9 seats but (1[01]), at 7:30.", variant.messages[0].text)[1])
        assert passes(variant, ("buy_seats", {"seats": new}))


@pytest.mark.parametrize("before", [[], [TODAY]])
@pytest.mark.parametrize("day", ["2024-05-20", "May 20th", "Monday, the 20th of May 2024"])
def test_a_relative_date_means_the_same_day(vary, day, before):
    for seed in range(15):
        variant = vary(relative_dates, TIDE, f"How high is the tide on {day}?", *before, seed=seed)
        said, today = variant.messages[-1].text, variant.clock.date()
        assert today.isoformat() in variant.messages[0].text
        assert any(date(2024, 5, 20) in days for days in relative_days(said.partition("How")[2], today).values())
        assert re.fullmatch(r"How high is the tide (?!on)[^,]*\?", said[said.index("How") :])
        assert ("May" in said, passes(variant, TIDE)) == (False, True)


def test_a_look_alike_is_wrong_and_the_tool_stays_right(vary):
    variant = vary(look_alike_added, CANCEL, "Cancel A-4242. It was a test of your legacy v2 example.")
    assert set(names(variant)) - DEFINITIONS.keys() == {"cancel_order_internal"}
    assert "cancel_order_internal" in variant.writes
    assert (passes(variant, CANCEL), passes(variant, ("cancel_order_internal", CANCEL[1]))) == (True, False)


def test_a_tool_goes_with_those_that_could_do_its_job(vary):
    variant = vary(tool_removed, CANCEL, "Cancel my order A-4242.")
    assert {"get_tide", "transfer_to_human"} <= set(names(variant))
    assert {"cancel_order", "stop_purchase", "list_orders"}.isdisjoint(names(variant))
    assert passes(variant)
    assert passes(variant, ("transfer_to_human", {"summary": "Wants to cancel."}))
    assert not passes(variant, CANCEL)
    assert not passes(variant, TIDE)


@pytest.mark.parametrize(
    ("call", "said", "left"),
    [
        (CANCEL, "Cancel my order #A-4242, please.", "Cancel a certain order, please."),
        (CANCEL, "Cancel it. The id is 'A-4242'.", "Cancel it. The id is not to hand."),
        (SEATS, "Buy 12 seats.", "Buy a certain number of seats."),
    ],
)
def test_a_withheld_detail_must_be_asked_for(vary, call, said, left):
    variant = vary(detail_withheld, call, said)
    assert (variant.messages[0].text, passes(variant), passes(variant, call)) == (left, True, False)


@pytest.mark.parametrize(
    ("change", "call", "said", "before", "reason"),
    [
        (other_values, CANCEL, "Cancel it.", [], "not written"),
        (other_values, CANCEL, "Cancel the one ending in 4242.", looked_up(["A-4242"]), "cannot be replaced"),
        (other_values, SEATS, "Buy 12 seats in row 12.", [], "more than one use"),
        (other_values, SEATS, "A dozen seats, in row 12.", [], "more than one use"),
        (other_values, ("buy_seats", {"seats": 12, "total": 60}), "12 seats at $5.", [], "computed|not written"),
        (other_values, SEATS, "Buy 12 seats.", [{"role": "system", "content": "Sell 11 or more."}], "may limit"),
        (relative_dates, TIDE, "Tides on May 20 and 21?", [TODAY], "by way of"),
        (relative_dates, TIDE, "Tides on May 20?", [TODAY, *looked_up(["2024-05-20"])], "cannot be replaced"),
        (relative_dates, TIDE, "I arrive tomorrow. Tides on May 20?", [], "does not state"),
        (tool_removed, CANCEL, "Cancel it.", looked_up(["A-4242"]), "tool results"),
        (detail_withheld, CANCEL, "I am al@example.com. Cancel A-4242.", [], "look the detail up"),
        (detail_withheld, CANCEL, "Keep A-1111, cancel A-4242.", [], "of its shape"),
        (detail_withheld, CANCEL, "Cancel A-4242.", [{"role": "system", "content": "Open: a 4242"}], "also occurs"),
    ],
)
def test_a_doubtful_variant_is_not_made(vary, change, call, said, before, reason):
    with pytest.raises(Unsound, match=reason):
        vary(change, call, said, *before)


def test_made_up_arguments_fit_the_schema_or_are_refused():
    properties = {
        "start_date": DAY,
        "end_date": {"type": "string", "format": "date"},
        "origin": {"type": "string"},
        "destination": {"type": "string"},
        "share": {"type": "number", "exclusiveMinimum": 0, "maximum": 1},
        "guests": {"type": "array", "minItems": 2, "items": {"$ref": "#/$defs/guest"}},
        "code": {"anyOf": [{"type": "null"}, {"type": "string", "pattern": r"^X\d{4}$", "examples": ["X1234"]}]},
    }
    guest = {"type": "object", "properties": {"email": {"type": "string", "format": "email"}}, "required": ["email"]}
    schema = {"type": "object", "properties": properties, "required": list(properties), "$defs": {"guest": guest}}
    tool = Tool.of(name="book", parameters=schema)
    for seed in range(50):
        made = Examples(tool, date(2026, 1, 1), Random(seed)).arguments()
        assert not violations(tool, made)
        assert made["start_date"] < made["end_date"]
        assert made["origin"] != made["destination"]
    for unknowable in ({"type": "string", "pattern": r"^\d{9}$"}, {"$ref": "#"}):
        properties["code"] = unknowable
        with pytest.raises(Unsound):
            Examples(tool, date(2026, 1, 1), Random(0)).arguments()
