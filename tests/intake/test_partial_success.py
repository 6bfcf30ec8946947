"""One record that cannot be read costs the others of its request nothing."""

import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from flywheel.core.errors import FlywheelError
from flywheel.intake.health import describe_intake
from flywheel.spans.otlp_json import logs_from_json, spans_from_json
from flywheel.spans.otlp_protobuf import spans_from_protobuf
from flywheel.spans.rejects import Rejects
from tests.dialects.test_reports import REPORTS
from tests.intake.test_receiver import JSON, start  # noqa: F401
from tests.intake.traffic import logs, message_log, model_span, protobuf, stored, traces

PATH = REPORTS / "otlp-one-bad-span.json"
REQUEST = json.loads(PATH.read_text())
CAUSE = "resourceSpans[0].scopeSpans[0].spans[4]: traceId must be"


def test_every_transport_keeps_the_good_spans_and_names_the_bad_one(start):  # noqa: F811
    receiver = start()
    as_json = receiver.post(json.dumps(REQUEST), JSON)
    assert (as_json.status_code, as_json.json()["partialSuccess"]["rejectedSpans"]) == (200, "1")
    for reply in (receiver.post(protobuf(REQUEST)).content, receiver.call(protobuf(REQUEST))):
        partial = ExportTraceServiceResponse.FromString(reply).partial_success
        assert (partial.rejected_spans, partial.error_message.startswith(CAUSE)) == (1, True)
    assert (receiver.count("spans_received"), receiver.count("records_unreadable")) == (12, 3)
    assert "refused as malformed" in describe_intake(receiver.workspace)
    assert receiver.post(json.dumps(traces({"name": "no ids"})), JSON).status_code == 400


def test_a_file_keeps_them_too(cli, workspace, tmp_path):
    (tmp_path / "spans.pb").write_bytes(protobuf(REQUEST))
    for path in (PATH, tmp_path / "spans.pb"):
        assert CAUSE in cli("ingest", path).err
        assert len(stored(workspace)) == 2


def test_text_that_is_not_utf8_costs_only_its_span():
    body = protobuf(traces(model_span("a", "MARK"), model_span("b"), resource={"service.name": "shop"}))
    (kept,) = spans_from_protobuf(body.replace(b"MARK", b"MAR\xc3"), rejects := Rejects())
    assert (kept, rejects.count) == (spans_from_protobuf(body)[1], 1)
    assert "spans[0]: it has text that is not UTF-8" in str(rejects)


def test_a_bad_log_record_costs_only_itself():
    request = logs(message_log("t", "hi") | {"timeUnixNano": "soon"}, message_log("t", "hello"))
    assert (len(logs_from_json(json.loads(json.dumps(request)), rejects := Rejects())), rejects.count) == (1, 1)


@pytest.mark.parametrize(("decode", "encode"), [(spans_from_json, dict), (spans_from_protobuf, protobuf)])
def test_a_bad_span_that_withholds_consent_costs_the_request(decode, encode):
    def request(consent):
        return encode(json.loads(json.dumps(traces(model_span("t", consent=consent, spanId="00"), model_span("t")))))

    assert len(decode(request(True), Rejects())) == 1
    with pytest.raises(FlywheelError, match="may withhold consent"):
        decode(request(False), Rejects())
