import gzip
import json
import re
import socket
import subprocess
import sys
import zlib
from contextlib import ExitStack

import grpc
import httpx
import pytest
import zstandard
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import flywheel
from flywheel.intake.chunks import unseal
from flywheel.intake.health import describe_intake, intake_status
from flywheel.intake.receiver import receiving
from flywheel.store.spool import Spool
from tests.builders import configured
from tests.intake.traffic import bytes_on_disk, chunks, logs, message_log, model_span, protobuf, span, traces

PROTOBUF = {"Content-Type": "application/x-protobuf"}
JSON = {"Content-Type": "application/json"}
REQUEST = traces(model_span("t", "I am Dana Whitfield", conversation="conv-raw-id", user="user-raw-id"))


class Receiver:
    def __init__(self, workspace, stack):
        port, self.grpc_port = stack.enter_context(receiving(workspace, "127.0.0.1", 0, 0))
        self.workspace, self.url, self.stop = workspace, f"http://127.0.0.1:{port}", stack.close
        self.http = stack.enter_context(httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=60))
        options = [("grpc.enable_http_proxy", 0)]
        self._channel = stack.enter_context(grpc.insecure_channel(f"127.0.0.1:{self.grpc_port}", options))

    def post(self, body, headers=PROTOBUF, path="/v1/traces"):
        return self.http.post(path, content=body, headers=headers)

    def call(self, body, service="trace.v1.TraceService", **options):
        return self._channel.unary_unary(f"/opentelemetry.proto.collector.{service}/Export")(body, **options)

    def refusal(self, body, **options):
        with pytest.raises(grpc.RpcError) as caught:
            self.call(body, **options)
        return caught.value

    def count(self, name="spans_waiting"):
        return intake_status(self.workspace)[name]


@pytest.fixture
def start(workspace, monkeypatch):
    monkeypatch.delenv("FLYWHEEL_TOKEN", raising=False)
    with ExitStack() as stack:
        yield lambda settings="": Receiver(configured(workspace, f"[intake]\n{settings}"), stack)


def test_every_encoding_is_taken_and_answered_in_kind(start):
    receiver, body = start(), protobuf(REQUEST)
    for encoding, compress in {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}.items():
        headers = PROTOBUF | {"Content-Encoding": encoding}
        assert receiver.post(compress(body), headers).status_code == 200
        assert receiver.post(compress(body)[:-9], headers).status_code == 400
    chunked = receiver.post(iter([body[:10], body[10:]]))
    assert (chunked.status_code, chunked.content, chunked.headers["content-type"]) == (200, b"", *PROTOBUF.values())
    as_json = receiver.post(json.dumps(REQUEST | {"unknown": 1}), {"Content-Type": "application/json; charset=utf-8"})
    assert (as_json.status_code, as_json.json()) == (200, {})
    assert receiver.post(protobuf(logs(message_log("t", "hi"))), path="/v1/logs").status_code == 200
    assert receiver.post(json.dumps(logs(message_log("t", "hi"))), JSON, "/v1/logs").status_code == 200
    assert receiver.call(protobuf(logs(message_log("t", "hi"))), "logs.v1.LogsService") == b""
    assert receiver.post(b"").status_code == receiver.http.get("/healthz").status_code == 200
    assert (receiver.count(), receiver.count("logs_received")) == (5, 3)


def test_nothing_is_readable_on_disk_and_the_store_is_not_opened(start, workspace):
    start().post(protobuf(REQUEST)).raise_for_status()
    on_disk = bytes_on_disk(workspace)
    [(_, sealed)] = chunks(workspace)
    assert sealed in on_disk
    assert zstandard.FRAME_HEADER not in sealed
    assert not re.search(b"Whitfield|raw-id|get_order", on_disk)
    assert not workspace.store.path.exists()


def test_the_stock_exporters_deliver(start):
    receiver, provider = start(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(HttpExporter(f"{receiver.url}/v1/traces")))
    over_grpc = GrpcExporter(f"127.0.0.1:{receiver.grpc_port}", insecure=True, compression=grpc.Compression.Gzip)
    provider.add_span_processor(SimpleSpanProcessor(over_grpc))
    provider.get_tracer("test").start_span("chat").end()
    provider.shutdown()
    assert receiver.count() == 2


def test_bad_requests_are_refused_with_their_cause_and_never_quoted(start, capsys):
    receiver = start()
    nested = {"stringValue": "Whitfield"}
    for _ in range(30):
        nested = {"arrayValue": {"values": [nested]}}
    too_deep = traces(span("t", "a") | {"attributes": [{"key": "k", "value": nested}]})
    for body, cause in [
        ('{"resourceSpans": [Whitfield', "line 1, column 20"),
        (json.dumps(traces(span("t", "a", traceId="Whitfield"))), "spans[0]: traceId"),
        (json.dumps(too_deep), "nested deeper"),
        ("[" * 200_000, "nested deeper"),
        (b"\xff Whitfield", "UTF-8"),
        ("[]", "JSON object"),
        (json.dumps(logs()), "no resourceSpans"),
        ('{"resource_spans": []}', "lowerCamelCase"),
    ]:
        reply = receiver.post(body, JSON)
        assert reply.status_code == 400
        assert cause in reply.json()["message"] and "Whitfield" not in reply.text
    assert "protobuf" in Status.FromString(receiver.post(b"\n\xffWhitfield").content).message
    assert receiver.refusal(b"\n\xffWhitfield").code() == grpc.StatusCode.INVALID_ARGUMENT
    assert receiver.post(b"{}", {"Content-Type": "text/plain"}).status_code == 415
    assert receiver.post(b"{}", JSON | {"Content-Encoding": "br"}).status_code == 415
    assert receiver.http.get("/v1/traces").status_code == 405
    receiver.stop()
    assert (receiver.count(), receiver.count("requests_malformed")) == (0, 10)
    assert "Whitfield" not in capsys.readouterr().err


def test_the_size_limit_counts_what_decompression_gives(start):
    receiver = start("max_body_megabytes = 0.1")
    large = protobuf(traces(model_span("t", "x" * 200_000)))
    assert receiver.post(large).status_code == receiver.post(iter([large])).status_code == 413
    for encoding, compress in {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}.items():
        assert receiver.post(compress(large), PROTOBUF | {"Content-Encoding": encoding}).status_code == 413
    assert receiver.refusal(large, compression=grpc.Compression.Gzip).code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert receiver.refusal(large).code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    receiver.stop()
    assert (receiver.count(), receiver.count("requests_too_large")) == (0, 7)


def test_a_declared_size_over_the_limit_is_refused_before_the_body_comes(start):
    with socket.create_connection(("127.0.0.1", httpx.URL(start().url).port), timeout=20) as connection:
        head = b"POST /v1/traces HTTP/1.1\r\nHost: [::1]\r\nContent-Type: application/json\r\nContent-Length: 999999999"
        connection.sendall(head + b"\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_trace_over_its_limit_is_refused_and_its_neighbours_are_kept(start):
    receiver = start("max_spans_per_trace = 3")
    long = [span("long", f"s{number}") for number in range(4)]
    partial = receiver.post(json.dumps(traces(*long, span("short", "a"))), JSON).json()["partialSuccess"]
    assert partial["rejectedSpans"] == "4" and "limit of 3 spans" in partial["errorMessage"]
    assert receiver.post(protobuf(traces(*long[:3]))).status_code == 200
    assert receiver.post(protobuf(traces(long[3]))).status_code == 413
    assert (receiver.count(), receiver.count("records_over_limit")) == (4, 5)


def test_a_full_spool_asks_senders_to_come_back(start, cli):
    receiver = start("spool_megabytes = 0.1")
    replies = [receiver.post(protobuf(traces(*[span(f"{n}-{m}", "a") for m in range(20)]))) for n in range(10)]
    accepted = sum(reply.status_code == 200 for reply in replies)
    assert 0 < accepted < 10 and receiver.count() == 20 * accepted
    assert (replies[-1].status_code, replies[-1].headers["retry-after"]) == (503, "5")
    refusal = receiver.refusal(protobuf(REQUEST))
    details = Status.FromString(dict(refusal.trailing_metadata())["grpc-status-details-bin"]).details
    assert refusal.code() == grpc.StatusCode.UNAVAILABLE
    assert RetryInfo.FromString(details[0].value).retry_delay.seconds == 5
    assert cli("ingest").code == 0
    assert receiver.post(protobuf(REQUEST)).status_code == 200


def test_a_full_disk_is_not_acknowledged_and_the_receiver_recovers(start, monkeypatch):
    spools = []
    monkeypatch.setattr("flywheel.workspace.Spool", lambda *given: spools.append(Spool(*given)) or spools[-1])
    receiver, body = start(), protobuf(traces(*[span(str(number), "a") for number in range(100)]))
    spools[0].rows("PRAGMA max_page_count = 1")  # SQLite then fails just as it does on a full disk
    reply = receiver.post(body)
    assert (reply.status_code, reply.headers["retry-after"], receiver.count()) == (503, "5", 0)
    spools[0].rows("PRAGMA max_page_count = 100000")
    assert (receiver.post(body).status_code, receiver.count()) == (200, 100)


def test_a_token_guards_both_transports(start, monkeypatch):
    monkeypatch.setenv("FLYWHEEL_TOKEN", "s3cret")
    receiver, body = start(), protobuf(REQUEST)
    for wrong in ({}, {"Authorization": "Bearer other"}, {"Authorization": b"Bearer \xe9"}):
        reply = receiver.post(body, PROTOBUF | wrong)
        assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
    assert receiver.refusal(body).code() == grpc.StatusCode.UNAUTHENTICATED
    assert (receiver.count(), receiver.http.get("/healthz").status_code) == (0, 200)
    receiver.post(body, PROTOBUF | {"Authorization": "bearer s3cret"}).raise_for_status()
    receiver.call(body, metadata=[("authorization", "Bearer s3cret")])
    assert receiver.count() == 2


def test_it_will_not_leave_loopback_without_a_token(cli, monkeypatch):
    monkeypatch.delenv("FLYWHEEL_TOKEN", raising=False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it went on to listen"))
    outcome = cli("receive", "--host", "0.0.0.0", "--port", "0")
    assert outcome.code == 2 and "FLYWHEEL_TOKEN" in outcome.err


def test_a_port_in_use_is_named(start, cli):
    receiver = start()
    assert "Give another --port" in cli("receive", "--port", httpx.URL(receiver.url).port).err
    assert "Give another --grpc-port" in cli("receive", "--port", 0, "--grpc-port", receiver.grpc_port).err


def test_the_sdks_totals_are_summed_over_processes_and_not_over_requests(start):
    receiver = start()
    for sender, total in [("a", 3), ("a", 5), ("a", 4)]:
        resource = {"flywheel.sdk.id": sender, "flywheel.sdk.count.dropped_memory_full": total}
        receiver.post(protobuf(traces(resource=resource))).raise_for_status()
    receiver.post(json.dumps(traces(resource=resource | {"flywheel.sdk.id": "b"})), JSON).raise_for_status()
    assert receiver.count("sdk_dropped_memory_full") == 9
    assert "dropped memory full: 9" in describe_intake(receiver.workspace)


def test_the_sdks_consent_refusals_are_shown(start, workspace, cli):
    receiver, provider = start(), TracerProvider()
    handle = flywheel.instrument(provider, endpoint=receiver.url)
    with flywheel.context(conversation_id="c", consent=False):
        provider.get_tracer("test").start_span("chat").end()
    assert handle.flush()
    provider.shutdown()
    assert "in the SDK, dropped for lack of consent: 1" in cli("doctor").out
    assert {span.name for _, sealed in chunks(workspace) for span in unseal(workspace.key, sealed).spans} == {
        "flywheel.refusal"
    }


def test_the_receiver_loads_no_model():
    code = "import sys, flywheel.intake.receiver, flywheel.intake.over_grpc; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "presidio_analyzer", "onnxruntime"} & set(modules)
