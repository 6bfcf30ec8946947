import os
import subprocess
import sys

import pytest

from flywheel.regression.baseline import set_baseline
from flywheel.regression.runner import run_candidate
from flywheel.store.rewriting import rewrite
from flywheel.workspace import Workspace
from tests.builders import step, write_steps
from tests.fake_model import FakeModel
from tests.intake.traffic import model_span, receive, traces
from tests.regression.shop import order_set, right_answer, with_candidates

COMMITTED = {".gitignore", "flywheel.toml", "policy.yaml", "rules/limit.py"}


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def filled(home):
    (home / "rules").mkdir(parents=True)
    for name in ("policy.yaml", "rules/limit.py"):
        (home / name).write_text("# mine\n")
    workspace = Workspace(home)
    write_steps(workspace.store, [step()])
    rewrite(workspace.store)
    receive(workspace, traces(model_span("waiting")))
    order_set(workspace, 1)
    with FakeModel(right_answer) as server:
        workspace = with_candidates(workspace, server)
        set_baseline(workspace, run_candidate(workspace, "old").id)
    return workspace


def staged(folder):
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    listed = subprocess.run(["git", "ls-files", "-o", "--exclude-standard"], cwd=folder, capture_output=True, text=True)
    return set(listed.stdout.split())


def open_to_others(folder):
    """The files with something in them that another user can reach and read."""
    found = set()
    for path in folder.iterdir() if folder.stat().st_mode & 0o011 else ():
        if path.is_dir():
            found |= {f"{path.name}/{name}" for name in open_to_others(path)}
        elif path.stat().st_mode & 0o044 and path.stat().st_size:
            found.add(path.name)
    return found


def test_a_folder_that_holds_only_a_workspace_is_closed(tmp_path):
    filled(tmp_path / "home")
    assert open_to_others(tmp_path / "home") == set()
    assert staged(tmp_path) == {f"home/{name}" for name in COMMITTED}


def test_a_projects_root_keeps_its_mode_its_files_and_its_gitignore(tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "agent.py").write_text("pass")
    (tmp_path / "notes.secret").touch()
    (tmp_path / ".gitignore").write_text("*.secret")
    workspace = filled(tmp_path)
    with workspace.store.writing() as connection:
        connection.execute("DELETE FROM steps; COMMIT; BEGIN")
        assert (tmp_path / "store.duckdb.wal").stat().st_size
        assert open_to_others(tmp_path) == COMMITTED - {"flywheel.toml"} | {"agent.py"}
    assert staged(tmp_path) == COMMITTED | {"agent.py"}
    ignored = (tmp_path / ".gitignore").read_text()
    Workspace(tmp_path)
    assert (tmp_path / ".gitignore").read_text() == ignored


def test_a_projects_own_logs_and_runs_stay_as_they_are_until_flywheel_writes_there(tmp_path):
    for name in ("logs/app.log", "runs/loss.jsonl"):
        (tmp_path / name).parent.mkdir(mode=0o755)
        (tmp_path / name).write_text("mine")
    tmp_path.chmod(0o755)
    Workspace(tmp_path)
    for name in ("20260102-030405-mini-ab12.jsonl", f"{'0a' * 10}.partial"):
        (tmp_path / "runs" / name).touch(mode=0o600)
    assert {"logs/app.log", "runs/loss.jsonl"} <= open_to_others(tmp_path)
    assert staged(tmp_path) == {".gitignore", "flywheel.toml", "logs/app.log", "runs/loss.jsonl"}
    Workspace(tmp_path)
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("logs", "runs")] == [0o755, 0o700]


def test_an_open_workspace_is_closed_when_it_is_next_used(tmp_path):
    filled(tmp_path)
    (tmp_path / "agent.py").write_text("pass")
    (tmp_path / ".gitignore").unlink()
    for path in [tmp_path, *tmp_path.rglob("*")]:
        path.chmod(0o755 if path.is_dir() else 0o644)
    Workspace(tmp_path)
    assert open_to_others(tmp_path) == staged(tmp_path) == COMMITTED | {"agent.py"}


def test_an_export_into_a_file_of_the_shell_is_the_owners(workspace, tmp_path):
    write_steps(workspace.store, [step()])
    (out := tmp_path / "out").mkdir()
    with (out / "steps.jsonl").open("w") as file:
        subprocess.run([sys.executable, "-m", "flywheel", "export", "steps"], stdout=file, check=True)
    assert all(path.stat().st_size > 100 for path in out.iterdir())
    assert open_to_others(out) == set()
