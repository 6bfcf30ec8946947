"""What the SDK tells the receiver about consent."""

from contextlib import nullcontext

import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import flywheel
from flywheel.access import signing
from flywheel.core.attributes import CONSENT, SAMPLED_BY_SDK, USER_ID
from tests.sdk.agent import CONVERSATION, UNLUCKY, say
from tests.sdk.sink import values_of


def refusers(sink):
    return [(values_of(span).get(CONVERSATION), values_of(span).get(USER_ID)) for span in sink.refusals]


def test_a_refusal_is_one_span_with_ids_and_no_text(start, sink, tracer):
    sdk = start(sample_rate=0.1)
    refusing = flywheel.context(conversation_id=UNLUCKY, user_id="u", consent=False)
    with tracer.start_as_current_span("request") as root, refusing, flywheel.context(prompt_version="v2"):
        say()
        say()
    assert sdk.flush()
    (refusal,) = sink.refusals
    assert values_of(refusal) == {CONSENT: False, CONVERSATION: UNLUCKY, USER_ID: "u"}
    assert int.from_bytes(refusal.trace_id) == root.context.trace_id
    assert (sink.spans, sdk.counts["refusals_sent"], sdk.counts["sent"]) == ([], 1, 0)


@pytest.mark.parametrize("ids", [{"conversation_id": "c"}, {"user_id": "u"}])
def test_a_withdrawal_needs_no_span(start, sink, ids):
    sdk = start()
    with flywheel.context(**ids, consent=False):
        pass
    assert sdk.flush()
    assert refusers(sink) == [(ids.get("conversation_id"), ids.get("user_id"))]


def test_a_withdrawal_does_not_wait_for_its_trace_to_end(start, sink, tracer):
    sdk = start()
    with tracer.start_as_current_span("socket"), flywheel.context(conversation_id="c", consent=False):
        assert sdk.flush()
        assert refusers(sink) == [("c", None)]


@pytest.mark.parametrize("as_attribute", [False, True])
def test_a_refusal_finds_the_frameworks_conversation_id(start, sink, tracer, as_attribute):
    sdk = start()
    with tracer.start_as_current_span("request", attributes={"session.id": "c"}) as root:
        root.set_attributes({CONSENT: False} if as_attribute else {})
        with flywheel.context(consent=None if as_attribute else False):
            say()
    sdk.flush()
    assert refusers(sink) == [("c", None)]


@pytest.mark.parametrize("others", [["a"], ["a", "b"]])
@pytest.mark.parametrize("ids", [("no", None), ("no", "shared"), (None, "u"), (None, None)])
def test_nobody_refuses_for_another_customer_of_the_trace(start, sink, tracer, others, ids):
    sdk = start()
    with tracer.start_as_current_span("nightly batch"):
        for other in others:
            with flywheel.context(conversation_id=other, user_id="shared"):
                say()
        with flywheel.context(conversation_id=ids[0], user_id=ids[1], consent=False):
            say()
    sdk.flush()
    assert refusers(sink) == [ids]


@pytest.mark.parametrize("in_one_trace", [False, True])
@pytest.mark.parametrize("outer", [{"user_id": "alice", "consent": True}, {"user_id": "alice"}, {"consent": True}])
def test_a_refusal_does_not_take_the_conversation_of_the_context_around_it(start, sink, tracer, outer, in_one_trace):
    sdk = start()
    root = tracer.start_as_current_span("job") if in_one_trace else nullcontext()
    with flywheel.context(conversation_id="A", **outer), root:
        say("Before")
        with flywheel.context(user_id="bob", consent=False):
            say("Private")
        say("After")
    sdk.flush()
    assert set(refusers(sink)) == {(None, "bob")}
    assert "Private" not in str(sink.spans)
    assert sink.column("name").count("chat small") == 2


@pytest.mark.parametrize(("job", "first", "refuser"), [("batch", "alice", None), ("chat", "bob", "chat")])
def test_a_refusal_takes_an_outer_conversation_that_has_served_nobody_else(start, sink, job, first, refuser):
    sdk = start()
    with flywheel.context(conversation_id=job):
        for user, consent in ((first, None), ("bob", False), ("carol", None)):
            with flywheel.context(user_id=user, consent=consent):
                say()
    sdk.flush()
    assert set(refusers(sink)) == {(refuser, "bob")}
    assert sink.column(USER_ID) == (["bob"] if refuser else ["alice", "carol"])


def test_a_refusal_is_not_inherited_by_another_conversation(start, sink):
    sdk = start()
    with flywheel.context(conversation_id="no", consent=False):
        flywheel.feedback(-1, conversation_id="rated")
        with flywheel.context(conversation_id="inner"):
            say()
    sdk.flush()
    assert (refusers(sink), sink.spans) == ([("no", None)], [])


@pytest.mark.parametrize("consent", ["granted", "", 0.5, ["no"]])
def test_an_answer_that_is_not_understood_withholds_is_reported_and_refuses_nothing(start, sink, caplog, consent):
    sdk = start()
    with flywheel.context(conversation_id="c", consent=consent):
        say()
    sdk.shutdown()
    assert (sink.refusals, sink.spans, sdk.counts["consent_not_understood"]) == ([], [], 1)
    assert "neither True nor False" in caplog.text


def test_no_answer_is_not_a_refusal(start, sink):
    sdk = start(require_consent=True)
    with flywheel.context(conversation_id="c"):
        say()
    sdk.flush()
    assert (sink.refusals, sink.spans, sdk.counts["refused"]) == ([], [], 1)


def test_a_refusal_is_signed_once_the_receiver_has_left_its_secret(start, sink, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    sdk, path = start(), signing.secret_path(sink.server_port)
    path.parent.mkdir(parents=True)
    for _ in range(2):
        with flywheel.context(conversation_id="c", consent=False):
            assert sdk.flush()
        path.write_bytes(b"secret")
        sink.script = [(413, {}, b"")]
    unsigned, _, compressed = sink.requests
    assert signing.SIGNATURE_HEADER not in unsigned.headers
    assert compressed.headers["Content-Encoding"] == "gzip"
    assert compressed.headers[signing.SIGNATURE_HEADER] == signing.signature(b"secret", compressed.body)


def test_a_refusal_is_the_last_thing_dropped(start, sink, tracer):
    sdk, sink.status = start(max_memory_bytes=2**20), 503
    for size in (50_000, 2000, 10):  # until nothing else fits
        for _ in range(40):
            say("x" * size)
        sdk.flush()
    say("x" * 2**20)
    for number in range(20):
        with flywheel.context(conversation_id=number, consent=False):
            pass
    tracer.start_span("chat", attributes={CONVERSATION: "stated", CONSENT: False}).end()
    sdk.flush()
    sink.status = 200
    sdk.flush()
    sdk.shutdown()
    assert sdk.counts["dropped_memory_full"] > 0
    assert [conversation for conversation, _ in refusers(sink)] == [*map(str, range(20)), "stated"]


def test_spans_are_marked_only_while_the_sdk_runs_beside_another_processor(start, sink, provider, tracer):
    def is_marked():
        with tracer.start_as_current_span("GET /health") as span:
            return SAMPLED_BY_SDK in span.attributes

    start()
    sdk = start()
    assert not is_marked()
    provider.add_span_processor(SimpleSpanProcessor(InMemorySpanExporter()))
    assert is_marked()
    with tracer.start_as_current_span("known by its events") as span:
        span.add_event("gen_ai.choice")
    sdk.shutdown()
    assert not is_marked()
    assert (sink.column("name"), sink.column(SAMPLED_BY_SDK)) == (["known by its events"], [None])
