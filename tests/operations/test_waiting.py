"""Every wait says what it is for."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import duckdb
import pytest

from flywheel.core import activity
from flywheel.core.activity import longest_wait
from flywheel.core.locks import describe_holder, locked
from flywheel.dashboard import problems
from flywheel.erasure.stage import erase
from flywheel.status import flow_runs
from flywheel.status.counts import workspace_status
from flywheel.status.flow_runs import Stillness, last_runs, note_hang, recording
from flywheel.store.rewriting import rewrite
from tests.builders import step, write_lines, write_steps
from tests.intake.traffic import stored
from tests.operations.watching import until


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(activity, "SILENT_SECONDS", 0.01)
    monkeypatch.setattr(flow_runs, "REPORT_SECONDS", 0.01)


@contextmanager
def duckdb_client(workspace, *, read_only=True):
    program = f"import duckdb, sys; c = duckdb.connect(sys.argv[1], read_only={read_only}); print(flush=True); input()"
    command = [sys.executable, "-c", program, workspace.store.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        client.stdout.readline()
        try:
            yield client
        finally:
            client.kill()


def test_an_import_waits_for_a_duckdb_client_names_it_and_holds_up_no_reader(workspace, cli, tmp_path):
    write_steps(workspace.store, [step()])
    answers = write_lines(tmp_path / "answers.jsonl", [{"step_id": "step-1", "verdict": "ok"}])
    with ThreadPoolExecutor(1) as pool, duckdb_client(workspace) as client:
        importing = pool.submit(cli, "labels", "import", answers)
        until(lambda: "to close" in longest_wait(), 60, 0.02)
        assert workspace_status(workspace)["steps"] == 1
        with workspace.store.frozen():  # as `flywheel sql` and a backup do
            pass
    outcome = importing.result()
    assert outcome.code == 0
    assert f"(process {client.pid}) to close {workspace.store.path}. `flywheel sql`" in outcome.err
    assert workspace_status(workspace)["reviewed"] == 1


@pytest.mark.parametrize(
    ("work", "read_only"),
    [
        (lambda workspace: rewrite(workspace.store), True),
        (lambda workspace: erase(workspace, conversations=["nobody"]), True),
        (stored, False),
    ],
)
def test_rewrites_and_readers_wait_for_a_client_too(workspace, work, read_only):
    write_steps(workspace.store, [step()])
    with ThreadPoolExecutor(1) as pool, duckdb_client(workspace, read_only=read_only) as client:
        working = pool.submit(work, workspace)
        until(lambda: f"process {client.pid}" in longest_wait(), 60, 0.02)
    working.result()
    assert len(stored(workspace)) == 1


def test_a_notebook_that_has_the_store_open_is_told_so_and_does_not_wait_for_itself(workspace):
    write_steps(workspace.store, [step()])
    with duckdb.connect(workspace.store.path, read_only=True), pytest.raises(Exception, match="Close that connection"):
        write_steps(workspace.store, [step("other")])


def test_a_wait_names_the_stage_and_its_process(workspace, cli):
    with ThreadPoolExecutor(1) as pool, workspace.exclusively("sets"):
        promoting = pool.submit(cli, "promote")
        until(longest_wait, 60, 0.02)
    assert f"Waiting for a command that uses the sets (process {os.getpid()})." in promoting.result().err
    assert longest_wait() == ""
    assert describe_holder(workspace.lock_path("run-new-queue")) == "another run of new"


def test_a_flow_that_waits_is_shown_and_only_one_that_does_nothing_is_hung(workspace, monkeypatch):
    def flow():
        with recording(workspace, "ingest"), locked(workspace.lock_path("drain")):
            pass

    monkeypatch.setattr(problems, "_LONG_WAIT_SECONDS", 0)
    counts, stillness = workspace_status(workspace), Stillness(workspace)
    with ThreadPoolExecutor(1) as pool, locked(workspace.lock_path("drain")):
        pool.submit(flow)
        waiting = until(lambda: (run := last_runs(workspace)["ingest"]) and run.waiting_for and run, 60, 0.02)
        assert "for a batch of ingest (process" in next(problems.find_problems(workspace, counts))
        assert stillness.after(60, 60) == []
        until(lambda: last_runs(workspace)["ingest"].alive_at > waiting.alive_at, 60, 0.02)
        assert stillness.after(60, 60) == []

    with recording(workspace, "label"):
        [hung] = until(lambda: stillness.after(60, 60), 60, 0.02)
    note_hang(workspace, hung, 60)
    assert "The label flow made no progress" in next(problems.find_problems(workspace, counts))
    with recording(workspace, "label"):
        assert (last_runs(workspace)["label"].hangs, last_runs(workspace)["label"].follows_hang) == (1, True)
