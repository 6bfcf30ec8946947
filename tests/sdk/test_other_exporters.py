"""What the application's other exporters get of `model_call` and `tool`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import flywheel
from flywheel.core.attributes import SAMPLED_BY_SDK
from flywheel.sdk.content import content_of_span

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
PLACES = ("prompt", "schema", "reply", "argument", "result", "exception")


@pytest.fixture
def other(provider, monkeypatch):
    monkeypatch.delenv(CAPTURE, raising=False)
    exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return exporter


def talk():
    tools = [{"name": "look", "description": "secret schema"}]
    with flywheel.model_call("small", [{"role": "user", "content": "secret prompt"}], tools) as call:
        call.record("secret reply", input_tokens=7)
    flywheel.tool(lambda word: "secret result", name="look")("secret argument")
    with suppress(KeyError):
        flywheel.tool(lambda: {}["secret exception"], name="look")()


def secrets_in(exporter):
    text = "".join(span.to_json() for span in exporter.get_finished_spans())
    return tuple(place for place in PLACES if f"secret {place}" in text)


@pytest.mark.parametrize(
    ("setting", "seen"),
    [
        (None, ()),
        ("false", ()),
        ("event_only", ()),
        ("true", PLACES),
        ("SPAN_ONLY", PLACES),
        ("span_and_event", PLACES),
    ],
)
def test_text_goes_to_other_exporters_only_if_asked_and_to_flywheel_always(
    start, sink, other, monkeypatch, setting, seen
):
    if setting:
        monkeypatch.setenv(CAPTURE, setting)
    sdk = start()
    talk()
    assert sdk.flush()
    assert secrets_in(other) == seen
    chat, _, failed = other.get_finished_spans()
    assert chat.attributes["gen_ai.usage.input_tokens"] == 7
    assert (failed.attributes["error.type"], failed.status.status_code) == ("KeyError", trace.StatusCode.ERROR)
    assert all(f"secret {place}".encode() in b"".join(sink.trace_bodies) for place in PLACES)
    ours = sink.raw_spans[-1]
    assert (ours.status.message, len(ours.events), content_of_span) == ("KeyError: 'secret exception'", 1, {})


@pytest.mark.parametrize(
    "way", ["context", "unclear", "earlier turn", "earlier in the trace", "attribute", "thread", "not asked"]
)
def test_without_consent_they_get_no_text_even_if_asked(start, other, tracer, monkeypatch, way):
    monkeypatch.setenv(CAPTURE, "true")
    start(require_consent=way == "not asked")
    consent = {"context": False, "thread": False, "unclear": "perhaps"}.get(way)
    with flywheel.context(conversation_id=way, consent=False) if way == "earlier turn" else nullcontext():
        pass
    with flywheel.context(conversation_id=way, consent=consent), tracer.start_as_current_span("request") as root:
        root.set_attributes({"flywheel.consent": False} if way == "attribute" else {})
        with flywheel.context(consent=False) if way == "earlier in the trace" else nullcontext():
            pass

        def run():
            with trace.use_span(root), tracer.start_as_current_span("agent"):
                talk()

        with ThreadPoolExecutor() as pool:
            pool.submit(run).result() if way == "thread" else run()
    assert (len(other.get_finished_spans()), secrets_in(other)) == (5, ())


def test_the_mark_outlasts_the_limit_on_attributes(start, other, tracer):
    start()
    with tracer.start_as_current_span("chat") as span:
        span.set_attributes({f"llm.input_messages.{number}": "x" for number in range(200)})
    assert SAMPLED_BY_SDK in other.get_finished_spans()[0].attributes
