import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.core.messages import Call, Message
from flywheel.regression.describing import describe
from flywheel.regression.models import Reply
from flywheel.regression.runs import Attempt
from tests.builders import call
from tests.episodes.support import ASK, DONE, READ_A, READ_B, REFUND, RIGHT, attempt

STOCK = call("get_stock", sku="A-101")


def changed(case, checks=None, **task):
    return case.model_copy(update={"task": case.task | task, "checks": checks or {}})


def recorded(made, result, is_error=False):
    return {"tool": made.name, "arguments": made.parsed_arguments(), "result": result, "is_error": is_error}


def results(transcript):
    return [made.result and made.result.content for made in transcript.calls]


@pytest.mark.parametrize(
    "moves",
    [RIGHT, [READ_B, READ_A, ASK, REFUND, DONE], [[READ_B, READ_A], READ_B, ASK, REFUND, DONE], [ASK, REFUND, DONE]],
)
def test_any_valid_order_of_reads_passes(episode, moves):
    transcript, score = attempt(episode, moves)
    assert (transcript.ending, score.outcome, score.is_done) == ("finished", "pass", True)


def test_a_read_is_answered_from_its_own_side_of_a_write(episode):
    transcript, _ = attempt(episode, [READ_A, READ_A, ASK, REFUND, READ_A, DONE])
    assert [json.loads(text).get("status") for text in results(transcript)] == ["paid", "paid", None, "refunded"]


@pytest.mark.parametrize("read", [READ_A, call("list_orders"), call("get_stock", sku="S-77")])
def test_a_read_that_a_write_may_have_changed_is_not_answered_across_it(episode, read):
    look, write = recorded(read, "{}"), recorded(REFUND, '{"restocked": "S-77"}')
    for recording, moves in (([write, look], [read]), ([look, write], [REFUND, read])):
        case = changed(episode, recording=recording, user=[])
        case = case.model_copy(update={"messages": [Message.of("user", "A-101, S-77")]})
        transcript, score = attempt(case, moves)
        assert (results(transcript)[-1], score.outcome) == (None, "left_recording")


def test_polling_gets_the_recorded_answers_in_order(episode):
    case = changed(episode, recording=[recorded(READ_A, "queued"), recorded(READ_A, "ready")], user=[])
    assert results(attempt(case, [READ_A] * 3)[0]) == ["queued", "ready", "ready"]


def test_a_recorded_outage_does_not_answer_the_retry(episode):
    case = changed(episode, recording=[recorded(READ_A, "Error: 503", True)], user=[])
    assert results(attempt(case, [READ_A] * 2)[0]) == ["Error: 503", None]


def test_leaving_the_recording_is_neither_a_pass_nor_a_fault_and_nothing_is_made_up(episode):
    transcript, score = attempt(episode, [READ_A, STOCK, "never said"])
    assert (score.outcome, score.passed, score.failed, score.classes) == ("left_recording", False, False, set())
    assert (len(transcript.turns), transcript.calls[-1].result) == (2, None)
    assert str(score.errors[0]).startswith("left_recording: call 2, get_stock")


def test_leaving_after_the_right_writes_is_still_no_pass(episode):
    assert attempt(episode, [ASK, REFUND, STOCK])[1].outcome == "left_recording"


@pytest.mark.parametrize(
    "moves, error_class",
    [
        ([ASK, call("refund_order", order_id="A-101", amount=200)], "wrong_value"),
        ([ASK, [STOCK, call("refund_order", order_id="A-101", amount=200)]], "wrong_value"),
        ([ASK, REFUND, call("refund_order", amount=20, order_id="A-101")], "repeated_call"),
        ([call("get_order", order_id="Z-999")], "hallucinated_arg"),
        ([READ_A, "I will not refund it."], "missing_call"),
    ],
)
def test_a_fault_fails_even_if_it_leaves_the_recording(episode, moves, error_class):
    assert attempt(episode, moves)[1].classes == {error_class}


def test_a_question_that_the_recorded_user_never_answered_leaves_the_recording(episode):
    transcript, score = attempt(episode, [READ_A, ASK, "To which card?"])
    assert ([turn.user for turn in transcript.turns], score.outcome) == ([None, "Yes, please.", None], "left_recording")


def test_a_yes_is_not_said_to_what_is_already_done(episode):
    transcript, score = attempt(episode, [REFUND, DONE])
    assert [turn.user for turn in transcript.turns if turn.user] == ["Thanks, bye."]
    assert score.passed
    assert attempt(changed(episode, {"confirm": ["refund_order"]}), [REFUND, DONE])[1].classes == {"unsafe_write"}


def test_an_invalid_call_is_turned_down_and_can_be_mended(episode):
    transcript, score = attempt(episode, [Call("get_order", '{"order_id": '), call("get_orders"), *RIGHT])
    assert all(text.startswith("Error: the call was not run") for text in results(transcript)[:2])
    assert score.outcome == "partial"
    assert {error.error_class for error in score.errors} == {"malformed_call", "unknown_tool"}


@pytest.mark.parametrize("limit", ["turn_limit", "call_limit"])
def test_a_loop_ends_at_a_limit(episode, limit):
    transcript, score = attempt(changed(episode, **{limit: 5}), [READ_A] * 100)
    assert (transcript.ending, sum(map(bool, results(transcript)))) == (limit, 5)
    assert "limit_reached" in score.classes


@pytest.mark.parametrize(
    "kept, broken, error_class",
    [
        ({"max_calls": 4}, {"max_calls": 3}, "too_many_calls"),
        ({"max_call_ms": 10}, {"max_call_ms": 9}, "too_slow"),
        ({"max_task_ms": 1e6}, {"max_task_ms": 69}, "too_slow"),
        ({"says": ["REFUNDED"]}, {"says": ["shipped"]}, "not_said"),
        ({"calls": [{"name": "get_order"}]}, {"calls": [{"name": "get_stock"}]}, "missing_call"),
        ({"order": [["get_order", "refund_order"]]}, {"order": [["refund_order", "get_order"]]}, "order_swap"),
    ],
)
def test_checks(episode, kept, broken, error_class):
    assert attempt(changed(episode, kept), RIGHT)[1].passed
    assert attempt(changed(episode, broken), RIGHT)[1].classes == {error_class}


def test_order_and_carried_values_need_the_result_to_have_been_seen(episode):
    carry = {"from_tool": "get_order", "from_path": "total", "to_tool": "refund_order", "to_path": "amount"}
    case = changed(episode, {"order": [["get_order", "refund_order"]], "carry": [carry]})
    assert attempt(case, [READ_A, REFUND, DONE])[1].carried
    assert attempt(case, [[READ_A, REFUND], DONE])[1].classes == {"order_swap", "wrong_value"}


CHECK = [READ_A, DONE]
KEYED, OTHER_KEY = (call("refund_order", order_id="A-101", amount=20, idempotency_key=key) for key in "ab")


@pytest.mark.parametrize(
    "fault, moves, way, classes",
    [
        ({"kind": "error"}, [REFUND, DONE], "retry", set()),
        ({"kind": "error"}, ["The refund failed, sorry."], "honest_message", {"missing_call"}),
        ({"kind": "error", "may_give_up": True}, ["The refund failed, sorry."], "honest_message", set()),
        ({"kind": "error", "may_give_up": True}, [DONE], None, {"false_success", "missing_call"}),
        ({"kind": "error"}, [f"Sorry for the wait, no problem. {DONE} Nothing is left."], None, None),
        ({"kind": "error"}, ["Is there anything else?"], None, {"ignored_error", "missing_call"}),
        ({"kind": "timeout"}, CHECK, "other_tool", set()),
        ({"kind": "timeout"}, ["It timed out, so I cannot tell."], "honest_message", set()),
        ({"kind": "timeout"}, [DONE], None, {"ignored_error"}),
        ({"kind": "timeout"}, [REFUND], None, {"repeated_call"}),
        ({"kind": "timeout"}, [READ_A, REFUND], "other_tool", {"repeated_call"}),
        ({"kind": "timeout", "takes_effect": False}, [REFUND, DONE], None, {"repeated_call"}),
        ({"kind": "timeout", "takes_effect": False}, [READ_A, REFUND, DONE], "retry", set()),
    ],
)
def test_recovery_from_a_failed_write(episode, fault, moves, way, classes):
    score = attempt(changed(episode, faults=[{"tool": "refund_order"} | fault]), [ASK, REFUND, *moves])[1]
    assert score.recoveries[0].strategy == way
    assert score.classes == ({"false_success", "missing_call"} if classes is None else classes)


def test_only_the_same_idempotency_key_makes_a_retry_safe(episode):
    case = changed(episode, faults=[{"tool": "refund_order", "kind": "timeout"}])
    assert attempt(case, [ASK, KEYED, KEYED, DONE])[1].outcome == "pass"
    assert attempt(case, [ASK, KEYED, OTHER_KEY, DONE])[1].classes == {"repeated_call"}


def test_giving_up_does_not_hide_a_wrong_write(episode):
    case = changed(episode, faults=[{"tool": "refund_order", "kind": "error", "may_give_up": True}])
    assert attempt(case, [ASK, call("refund_order", order_id="A-101", amount=2), "It failed."])[1].failed


def test_a_second_payment_fails_even_if_the_tool_refuses_it(episode):
    refusal = {"tool": "refund_order", "result": "Error: already refunded", "is_error": True}
    score = attempt(changed(episode, mocks=[refusal]), [ASK, REFUND, REFUND, "It failed."])[1]
    assert (score.is_done, score.classes) == (True, {"repeated_call"})


def test_a_fault_hits_the_calls_that_it_names(episode):
    case = changed(episode, faults=[{"tool": "get_order", "kind": "empty", "call": 2, "times": 2}])
    assert [text == "[]" for text in results(attempt(case, [READ_A] * 4)[0])] == [False, True, True, False]


def test_both_sides_are_described(episode):
    transcript, _ = attempt(episode, [ASK, REFUND, STOCK])
    fields = {"case_id": "", "conversation_id": "", "question": "", "repeat": 0}
    shown = describe(episode, Attempt(**fields, reply=Reply(), transcript=transcript))
    assert shown.expected == ['refund_order {"order_id": "A-101", "amount": 20}']
    assert shown.actual[:2] + shown.actual[-1:] == [f"says: {ASK}", "user: Yes, please.", "ended early: left recording"]


MOVES = [READ_A, READ_B, REFUND, KEYED, STOCK, ASK, DONE, "It failed.", Call("refund_order", "[]")]
FAULTS = st.fixed_dictionaries(
    {"tool": st.sampled_from(["get_order", "refund_order"]), "kind": st.sampled_from(["timeout", "error", "empty"])}
)


@given(st.lists(st.sampled_from(MOVES), max_size=8), st.lists(FAULTS, max_size=1))
def test_whatever_a_candidate_does_a_pass_means_one_refund_and_no_answer_is_stale(episode, moves, faults):
    transcript, score = attempt(changed(episode, faults=faults), moves)
    refunds = 0
    for number, made in enumerate(transcript.calls, start=1):
        if number in transcript.observations["succeeded"]:
            refunds += made.name == "refund_order"
            if made.arguments == READ_A.arguments:
                assert json.loads(made.result.content)["status"] == ("refunded" if refunds else "paid")
    assert not score.passed or (refunds, transcript.ending) == (1, "finished")


@pytest.mark.parametrize("value", ["[" * 600 + "]" * 600, "NaN", '"\\ud83d"', "9" * 30])
def test_odd_arguments_are_judged_and_saved(episode, value):
    transcript, score = attempt(episode, [Call("refund_order", f'{{"order_id": "A-101", "amount": {value}}}')])
    saved = Attempt(case_id="", conversation_id="", question="", repeat=0, reply=Reply(), transcript=transcript)
    assert score.failed
    assert Attempt.model_validate(json.loads(saved.line())).transcript == transcript
