"""The package as users get it: built, and installed outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import venv
from importlib.metadata import Distribution, distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from flywheel.dashboard.navigation import PAGES
from flywheel.demo.customers import LAST_NAMES
from flywheel.intake.health import intake_status
from flywheel.intake.receiver import receiving
from flywheel.workspace import Workspace
from tests.builders import GET_ORDER, configured
from tests.dashboard.crawl import crawl
from tests.fake_model import FakeModel
from tests.regression.shop import with_candidates, wrong_on

ROOT = Path(__file__).parents[2]

AGENT = """
import importlib.util, sys, flywheel
assert not importlib.util.find_spec("torch") and not importlib.util.find_spec("duckdb")
flywheel.instrument(endpoint=sys.argv[1])
with flywheel.model_call("model", [{"role": "user", "content": "Hello"}]) as call:
    call.record("Hi")
"""


def run(*command, folder):
    return subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)


def succeed(*command, folder):
    done = run(*command, folder=folder)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, so that building leaves nothing in the checkout."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("flywheel", "connectors", "flows", "taxonomy"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in (("init",), ("add", "."), (*identity, "commit", "-m", "Source")):
        succeed("git", *command, folder=folder)
    return folder


def install(folder, *requirements):
    venv.create(folder / "venv", symlinks=True)
    python = folder / "venv/bin/python"
    succeed(sys.executable, "-m", "pip", "--python", python, "install", *requirements, folder=folder)
    return python.parent


def test_the_base_install_from_git_sends_spans_and_names_the_extra(source, workspace, tmp_path):
    programs = install(tmp_path, f"git+{source.as_uri()}")
    with receiving(workspace, "127.0.0.1", 0, None) as (port, _):
        succeed(programs / "python", "-c", AGENT, f"http://127.0.0.1:{port}", folder=tmp_path)
    assert intake_status(workspace)["spans_waiting"] == 1
    assert "ingest" in succeed(programs / "flywheel", "--help", folder=tmp_path)
    refused = run(programs / "flywheel", "serve", folder=tmp_path)
    assert refused.returncode == 2
    assert 'pip install ".[server]"' in refused.stderr
    assert 'pip install ".[gate]"' in run(programs / "flywheel", "gate", folder=tmp_path).stderr
    for program, extra in (
        ("-cfrom flywheel import api; api.open_workspace()", "gate"),
        ("-mflywheel.flows", "server"),
    ):
        assert f'pip install ".[{extra}]"' in run(programs / "python", program, folder=tmp_path).stderr


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    succeed(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source, folder=folder)
    return next(folder.glob("*.whl"))


def required_by(package, extras):
    """The names of all that installing a package brings along."""
    for requirement in map(Requirement, package.requires or ()):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in extras or [""]):
            yield requirement.name
            yield from required_by(distribution(requirement.name), requirement.extras)


def test_the_gate_extra_is_small_and_gives_the_same_verdicts(wheel, workspace, cli, tmp_path):
    programs = install(tmp_path, "--no-deps", "--no-compile", wheel)
    [packages] = programs.parent.glob("lib/*/site-packages")
    # The extra's dependencies, and no others, are linked in to save their download.
    names = set(required_by(Distribution.at(next(packages.glob("*.dist-info"))), ["gate"]))
    files = [file for name in names for file in distribution(name).files if file.parts[0] not in ("..", "__pycache__")]
    assert sum(file.size or 0 for file in files) < 330e6  # bytecode and pip come on top
    for top, file in {file.parts[0]: file for file in files}.items():
        (packages / top).symlink_to(file.dist.locate_file(top))

    def searches(*queries):
        return [{"name": "search", "arguments": {"query": query}} for query in queries]

    due, made = searches("how to reset my password", "order 7"), searches("order 7", "password reset instructions")
    (tmp_path / "rows.jsonl").write_text(json.dumps({"gold_tools": due, "predict_tools": made}))
    scores = json.loads(succeed(programs / "flywheel", "score", "rows.jsonl", "--json", folder=tmp_path))
    assert scores == json.loads(cli("score", tmp_path / "rows.jsonl", "--json").out)
    assert scores["pass_rate"] == 1

    expected = [{"name": "get_order", "arguments": {"order_id": f"A-{number}"}} for number in range(20)]
    cases = [{"prompt": f"Where is order A-{number}?", "expected": [call]} for number, call in enumerate(expected)]
    (tmp_path / "cases.json").write_text(json.dumps({"tools": [GET_ORDER], "cases": cases}))
    with FakeModel(wrong_on(range(15))) as server:
        with_candidates(workspace, server)
        for command in (("set", "import", "cases.json", "--name", "orders"), ("run",)):
            succeed(programs / "flywheel", *command, folder=tmp_path)
    gate = "gate", "new", "--baseline", "old"
    done = run(programs / "flywheel", *gate, folder=tmp_path)
    assert (done.returncode, done.stdout) == (1, cli(*gate).out)


def test_the_demo_turns_the_whole_wheel_from_a_built_wheel(wheel, workspace, tmp_path, monkeypatch):
    programs = install(tmp_path, "--no-deps", wheel)
    # The dependencies are borrowed to save gigabytes. A plain path does not bring the editable install along.
    [packages] = programs.parent.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(str(Path(pytest.__file__).parents[1]) + os.linesep)
    where = succeed(programs / "python", "-c", "import flywheel.flows as f; print(f.__file__)", folder=tmp_path)
    assert where.startswith(str(packages))
    configured(workspace, "[review]\nport = 0\n")

    with FakeModel() as teams_server, monkeypatch.context() as patch:
        for name in ("ARGILLA_API_URL", "FLYWHEEL_WEBHOOK_URL", "HTTP_PROXY"):
            patch.setenv(name, teams_server.origin)
        output = succeed(programs / "flywheel", "demo", "--once", folder=tmp_path)

    assert teams_server.requests == []
    assert re.search(r"simulated-worse .*: FAIL", output)
    assert re.search(r"simulated-better .*: (PASS|INCONCLUSIVE)", output)
    assert "password" in output
    assert re.search(r"Judge simulated-judge/\d+ +\d+% .* [1-9]\d* of", output)
    planted = float(re.search(r"Planted +([\d.]+)%", output)[1]) / 100
    rate = json.loads(succeed(programs / "flywheel", "report", "--json", folder=tmp_path))["error_rate"]
    assert rate["low"] <= planted <= rate["high"]
    status = json.loads(succeed(programs / "flywheel", "status", "--json", folder=tmp_path))
    assert status["steps"] == status["prelabelled"] > 1000
    assert status["reviewed"] > 200
    assert status["awaiting_review"] > 0
    assert (status["set_versions"], status["runs"], status["spans_waiting"]) == (
        1,
        4,
        0,
    )  # production and three candidates
    assert crawl(Workspace(workspace.home)) == set(PAGES)
    stored = succeed(programs / "flywheel", "export", "steps", folder=tmp_path)
    assert not re.search(rf"\w+\.({'|'.join(LAST_NAMES)})\d\d@", stored, re.IGNORECASE)
