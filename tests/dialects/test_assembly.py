"""Spans that real senders get wrong, and the steps that they must still give."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.core import attributes as names
from flywheel.core.identity import identity_of
from flywheel.core.json_text import parse_loosely
from flywheel.core.messages import ToolResult, to_json_list
from flywheel.records import Gap
from flywheel.spans.assemble import assemble
from flywheel.spans.memo import Memo
from flywheel.spans.records import LogRecord
from tests.dialects.spans import ASK, answer, calling, chat, results, run, span, steps_of

ORDER = {"order_id": "A-1", "urgent": True}
LOOK_UP = calling(("c1", "get_order", ORDER))
TWO = [{"order_id": "A-1"}, {"order_id": "A-2"}]
RESPONSE_ID = "chatcmpl-9fKq27LmZx01AbCdEf"


@pytest.mark.parametrize("written", [json.dumps(json.dumps(ORDER)), repr(ORDER), json.dumps(repr(ORDER))])
def test_arguments_that_the_instrumentation_encoded_again_are_read_clean(written):
    reply = calling(("c1", "get_order", written))
    first, second = steps_of(chat(0, reply), chat(1, history=[ASK, reply, answer("c1", "sent")]))
    assert first.calls[0].parsed_arguments() == ORDER
    assert (first.gaps, results(first)) == ((), ["sent"])
    assert second.messages[1].json == LOOK_UP


@pytest.mark.parametrize(("written", "scope"), [('{"order_id": "A-', "test"), (repr(ORDER), "flywheel")])
def test_arguments_that_the_model_broke_stay_broken(written, scope):
    (step,) = steps_of(chat(0, calling(("c1", "get_order", written)), scope=scope))
    assert (step.calls[0].arguments, step.gaps) == (written, ())


def test_big_integers_and_half_emoji_survive():
    output = '[{"role":"assistant","parts":[{"type":"tool_call","name":"pay","arguments":{"wei":%s,"memo":"%s"}}]}]'
    for memo in ("fine", "\\ud83d"):
        (step,) = steps_of(chat(0, more={"gen_ai.output.messages": output % (10**30 + 1, memo)}))
        assert step.calls[0].parsed_arguments() == {"wei": 10**30 + 1, "memo": json.loads(f'"{memo}"')}


def test_messages_cut_short_are_taken_from_the_log_record():
    whole = chat(0, LOOK_UP)
    cut = replace(whole, attributes=whole.attributes | {"gen_ai.input.messages": '[{"role": "user", "parts": [{"ty'})
    name = "gen_ai.client.inference.operation.details"
    log = LogRecord(trace_id=whole.trace_id, span_id=whole.span_id, event_name=name, attributes=whole.attributes)
    assert steps_of(cut)[0].gaps == (Gap.HISTORY,)
    assert steps_of(cut, logs=[log]) == steps_of(whole)
    assert assemble([], [log]) == []


def test_a_reply_cut_short_is_a_gap_until_the_next_request_shows_it():
    cut = chat(0, LOOK_UP)
    cut.attributes["gen_ai.output.messages"] = cut.attributes["gen_ai.output.messages"][:-20]
    (alone,) = steps_of(cut)
    assert (alone.calls, alone.gaps) == ((), (Gap.OUTPUT,))
    mended, _ = steps_of(cut, chat(1, history=[ASK, LOOK_UP, answer("c1", "sent")]))
    assert (mended.calls[0].parsed_arguments(), results(mended), mended.gaps) == (ORDER, ["sent"], ())


def test_a_reply_that_ended_for_calls_and_shows_none_is_not_an_abstention():
    (step,) = steps_of(chat(0, "One moment.", more={"gen_ai.response.finish_reasons": ["tool_calls"]}))
    assert step.gaps == (Gap.OUTPUT,)


@pytest.mark.parametrize("call_id", [None, "same"])
def test_tool_spans_with_no_id_or_one_id_are_paired_by_arguments(call_id):
    reply = calling(*((call_id, "get_order", order) for order in TWO))
    runs = [run(1, "get_order", TWO[1], "second", call_id), run(2, "get_order", TWO[0], "first", call_id)]
    assert results(steps_of(chat(0, reply), *runs)[0]) == ["first", "second"]


def test_tool_spans_with_a_bare_argument_or_none_are_paired_by_value_and_then_order():
    reply = calling(*((f"c{n}", "get_order", {"order_id": f"A-{n}"}) for n in range(3)))
    runs = [run(1, "get_order", None, "one"), run(2, "get_order", "A-0", "zero"), run(3, "get_order", None, "two")]
    assert results(steps_of(chat(0, reply), *runs)[0]) == ["zero", "one", "two"]


@pytest.mark.parametrize("call_id", [None, "same"])
def test_results_with_no_id_or_one_id_are_paired_by_order(call_id):
    reply = calling(*((call_id, "get_order", order) for order in TWO))
    first, second = steps_of(chat(0, reply), chat(1, history=[ASK, reply, answer(call_id, "1"), answer(call_id, "2")]))
    assert results(first) == ["1", "2"]
    assert all(call.id for call in second.messages[1].calls)
    assert [call.id for call in second.messages[1].calls] == [m.call_id for m in second.messages[2:]]


def test_the_same_call_made_again_gets_its_own_result():
    once = [ASK, LOOK_UP, answer("c1", "pending")]
    twice = [*once, LOOK_UP, answer("c1", "sent")]
    steps = steps_of(chat(0, LOOK_UP), chat(1, LOOK_UP, once), chat(2, LOOK_UP, twice))
    assert [results(step) for step in steps] == [["pending"], ["sent"], [None]]


def test_a_regenerated_reply_does_not_take_an_earlier_result():
    once = [ASK, LOOK_UP, answer("c1", "pending")]
    steps = steps_of(chat(0, LOOK_UP, once), chat(1, history=[ASK]), chat(2, history=once))
    assert (results(steps[0]), steps[0].gaps) == ([None], (Gap.RESULTS,))


def test_tool_spans_without_content_are_filled_from_the_next_history():
    later = chat(2, history=[ASK, LOOK_UP, answer("c1", "not found")])
    first, _ = steps_of(chat(0, calling(("c1", "get_order", None))), run(1, "get_order", is_error=True), later)
    assert (first.calls[0].parsed_arguments(), first.calls[0].result) == (ORDER, ToolResult("not found", True))
    assert first.gaps == ()


def test_a_tool_that_takes_no_arguments_lacks_none():
    tools = json.dumps([{"name": "now", "parameters": {"type": "object", "properties": {}}}])
    (step,) = steps_of(chat(0, calling(("c1", "now", None)), more={"gen_ai.tool.definitions": tools}))
    assert (step.calls[0].arguments, step.gaps) == ("{}", ())


def test_calls_beside_an_empty_tool_list_are_not_calls_of_unknown_tools():
    quiet, busy = steps_of(
        *(chat(n, reply, more={"gen_ai.tool.definitions": "[]"}) for n, reply in enumerate(["Hi", LOOK_UP]))
    )
    assert (quiet.tools, quiet.gaps, busy.tools, busy.gaps) == ([], (), None, (Gap.TOOLS,))


def test_a_failure_in_the_result_outranks_a_span_that_says_ok():
    result = json.dumps({"content": [{"type": "text", "text": "no such order"}], "isError": True})
    (step,) = steps_of(chat(0, LOOK_UP), run(1, "get_order", ORDER, result, "c1"))
    assert step.calls[0].result.is_error


def test_a_retried_tool_has_its_last_outcome():
    runs = [run(1, "get_order", ORDER, None, "c1", is_error=True), run(2, "get_order", ORDER, "sent", "c1")]
    assert steps_of(chat(0, LOOK_UP), *runs)[0].calls[0].result == ToolResult("sent")


def test_two_instrumentors_spans_of_one_tool_run_answer_one_call():
    outer = run(1, "get_order", TWO[0], scope="framework")
    inner = run(1, "get_order", None, "first", parent=outer)
    reply = calling(*((None, "get_order", order) for order in TWO))
    assert results(steps_of(chat(0, reply), outer, inner)[0]) == ["first", None]


def test_traces_that_run_side_by_side_keep_their_own_tool_spans():
    turns = [chat(n, LOOK_UP, trace=f"t{n}", more={"session.id": "talk"}) for n in range(3)]
    runs = [run(3 + n, "get_order", ORDER, str(n), "c1", trace=trace) for n, trace in enumerate(["t0", "t1", "apart"])]
    runs[2].attributes["session.id"] = "talk"
    assert [results(step) for step in steps_of(*turns, *runs)] == [["0"], ["1"], ["2"]]


def test_a_sub_agent_does_not_take_its_callers_result():
    delegate = run(1, "get_order", ORDER, "outer", lasts=50)
    inner = chat(2, calling(("c9", "get_order", TWO[1])), [{"role": "user", "content": "Find A-2"}], parent=delegate)
    steps = steps_of(chat(0, LOOK_UP), delegate, inner, run(3, "get_order", TWO[1], "inner", parent=delegate))
    assert [results(step) for step in steps] == [["outer"], ["inner"]]


@pytest.mark.parametrize("response_id", [RESPONSE_ID, None])
@pytest.mark.parametrize("place", ["child", "sibling", "other trace"])
def test_two_instrumentors_copies_are_one_step(place, response_id):
    outer = chat(0, LOOK_UP, more={"session.id": "talk"}, response_id=response_id, scope="framework")
    where = {"child": {"parent": outer}, "sibling": {}, "other trace": {"trace": "t2"}}[place]
    (step,) = steps_of(outer, chat(0, None, None, response_id=response_id, lasts=4, **where))
    assert (step.conversation_id, step.usage.output_tokens, step.gaps, step.producer) == ("talk", 7, (), "framework")


@pytest.mark.parametrize("response_id", [RESPONSE_ID, "chatcmpl-123"])
def test_a_server_that_repeats_a_response_id_loses_no_step(response_id):
    spans = [chat(at, response_id=response_id) for at in (0, 0, 1)]
    spans += [chat(0, response_id=response_id, trace="t2", scope="other", more={"session.id": "b"})]
    spans[0].attributes["session.id"] = "a"
    assert len({step.id for steps in assemble(spans) for step in steps}) == 4


@pytest.mark.parametrize(("response_id", "later"), [(RESPONSE_ID, 600), ("chatcmpl-123", 0)])
def test_a_repeated_response_id_gives_another_step_id_in_a_later_assembly(response_id, later):
    assert steps_of(chat(0, response_id=response_id))[0].id != steps_of(chat(later, response_id=response_id))[0].id


def test_a_span_that_sums_up_the_calls_beneath_it_is_no_step():
    whole = chat(0, tokens=14, lasts=90)
    assert [step.usage.output_tokens for step in steps_of(whole, chat(1, parent=whole), chat(2, parent=whole))] == [
        7,
        7,
    ]


def test_a_provider_error_is_no_step_but_its_history_holds_results():
    failed = chat(1, None, [ASK, LOOK_UP, answer("c1", "sent")], tokens=None, is_error=True)
    (step,) = steps_of(chat(0, LOOK_UP), failed)
    assert (results(step), step.metadata["provider_errors"]) == (["sent"], 1)
    assert assemble([failed]) == []


def test_an_error_after_a_finished_reply_is_the_applications():
    assert steps_of(chat(0, LOOK_UP, more={"gen_ai.response.finish_reasons": ["tool_calls"]}, is_error=True))[0].calls


def test_an_error_body_with_status_200_is_a_provider_error():
    request = json.dumps({"model": "m", "messages": [ASK]})
    attributes = {"openinference.span.kind": "LLM", "input.value": request, "output.value": '{"error": {"code": 502}}'}
    assert assemble([span(0, attributes)]) == []


def test_a_chat_completion_that_the_agents_sdk_streamed_is_read():
    made = {"type": "function_call", "call_id": "c1", "name": "get_order", "arguments": json.dumps(ORDER)}
    output = json.dumps([{"id": "__fake_id__", "object": "response", "output": [made], "tools": []}])
    attributes = {"openinference.span.kind": "LLM", "output.value": output}
    steps = steps_of(span(0, attributes), span(1, attributes))
    assert [(step.calls[0].parsed_arguments(), Gap.OUTPUT in step.gaps) for step in steps] == [(ORDER, False)] * 2


def test_a_history_that_the_provider_holds_is_rebuilt():
    more = {"gen_ai.request.previous_response.id": "resp_1"}
    second = chat(1, history=[answer("c1", "sent")], more=more)
    first, rebuilt = steps_of(chat(0, LOOK_UP, response_id="resp_1"), second)
    assert (results(first), rebuilt.gaps) == (["sent"], ())
    assert to_json_list(rebuilt.messages) == [ASK, LOOK_UP, answer("c1", "sent")]
    assert steps_of(second)[0].gaps == (Gap.HISTORY,)


def test_hidden_content_is_a_gap():
    attributes = {
        "openinference.span.kind": "LLM",
        "input.value": "__REDACTED__",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "__REDACTED__",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": "__REDACTED__",
    }
    (step,) = steps_of(span(0, attributes))
    assert (step.text, step.gaps) == (None, (Gap.HISTORY, Gap.TOOLS, Gap.OUTPUT))


def test_a_conversation_id_on_any_span_joins_traces():
    spans = [
        chat(0),
        span(1, {"session.id": "talk"}),
        chat(2, trace="t2", more={"session.id": "talk"}),
        chat(3, trace="t3"),
    ]
    assert [(steps[0].conversation_id, len(steps)) for steps in assemble(spans)] == [("talk", 2), ("t3", 1)]


def test_one_trace_may_hold_several_conversations():
    parents = [span(0, {names.CONVERSATION_ID: name}) for name in "ab"]
    spans = [chat(1 + n, parent=parent, more={"gen_ai.conversation.id": "made up"}) for n, parent in enumerate(parents)]
    assert [steps[0].conversation_id for steps in assemble(parents + spans)] == ["a", "b"]


def test_flywheels_attributes_reach_the_step():
    root = span(0, {names.USER_ID: 42, names.PROMPT_VERSION: "v3"})
    odds = {names.PROBABILITY: 0.5, names.CONVERSATION_PROBABILITY: 0.1}
    call = chat(1, more=odds, parent=root, resource={"service.name": "shop"})
    (step,) = steps_of(root, call, span(2, {names.FEEDBACK: -1}))
    assert (step.user_id, step.prompt_version, step.feedback, step.service) == ("42", "v3", -1, "shop")
    assert (step.probability, step.conversation_probability, step.duration_ms, step.trace_id) == (0.5, 0.1, 50, "t1")


def test_a_conversation_kept_for_a_fault_is_not_made_whole_by_another_in_its_trace():
    lucky = {names.CONVERSATION_ID: "a", names.PROBABILITY: 0.1, names.CONVERSATION_PROBABILITY: 0.1}
    faulty = {names.CONVERSATION_ID: "b", names.PROBABILITY: 1.0}
    conversations = assemble([chat(0, more=lucky), chat(1, more=faulty)])
    assert [steps[0].conversation_probability for steps in conversations] == [0.1, None]


def test_later_feedback_is_about_the_turn_before_it():
    talk = {"session.id": "talk"}
    turns = [chat(at, trace=f"t{at}", more=talk) for at in (0, 1, 3)]
    steps = steps_of(*turns, span(2, talk | {names.FEEDBACK: -1}, trace="t2"))
    assert [step.feedback for step in steps] == [None, -1, None]


@pytest.mark.parametrize(("left_out_at", "expected"), [(1, [None, -1]), (3, [None, None])])
def test_feedback_is_not_about_a_turn_before_one_that_was_sampled_out(left_out_at, expected):
    talk = {"session.id": "talk"}
    turns = [chat(at, trace=f"t{at}", more=talk) for at in (0, 2)]
    rating = talk | {names.FEEDBACK: -1, names.FEEDBACK_NOT_BEFORE: span(left_out_at).start_ns}
    assert [step.feedback for step in steps_of(*turns, span(4, rating, trace="t4"))] == expected


@pytest.mark.parametrize(
    ("state", "more", "expected"),
    [
        ("", {}, (1, 1)),
        ("ot=th:c", {}, (0.25, 0.25)),
        ("a=b, ot=rv:ffffffffffffff;th:8", {"session.id": "talk", names.PROBABILITY: 0.1}, (0.05, None)),
        ("ot=th:8", {"session.id": "talk"}, (0.5, None)),
        ("", {names.PROBABILITY: 1.0}, (1, None)),
        ("not=th:8,ot=th:xyz", {names.PROBABILITY: 0}, (1, 1)),
    ],
)
def test_probability_includes_upstream_sampling(state, more, expected):
    (step,) = steps_of(chat(0, more=more, trace_state=state))
    assert (step.probability, step.conversation_probability) == expected


@pytest.mark.parametrize(
    ("sent", "consent"), [(None, None), (True, True), ("True", True), (False, False), ("no", False)]
)
def test_consent_is_read_from_text_too(sent, consent):
    assert identity_of(span(0, {names.CONSENT: sent, "user.id": 7})) == (None, "7", consent)


def test_spans_whose_parents_form_a_loop_are_read():
    one, other = chat(0), chat(1)
    one.parent_id, other.parent_id = other.span_id, one.span_id
    assert len(steps_of(one, other)) == 2


def test_a_trace_of_ten_thousand_nested_spans_is_paired_throughout():
    spans = [span(0)]
    for n in range(3333):
        spans.append(parent := span(3 * n, parent=spans[max(len(spans) - 3, 0)]))
        spans += [
            chat(3 * n + 1, LOOK_UP, parent=parent),
            run(3 * n + 2, "get_order", ORDER, str(n), "c1", parent=parent),
        ]
    assert [results(step) for step in steps_of(*spans)] == [[str(n)] for n in range(3333)]


@given(
    st.lists(st.lists(st.sampled_from([0, 1, "]", [0]]), max_size=3)), st.sampled_from([json.dumps, repr]), st.data()
)
def test_a_list_that_extends_the_last_one_is_parsed_like_any_other(lists, write, data):
    memo = Memo()
    for items in lists:
        text = write(items)[: data.draw(st.sampled_from([None, None, -1, -2]))]
        assert memo.extended(text) == parse_loosely(text)
