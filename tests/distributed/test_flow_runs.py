import subprocess
import sys

import pytest

from flywheel.core.errors import UnavailableError
from flywheel.status.flow_runs import FLOWS, last_runs, recording


def test_a_failure_keeps_the_last_success_and_quotes_no_trace_text(workspace):
    assert last_runs(workspace) == dict.fromkeys(FLOWS)
    with recording(workspace, "label"):
        assert last_runs(workspace)["label"].state == "running"
    good = last_runs(workspace)["label"]
    assert good.state == "succeeded" and good.started <= good.ended == good.last_success

    with pytest.raises(KeyError), recording(workspace, "label"):
        raise KeyError("Ada Quill")
    bad = last_runs(workspace)["label"]
    assert (bad.state, bad.last_success) == ("failed", good.ended)
    assert "KeyError" in bad.message and "Quill" not in bad.message

    with pytest.raises(UnavailableError), recording(workspace, "label"):
        raise UnavailableError("Argilla is down.")
    assert last_runs(workspace)["label"].message == "Argilla is down."


def test_a_killed_run_does_not_run_for_ever(workspace):
    script = (
        "from flywheel.status.flow_runs import Workspace, recording\n"
        "with recording(Workspace(), 'ingest'): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert last_runs(workspace)["ingest"].state == "running"
        process.kill()
    run = last_runs(workspace)["ingest"]
    assert (run.state, run.ended, run.last_success) == ("interrupted", None, None)


def test_a_damaged_record_does_not_stop_the_next_run(workspace):
    with recording(workspace, "erase"):
        pass
    (workspace.home / "flow_runs" / "erase.json").write_text("{")
    assert last_runs(workspace)["erase"] is None
    with recording(workspace, "erase"):
        pass
    assert last_runs(workspace)["erase"].state == "succeeded"
