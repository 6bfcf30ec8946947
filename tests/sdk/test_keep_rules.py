import json
import time

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ParentBased, TraceIdRatioBased

import flywheel
from flywheel.core.errors import FlywheelError
from tests.sdk.agent import CONVERSATION, LUCKY, PROBABILITY, UNLUCKY, WHOLE, conversation_between, say, turn

FAULTS = {
    "a tool that raises": {"result": TimeoutError()},
    "isError in a result": {"result": {"content": [], "isError": True}},
    "a failure seen only in the next call": {"result": "Error: no such order", "is_traced": False},
    "a flag seen only in the next call": {"result": {"ok": False}, "is_traced": False},
    "malformed arguments": {"arguments": '{"order_id": '},
    "a missing argument": {"arguments": "{}"},
    "a wrong type": {"arguments": '{"order_id": 5}'},
    "an unexpected argument": {"arguments": '{"order_id": "A-1", "rush": true}'},
    "an unknown tool": {"name": "teleport"},
}
NO_FAULTS = {
    "a plain turn": {},
    "a result that mentions errors": {"result": "The page lists an error code", "is_traced": False},
    "an empty error field": {"result": {"error": None, "success": True, "isError": False}},
    "arguments encoded twice": {"arguments": json.dumps('{"order_id": "A-1"}')},
    "arguments as a Python repr": {"arguments": "{'order_id': 'A-1'}"},
    "a failure in an earlier turn": {
        "history": [{"role": "tool", "content": "Error: down"}, {"role": "assistant", "content": "Sorry"}]
    },
}


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_trace_has_probability_one_whichever_way_the_hash_falls(start, sink, tracer, fault):
    sdk = start(sample_rate=0.1)
    for conversation in (LUCKY, UNLUCKY):
        with flywheel.context(conversation_id=conversation), tracer.start_as_current_span("request"):
            turn(**FAULTS[fault])
    sdk.flush()
    assert sdk.counts["sampled_out"] == 0
    assert {(span[CONVERSATION], span[PROBABILITY], span.get(WHOLE)) for span in sink.spans} == {
        (LUCKY, 1.0, 0.1),
        (UNLUCKY, 1.0, None),
    }


@pytest.mark.parametrize("case", NO_FAULTS)
def test_other_traces_follow_the_hash(start, sink, tracer, case):
    sdk = start(sample_rate=0.1)
    for conversation in (LUCKY, UNLUCKY):
        with flywheel.context(conversation_id=conversation), tracer.start_as_current_span("request"):
            turn(**NO_FAULTS[case])
    sdk.flush()
    assert {(span[CONVERSATION], span[PROBABILITY], span[WHOLE]) for span in sink.spans} == {(LUCKY, 0.1, 0.1)}
    assert sdk.counts["sampled_out"] == sdk.counts["sent"]


@pytest.mark.parametrize("fault", FAULTS)
def test_with_no_root_span_a_fault_still_keeps_the_call_that_caused_it(start, sink, fault):
    sdk = start(sample_rate=0.1)
    with flywheel.context(conversation_id=UNLUCKY):
        say()
        turn(**FAULTS[fault])
        say()
    sdk.flush()
    assert sink.column("name").count("chat small") == 2
    assert '"tool_call"' in sink.spans[0]["gen_ai.output.messages"]
    assert sdk.counts["sampled_out"] == 2


def test_tool_rates_go_up_and_down_and_only_the_lowest_promises_a_whole_conversation(start, sink, tracer):
    sdk, middling = start(sample_rate=0.2, tool_rates={"refund": 1, "ping": 0.05}), conversation_between(0.1, 0.2)
    for conversation in (LUCKY, middling, UNLUCKY):
        for name in ("look", "refund", "ping"):
            with flywheel.context(conversation_id=conversation), tracer.start_as_current_span(name):
                turn(name)
        sdk.flush()
    roots = [span for span in sink.spans if " " not in span["name"]]
    assert [(span[CONVERSATION], span["name"], span[PROBABILITY], span.get(WHOLE)) for span in roots] == [
        (LUCKY, "look", 0.2, 0.05),
        (LUCKY, "refund", 1, 0.05),
        (LUCKY, "ping", 0.05, 0.05),
        (middling, "look", 0.2, None),
        (middling, "refund", 1, None),
        (UNLUCKY, "refund", 1, None),
    ]


@pytest.mark.parametrize(("score", "kept"), [(-1, 3), (False, 3), (1, 0)])
def test_negative_feedback_keeps_the_running_trace(start, sink, tracer, score, kept):
    sdk = start(sample_rate=0.1)
    with flywheel.context(conversation_id=UNLUCKY), tracer.start_as_current_span("request"):
        say()
        flywheel.feedback(score)
    sdk.flush()
    assert sink.column(PROBABILITY) == [1.0] * kept


def test_later_feedback_is_sent_and_changes_no_probability(start, sink):
    sdk = start(sample_rate=0.1, feedback_wait_seconds=0)
    for conversation in (LUCKY, UNLUCKY):
        with flywheel.context(conversation_id=conversation):
            say()
        flywheel.feedback(-1, conversation_id=conversation)
    sdk.flush()
    assert [(span["name"], span[CONVERSATION], span[PROBABILITY]) for span in sink.spans] == [
        ("chat small", LUCKY, 0.1),
        ("feedback", LUCKY, 1.0),
        ("feedback", UNLUCKY, 1.0),
    ]


def test_late_feedback_says_that_it_is_not_about_an_earlier_turn(start, sink):
    sdk = start(sample_rate=0.1, feedback_wait_seconds=0)
    with flywheel.context(conversation_id=UNLUCKY):
        turn(result=TimeoutError())
        say("The answer that is rated")
        flywheel.feedback(-1)
    sdk.flush()
    *faulty, rating = sink.raw_spans
    assert (rating.name, sdk.counts["sampled_out"]) == ("feedback", 1)
    not_before = sink.spans[-1]["flywheel.feedback.not_before"]
    assert max(span.start_time_unix_nano for span in faulty) < not_before < rating.start_time_unix_nano


def test_feedback_keeps_the_latest_turn_only(start, sink):
    sdk = start(sample_rate=0.1)
    with flywheel.context(conversation_id=UNLUCKY):
        say("The first answer")
        say("The second answer")
    flywheel.feedback(-1, conversation_id=UNLUCKY)
    sdk.flush()
    assert sink.column(PROBABILITY) == [1.0, 1.0]
    assert "second" in sink.spans[0]["gen_ai.output.messages"]


def test_turns_wait_for_a_thumbs_down_by_default(start, sink, tracer):
    sdk = start(sample_rate=0.1)
    for number in range(50):
        with flywheel.context(conversation_id=number), tracer.start_as_current_span("request"):
            say()
    tracer.start_span("GET /health").end()
    eventually(lambda: sdk.counts["ignored"])  # the sampler has seen them all
    for number in range(50):
        with tracer.start_as_current_span("POST /feedback"):
            flywheel.feedback(-1, conversation_id=number)
    eventually(lambda: sink.column("name").count("chat small") == 50)
    assert set(sink.column(PROBABILITY)) == {1.0}


def test_the_wait_for_feedback_ends_by_itself(start, sink):
    sdk = start(sample_rate=0.1, feedback_wait_seconds=0.05)
    for conversation in (LUCKY, UNLUCKY):
        with flywheel.context(conversation_id=conversation):
            say()
    eventually(lambda: sink.spans and sdk.counts["sampled_out"])
    assert (sink.column(PROBABILITY), sdk.counts["decided_early"]) == ([0.1], 0)


def test_a_flush_inside_a_trace_does_not_lose_its_start(start, sink, provider, tracer):
    sdk = start(sample_rate=0.1)
    with flywheel.context(conversation_id=UNLUCKY), tracer.start_as_current_span("request"):
        say()
        provider.force_flush()
        turn(result=TimeoutError())
    sdk.flush()
    assert len(sink.spans) == 5


def test_a_child_that_outlives_its_root_is_waited_for(start, sink, tracer):
    sdk = start(sample_rate=0.1)
    with flywheel.context(conversation_id=UNLUCKY), tracer.start_as_current_span("request"):
        say()
        task = tracer.start_span("task", attributes={"gen_ai.operation.name": "execute_tool"})
    sdk.flush()
    task.set_status(trace.StatusCode.ERROR)
    task.end()
    sdk.flush()
    assert sink.column("name") == ["chat small", "request", "task"]


def test_a_root_that_never_ends_delays_its_spans_only_so_long(start, sink, tracer):
    sdk = start(sample_rate=0.1, max_wait_seconds=0.05)
    with flywheel.context(conversation_id=LUCKY), trace.use_span(tracer.start_span("for ever")):
        say()
    eventually(lambda: sink.spans)
    assert sink.column(PROBABILITY) == [0.1]
    assert sdk.counts["decided_early"] == 1


def test_spans_after_the_decision_have_their_own_true_probability(start, sink, tracer):
    sdk = start(sample_rate=0.1, feedback_wait_seconds=0)
    for conversation in (LUCKY, UNLUCKY):
        with flywheel.context(conversation_id=conversation), tracer.start_as_current_span("request") as root:
            say()
        for attributes in ({}, {"gen_ai.operation.name": "execute_tool", "error.type": "Late"}, {}):
            tracer.start_span("late", trace.set_span_in_context(root), attributes=attributes).end()
    sdk.flush()
    assert [(span[CONVERSATION], span[PROBABILITY]) for span in sink.spans] == [
        *[(LUCKY, probability) for probability in (0.1, 0.1, 0.1, 1.0, 1.0)],
        *[(UNLUCKY, 1.0)] * 2,
    ]


@pytest.mark.parametrize("key", ["gen_ai.conversation.id", "session.id", CONVERSATION])
def test_an_id_that_the_root_learns_last_decides_for_the_whole_trace(start, sink, tracer, key):
    sdk = start(sample_rate=0.1)
    for conversation in (LUCKY, UNLUCKY) * 5:
        with tracer.start_as_current_span("request") as root:
            with tracer.start_as_current_span("sub-agent", attributes={"gen_ai.conversation.id": "made up"}):
                say()
            root.set_attribute(key, conversation)
    sdk.flush()
    assert sink.column(CONVERSATION) == [LUCKY] * 15


def test_an_id_learnt_after_the_decision_does_not_claim_a_whole_conversation(start, sink, tracer):
    sdk = start(sample_rate=0.1, max_wait_seconds=0)
    with tracer.start_as_current_span("request"):
        say()
        eventually(lambda: sdk.counts["decided_early"])
        with flywheel.context(conversation_id=LUCKY):
            say()
    sdk.flush()
    assert LUCKY in sink.column(CONVERSATION)
    assert set(sink.column(WHOLE)) == {None}


def test_conversations_that_share_a_trace_are_sampled_apart(start, sink, tracer):
    sdk = start(sample_rate=0.1)
    with tracer.start_as_current_span("nightly batch"):
        with flywheel.context(conversation_id=LUCKY):
            say()
        with flywheel.context(conversation_id=UNLUCKY):
            say()
        with flywheel.context(conversation_id="faulty"):
            turn(result=TimeoutError())
    sdk.flush()
    assert {(span[CONVERSATION], span[PROBABILITY]) for span in sink.spans if CONVERSATION in span} == {
        (LUCKY, 0.1),
        ("faulty", 1.0),
    }


def test_traces_with_no_agent_in_them_are_not_sent(start, sink, tracer):
    sdk = start()
    tracer.start_span("GET /health", attributes={"http.route": "/health"}).end()
    sdk.flush()
    assert (sink.requests, sdk.counts["ignored"]) == ([], 1)


def test_the_providers_own_ratio_is_passed_on_unless_a_threshold_is_stated(start, sink):
    provider = TracerProvider(ParentBased(TraceIdRatioBased(0.25)), shutdown_on_exit=False)
    sdk = start(provider)
    for _ in range(100):
        say()
    stated = trace.SpanContext(1, 1, True, trace.TraceFlags(1), trace.TraceState([("ot", "th:8"), ("a", "b")]))
    with trace.use_span(trace.NonRecordingSpan(stated)):
        say()
    sdk.flush()
    *ours, theirs = [span.trace_state for span in sink.raw_spans]
    assert (set(ours), theirs) == ({"ot=th:c"}, "ot=th:8,a=b")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sample_rate": 10}, "sample rate is 10"),
        ({"sample_rate": 0}, "above 0"),
        ({"sample_rate": "0.1"}, "give a number"),
        ({"tool_rates": {"refund": float("nan")}}, "'refund'"),
        ({"upstream_rate": 0}, "upstream_rate"),
        ({"endpoint": "localhost:4318"}, "http or https URL"),
        ({"endpoint": "http://127.0.0.1:port"}, "http or https URL"),
        ({"endpoint": "http://traces.example"}, "plain HTTP"),
        ({"endpoint": "http://localhost.example"}, "plain HTTP"),
        ({"token": "two\nlines"}, "token"),
        ({"max_memory_bytes": 64}, "max_memory_bytes"),
        ({"tracer_provider": trace.NoOpTracerProvider()}, "TracerProvider"),
    ],
)
def test_a_bad_setting_is_refused_at_the_start(start, options, words):
    with pytest.raises(FlywheelError, match=words):
        start(**options)
