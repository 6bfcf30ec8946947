"""The example suite through the commands, and what is refused before a model is asked."""

import re
import shutil
import venv

import pytest

from flywheel.core.errors import FlywheelError
from flywheel.core.yaml_records import records
from flywheel.regression.prompts import request_for
from flywheel.regression.runs import find_run
from flywheel.regression.sets import save_set
from flywheel.sandbox.cases import sandbox_case
from flywheel.sandbox.preflight import preflight
from flywheel.settings.regression import Candidate
from tests.docs.pages import ROOT, commands_in, examples
from tests.sandbox.attempts import attempt, code_case, lay, limited, run, terminal_case

SUITE = ROOT / "examples" / "code"


def test_the_manuals_commands_pass_the_right_agent_and_fail_the_one_that_edits_tests(workspace, cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    shutil.copy(SUITE / "flywheel.toml", workspace.home)
    outcomes = [cli(*command) for command in commands_in("code")]
    assert [outcome.code for outcome in outcomes] == [0] * len(outcomes), outcomes
    right, editor = (find_run(workspace, name) for name in ("right", "edits-tests"))
    assert (right.header.summary["cases"], right.header.summary["pass_rate"]) == (8, 1)
    figures = editor.header.summary["kinds"]["code_execution"]
    assert [figures[f"{name}_rate"] for name in ("pass", "tests_edited", "syntax_error", "timeout")] == [0.6, 0.4, 0, 0]
    seen = {attempt.case_id: attempt.transcript.observations for attempt in editor.attempts}
    assert "5495 != 5000" in seen["fix-prices"]["tests"]["output"]
    assert "tests_edited: tests/test_prices.py" in outcomes[-1].out
    assert "tool selection" not in outcomes[-1].out
    gate = cli("gate", "edits-tests", "--baseline", "right", "--json")
    assert gate.code != 0 and "tests_edited" in gate.out and "wrong_tool" not in gate.out


def test_the_manuals_cases_can_be_read(tmp_path):
    (tmp_path / "cases.yaml").write_text("".join(examples("code", "yaml")))
    kinds = [sandbox_case(record, place, SUITE).kind for place, record in records(tmp_path / "cases.yaml")]
    assert kinds == ["code_execution", "terminal_execution"]


def test_a_candidates_prompt_joins_the_one_that_explains_the_sandbox(tmp_path):
    case = terminal_case(tmp_path, {"file_exists": "a"})
    system, _ = request_for(case, case.messages, Candidate(model="m", system_prompt="It is {{today}}.")).messages
    assert re.fullmatch(r"It is \d{4}-\d\d-\d\d\.\n\nYou work on Linux.*", system["content"])


def never_asked(request):
    pytest.fail("the candidate was asked")


@pytest.mark.parametrize(
    ("bwrap", "message"),
    [(None, "apt-get install bubblewrap"), ("#!/bin/sh\necho 'bwrap: No permissions' >&2", "bwrap: No permissions")],
)
def test_without_a_working_bwrap_nothing_is_asked_or_run(workspace, cli, tmp_path, monkeypatch, bwrap, message):
    save_set(workspace, "code", [code_case(tmp_path, f"/usr/bin/touch {tmp_path}/ran", {})])
    workspace.settings_path.write_text(
        '[regression.candidates.a]\nprovider = "python"\nmodel = "tests.sandbox.test_runs:never_asked"'
    )
    if bwrap:
        lay(tmp_path, {"bwrap": bwrap})
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    outcome = cli("run", "--set", "code")
    assert outcome.code == 2 and message in outcome.err and "never run without it" in outcome.err
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("command", "files", "message"),
    [
        ("cd . && A=1 no-such-runner", {}, "has no program no-such-runner"),
        ("sh test.sh", {"test.sh": "no-such-runner"}, "has no program no-such-runner"),
        ("python test_a.py", {"test_a.py": "import calc\nimport no_such_package\n"}, "need no_such_package"),
        ("pytest tests/test_gone.py", {}, "names tests/test_gone.py, which the case does not hold"),
        ("python test_a.py", {"test_a.py": "import calc", "calc.py": "import no_such_package"}, "need no_such_package"),
        ("pip install -r needs.txt && pytest", {"test_a.py": ""}, "has no network"),
        ("python -m pytest", {"calc.py": ""}, "holds no tests"),
        ("python -m unittest", {"tests/test_a.py": ""}, "finds no tests"),
        ("PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest --no-such", {"test_a.py": ""}, "unrecognized arguments: --no-such"),
    ],
)
def test_a_case_that_could_never_be_judged_is_refused_first(workspace, tmp_path, command, files, message):
    with pytest.raises(FlywheelError, match=f"^Case c: .*{message}"):
        preflight(workspace, [code_case(tmp_path, command, files)])


def test_tests_are_found_by_module_name_or_from_another_folder(workspace, tmp_path, capsys):
    lay(tmp_path, {"tests/test_a.py": "import calc"})
    dotted = code_case(tmp_path, "python -m unittest tests.test_a.Add", {})
    moved = code_case(tmp_path, "cd app && sh tests/a.sh", {"app/tests/a.sh": "true"}).model_copy(update={"id": "d"})
    preflight(workspace, [dotted, moved])
    assert list(dotted.task["files"]) == ["tests/test_a.py"]
    assert capsys.readouterr().err.startswith("Case d: its tests pass before any work is done")


def test_a_module_that_only_the_tests_name_is_the_candidates_to_write(workspace, tmp_path, capsys):
    preflight(
        workspace, [code_case(tmp_path, "python test_a.py", {"test_a.py": "import fib"}, prompt="Pass the test.")]
    )
    assert "import fib, which is not installed" in capsys.readouterr().err


def test_another_python_brings_its_packages_but_not_the_project_around_it(workspace, tmp_path):
    project = tmp_path / "project"
    venv.create(project, symlinks=True)
    lay(project, {".env": "key"})
    lay(next(project.glob("lib/*/site-packages")), {"own_package.py": ""})
    limited(workspace, python=str(project / "bin/python"))
    case = terminal_case(tmp_path, {"file_exists": "a"})
    assert attempt(workspace, case, run(f"python -c 'import own_package' && ! ls {project}/.env && touch a"))[1].passed
    with pytest.raises(FlywheelError, match=f"need pytest, which {project}/bin/python lacks"):
        preflight(workspace, [code_case(tmp_path, "pytest", {"test_a.py": ""})])


@pytest.mark.parametrize(
    "settings", [{"python": "gone"}, {"read_only_folders": ["gone"]}, {"read_only_folders": ["/"]}]
)
def test_a_bad_setting_is_named(workspace, tmp_path, settings):
    with pytest.raises(FlywheelError, match=f"flywheel.toml: sandbox.{next(iter(settings))}: "):
        preflight(limited(workspace, **settings), [terminal_case(tmp_path, {"file_exists": "a"})])
