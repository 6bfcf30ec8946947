"""Calls that a provider rejects, pauses for approval, and tokens that are counted apart."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.core.messages import Call
from flywheel.spans.assemble import assemble, failed_calls
from flywheel.spans.chat_rows import steps_of_row
from flywheel.spans.records import Event
from flywheel.spans.rejections import rejection_in
from tests.builders import GET_ORDER, call
from tests.dialects.spans import ASK, answer, calling, chat, results, run, span, steps_of
from tests.dialects.test_reports import accusations
from tests.labelling.dialogues import dialogue, findings

WHERE = "Where is order A-977?"
BROKEN = '{"order_id": "A-977"]'
LLAMA_CPP = "Failed to parse tool call arguments as JSON: [json.exception.parse_error.101]"


def groq(generation, message="Failed to call a function."):
    return {"error": {"message": message, "code": "tool_use_failed", "failed_generation": generation}}


@pytest.mark.parametrize(
    ("error", "calls"),
    [
        (groq(f"<function=get_order>{BROKEN}</function>"), [("get_order", BROKEN)]),
        (f"Error code: 400 - {groq(json.dumps({'name': 'find', 'arguments': {'a': 1}}))}", [("find", '{"a": 1}')]),
        (json.dumps(groq("it's\nget_order(")), [("get_order", "it's\nget_order(")]),
        ("Tool call validation failed: parameters for tool get_order did not match schema", []),
        (f"error parsing tool call: raw='{BROKEN}', err=invalid character", [("", BROKEN)]),
        ("ModelErrorException: Model produced invalid sequence as part of ToolUse.", []),
        ('HarmonyError: unexpected tokens remaining in message header: Some("to=functions.x")', []),
        (LLAMA_CPP, []),
        ("status_code: 422, body: {'error_type': 'HALLUCINATED_ALL_TOOL_CALLS'}", []),
        ("your request resulted in an invalid tool generation. Try updating the messages or tool definitions", []),
    ],
)
def test_a_call_that_the_provider_rejects_is_a_faulty_step(error, calls):
    failed = chat(0, None, is_error=True, status_message=error if isinstance(error, str) else json.dumps(error))
    row = {"messages": [ASK], "tools": [GET_ORDER], "error": error}
    for (step,) in (steps_of(failed), steps_of_row(row, "")):
        assert ([(call.name, call.arguments) for call in step.calls], step.text, step.gaps) == (calls, None, ())
        assert accusations([step])[0]["provider_rejected"] == "malformed_call"
        assert "empty_reply" not in accusations([step])[0]
    assert failed_calls([failed]) == []


@pytest.mark.parametrize("reason", ["MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "malformed_tool_use"])
def test_a_finish_reason_may_say_so(reason):
    row = {"messages": [ASK, {"role": "assistant", "content": "", "finish_reason": reason}]}
    for steps in (steps_of(chat(0, None, more={"gen_ai.response.finish_reasons": [reason]})), steps_of_row(row, "")):
        assert accusations(steps) == [{"provider_rejected": "malformed_call"}]


def test_prose_where_a_call_was_required_is_a_missing_call():
    error = groq("It has shipped.", "Tool choice is required, but model did not call a tool")
    (step,) = steps_of_row({"messages": [ASK], "error": error}, "")
    assert (step.text, accusations([step])) == ("It has shipped.", [{"provider_rejected": "missing_call"}])


def test_two_instrumentors_make_one_step_of_a_rejection_and_the_retry_keeps_its_own_call():
    rejected = {"is_error": True, "status_message": json.dumps(groq("get_order("))}
    made = calling(("c1", "get_order", {"order_id": "A-977"}))
    spans = [chat(0, None, scope=scope, **rejected) for scope in ("one", "other")]
    spans += [
        chat(1, made),
        run(2, "get_order", None, "shipped", "c1"),
        chat(3, history=[ASK, made, answer("c1", "shipped")]),
    ]
    first, second, _ = steps_of(*spans)
    assert (first.calls, results(second)) == ((Call("get_order", "get_order("),), ["shipped"])


@pytest.mark.parametrize(
    ("error", "history"),
    [
        ("Error code: 400 - Invalid schema for function 'get_order'", [ASK]),
        ("429 Too Many Requests", [ASK]),
        (LLAMA_CPP, [ASK, calling(("c1", "get_order", BROKEN)), answer("c1", "Error: not JSON")]),
    ],
)
def test_any_other_error_is_the_providers_or_the_applications(error, history):
    assert assemble([chat(0, None, history, is_error=True, status_message=error)]) == []


@given(st.text(max_size=40))
def test_what_the_model_wrote_is_read_back_from_a_body_its_json_and_its_repr(generation):
    body = groq(generation)
    assert {rejection_in(None, [error]).generation for error in (body, json.dumps(body), str(body))} == {generation}


@pytest.mark.parametrize(
    "pause",
    [
        {"is_error": True, "events": [Event("exception", {"exception.type": "langgraph.errors.GraphInterrupt"})]},
        {"is_error": True, "status_message": "GraphInterrupt((Interrupt(value='Refund?'),))"},
        {"is_error": True, "events": [Event("exception", {"exception.type": "pydantic_ai.exceptions.CallDeferred"})]},
        {"result": json.dumps({"error": "This tool call requires confirmation, please approve or reject."})},
    ],
)
def test_a_pause_is_no_result_and_the_resumed_run_is(pause):
    spans = [chat(0, calling(("c1", "refund_order", {}))), run(1, "refund_order", call_id="c1", **pause)]
    (waiting,) = steps_of(*spans)
    assert (results(waiting), waiting.gaps, waiting.metadata.get("tool_errors")) == ([None], (), None)
    (resumed,) = steps_of(*spans, run(9, "refund_order", None, "refunded", "c1"))
    assert (results(resumed), resumed.calls[0].result.is_error) == (["refunded"], False)


def test_an_interruption_is_still_a_failure():
    stopped = run(1, "refund_order", call_id="c1", is_error=True, status_message="KeyboardInterrupt")
    assert steps_of(chat(0, calling(("c1", "refund_order", {}))), stopped)[0].calls[0].result.is_error


def test_a_denial_is_no_wrong_value_but_success_may_not_be_claimed_after_it():
    denied = call(
        "refund_order", '{"error": "This tool call is rejected."}', order_id="A-977", amount=19, reason="late"
    )
    steps = dialogue("Please refund 19 for order A-977, it came late.", denied, "> I have refunded your order.")
    assert accusations(steps) == [{}, {"success_after_failure": "false_success"}]


def test_an_answer_to_a_request_for_approval_is_not_the_tools_result():
    result = {"type": "tool-result", "toolCallId": "c1", "output": {"type": "text", "value": "refunded"}}
    answers = [{"role": "tool", "content": [part]} for part in ({"type": "tool-approval-response"}, result)]
    (step,) = steps_of_row({"messages": [ASK, calling(("c1", "refund_order", {})), *answers]}, "")
    assert results(step) == ["refunded"]


@pytest.mark.parametrize(
    ("turns", "is_certain"),
    [
        ([call("find_order", '{"state": "shipped", "day": 3}')], False),
        ([call("find_order", "Shipped.")], False),
        ([call("find_order", "Error: timed out"), call("find_order", "Shipped.")], False),
        ([Call("get_order", BROKEN, result=call("x", "Shipped.").result)], False),
        ([call("find_order", "Unknown tool name: 'find_order'. Available tools: get_order")], True),
        ([call("find_order", "Tool find_order not found in agent Support")], True),
        ([call("find_order", '{"message": "find_order is not a valid tool"}')], True),
        ([call("find_order", "No", is_error=True)], True),
        ([call("web_search")], True),
        ([Call("get_order", BROKEN, result=call("x", "Invalid JSON. Fix the errors and try again.").result)], True),
    ],
)
def test_no_check_is_certain_of_what_the_trace_contradicts(turns, is_certain):
    found = findings(dialogue(WHERE, *turns))[0].keys() & {"doubtful_form", "unknown_tool", "invalid_json"}
    assert len(found) == 1
    assert (found != {"doubtful_form"}) == is_certain


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"promptTokenCount": 20, "candidatesTokenCount": 3, "thoughtsTokenCount": 2}, 5),
        ({"prompt_token_count": 20, "thoughts_token_count": 60, "total_token_count": 80}, 60),
        ({"prompt_tokens": 32, "completion_tokens": 90, "total_tokens": 131, "reasoning_tokens": 9}, 99),
        ({"prompt_tokens": 32, "completion_tokens": 90, "total_tokens": 122, "reasoning_tokens": 9}, 90),
        ({"input_tokens": 1, "output_tokens": 9, "output_tokens_details": {"reasoning_tokens": 94}}, 103),
        ({"input_tokens": 1, "output_tokens": 99, "output_tokens_details": {"reasoning_tokens": 94}}, 99),
    ],
)
def test_reasoning_is_counted_once(usage, tokens):
    response = {"choices": [{"message": {"content": "Hello."}}], "usage": usage}
    (step,) = steps_of(span(0, {"openinference.span.kind": "LLM", "output.value": json.dumps(response)}))
    assert step.usage.output_tokens == tokens


def test_reasoning_does_not_change_a_steps_id():
    plain, thought = (
        steps_of(chat(0, more={"gen_ai.usage.reasoning.output_tokens": count}, response_id="resp_8f3Ka9Zq1LmX"))[0]
        for count in (None, 400)
    )
    assert (thought.id, thought.usage.output_tokens) == (plain.id, 407)
