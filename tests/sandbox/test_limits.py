"""Each limit, for root and for an ordinary user, against files and a server that the test sets up."""

import os
import shlex
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

from flywheel.sandbox.instance import ActionError, Sandbox
from flywheel.sandbox.mounts import host_mounts
from flywheel.sandbox.tasks import File
from flywheel.workspace import Workspace
from tests.sandbox.attempts import lay, limited

ORDINARY = 54321
PATIENCE = 60


@contextmanager
def as_ordinary_user():
    os.setresuid(ORDINARY, ORDINARY, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


@pytest.fixture
def folder():
    """Every user can read it, so only the sandbox can be what hides it."""
    with TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture(params=["as started", "ordinary"] if os.geteuid() == 0 else ["as started"])
def sandbox(request, folder, monkeypatch):
    workspace = Workspace(folder / "home")
    workspace.home.chmod(0o755)
    monkeypatch.setenv("FLYWHEEL_KEY_FILE", str(folder / "secret.key"))
    lay(folder, {"secret.key": "the key", "notes.txt": "the user's notes", "home/set.json": "a set"})

    def start(tests=None, **settings):
        with ExitStack() as user:
            if request.param == "ordinary":  # root's own Python may be out of this user's reach
                host_mounts(limited(workspace, python="/usr/bin/python3", **settings))
                user.enter_context(as_ordinary_user())
            else:
                limited(workspace, **settings)
            return stack.enter_context(closing(Sandbox(workspace, tests)))

    with ExitStack() as stack:
        yield start


def python(source):
    return f"python -S -c {shlex.quote(source)}"


def test_there_is_no_network_but_a_loopback_of_its_own(sandbox):
    box = sandbox()
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        outcome = box.run(python(f"import socket; socket.create_connection({address})"), PATIENCE)
        assert "ConnectionRefusedError" in outcome.output
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
        socket.create_connection(address).close()
    own = "from socket import *; s = create_server(('127.0.0.1', 0)); create_connection(s.getsockname())"
    assert box.run(python(f"{own}; print([name for _, name in if_nameindex()])"), PATIENCE).output == "['lo']\n"


def test_the_users_files_are_out_of_sight(sandbox, folder):
    box = sandbox()
    for path in (folder / "notes.txt", folder / "secret.key", folder / "home", Path(__file__)):
        assert "No such file" in box.run(f"ls {path}", PATIENCE).output
        with pytest.raises(ActionError, match="No such file"):
            box.ask("read_file", path=str(path))
    box.run(f"mkdir -p {folder} && echo changed > {folder}/notes.txt", PATIENCE)
    assert (folder / "notes.txt").read_text() == "the user's notes"


def test_a_further_folder_is_read_only_and_keeps_the_workspace_and_key_covered(sandbox, folder):
    lay(folder, {"bin/greet": "#!/bin/sh\necho hello"})
    (folder / "bin/greet").chmod(0o755)
    (folder / "notes.txt").chmod(0o666)
    box = sandbox(read_only_folders=[str(folder)])
    assert box.run(f"greet; cat {folder}/notes.txt", PATIENCE).output == "hello\nthe user's notes"
    assert "Read-only file system" in box.run(f"echo changed > {folder}/notes.txt", PATIENCE).output
    seen = box.run(f"cat {folder}/secret.key {folder}/home/set.json", PATIENCE).output
    assert "the key" not in seen and "a set" not in seen


def test_the_users_environment_and_processes_are_out_of_sight(sandbox, monkeypatch):
    monkeypatch.setenv("MODEL_API_KEY", "planted-value")
    with subprocess.Popen(["cat", "-", "planted-value"], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL):
        box = sandbox()
        seen = box.run("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline", PATIENCE).output
    assert "HOME=/tmp" in seen and "init_process.py" in seen and "planted-value" not in seen
    assert len(box.run("echo /proc/[0-9]*", PATIENCE).output.split()) == 2


def test_time_is_limited_and_no_process_outlives_its_command(sandbox):
    box = sandbox()
    outcome = box.run("trap '' TERM; setsid sleep 40 & sleep 40", 0.3)
    assert outcome.limit == "time" and outcome.seconds < 30
    assert box.run("setsid sleep 40 & echo started", PATIENCE).passed
    assert len(box.run("echo /proc/[0-9]*", PATIENCE).output.split()) == 2


def test_memory_is_limited_for_one_process_and_for_all_together(sandbox):
    box = sandbox(memory_megabytes=64)
    assert "MemoryError" in box.run(python("b'x' * 100_000_000"), PATIENCE).output
    hold = "import time; held = b'x' * 30_000_000; time.sleep({})"
    assert box.run(python(hold.format(0.1)), PATIENCE).passed
    assert box.run(f"for n in 1 2 3; do {python(hold.format(20))} & done; wait", PATIENCE).limit == "memory"
    shared = "import mmap, time; m = mmap.mmap(-1, 80 << 20); m[::4096] = bytes(20 << 10); time.sleep(20)"
    assert box.run(python(shared), PATIENCE).limit == "memory"


def test_processes_are_limited_for_each_sandbox_apart(sandbox):
    forks = """
import os, time
made = 0
try:
    for made in range(40):
        if not os.fork():
            time.sleep(20)
            os._exit(0)
except BlockingIOError:
    print(made)
"""
    boxes = [sandbox(processes=10), sandbox(processes=10)]
    assert [box.run(f"exec {python(forks)}", PATIENCE).output for box in boxes] == ["9\n", "9\n"]


def test_output_is_cut_and_a_flood_is_stopped(sandbox):
    box = sandbox(output_kilobytes=1)
    outcome = box.run("seq 100000 | tee long.txt", PATIENCE)
    assert outcome.passed and len(outcome.output) < 1100
    assert outcome.output.startswith("1\n2\n") and outcome.output.endswith("100000\n") and "left out" in outcome.output
    assert box.ask("read_file", path="long.txt") == outcome.output
    assert box.run("head -c 40000000 /dev/zero", PATIENCE).limit == "output"


def test_disk_is_limited_wherever_one_can_write(sandbox):
    box = sandbox(disk_megabytes=1)
    for place in ("/workspace", "/tmp", "/dev/shm"):
        assert "No space left" in box.run(f"head -c 700000 /dev/zero | tee {place}/a >{place}/b", PATIENCE).output
    for place in ("", "/dev", "/etc", "/usr", "/sandbox"):
        assert "Read-only file system" in box.run(f"touch {place}/a", PATIENCE).output
    box.run("rm a b; truncate -s 1M a b", PATIENCE)
    with pytest.raises(ActionError, match="over the limit"):
        box.snapshot()
    assert box.run("cd /tmp; touch {1..21000}; sleep 20", PATIENCE).limit == "disk"


def test_memory_and_mounts_that_would_not_be_counted_are_refused(sandbox):
    box = sandbox()
    assert "not implemented" in box.run(python("import os; os.memfd_create('a')"), PATIENCE).output
    assert "not permitted" in box.run("unshare --user true", PATIENCE).output


def test_links_and_pipes_never_reach_the_host(sandbox, folder):
    box = sandbox()
    box.run(f"ln -s {folder}/notes.txt link; ln -s / root; mkfifo pipe; echo a > closed; chmod 0 closed", PATIENCE)
    for path in ("link", "pipe"):
        with pytest.raises(ActionError):
            box.ask("read_file", path=path)
        with pytest.raises(ActionError):
            box.ask("write_file", path=path, content="changed")
    link = str(folder / "notes.txt").encode()
    assert box.snapshot() == {"link": ("link", link), "root": ("link", b"/"), "closed": ("file", b"a\n")}
    assert (folder / "notes.txt").read_text() == "the user's notes"


def test_tests_cannot_be_changed_removed_or_moved(sandbox):
    box = sandbox({"tests/unit/test_a.py": File(content="given")})
    test = "tests/unit/test_a.py"
    for command in (f"chmod +w {test}", f"echo > {test}", f"rm -f {test}", "mv tests old", "mv tests/unit tests/old"):
        assert not box.run(command, PATIENCE).passed
    assert box.ask("read_file", path=test) == "given"


def test_the_init_process_outlasts_signals_from_inside(sandbox):
    box = sandbox()
    box.run("kill -INT 1; kill -STOP 1; kill -KILL 1", PATIENCE)
    assert "Permission denied" in box.run("ls /proc/1/fd", PATIENCE).output


def test_a_sandbox_dies_with_flywheel(workspace):
    script = (
        "from flywheel.sandbox.instance import Sandbox; from flywheel.workspace import Workspace;"
        "Sandbox(Workspace()).run('sleep 100', 100)"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as host:
        deadline, sleeping = time.monotonic() + PATIENCE, []
        while not sleeping and time.monotonic() < deadline:
            time.sleep(0.2)
            with suppress(psutil.NoSuchProcess):
                sleeping = [p for p in psutil.Process(host.pid).children(recursive=True) if p.name() == "sleep"]
        host.kill()
    assert sleeping and not psutil.wait_procs(sleeping, PATIENCE)[1]
