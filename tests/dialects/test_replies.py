"""Replies that were lost or damaged in recording, and real faults that must not be taken for those."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.records import Gap
from tests.dialects.spans import ASK, answer, calling, chat, results, run, span, steps_of

ORDER, REFUND = '{"order_id": "A-1"}', '{"order_id": "A-2", "amount": 5}'
ONE = [("c1", "get_order", ORDER)]
BOTH = [*ONE, ("c2", "refund_order", REFUND)]
EMPTY = {"role": "assistant", "content": ""}
STOPPED = {"gen_ai.response.finish_reasons": ["stop"]}


def system(text):
    return {"role": "system", "content": text}


def sequel(calls, before=(ASK,), at=5):
    return chat(at, history=[*before, calling(*calls), *(answer(id, f"result {id}") for id, _, _ in calls)])


def ran(calls):
    return [run(1 + n, name, arguments, f"result {id}", id) for n, (id, name, arguments) in enumerate(calls)]


def calls_of(step):
    return [(call.id, call.name, call.arguments) for call in step.calls]


DAMAGED = {
    "joined under the last call": ([("c2", "refund_order", ORDER + REFUND)], BOTH),
    "joined under the first": ([("c1", "get_order", ORDER + REFUND)], BOTH),
    "joined with names and ids": ([("c1c2", "get_orderrefund_order", ORDER + REFUND)], BOTH),
    "only the last": (BOTH[1:], BOTH),
    "arguments twice": ([("c1", "get_order", ORDER * 2)], ONE),
    "name twice": ([("c1", "get_orderget_order", ORDER)], ONE),
    "after an empty object": ([("c1", "get_order", "{}" + ORDER)], ONE),
    "no chunk": ([("c1", "get_order", "")], ONE),
    "first chunk lost": ([("c1", "get_order", ORDER[2:])], ONE),
    "middle chunk lost": ([("c1", "get_order", '{"ord"A-1"}')], ONE),
    "last chunk lost": ([("c1", "get_order", ORDER[:-4])], ONE),
    "running totals": ([("c1", "get_order", ORDER[:6] + ORDER)], ONE),
    "a call for each chunk": ([("c1", "get_order", ORDER[:6]), ("c1", "get_order", ORDER[6:])], ONE),
    "call twice": (ONE * 2, ONE),
}


@pytest.mark.parametrize("evidence", [lambda calls: [sequel(calls)], ran], ids=["next request", "tool spans"])
@pytest.mark.parametrize(("recorded", "real"), DAMAGED.values(), ids=DAMAGED)
def test_a_damaged_reply_gives_way_to_what_followed(recorded, real, evidence):
    step = steps_of(chat(0, calling(*recorded)), *evidence(real))[0]
    assert (calls_of(step), step.gaps) == (real, ())
    assert results(step) == [f"result {id}" for id, _, _ in real]


@pytest.mark.parametrize(
    ("recorded", "shown"),
    [
        ([("c1", "get_order", '{"order_id": "A-')], [("c1", "get_order", '{"order_id": "A-')]),
        ([("c1", "get_order", '{"order_id": "A-')], [("c1", "get_order", "{}")]),
        ([("c1", "get_order", '{"order_id": "A-')], [("c1", "get_order", json.dumps({"raw": '{"order_id": "A-'}))]),
        ([("c1", "get_order", '{order_id: "A-1",}')], ONE),
        ([("c1", "get_order", ORDER + "<|call|>")], ONE),
        ([("c1", "get_order", ORDER + REFUND)], ONE),
        ([("c1", "get_order", '{"order_id": "a1"}')], ONE),
        ([("c1", "functions.get_order", ORDER)], ONE),
        ([("c9", "get_ordr", ORDER)], ONE),
        (BOTH, ONE),
    ],
)
def test_what_the_application_repaired_or_dropped_stays_the_models(recorded, shown):
    for evidence in ([sequel(shown)], ran(shown)):
        assert calls_of(steps_of(chat(0, calling(*recorded)), *evidence)[0]) == recorded


def test_a_reply_that_hit_the_token_limit_or_came_through_the_sdk_is_believed():
    cut = [("c1", "get_order", ORDER[:-4])]
    for more, scope in (({"gen_ai.response.finish_reasons": ["length"]}, "test"), (None, "flywheel")):
        assert calls_of(steps_of(chat(0, calling(*cut), more=more, scope=scope), sequel(ONE))[0]) == cut


def test_a_tool_spans_defaults_and_the_applications_own_tools_are_not_the_models():
    recorded = [("c1", "get_order", "{}")]
    outer = run(1, "get_order", ORDER, "sent", "c1")
    others = run(2, "audit", {"a": 1}, "ok"), run(2, "fetch", {"a": 1}, "ok", "inner", parent=outer)
    assert calls_of(steps_of(chat(0, calling(*recorded)), outer, *others)[0]) == recorded


def test_calls_that_were_lost_beside_text_come_back_unless_they_were_parsed_from_it():
    for text, calls in (("One moment.", ONE), (f"<tool_call>get_order {ORDER}</tool_call>", [])):
        later = chat(5, history=[ASK, calling(*ONE) | {"content": text}, answer("c1", "sent")])
        step = steps_of(chat(0, text), later)[0]
        assert (step.text, calls_of(step)) == (text, calls)


EARLIER = [calling(("c0", "get_order", "{}")), answer("c0", "which?")]


@pytest.mark.parametrize("reply", [None, EMPTY])
@pytest.mark.parametrize(
    ("seen", "kept", "between"),
    [
        ([ASK], [ASK], []),
        ([system("Route."), ASK], [system("Bill."), ASK], []),
        ([ASK, *EARLIER], [{"role": "user", "content": "A summary."}, *EARLIER], []),
        ([ASK, {"role": "user", "content": "A reminder."}], [{"role": "user", "content": "A summary."}], ran(ONE)),
        ([ASK], [ASK], [chat(2, "Found.", [{"role": "user", "content": "A sub-agent's task."}])]),
    ],
    ids=["plain", "hand-off", "shortened", "by its tool span", "sub-agent between"],
)
def test_a_lost_reply_is_the_one_that_a_later_request_shows(reply, seen, kept, between):
    step = steps_of(chat(0, reply, seen), *between, sequel(ONE, kept))[0]
    assert (calls_of(step), step.gaps, results(step)) == (ONE, (), ["result c1"])


def test_an_empty_reply_does_not_borrow_that_of_its_retry():
    first, retry, _ = steps_of(chat(0, EMPTY, more=STOPPED), chat(1, None), sequel(ONE))
    assert (calls_of(first), first.gaps, calls_of(retry)) == ([], (), ONE)


@pytest.mark.parametrize("order", [1, -1])
def test_a_guardrail_does_not_borrow_the_agents_reply(order):
    prompts = [system("Guard."), system("Help.")][::order]
    asked = [chat(at, None, [prompt, ASK]) for at, prompt in enumerate(prompts)]
    guardrail, agent = steps_of(*asked, sequel(ONE, [system("Help."), ASK]))[:2][::order]
    assert (guardrail.gaps, calls_of(guardrail), calls_of(agent)) == ((Gap.OUTPUT,), [], ONE)


def test_an_empty_reply_that_nothing_proves_is_a_gap():
    assert steps_of(chat(0, EMPTY))[0].gaps == (Gap.OUTPUT,)
    (step,) = steps_of(chat(0, EMPTY, more=STOPPED), *ran(ONE))
    assert (step.gaps, calls_of(step)) == ((Gap.OUTPUT,), ONE)


def test_a_hand_offs_span_is_no_call_and_the_next_agents_tools_are_not_the_routers():
    router, billing = (span(0, {"agent.name": name}) for name in ("router", "billing"))
    marked = {"openinference.span.kind": "TOOL"}
    hand_off = span(1, marked, name="handoff to billing", parent=router, scope="openinference.instrumentation.x")
    tool = span(3, marked | {"tool.name": "get_order", "tool.parameters": '{"properties": {}}'}, parent=billing)
    no_tools = {"gen_ai.tool.definitions": None}
    asked = chat(0, None, more=no_tools, parent=router), chat(2, calling(*ONE), more=no_tools, parent=billing)
    first, second = steps_of(router, billing, hand_off, tool, *asked)
    assert (first.calls, first.tools, [one.name for one in second.tools]) == ((), None, ["get_order"])


CALLS = st.tuples(st.sampled_from(["get_order", "refund_order"]), st.sampled_from([ORDER, "{}", "[1]", "{", ORDER * 2]))


@given(st.lists(CALLS, min_size=1, max_size=3), st.booleans())
def test_a_reply_that_the_next_request_repeats_never_changes(calls, has_ids):
    recorded = [(f"c{number * has_ids}", *call) for number, call in enumerate(calls)]
    assert calls_of(steps_of(chat(0, calling(*recorded)), sequel(recorded))[0]) == recorded
