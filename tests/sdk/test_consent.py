import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace

import flywheel
from flywheel.core.identity import CONVERSATION_KEYS
from flywheel.sdk import bounded_map
from tests.sdk.agent import CONVERSATION, LUCKY, asks, say, turn


@pytest.mark.parametrize(
    ("require_consent", "consent", "is_sent"),
    [(False, None, True), (False, False, False), (True, None, False), (True, True, True), (False, "false", False)],
)
def test_consent_outranks_every_keep_rule(start, sink, tracer, require_consent, consent, is_sent):
    sdk = start(sample_rate=0.1, tool_rates={"look": 1}, require_consent=require_consent)
    with tracer.start_as_current_span("request"), flywheel.context(conversation_id=LUCKY, consent=consent):
        turn(result=TimeoutError())
        flywheel.feedback(-1)
    sdk.flush()
    assert (len(sink.spans), sdk.counts["refused"]) == ((5, 0) if is_sent else (0, 5))
    assert [counts["flywheel.sdk.count.refused"] for counts in sink.counts.values()] == ([] if is_sent else [5])


def test_a_refusal_covers_what_the_trace_did_before_and_does_after(start, sink, tracer):
    sdk = start()
    with tracer.start_as_current_span("request") as root:
        say()
        with flywheel.context(consent=False):
            pass
    with trace.use_span(root), flywheel.context(consent=True):
        say()
    sdk.flush()
    assert (sink.spans, sdk.counts["refused"]) == ([], 3)


def test_naming_an_agent_keeps_a_threads_conversation_and_lifts_no_refusal(start, sink, tracer):
    sdk = start()

    def as_billing(parent):
        with trace.use_span(parent), flywheel.context(agent="billing"):
            say()

    with tracer.start_as_current_span("server") as server, ThreadPoolExecutor(1) as pool:
        for name, consent in (("yes", True), ("no", False)):
            with flywheel.context(conversation_id=name, consent=consent), tracer.start_as_current_span("chat") as chat:
                pool.submit(as_billing, chat).result()
    as_billing(server)
    sdk.flush()
    assert sink.column(CONVERSATION) == ["yes", "yes"]
    assert set(sink.column("flywheel.agent.name")) == {"billing", None}


def test_a_refusal_may_be_an_attribute(start, sink, tracer):
    sdk = start()
    with flywheel.context(consent=True), tracer.start_as_current_span("request") as root:
        say()
        root.set_attribute("flywheel.consent", "false")
    sdk.flush()
    assert (sink.spans, sdk.counts["refused"]) == ([], 2)


def test_a_refusal_takes_back_a_waiting_turn_and_stands_until_consent_is_given(start, sink):
    sdk = start(sample_rate=0.1)
    with flywheel.context(conversation_id=LUCKY):
        with flywheel.model_call("small", []) as call:
            call.record(asks())
        with flywheel.context(consent=False):
            pass
        say()
    flywheel.feedback(-1, conversation_id=LUCKY)
    with flywheel.context(conversation_id=LUCKY, consent=True):
        say("Thank you")
    sdk.flush()
    assert sdk.counts["refused"] == 3
    assert ["Thank you" in span["gen_ai.output.messages"] for span in sink.spans] == [True]


@pytest.mark.parametrize(("require_consent", "sent"), [(False, ["yes", "silent"]), (True, ["yes"])])
def test_people_who_share_a_trace_answer_for_themselves(start, sink, tracer, require_consent, sent):
    sdk = start(require_consent=require_consent)
    with tracer.start_as_current_span("nightly batch"):
        for user, consent in (("yes", True), ("no", False), ("silent", None)):
            with flywheel.context(user_id=user, consent=consent):
                say()
    sdk.flush()
    assert sorted(sink.column("flywheel.user.id"), reverse=True) == sent


def test_concurrent_tasks_and_threads_keep_their_own_context(start, sink, tracer):
    sdk = start()

    def in_thread(parent):
        with trace.use_span(parent):
            say()

    async def chat(number, pool):
        with flywheel.context(conversation_id=number, consent=number % 2 == 0), tracer.start_as_current_span("chat"):
            await asyncio.sleep(0)
            await asyncio.get_running_loop().run_in_executor(pool, in_thread, trace.get_current_span())

    async def serve(pool):
        await asyncio.gather(*(chat(number, pool) for number in range(6)))

    with tracer.start_as_current_span("server"), ThreadPoolExecutor(3) as pool:
        asyncio.run(serve(pool))
    sdk.flush()
    assert sorted(sink.column(CONVERSATION)) == ["0", "0", "2", "2", "4", "4"]


@pytest.mark.parametrize("said", [{"flywheel.consent": False}, {"session.id": "refused earlier"}, {"session.id": "c"}])
def test_a_trace_that_is_cut_short_obeys_its_open_root(start, sink, tracer, said):
    start()
    with flywheel.context(conversation_id="refused earlier", consent=False):
        sdk = start()  # new settings forget nothing
    with tracer.start_as_current_span("request") as root:
        say()
        root.set_attributes(said)
        sdk.shutdown()
    assert sink.column(CONVERSATION) == (["c"] if "c" in said.values() else [])


def test_those_who_agree_do_not_push_a_refusal_out_of_memory(start, sink, monkeypatch):
    monkeypatch.setattr(bounded_map, "_MAX_ENTRIES", 3)
    sdk = start()
    for conversation, consent in (("no", False), *((number, True) for number in range(5)), ("no", None)):
        with flywheel.context(conversation_id=conversation, consent=consent):
            say()
    sdk.flush()
    assert sink.column(CONVERSATION) == list("01234")


def test_a_context_cannot_be_mistaken_for_a_decorator():
    with pytest.raises(TypeError):
        flywheel.context(consent=False)(asyncio.sleep)


@pytest.mark.parametrize("key", CONVERSATION_KEYS)
def test_the_sdk_knows_every_conversation_id_that_the_server_does(start, sink, tracer, key):
    sdk = start(sample_rate=0.1, feedback_wait_seconds=0)
    for consent in (None, False, None):
        with flywheel.context(consent=consent), tracer.start_as_current_span("request", attributes={key: LUCKY}):
            say()
    sdk.flush()
    assert (sink.column(CONVERSATION), sdk.counts["refused"]) == ([LUCKY, LUCKY], 4)
