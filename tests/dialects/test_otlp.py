import base64
import gzip
import json

import pytest
from google.protobuf.json_format import ParseDict
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from flywheel.core.errors import FlywheelError
from flywheel.spans.otlp_json import logs_from_json, spans_from_json
from flywheel.spans.otlp_protobuf import logs_from_protobuf, spans_from_protobuf
from flywheel.spans.records import MAX_NESTING
from tests.dialects.spans import RECORDINGS, recording

IDS = {"traceId": "AbCd" * 8, "spanId": "Ef01" * 4}


def request(**fields):
    return {"resourceSpans": [{"scopeSpans": [{"spans": [IDS | fields]}]}]}


def holding(value):
    return {"attributes": [{"key": "k", "value": value}]}


def binary(**fields):
    ids = {name: base64.b64encode(bytes.fromhex(fields.get(name, text))).decode() for name, text in IDS.items()}
    return ParseDict(request(**fields | ids), ExportTraceServiceRequest()).SerializeToString()


def any_value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": key, "value": any_value(item)} for key, item in value.items()]}}
    kinds = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}
    return {} if value is None else {kinds[type(value)]: str(value) if type(value) is int else value}


@pytest.mark.parametrize("producer", sorted({path.parent.name for path in RECORDINGS.glob("*/*.pb.gz")}))
def test_both_encodings_of_a_recording_agree(producer):
    def decoded(signal, decode):
        paths = sorted((RECORDINGS / producer).glob(f"{signal}-*.pb.gz"))
        return [record for path in paths for record in decode(gzip.decompress(path.read_bytes()))]

    assert (decoded("traces", spans_from_protobuf), decoded("logs", logs_from_protobuf)) == recording(producer)


FINITE = st.floats(allow_nan=False, allow_infinity=False)  # JSON has no other numbers
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | FINITE | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


@given(VALUES)
def test_any_value_survives_both_encodings(value):
    fields = holding(any_value(value))
    for (span,) in (spans_from_json(request(**fields)), spans_from_protobuf(binary(**fields))):
        assert json.dumps(span.attributes) == json.dumps({"k": value})


@pytest.mark.parametrize("time", ["1800000000000000001", 1800000000000000001, "1.800000000000000001e18"])
def test_json_takes_any_case_any_integer_and_unknown_fields(time):
    fields = {"startTimeUnixNano": time, "parentSpanId": "", "novel": [1], "status": {"code": 2}, "events": None}
    (span,) = spans_from_json(request(**fields, **holding({"novelValue": 1, "intValue": -3})) | {"novel": 1})
    assert (span.trace_id, span.span_id, span.parent_id) == ("abcd" * 8, "ef01" * 4, "")
    assert (span.start_ns, span.is_error, span.attributes) == (1800000000000000001, True, {"k": -3})


def test_protobuf_ignores_unknown_fields():
    assert spans_from_protobuf(binary() + b"\xa0\x06\x01") == spans_from_protobuf(binary())


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"traceId": "secret"}, "traceId must be 32 hex digits"),
        ({"spanId": "0" * 16}, "spanId must be 16 hex digits"),
        ({"endTimeUnixNano": "secret"}, "endTimeUnixNano must be a 64-bit whole number"),
        ({"endTimeUnixNano": 2**64}, "endTimeUnixNano must be a 64-bit whole number"),
        ({"attributes": {"secret": 1}}, "attributes must be a list"),
        ({"events": ["secret"]}, "events[0] must be an object"),
        (holding({"stringValue": ["secret"]}), "stringValue must be a string"),
        (holding({"doubleValue": "secret"}), "doubleValue must be a number"),
    ],
)
def test_errors_name_the_place_and_quote_nothing(fields, cause):
    with pytest.raises(FlywheelError) as refusal:
        spans_from_json(request(**fields))
    assert str(refusal.value).startswith(f"resourceSpans[0].scopeSpans[0].spans[0]: {cause}")
    assert "secret" not in str(refusal.value)


def test_bad_protobuf_is_refused():
    with pytest.raises(FlywheelError, match="not a whole OTLP trace request"):
        spans_from_protobuf(binary()[:-3])
    with pytest.raises(FlywheelError, match=r"spans\[0\]: traceId must be 16 bytes"):
        spans_from_protobuf(binary(traceId="ab"))


@pytest.mark.parametrize(("encode", "decode"), [(request, spans_from_json), (binary, spans_from_protobuf)])
def test_the_nesting_limit_is_exact(encode, decode):
    value = "core"
    for _ in range(MAX_NESTING):
        value = {"k": value}
    assert decode(encode(**holding(any_value(value))))[0].attributes == {"k": value}
    with pytest.raises(FlywheelError, match=f"limit of {MAX_NESTING} levels"):
        decode(encode(**holding(any_value([value]))))


def test_a_log_record_with_a_bad_id_belongs_to_no_trace():
    record = {
        "traceId": "zz",
        "observedTimeUnixNano": "5",
        "attributes": [{"key": "event.name", "value": any_value("e")}],
    }
    (log,) = logs_from_json({"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]})
    assert (log.trace_id, log.time_ns, log.event_name) == ("", 5, "e")


@given(st.sampled_from(["name", "status", "attributes", "events", "traceId", "startTimeUnixNano"]), VALUES)
def test_any_field_value_is_read_or_refused(name, value):
    try:
        assert len(spans_from_json(request(**{name: value}))) == 1
    except FlywheelError as refusal:
        assert str(refusal).startswith("resourceSpans[0]")
