"""Signals and forks, in real processes."""

import os
import signal
import subprocess
import sys
import textwrap
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.builders import free_port
from tests.sdk.test_keep_rules import eventually

PRELUDE = """
import asyncio, ctypes, multiprocessing, os, signal, sys, threading, time
import flywheel
from opentelemetry import trace

signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup, it is inherited as ignored

def instrument():
    flywheel.instrument(endpoint=os.environ["SINK"])

def calls(model="m", count=20):
    for _ in range(count):
        with flywheel.model_call(model, []) as call:
            call.record("Hello")

def work():
    with trace.use_span(trace.get_tracer("app").start_span("job")):
        calls()

def ready():
    print("ready", flush=True)

def wait():
    ready()
    time.sleep(60)

def handle(action):
    return signal.signal(signal.SIGTERM, lambda *_: action())

def in_thread(action):
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()
"""
KILLED = -signal.SIGTERM
APPLICATIONS = {
    "the default handler": ("instrument(); work(); assert signal.getsignal(15) == signal.SIG_DFL; wait()", KILLED, 20),
    "a handler set before": ("handle(lambda: os._exit(3)); instrument(); work(); wait()", 3, 20),
    "a handler set after": ("instrument(); handle(lambda: os._exit(3)); in_thread(work); wait()", 3, 20),
    "a handler that ends a pause": (
        "instrument(); handle(lambda: sys.exit(6)); work(); threading.Timer(0.1, ready).start(); signal.pause()",
        6,
        20,
    ),
    "a handler that calls the one it replaced": (
        "instrument(); old = handle(lambda: old(15, None) if callable(old) else os._exit(7)); work(); wait()",
        7,
        20,
    ),
    "a fork in C": (
        """
        instrument(); work()
        if not (child := ctypes.PyDLL(None).fork()):
            work(); os.kill(os.getpid(), 15); time.sleep(60)
        assert os.waitpid(child, 0)[1] == 15
        wait()
        """,
        KILLED,
        40,
    ),
    "a handler that exits cleanly": ("instrument(); work(); handle(lambda: sys.exit(4)); wait()", 4, 20),
    "a handler set after the last span": ("instrument(); work(); handle(lambda: os._exit(3)); wait()", 3, 20),
    "a handler that is taken away again": (
        "instrument(); signal.signal(15, handle(print)); work(); wait()",
        KILLED,
        20,
    ),
    "a daemon that closes every descriptor": (
        """
        instrument()
        if not (child := os.fork()):
            os.closerange(3, 256)
            files = [os.memfd_create("own") for _ in range(8)]
            work(); os.kill(os.getpid(), 15); time.sleep(0.01)
            assert [os.fstat(file).st_size for file in files] == [0] * 8
            time.sleep(60)
        assert os.waitpid(child, 0)[1] == 15
        wait()
        """,
        KILLED,
        20,
    ),
    "another thread": ("in_thread(instrument); in_thread(work); wait()", KILLED, 20),
    "a main thread that stays in C": (
        """
        import sqlite3
        instrument(); work(); ready()
        sqlite3.connect(":memory:").execute("with r(n) as (select 1 union all select n from r) select count(*) from r")
        """,
        KILLED,
        20,
    ),
    "asyncio, with work after the signal": (
        """
        async def main():
            stop = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
            work(); ready()
            await stop.wait()
            work()
            os._exit(5)
        instrument(); asyncio.run(main())
        """,
        5,
        40,
    ),
    "uvicorn, which raises the signal again": (
        """
        import uvicorn
        async def app(scope, receive, send):
            await receive()
            in_thread(work)
            await send({"type": "lifespan.startup.complete"})
            ready()
            await receive()
            in_thread(work)
            await send({"type": "lifespan.shutdown.complete"})
        instrument(); uvicorn.run(app, port=0, log_level="error")
        """,
        KILLED,
        40,
    ),
    "children that are terminated": (
        """
        def child(is_done):
            work(); is_done.set(); time.sleep(60)
        instrument()
        forking = multiprocessing.get_context("fork")
        for waits in (False, True):
            is_done = forking.Event()
            process = forking.Process(target=child if waits else lambda _: time.sleep(60), args=[is_done])
            process.start()
            assert not waits or is_done.wait(30)
            process.terminate(); process.join()
            assert process.exitcode == -15
        work(); wait()
        """,
        KILLED,
        40,
    ),
}


@contextmanager
def running(command, sink, **options):
    environment = os.environ | {"SINK": sink.url, "HTTP_PROXY": sink.url + "/proxy"} | options.pop("env", {})
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, start_new_session=True, **options
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def python(body):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(body)]


@pytest.mark.parametrize("name", APPLICATIONS)
def test_sigterm_keeps_finished_calls_and_the_way_of_exiting(sink, name):
    body, code, calls = APPLICATIONS[name]
    with running(python(body), sink) as process:
        assert process.stdout.readline() == b"ready\n"
        process.terminate()
        assert process.wait(30) == code
    assert sink.column("name") == ["chat m"] * calls
    assert {request.path for request in sink.requests} == {"/v1/traces"}  # a proxy would be given a whole URL


def test_a_receiver_that_hangs_does_not_keep_the_process_alive(sink):
    sink.answering.clear()
    with running(python("instrument(); work(); wait()"), sink) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == KILLED


def test_a_closed_terminal_keeps_finished_calls(sink):
    with running(python("instrument(); work(); wait()"), sink) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGHUP)
        assert process.wait(30) == -signal.SIGHUP
    assert len(sink.spans) == 20


# PyDLL keeps the GIL, and this `system` returns for no signal.
HOLDS_THE_GIL = "instrument(); work(); ctypes.PyDLL(None).system(b'echo ready; exec sleep 60')"


@pytest.mark.parametrize(
    ("setup", "number", "code"),
    [
        ("", signal.SIGHUP, -signal.SIGALRM),  # as for SIGTERM, after one second and not fifteen
        ("signal.signal(signal.SIGALRM, print); ", signal.SIGTERM, KILLED),
    ],
)
def test_one_signal_ends_a_process_that_holds_the_gil(sink, setup, number, code):
    with running(python(setup + HOLDS_THE_GIL), sink) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(30) == code


def test_a_second_sigterm_ends_a_process_that_holds_the_gil(sink):
    with running(python(HOLDS_THE_GIL), sink) as process:
        process.stdout.readline()
        eventually(lambda: process.terminate() or process.poll())
        assert process.returncode == KILLED


def test_the_sdk_keeps_no_descriptor_and_every_sigterm_reaches_a_handler(sink):
    body = """
        before = os.listdir("/proc/self/fd")
        instrument()
        assert os.listdir("/proc/self/fd") == before
        seen = []
        handle(lambda: seen.append(1))
        for _ in range(3):
            signal.raise_signal(15)
        assert (len(seen), signal.alarm(0)) == (3, 0)
    """
    with running(python(body), sink) as process:
        assert process.wait(30) == 0


def test_a_signal_just_before_the_end_is_not_swallowed(sink):
    with running(python("instrument(); work(); os.kill(os.getpid(), 15)"), sink) as process:
        assert process.wait(30) == KILLED
    assert len(sink.spans) == 20


def test_process_one_ignores_sigterm_as_it_would_without_the_sdk(sink):
    body = "instrument(); work(); assert os.getpid() == 1; os.kill(1, 15); sys.stdin.readline(); work()"
    command = ["bwrap", "--dev-bind", "/", "/", "--unshare-pid", "--as-pid-1", "--die-with-parent", *python(body)]
    with running(command, sink, stdin=subprocess.PIPE) as process:
        eventually(lambda: len(sink.spans) == 20)
        process.communicate(b"\n", 30)
    assert (process.returncode, len(sink.spans)) == (0, 40)


WSGI = """
instrument()
calls("master", 1)

def application(environ, start_response):
    with trace.get_tracer("app").start_as_current_span("request"):
        calls(count=5)
        if environ["PATH_INFO"] == "/slow":
            start_response("200 OK", [])(b"working")
            time.sleep(60)
    start_response("200 OK", [])
    return [b"done"]
"""


@pytest.mark.parametrize("options", [[], ["--enable-threads"], ["--threads", "2"], ["--lazy-apps"]], ids=str)
def test_uwsgi_workers_send_while_they_run_and_after_a_respawn(sink, tmp_path, options):
    (tmp_path / "app.py").write_text(PRELUDE + WSGI)
    address, is_lazy = f"127.0.0.1:{free_port()}", "--lazy-apps" in options
    command = ["uwsgi_python3", "--http-socket", address, "--wsgi-file", "app.py", "--master", "--die-on-term"]
    command += ["--processes", "1" if is_lazy else "2", "--need-app", "--pidfile", "pid", *options]
    packages = [str(Path(__file__).parents[2]), *(path for path in sys.path if path.endswith("site-packages"))]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def requests_are_sent(total):
        for _ in range(4):
            assert opener.open(f"http://{address}/", timeout=30).read() == b"done"
        eventually(lambda: sink.column("name").count("chat m") == total)

    with running(command, sink, cwd=tmp_path, env={"PYTHONPATH": os.pathsep.join(packages)}) as server:
        eventually(lambda: sink.spans)
        requests_are_sent(20)
        assert sink.column("name").count("chat master") == 1
        if not is_lazy:
            time.sleep(0.6)  # long enough for a thread in the master, if there were one, to ask for the GIL
            for worker in Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split():
                os.kill(int(worker), signal.SIGKILL)
            eventually(lambda: all(has_started(server.pid)))
        requests_are_sent(40)
        has_threads = any("threads" in option for option in options)
        if has_threads:
            assert opener.open(f"http://{address}/slow", timeout=30).read(7) == b"working"
        server.terminate()
        assert server.wait(30) == 0
    assert sink.column("name").count("chat m") == 40 + 5 * has_threads


def has_started(master):
    """For each worker, that it is not a killed one that the master has yet to replace."""
    with suppress(OSError):
        workers = Path(f"/proc/{master}/task/{master}/children").read_text().split()
        return ["zombie" not in Path(f"/proc/{pid}/status").read_text() for pid in workers] or [False]
    return [False]
