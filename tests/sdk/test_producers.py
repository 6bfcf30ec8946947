"""The keep rules on what real instrumentation records. In each recording, the call to refund_order fails."""

import gzip
import json
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.trace import SpanLimits, TracerProvider

import flywheel
from flywheel.spans.otlp_json import logs_from_json, spans_from_json
from tests.sdk.agent import PROBABILITY, UNLUCKY

RECORDINGS = Path(__file__).parents[1] / "data" / "otel"
PRODUCERS = {folder.name for folder in RECORDINGS.iterdir() if folder.is_dir()}
HIDE_THE_FAILURE = {"otel-openai-v2-nocontent", "otel-genai-openai-truncated", "openllmetry-legacy-openai-long"}
HIDE_THE_CALL = {"openllmetry-legacy-openai-long"}
HIDE_THE_SCHEMA = HIDE_THE_FAILURE | {
    "google-adk",
    "google-adk-schema1",
    "openinference-oldsdk-long",
    "otel-openai-v2-latest",
    "otel-openai-v2-logs",
    "strands",
    "strands-latest",
}

HEALED = {
    "Error: RuntimeError - ": "",
    "Error: refund": "refund",
    "An error occurred": "All went well",
    'is_error\\": true': 'is_error\\": false',
    'status\\": \\"error': 'status\\": \\"success',
    "error-text": "text",
    '{\\"error\\":': '{\\"note\\":',
    '"key": "error"': '"key": "note"',
    '"stringValue": "error"': '"stringValue": "success"',
    '"error.type"': '"nothing"',
    '"code": 2': '"code": 0',
    "STATUS_CODE_ERROR": "STATUS_CODE_OK",
}
WRONG_TYPE = HEALED | {'"number': '"boolean'}


def read(path, decode, changes):
    if not path.exists():
        return []
    records = []
    for line in gzip.decompress(path.read_bytes()).splitlines():
        text = json.dumps(json.loads(line))
        for old, new in changes.items():
            text = text.replace(old, new)
        records += decode(json.loads(text))
    return records


@pytest.fixture
def replay(start, sink):
    """Plays a recording through the SDK, in a conversation that the hash does not keep."""

    def replay(producer, changes, **options):
        spans = read(RECORDINGS / producer / "traces.otlp.jsonl.gz", spans_from_json, changes)
        logs = read(RECORDINGS / producer / "logs.otlp.jsonl.gz", logs_from_json, changes)
        provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=1000), shutdown_on_exit=False)
        logger_provider = LoggerProvider(shutdown_on_exit=False)
        sdk = start(provider, sample_rate=0.1, logger_provider=logger_provider, **options)
        tracer, logger = provider.get_tracer("replay"), logger_provider.get_logger("replay")
        with flywheel.context(conversation_id=UNLUCKY), tracer.start_as_current_span("request"):
            for span in spans:
                with tracer.start_as_current_span(span.name, attributes=span.attributes) as copy:
                    copy._attributes.dropped = span.dropped_attributes
                    copy.set_status(trace.StatusCode.ERROR if span.is_error else trace.StatusCode.UNSET)
                    for event in span.events:
                        copy.add_event(event.name, event.attributes)
                    for log in logs:
                        if log.span_id == span.span_id:
                            logger.emit(event_name=log.event_name, body=log.body, attributes=log.attributes)
        assert sdk.flush()
        assert sdk.counts["dropped_error"] == 0
        assert (len(sink.spans), len(sink.logs)) in ((0, 0), (len(spans) + 1, len(logs)))
        return set(sink.column(PROBABILITY))

    return replay


@pytest.mark.parametrize("producer", sorted(PRODUCERS - HIDE_THE_FAILURE))
def test_the_failed_tool_keeps_the_trace(replay, producer):
    assert replay(producer, {}) == {1.0}


@pytest.mark.parametrize("producer", sorted(PRODUCERS))
def test_without_the_failure_nothing_keeps_it(replay, producer):
    assert replay(producer, HEALED) == set()


@pytest.mark.parametrize("producer", sorted(PRODUCERS - HIDE_THE_SCHEMA))
def test_an_argument_of_the_wrong_type_keeps_the_trace(replay, producer):
    assert replay(producer, WRONG_TYPE) == {1.0}


@pytest.mark.parametrize("producer", sorted(PRODUCERS - HIDE_THE_CALL))
def test_a_tools_rate_applies(replay, producer):
    assert replay(producer, HEALED, tool_rates={"refund_order": 0.99999}) == {0.99999}
