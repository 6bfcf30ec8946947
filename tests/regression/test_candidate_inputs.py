"""A Python candidate's run goes stale with whatever it read, however it read it."""

import shutil
import sys

import pytest

from flywheel.regression.fingerprints import staleness
from flywheel.regression.runner import run_candidate
from flywheel.workspace import Workspace
from tests.builders import configured
from tests.regression.shop import order_set

UNREAD = "Q" * 9  # not spelt out, since this file counts as one of the candidate's
AGENT = """
import functools, importlib.util, os, pathlib, runpy, subprocess
from concurrent.futures import ThreadPoolExecutor

@functools.cache
def cached():
    return open("conf.py").read()

def load():
    spec = importlib.util.spec_from_file_location("conf", "conf.py")
    spec.loader.exec_module(importlib.util.module_from_spec(spec))

def answer(request):
    {}
    return "Hello"
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs two candidates in one process, and gives the workspace and the second one's run."""
    project = tmp_path / "project"
    project.mkdir()
    monkeypatch.chdir(project)
    monkeypatch.syspath_prepend(project)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)

    def of(statement):
        (project / "reading_agent.py").write_text(AGENT.format(statement))
        (project / "conf.py").write_text("PROMPT = 1")
        table = '[regression.candidates.{}]\nprovider = "python"\nmodel = "reading_agent:answer"\n'
        workspace = configured(Workspace(project / ".flywheel"), table.format("old") + table.format("new"))
        order_set(workspace, 2)
        header = [run_candidate(workspace, name) for name in ("old", "new")][-1]
        assert staleness(workspace, header) is None
        return workspace, header

    yield of
    del sys.modules["reading_agent"]


@pytest.mark.parametrize(
    "statement",
    [
        "ThreadPoolExecutor().submit(pathlib.Path('conf.py').read_text).result()",
        "exec(open('conf.py').read())",
        "runpy.run_path('conf.py')",
        "load()",
        "cached()",
        "subprocess.run(['cat', 'conf.py'], capture_output=True)",
    ],
)
def test_a_file_counts_however_it_is_read(run, statement):
    workspace, header = run(statement)
    (workspace.home.parent / "conf.py").write_text("PROMPT = 22")
    assert "conf.py, which new loads" in staleness(workspace, header)


def test_a_file_outside_the_project_counts(run, tmp_path):
    (prompt := tmp_path / "prompt.txt").write_text("Be right.")
    workspace, header = run(f"open({str(prompt)!r}).read()")
    prompt.write_text("Be wrong.")
    assert "prompt.txt" in staleness(workspace, header)


def test_a_copy_of_the_project_is_judged_by_its_own_files(run, tmp_path, monkeypatch):
    workspace, header = run("cached()")
    copy = shutil.copytree(workspace.home.parent, tmp_path / "copy")
    monkeypatch.chdir(tmp_path)
    assert staleness(Workspace(copy / ".flywheel"), header) is None
    (copy / "conf.py").write_text("PROMPT = 22")
    assert "conf.py" in staleness(Workspace(copy / ".flywheel"), header)
    monkeypatch.chdir(copy)
    assert "conf.py" in staleness(workspace, header)


@pytest.mark.parametrize("before", ["good", None])
@pytest.mark.parametrize(
    "statement",
    [
        "os.getenv('SHOP_MODEL'), os.getenv('SHOP_API_KEY')",
        "dict(os.environ).get('shop_' + 'model')",
        "os.environ.setdefault('SHOP_MODEL', 'default')",
    ],
)
def test_a_variable_counts_if_it_is_read_and_is_no_secret(run, monkeypatch, statement, before):
    monkeypatch.setenv("SHOP_MODEL", "good")
    monkeypatch.setenv(UNREAD, "1")
    if before is None:
        monkeypatch.delenv("SHOP_MODEL")
    workspace, header = run(statement)
    monkeypatch.setenv(UNREAD, "2")
    monkeypatch.setenv("SHOP_API_KEY", "rotated")
    assert staleness(workspace, header) is None
    monkeypatch.setenv("SHOP_MODEL", "bad")
    assert "$SHOP_MODEL, which new loads" in staleness(workspace, header)
