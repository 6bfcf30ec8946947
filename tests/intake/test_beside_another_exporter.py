"""The real SDK and OpenTelemetry's own exporter, both sending to one receiver that has no token."""

import http.client
import json

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import flywheel
from flywheel.access import signing
from flywheel.core.sampling import position
from flywheel.intake.receiver import receiving
from tests.intake.traffic import model_span, stored, traces


@pytest.fixture
def port(workspace):
    with receiving(workspace, "127.0.0.1", 0, None) as (port, _):
        yield port


@pytest.fixture
def agent(port):
    """Gives a function that runs one turn, and one that sends everything."""
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"http://127.0.0.1:{port}/v1/traces")))
    started = []

    def start(**options):
        started.append(flywheel.instrument(provider, endpoint=f"http://127.0.0.1:{port}", **options))
        return turn, lambda: started[0].flush(30) and provider.force_flush()

    def turn(conversation, *, is_faulty=False, **context):
        content = {pair["key"]: pair["value"]["stringValue"] for pair in model_span(conversation)["attributes"]}
        if is_faulty:
            content["gen_ai.output.messages"] = content["gen_ai.output.messages"].replace("get_order", "no_such_tool")
        with flywheel.context(conversation_id=conversation, user_id=f"user {conversation}", **context):
            provider.get_tracer("framework").start_span("chat", attributes=content).end()

    yield start
    provider.shutdown()


def post(port, body, headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/v1/traces", body, {"Content-Type": "application/json"} | headers)
    status = connection.getresponse().status
    connection.close()
    return status


def test_weights_and_ids_are_the_sdks(agent, workspace, cli):
    turn, send = agent(sample_rate=0.1)
    # Exactly one in ten of the sound conversations falls in the sample.
    names = [f"chat {number}" for number in range(1000)]
    sound = [name for name in names if position(name) < 0.1][:18] + [n for n in names if position(n) >= 0.1][:162]
    for name in sound:
        turn(name)
    for number in range(20):
        turn(f"faulty {number}", is_faulty=True)
    assert send() and cli("ingest").code == 0
    steps = stored(workspace)
    assert sum(1 / step.probability for step in steps) == pytest.approx(200)
    assert sum(1 / step.probability for step in steps if step.calls[0].name == "no_such_tool") == 20
    assert all(step.user_id for step in steps)


def test_a_refusal_holds_and_a_withdrawal_erases(agent, workspace, cli):
    turn, send = agent()
    for name, consent in {"stays": None, "leaves": True, "odd": True, "never": False}.items():
        turn(name, consent=consent)
    assert send() and cli("ingest").code == 0 and len(stored(workspace)) == 3
    turn("leaves", consent=False)
    turn("odd", consent="granted")
    assert send() and cli("ingest").code == 0
    expected = [workspace.key.pseudonym("conversation", name) for name in ("stays", "odd")]
    assert sorted(step.conversation_id for step in stored(workspace)) == sorted(expected)
    assert "(send true or false): 1" in cli("status").out


def test_only_a_true_signature_erases(port, workspace, cli):
    path = signing.secret_path(port)
    assert path.stat().st_mode & 0o077 == 0
    post(port, json.dumps(traces(model_span("1", conversation="c"))), {})
    cli("ingest")
    body = json.dumps(traces(model_span("2", conversation="c", consent=False))).encode()
    for secret, left in ((b"a guess", 1), (path.read_bytes(), 0)):
        assert post(port, body, {signing.SIGNATURE_HEADER: signing.signature(secret, body)}) == 200
        assert cli("ingest").code == 0 and len(stored(workspace)) == left


def test_web_pages_are_refused_and_local_senders_are_not(port):
    foreign = [{"Host": "shop.example"}, {"Origin": "http://shop.example"}, {"Origin": "null"}]
    foreign += [{"Host": "localhost.shop.example:4318"}, {"Origin": "http://127.0.0.1:1"}]
    assert {post(port, "{}", headers) for headers in foreign} == {403}
    assert {post(port, "{}", {"Host": f"{name}:{port}"}) for name in ("localhost", "[::1]", "0.0.0.0")} == {200}


def test_a_proxy_with_the_token_may_pass_on_any_host_and_its_refusals_erase(workspace, cli, monkeypatch):
    monkeypatch.setenv("FLYWHEEL_TOKEN", "a token for this test")
    headers = {"Host": "traces.example", "Authorization": "Bearer a token for this test"}
    with receiving(workspace, "127.0.0.1", 0, None) as (port, _):
        for consent, left in ((True, 1), (False, 0)):
            assert post(port, json.dumps(traces(model_span("t", consent=consent))), headers) == 200
            assert cli("ingest").code == 0 and len(stored(workspace)) == left


def test_a_slow_body_gets_an_answer_that_exporters_retry(port, monkeypatch):
    monkeypatch.setattr("flywheel.intake.over_http._BODY_SECONDS", 0.05)
    assert post(port, "{", {"Content-Length": "100"}) == 503
