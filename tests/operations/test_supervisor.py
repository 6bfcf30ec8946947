"""The supervisor, on parts that do one awkward thing each. tests/wheel/test_serve.py has the real ones."""

import socket
import time

import psutil
import pytest

from flywheel.core import child_processes
from flywheel.core.errors import FlywheelError
from flywheel.dashboard.problems import find_problems
from flywheel.server import supervisor
from flywheel.server.supervisor import Part, Supervisor
from flywheel.status.counts import workspace_status
from flywheel.status.parts import PartState, part_states
from tests.builders import configured
from tests.operations.watching import still_running, until


def part(program, **options):
    return Part(
        "toy", ["-S", "-c", f"import os, signal, subprocess, sys, time\n{program}"], "Up: ", log_only=True, **options
    )


def poll_until(parts, condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        parts.poll()


def test_pauses_grow_while_a_part_keeps_dying(workspace, monkeypatch, capsys):
    monkeypatch.setattr(supervisor, "FIRST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(supervisor, "LONGEST_PAUSE_SECONDS", 0.04)
    with Supervisor(workspace) as parts:
        parts.start(part("print('Up: here'); os.kill(os.getpid(), 9)"))
        poll_until(parts, lambda: parts.states["toy"].restarts >= 4)
    said = capsys.readouterr().err
    assert [line.split()[7] for line in said.splitlines() if "stopped" in line][:4] == ["0.01", "0.02", "0.04", "0.04"]
    assert "ended by signal 9" in said


SERVER = """
from http.server import HTTPServer, SimpleHTTPRequestHandler
server = HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler)
print(f"Up: http://127.0.0.1:{server.server_port}/?login=x", os.getpid())
server.serve_forever()"""
BEATING = f"""
print("Up:", os.getpid())
while True: print("{child_processes.HEARTBEAT}"); time.sleep(0.1)"""


@pytest.mark.parametrize("toy", [part(SERVER, health_path="/"), part(BEATING)], ids=["asked", "beating"])
def test_a_part_that_hangs_is_ended_and_started_again(workspace, monkeypatch, capsys, toy):
    monkeypatch.setattr(supervisor, "HANG_SECONDS", 1.5)
    monkeypatch.setattr(supervisor, "FIRST_PAUSE_SECONDS", 0.01)
    with Supervisor(workspace) as parts:
        parts.start(toy)
        process = psutil.Process(int(capsys.readouterr().err.split()[-1]))
        for _ in range(20):
            parts.poll()
        assert parts.states["toy"].restarts == 0
        process.suspend()
        poll_until(parts, lambda: parts.states["toy"].restarts and parts.states["toy"].is_up)
        assert part_states(workspace)["toy"].hangs == 1
        assert "The toy stopped answering" in next(find_problems(workspace, workspace_status(workspace)))
    assert "it hung" in capsys.readouterr().err
    assert not still_running([process])


def test_a_part_that_cannot_start_is_named_with_its_reason(workspace):
    with pytest.raises(FlywheelError, match="the toy did not start: no luck"), Supervisor(workspace) as parts:
        parts.start(part("sys.exit('flywheel: no luck')"))


def test_a_stubborn_part_and_its_children_are_ended(workspace, monkeypatch, capsys):
    monkeypatch.setattr(child_processes, "STOP_SECONDS", 0.1)
    program = """
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print("Up:", os.getpid(), subprocess.Popen(["sleep", "600"]).pid)
time.sleep(600)"""
    with Supervisor(workspace) as parts:
        parts.start(part(program))
        processes = [psutil.Process(int(word)) for word in capsys.readouterr().err.split()[1:]]
        assert part_states(workspace) == {"toy": PartState(is_up=True, restarts=0)}
    assert part_states(workspace) == {}
    until(lambda: not still_running(processes), 60)


def test_logs_are_bounded_and_hold_no_ready_line(workspace, monkeypatch):
    monkeypatch.setattr(supervisor, "LOG_BYTES", 50_000)
    with Supervisor(workspace) as parts:
        parts.start(part("print('x' * 10**6); print('Up: password'); time.sleep(600)"))
    logs = [path.read_text() for path in (workspace.home / "logs").glob("toy.*")]
    assert [(0 < len(text) <= 50_000, "password" in text) for text in logs] == [(True, False)] * 2


def test_a_port_in_use_stops_serve_and_names_the_setting(workspace, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        configured(workspace, f"[dashboard]\nport = 0\n[intake]\nport = {port}\ngrpc = false")
        outcome = cli("serve")
    assert outcome.code == 2
    assert f"the receiver did not start: cannot listen on 127.0.0.1:{port}" in outcome.err
    assert "[intake]" in outcome.err
    assert part_states(workspace) == {}
