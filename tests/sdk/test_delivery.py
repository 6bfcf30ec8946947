import gc
import random
import subprocess
import sys
import textwrap
import time
import tracemalloc
from base64 import b64encode
from email.utils import formatdate

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

import flywheel
from flywheel.sdk import trace_buffer
from tests.nginx import nginx_before
from tests.sdk.agent import say

MEGABYTE = 2**20


def run_script(body, sink):
    script = f"import flywheel, os\nsdk = flywheel.instrument(endpoint={sink.url!r})\n" + textwrap.dedent("""
        def say(model):
            with flywheel.model_call(model, []) as call:
                call.record("Hello")
    """)
    command = [sys.executable, "-c", script + textwrap.dedent(body)]
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=60)


def test_the_token_and_endpoint_may_come_from_the_environment(start, sink, monkeypatch):
    monkeypatch.setenv("FLYWHEEL_ENDPOINT", f"{sink.url}/behind/proxy/v1/traces")
    monkeypatch.setenv("FLYWHEEL_TOKEN", "secret\n")
    sdk = start(endpoint=None)
    say()
    assert sdk.flush()
    (request,) = sink.requests
    assert (request.path, request.headers["Authorization"]) == ("/behind/proxy/v1/traces", "Bearer secret")


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(start, sink, as_date):
    sdk = start()
    sink.script = [(429, {"Retry-After": formatdate(time.time() + 600, usegmt=True) if as_date else 600}, b"")]
    say()
    assert not sdk.flush(30)
    assert not sdk.flush(30)
    assert len(sink.requests) == 1


def test_a_flush_waits_out_a_short_retry_after(start, sink):
    sdk = start()
    sink.script = [(503, {"Retry-After": 1}, b"")]
    say()
    assert sdk.flush(30)
    first, second = sink.requests
    assert second.at - first.at >= 1
    assert len(sink.spans) == sdk.counts["sent"] == 1


def test_spans_outlast_an_outage(start, sink, caplog):
    sdk, sink.status = start(), 502
    say()
    assert not sdk.flush()
    sink.status = 200
    assert sdk.flush() or sdk.flush()  # a failing retry may have been under way
    assert len(sink.spans) == 1
    assert "will keep trying" in caplog.text


def test_rejections_are_counted_told_and_not_retried(start, sink, caplog):
    partly = ExportTraceServiceResponse(partial_success={"rejected_spans": 1}).SerializeToString()
    sdk = start()
    for answer in ((200, {}, partly), (307, {"Location": f"{sink.url}/elsewhere"}, b""), (401, {}, b"")):
        sink.script = [answer]
        say()
        sdk.flush()
    sdk.shutdown()
    assert (sdk.counts["sent"], sdk.counts["dropped_rejected"]) == (0, 3)
    assert [counts["flywheel.sdk.count.dropped_rejected"] for counts in sink.counts.values()] == [3]
    assert {request.path for request in sink.requests} == {"/v1/traces"}
    assert "check the token" in caplog.text


def test_large_turns_are_split_into_modest_requests(start, sink, tracer):
    sdk = start()
    with tracer.start_as_current_span("request"):
        for _ in range(10):
            say("x" * (MEGABYTE // 2))
    sdk.flush()
    assert len(sink.spans) == 11
    assert max(request.size for request in sink.requests) < 2.1 * MEGABYTE


def test_a_burst_behind_nginx_loses_nothing_and_a_flush_tells_of_a_span_that_cannot_pass(start, sink, caplog):
    chance = random.Random(1)
    with nginx_before(sink.server_port) as url:
        sdk = start(endpoint=url)
        for _ in range(263):
            say(b64encode(chance.randbytes(20_000)).decode())  # too random to fit by compression alone
        assert sdk.flush(60)
        assert len({span.span_id for span in sink.raw_spans}) == len(sink.spans) == 263
        for size in (10, 1_200_000, 10):
            say(b64encode(chance.randbytes(size)).decode())
        assert not sdk.flush(60)
        assert sdk.flush(60)
        sdk.shutdown()
    assert (len(sink.spans), sdk.counts["dropped_rejected"]) == (265, 1)
    assert "client_max_body_size" in caplog.text


def test_a_request_that_timed_out_is_sent_again(start, sink):
    sdk, sink.script = start(), [(408, {}, b"")]
    say()
    assert sdk.flush() or sdk.flush()
    assert len(sink.spans) == 1


def test_plain_http_to_another_machine_can_be_asked_for(start, monkeypatch):
    assert start(endpoint="http://traces.example", allow_plain_http=True).shutdown()  # nothing is sent
    monkeypatch.setenv("FLYWHEEL_ALLOW_PLAIN_HTTP", "true")
    assert start(endpoint="http://traces.example").shutdown()


@pytest.mark.parametrize("roots_end", [True, False])
def test_memory_stays_bounded_and_every_span_is_counted_while_the_receiver_hangs(start, sink, tracer, roots_end):
    sink.answering.clear()
    sdk = start(max_memory_bytes=4 * MEGABYTE)
    tracemalloc.start()
    for number in range(1000):
        with trace.use_span(tracer.start_span("request"), end_on_exit=roots_end):
            attributes = {"gen_ai.input.messages": f"{number:050000}"}
            tracer.start_span("chat", attributes=attributes).end()
        if number % 100 == 0:
            time.sleep(0.01)
    gc.collect()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 7 * MEGABYTE  # of 50 sent; the sink's own copy is in here too

    sink.answering.set()
    assert not sdk.shutdown(30)
    counts = sdk.counts
    assert counts["dropped_memory_full"] > 0
    assert counts["sent"] + counts["ignored"] + counts["dropped_memory_full"] == (2000 if roots_end else 1000)
    (reported,) = sink.counts.values()
    assert reported["flywheel.sdk.count.dropped_memory_full"] == counts["dropped_memory_full"]


def test_overload_never_lets_a_refused_span_through(start, sink, tracer):
    sdk = start(max_memory_bytes=MEGABYTE)
    spans = []
    with flywheel.context(consent=False):
        spans += [tracer.start_span("chat", attributes={"gen_ai.operation.name": "chat"}) for _ in range(2000)]
    sdk.flush()
    for span in spans:
        span.end()
    sdk.flush()
    assert sink.spans == []
    assert sdk.counts["refused"] + sdk.counts["dropped_memory_full"] == 2000


def test_spans_that_never_end_are_forgotten(start, sink, tracer, monkeypatch):
    monkeypatch.setattr(trace_buffer, "MAX_OPEN_SPANS", 10)
    sdk = start()
    for _ in range(30):
        with trace.use_span(tracer.start_span("for ever")):
            say()
    sdk.flush()
    assert 20 <= len(sink.spans) < 30


def test_instrumenting_twice_replaces_the_settings_and_doubles_nothing(start, sink):
    first = start()
    say()
    second = start(token="new")
    say()
    second.flush()
    assert (len(sink.spans), first.counts["sent"], second.counts["sent"]) == (2, 1, 1)


def test_exit_sends_everything_even_an_unfinished_trace(sink):
    run_script(
        """
        from opentelemetry import trace
        with trace.use_span(trace.get_tracer("app").start_span("never ends")):
            say("last")
        """,
        sink,
    )
    assert sink.column("name") == ["chat last"]


def test_exit_with_the_receiver_down_says_what_was_lost(sink):
    sink.status = 503
    assert "dropped 1 spans or log records: the receiver had not taken them" in run_script("say('x')", sink).stderr


def test_forked_children_send_their_own_spans_and_not_the_parents(sink):
    run_script(
        """
        import multiprocessing, sys
        say("before")
        if os.fork() == 0:
            say("forked")
            sys.exit()
        os.wait()
        worker = multiprocessing.get_context("fork").Process(target=say, args=["worker"])
        worker.start()
        worker.join()
        say("after")
        """,
        sink,
    )
    assert sorted(sink.column("name")) == ["chat after", "chat before", "chat forked", "chat worker"]


def test_the_sdk_needs_only_opentelemetry_and_the_package_alone_not_even_that():
    script = """
        import sys
        import flywheel, flywheel.core.sampling
        assert "opentelemetry" not in sys.modules
        import opentelemetry.sdk.trace, opentelemetry.exporter.otlp.proto.common.trace_encoder
        before = set(sys.modules)
        from flywheel import *
        print(*sorted({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names))
    """
    command = [sys.executable, "-W", "error", "-c", textwrap.dedent(script)]
    imported = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    assert set(imported) - {"__mp_main__"} <= {"flywheel", "opentelemetry", "google"}
