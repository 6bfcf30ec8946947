"""Instrumentation that puts messages in log records, and not on spans."""

import pytest
from opentelemetry import trace

import flywheel
from tests.sdk.agent import PROBABILITY, UNLUCKY, asks
from tests.sdk.sink import values_of

try:
    from opentelemetry.sdk.logs import LoggerProvider
except ImportError:
    from opentelemetry.sdk._logs import LoggerProvider


@pytest.fixture
def logs():
    return LoggerProvider(shutdown_on_exit=False)


def emit(logs, name, body):
    logger, attributes = logs.get_logger("instrumentation"), {"event.name": name}
    try:
        logger.emit(body=body, attributes=attributes)
    except TypeError:  # older versions take only a finished record
        from opentelemetry._logs import SeverityNumber
        from opentelemetry.sdk._logs import LogRecord

        ids = trace.get_current_span().get_span_context()
        place = {"trace_id": ids.trace_id, "span_id": ids.span_id, "trace_flags": ids.trace_flags}
        severity = SeverityNumber.INFO
        logger.emit(LogRecord(1, body=body, attributes=attributes, severity_number=severity, **place))


@pytest.mark.parametrize(
    ("result", "consent", "outcome"),
    [("Error: closed", None, "sent"), ("shipped", None, "sampled_out"), ("Error: closed", False, "refused")],
)
def test_log_records_share_their_traces_fate(start, sink, tracer, logs, result, consent, outcome):
    sdk = start(sample_rate=0.1, logger_provider=logs)
    with flywheel.context(conversation_id=UNLUCKY, consent=consent), tracer.start_as_current_span("request"):
        emit(logs, "checkout", "the application's own log")
        with tracer.start_as_current_span("chat"):
            emit(logs, "gen_ai.choice", {"message": {"tool_calls": asks()["tool_calls"]}})
        with tracer.start_as_current_span("chat"):
            emit(logs, "gen_ai.tool.message", {"id": "call_1", "content": result})
            emit(logs, "gen_ai.choice", {"message": {"content": "Sorry"}})
    sdk.flush()
    assert sdk.counts[outcome] == 6
    assert [values_of(log)[PROBABILITY] for log in sink.logs] == ([1.0] * 3 if outcome == "sent" else [])
