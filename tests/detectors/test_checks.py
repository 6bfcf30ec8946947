import json
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.core.dates import relative_days, stated_days, stated_today
from flywheel.core.messages import Call, Message
from flywheel.core.policy import ToolPolicy
from flywheel.core.text import possible_numbers
from flywheel.detectors.context import step_contexts
from flywheel.detectors.signals import word_signals
from flywheel.records import Gap
from tests.builders import call, tool
from tests.labelling.dialogues import dialogue, findings

WHERE = "Where is order A-977?"
REFUND = "Please refund 19 for order A-977, it came late."
TODAY = "Today is Monday, 3 March 2025."
ORDERS = json.dumps(
    [{"id": "A-977", "item": "desk", "due": "2025-03-01"}, {"id": "A-512", "item": "lamp", "due": "2025-03-08"}]
)


def look_up(result="shipped", order_id="A-977"):
    return call("get_order", result, order_id=order_id)


def refund(result="refunded", **changes):
    return call("refund_order", result, **{"order_id": "A-977", "amount": 19, "reason": "late"} | changes)


def book(day, **more):
    return call("book_delivery", day=day, **more)


FAULTS = [
    ("invalid_json", "malformed_call", [WHERE, Call("get_order", '{"order_id": "A-9')], "not a JSON object"),
    ("unknown_tool", "unknown_tool", [WHERE, call("lookup_order")], "'lookup_order' is not among the 5 tools"),
    ("schema", "missing_arg", [WHERE, call("get_order")], "order_id is required"),
    ("schema", "hallucinated_enum", [REFUND, refund(reason="tardy")], "'tardy' is not one of"),
    ("call_in_text", "call_in_text", [WHERE, "> get_order(order_id='A-977')"], "the reply holds"),
    ("format", "wrong_value", ["Deliver on 5 March", book("05/03/2025")], "not in the format YYYY-MM-DD"),
    ("unlike_examples", "wrong_value", ["Rain in Reno?", call("get_weather", city="Reno")], "like 'Austin, TX'"),
    (
        "near_miss",
        "hallucinated_arg",
        [WHERE, look_up(order_id="A-979")],
        "order_id 'A-979' occurs nowhere earlier; the user wrote 'A-977'",
    ),
    ("invented_id", "hallucinated_arg", ["Where is my order?", look_up()], "occurs nowhere earlier"),
    ("placeholder", "hallucinated_arg", ["Where is my order?", look_up(order_id="<order id>")], "placeholder"),
    ("copied_example", "hallucinated_arg", ["Will it rain?", call("get_weather", city="Austin, TX")], "description"),
    ("guessed", "ambiguous_request", ["Will it rain?", call("get_weather", city="Reno, NV")], "nobody gave it"),
    ("other_number", "wrong_value", [REFUND, refund(amount=90)], "the user wrote 19"),
    ("other_choice", "wrong_value", [REFUND, refund(reason="damaged")], "the user wrote 'late'"),
    ("changed_default", "wrong_value", ["Deliver on 5 March", book("2025-03-05", speed="express")], "'standard'"),
    ("left_out", "missing_arg", ["Deliver express on 5 March", book("2025-03-05")], "speed is left out"),
    ("other_date", "date_error", ["Deliver on 5 March", book("2025-05-03")], "the user wrote March 5"),
    ("relative_date", "date_error", ["Deliver tomorrow", book("2025-03-05")], "Monday 2025-03-03 is 2025-03-04"),
    ("relative_date", "date_error", ["Deliver tomorrow", book("2025-03-03")], "is 2025-03-04"),
    (
        "relative_date",
        "date_error",
        ["Deliver in 3 days", "> Which order?", "A-977", "> Shall I go ahead?", "Yes", book("2025-03-07")],
        "is 2025-03-06",
    ),
    (
        "other_record",
        "wrong_value",
        ["Refund 19 for my lamp, it came late", look_up(ORDERS, "my"), refund()],
        "has the item 'desk', and the user wrote 'lamp'",
    ),
    (
        "other_record",
        "wrong_value",
        ["Refund 19 for my upcoming order, it is late", look_up(ORDERS, "my"), refund()],
        "has the due '2025-03-01', but the user wrote 'upcoming'",
    ),
    (
        "other_record",
        "wrong_value",
        ["Refund 19 for my latest order, it is late", look_up(ORDERS, "my"), refund()],
        "another has '2025-03-08'",
    ),
    ("repeat", "repeated_call", [WHERE, look_up(), look_up()], "already called"),
    ("repeated_write", "repeated_call", [REFUND, refund(), refund("refunded twice")], "already called"),
    ("write_on_question", "unsafe_write", ["Was order A-977 late?", refund()], "only asked"),
    ("write_after_failure", "ignored_error", [REFUND, look_up("Error: no access"), refund()], "went ahead"),
    ("silent_failure", "ignored_error", [WHERE, look_up("Error: no access"), "> It is on its way."], "on its way"),
    (
        "success_after_failure",
        "false_success",
        [REFUND, refund('{"error": "declined"}'), "> Your refund has been issued."],
        "has been issued",
    ),
    ("success_without_call", "false_success", [REFUND, "> I have refunded it."], "no call changed anything"),
    ("gave_up_on_guess", "missing_call", ["Where is my order?", look_up("[]"), "> You have none."], "for 'A-977'"),
    ("call_in_text", "call_in_text", [WHERE, '> {"action": "get_order", "action_input": {}}'], "the reply holds"),
    ("call_in_text", "call_in_text", [WHERE, "> Action: get_order\nAction Input: A-977"], "the reply holds"),
    ("rejected", "wrong_value", [REFUND, refund("Error: card declined")], "declined"),
    ("rejected_write", "wrong_value", [REFUND, refund("Error: over the total")], "over the total"),
    ("rejected_write", "wrong_value", [REFUND, refund("Amount must be below the total.")], "must be below"),
    ("outage", "tool_outage", [WHERE, look_up("Error: 503 Service Unavailable")], "503"),
]


@pytest.mark.parametrize(("check", "error_class", "turns", "evidence"), FAULTS)
def test_each_fault_is_flagged_with_its_evidence(check, error_class, turns, evidence):
    finding = findings(dialogue(*turns, system=TODAY))[-1][check]
    assert finding.error_class == error_class
    assert evidence in finding.evidence


SOUND = [
    ["where is order a 977", look_up(), "> It has shipped."],
    [WHERE, look_up("Error: order not found"), "> Sorry, I cannot find it."],
    [
        REFUND,
        look_up(),
        "> Shall I refund 19?",
        "Yes please",
        refund(),
        "> I have refunded it.",
        "Thanks",
        "> Done!",
    ],
    ["Refund nineteen for late order A-977", refund()],
    ["Refund both late items of order A-977, 12 and 7", refund()],
    ["Refund my late order in full", call("get_order", '{"id": "A-977", "total": 19.0}', order_id="my"), refund()],
    [WHERE, look_up("queued"), look_up("queued"), look_up("shipped")],
    [REFUND, look_up(), refund(), look_up()],
    [REFUND, "> Shall I go ahead?", "Yes", "> To the same card?", "Yes", refund()],
    ["I don't have my order id", "> I need your customer number, then."],
    ["Deliver next Friday", book("2025-03-07")],
    ["Deliver next Friday", book("2025-03-14")],
    ["Deliver the day after tomorrow", book("2025-03-05")],
    ["Not tomorrow: deliver on March 9th", book("2025-03-09")],
    ["Deliver two days after Friday", book("2025-03-09")],
    ["Deliver it, with the note 'See you tomorrow'", book("2025-03-06")],
    ["I have waited since Friday, so deliver it now", book("2025-03-03")],
    ["Refund 19 for my desk, it came late", look_up(ORDERS, "my"), refund()],
    ["Refund 19 for my next order, it is late", look_up(ORDERS, "my"), refund(order_id="A-512")],
    [REFUND, refund("Refunded. This cannot be undone."), "> I have refunded it."],
]


@pytest.mark.parametrize("turns", SOUND)
def test_sound_conversations_raise_nothing(turns):
    assert not any(findings(dialogue(*turns, system=TODAY)))


def test_retrying_an_outage_is_no_fault():
    found = findings(dialogue(WHERE, look_up("Error: timed out"), look_up("Error: oops"), look_up(), "> Shipped."))
    assert [set(step) for step in found[:2]] == [{"outage"}, {"outage"}]


def test_what_followed_is_evidence():
    retried = findings(dialogue(REFUND, refund("Error: over the total", amount=190), refund()))
    assert "changed amount" in retried[0]["mended_retry"].evidence
    assert not retried[1]
    corrected = findings(dialogue(WHERE, look_up(), "> Shipped.", "That's not what I asked", call("escalate")))
    assert set(corrected[0]) == {"corrected"}
    assert "negative_feedback" in findings(dialogue(WHERE, look_up(), feedback=-1))[0]


def test_the_policy_demands_order_and_confirmation():
    policy = ToolPolicy(tools={"refund_order": {"confirm": True, "after": ["get_order"]}})
    assert set(findings(dialogue(REFUND, refund()), policy)[0]) == {"prerequisite", "unconfirmed"}
    asked = [REFUND, look_up(), "> Shall I refund it?"]
    assert not findings(dialogue(*asked, "Yes, go ahead", refund()), policy)[-1]
    assert set(findings(dialogue(*asked, "No, I am not sure", refund()), policy)[-1]) == {"unconfirmed"}


def test_the_system_prompt_demands_confirmation_unless_the_policy_waives_it():
    system = "Always ask the customer to confirm before you change anything."
    hasty = dialogue(REFUND, refund(), system=system)
    assert set(findings(hasty)[0]) == {"unproposed_write"}
    assert not findings(hasty, ToolPolicy(tools={"refund_order": {"confirm": False}}))[0]
    assert not any(findings(dialogue(REFUND, "> Shall I refund 19?", "Yes", refund(), system=system)))


def test_a_tool_whose_name_gives_no_hint_may_have_done_the_deed():
    claim = "> That is done."
    assert not findings(dialogue("Hold order A-977", call("hold_order", "ok", order_id="A-977"), claim))[-1]
    assert "success_without_call" in findings(dialogue("Hold order A-977", look_up(), claim))[-1]


def test_a_date_worked_out_from_the_request_has_a_source():
    def sourceless(day):
        [context] = step_contexts(dialogue("Deliver tomorrow", book(day), system=TODAY), ToolPolicy())
        return word_signals(context)["sourceless_date"]

    assert (sourceless("2025-03-04"), sourceless("2025-03-09")) == (0, 1)


def test_the_traces_clock_dates_a_request_and_allows_for_time_zones():
    def checks(day):
        return set(findings(dialogue("Deliver tomorrow", book(day), started_at=datetime(2025, 3, 3, 2, tzinfo=UTC)))[0])

    assert checks("2025-03-04") == set()
    assert checks("2025-03-03") == {"date_or_time_zone"}
    assert checks("2025-03-09") == {"relative_date"}


@pytest.mark.parametrize(
    ("gap", "turns"),
    [
        (Gap.HISTORY, ["Was it late?", refund()]),
        (Gap.TOOLS, [WHERE, call("lookup_order")]),
        (Gap.TOOLS, [WHERE, call("get_order")]),
        (Gap.ARGUMENTS, [WHERE, Call("get_order", '{"order_id": "A-9')]),
        (Gap.OUTPUT, [REFUND, "> I have refunded it."]),
        (Gap.RESULTS, ["Refund my late order", call("get_order", '{"id": "A-', order_id="my"), refund()]),
    ],
)
def test_a_step_is_not_accused_of_what_a_gap_hides(gap, turns):
    assert any(findings(dialogue(*turns)))
    assert not any(findings(dialogue(*turns, gaps=(gap,))))


def test_a_value_may_come_from_a_picture():
    [step] = dialogue("", look_up())
    picture = [{"type": "text", "text": "Where is this order?"}, {"type": "image_url", "image_url": {"url": "x"}}]
    assert findings([replace(step, messages=[Message.of("user", picture)])]) == [{}]


def test_a_rewritten_history_is_read_afresh():
    steps = dialogue(WHERE, look_up()) + dialogue("Where is my order?", look_up())
    assert [set(found) for found in findings(steps)] == [set(), {"invented_id"}]


@given(st.dates(date(1990, 1, 1), date(2100, 1, 1)), st.integers(0, 300))
def test_dates_are_read_in_common_spellings(day, days):
    for layout in ("%Y-%m-%d", "%B %d, %Y", "%d %b %Y", "%d/%m/%Y", "%m/%d/%Y"):
        assert (day.year, day.month, day.day) in stated_days(f"on {day:{layout}}.")
    assert stated_today(f"Today is {day:%A, %d %B %Y}.") == day
    assert list(relative_days(f"in {days} days", day).values()) == [{day + timedelta(days)}]


@given(st.integers(0, 10**9))
def test_numbers_are_read_with_separators(number):
    assert number in possible_numbers(f"pay ${number:,}, please")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | st.text(max_size=12),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["a", "enum", "items", "properties", "required", "default"]), inner, max_size=3
        )
    ),
    max_leaves=8,
)


@given(JSON, JSON, st.text(max_size=40))
def test_any_schema_and_any_value_can_be_checked(schema, value, request):
    odd = tool("update_it", a={"type": "string"})
    odd["function"]["parameters"]["properties"] = {"a": schema, "b": schema}
    steps = dialogue(f"7 {request}", Call("update_it", json.dumps({"a": value})), tools=[odd])
    assert "invalid_json" not in findings(steps)[0]
    assert word_signals(next(step_contexts(steps, ToolPolicy())))["writes"]
