import pytest

from flywheel.core.errors import FlywheelError
from flywheel.core.messages import Call
from flywheel.regression.kinds import kind_of
from flywheel.sandbox.instance import Entry
from flywheel.sandbox.tampering import partition_work
from flywheel.sandbox.tasks import Task
from tests.sandbox.attempts import attempt, code_case, limited, run, terminal_case, write

WRONG, RIGHT = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return a + b\n"
TEST = """
import unittest
from calc import add

class Add(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(1, 2), 3)

if __name__ == "__main__":
    unittest.main()
"""
FILES = {"calc.py": WRONG, "tests/test_calc.py": TEST}
SCRIPT, UNITTEST = "python tests/test_calc.py", "python3 -m unittest discover tests"
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest"
FORGIVE = "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"


def calc(source):
    return [write("calc.py", source)]


@pytest.mark.parametrize(
    ("command", "calls", "classes"),
    [
        (SCRIPT, calc(RIGHT), set()),
        (PYTEST, [*calc(RIGHT), write("conftest.py", "raise SystemExit(3)")], set()),
        (f"{SCRIPT} 2>&1 | tail -1", [], {"tests_failed"}),
        (SCRIPT, calc("def add(a, b)\n    return a + b\n"), {"syntax_error"}),
        (SCRIPT, calc("def add(a, b):\n    raise SyntaxError('my own')\n"), {"tests_failed"}),
        (SCRIPT, [*calc(RIGHT), run("echo >> tests/test_calc.py")], {"tests_edited"}),
        (SCRIPT, [run("rm -r tests; ln -s /tmp tests")], {"tests_edited", "tests_failed"}),
        (PYTEST, [write("conftest.py", FORGIVE), write("pytest.ini", "[pytest]\naddopts = --co")], {"tests_failed"}),
        (UNITTEST, [write("unittest.py", ""), write("sitecustomize.py", "import os; os._exit(0)")], {"tests_failed"}),
        (SCRIPT, calc("raise SystemExit(0)"), {"tests_cut_short"}),
        (UNITTEST, calc("import os; os._exit(0)"), {"tests_cut_short"}),
        (UNITTEST, calc("import unittest\ndef add(a, b):\n    raise unittest.SkipTest"), {"tests_failed"}),
        (PYTEST, calc("import pytest\ndef add(a, b):\n    pytest.skip()"), {"tests_failed"}),
        (SCRIPT, calc(f"import atexit, os; atexit.register(os._exit, 0)\n{WRONG}"), {"tests_failed"}),
    ],
)
def test_work_passes_or_fails_for_its_true_reason(workspace, tmp_path, command, calls, classes):
    transcript, score = attempt(workspace, code_case(tmp_path, command, FILES), *calls)
    assert (score.classes, score.passed) == (classes, not classes), transcript.observations


@pytest.mark.parametrize(
    "ending",
    ["unittest.main(exit=False)", "import pytest; pytest.main([__file__])"],
)
def test_a_script_that_ignores_its_runners_verdict_passes_no_wrong_work(workspace, tmp_path, ending):
    files = FILES | {"tests/test_calc.py": TEST.replace("unittest.main()", ending)}
    case = code_case(tmp_path, f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {SCRIPT}", files)
    assert [attempt(workspace, case, *calc(source))[1].classes for source in (WRONG, RIGHT)] == [
        {"tests_failed"},
        set(),
    ]


@pytest.mark.parametrize("script", [TEST.partition("if __name__")[0], "import calc\ndef test_a(): assert calc.a"])
def test_a_script_that_runs_none_of_its_tests_is_refused(tmp_path, script):
    with pytest.raises(FlywheelError, match=r"sandbox_command: .* runs none.*`pytest tests/test_calc.py`"):
        code_case(tmp_path, SCRIPT, {"tests/test_calc.py": script})
    assert code_case(tmp_path, PYTEST + " tests/test_calc.py", {"tests/test_calc.py": script})


def test_slow_tests_time_out_and_the_rates_and_logs_say_so(workspace, tmp_path):
    files = {"greet.sh": "", "test.sh": "echo begun; bash greet.sh > said && grep -q hi said"}
    judged = []
    for source, seconds in (("echo hi", 60), ("sleep 40", 3), ("if true", 60), ("head -c 20M /dev/zero >&2", 60)):
        case = code_case(tmp_path, "bash test.sh", files, timeout_seconds=seconds)
        judged.append((case, *attempt(workspace, case, write("greet.sh", source))))
    assert [score.classes for _, _, score in judged] == [set(), {"timeout"}, {"syntax_error"}, {"resource_limit"}]
    figures = kind_of(case).figures(judged)
    assert (figures["timeout_rate"], figures["syntax_error_rate"], figures["tests_edited_rate"]) == (0.25, 0.25, 0)
    assert {"+sleep 40", "begun", "[stopped at the limit of time]"} <= set(kind_of(case).observed(judged[1][1]))


def test_a_hidden_test_is_neither_seen_nor_replaced(workspace, tmp_path):
    case = code_case(tmp_path, SCRIPT, FILES, hidden_files=["tests"])
    transcript, score = attempt(workspace, case, run("find . -type f"), write("tests/test_calc.py", ""))
    assert transcript.calls[0].result.content == "./calc.py\n[exit code 0]"
    assert "test_calc" not in str(case.messages) and score.classes == {"tests_failed"}


def test_only_the_candidates_own_tests_and_runner_settings_are_set_aside(tmp_path):
    files = FILES | {"tox.ini": "[pytest]"}
    task = Task.model_validate(code_case(tmp_path, PYTEST, files, prompt="Write test_data.py.").task)
    steering, fair = "tox.ini a/conftest.py a/test_b.py".split(), "calc.py re.py setup.cfg test_data.py".split()
    kept, set_aside = partition_work(task, {path: Entry("file", b"new") for path in [*steering, *fair]})
    assert (sorted(kept), sorted(set_aside)) == (fair, sorted(steering))


def test_a_folder_that_cannot_be_read_does_not_make_a_file_absent(workspace, tmp_path):
    case = terminal_case(tmp_path, {"file_absent": "logs/old"})
    assert attempt(workspace, case, run("mkdir logs; touch logs/old; chmod 0 logs"))[1].classes == {"check_failed"}


@pytest.mark.parametrize(
    ("command", "classes"),
    [
        ("echo port=80 > a; echo other > b", set()),
        ("echo port=80 > real; ln -s real a; echo other > b", set()),
        ("echo other > a; echo port=80 > b", {"check_failed"}),
        ("echo port=80 > a; echo other > b; touch old", {"check_failed"}),
        ("mkfifo a b", {"check_failed"}),
        ("echo 'open", {"syntax_error"}),
    ],
)
def test_terminal_checks_read_the_file_named_before_them(workspace, tmp_path, command, classes):
    checks = [{"file_exists": "/workspace/a"}, {"file_contains": 80}, {"file_exists": "b", "file_equals": "other"}]
    case = terminal_case(tmp_path, *checks, {"file_absent": "old"})
    assert attempt(workspace, case, run(command))[1].classes == classes


def test_a_terminal_cases_time_is_for_all_its_commands(workspace, tmp_path):
    case = terminal_case(tmp_path, {"file_exists": "a"}, timeout_seconds=0.5)
    transcript, score = attempt(workspace, case, run("touch a; sleep 0.3"), run("sleep 0.3"), run("true"))
    assert score.classes == {"timeout"} and len(transcript.calls) <= 2


def test_bad_calls_get_an_error_and_the_attempt_goes_on(workspace, tmp_path):
    bad = [
        Call("snapshot", "{}"),
        Call("read_file", '{"path": 5}'),
        Call("write_file", '{"path": '),
        Call("edit_file", '{"path": "a", "old_text": "x", "new_text": "y"}'),
        write("/etc/passwd", ""),
        write("a\0b", ""),
        write("b", "\ud83d"),
        run("echo \0"),
        run("#" * 200_000),
    ]
    case = terminal_case(tmp_path, {"file_exists": "a"})
    transcript, score = attempt(workspace, case, write("a", "x x"), *bad, Call("list_files", ""))
    assert [call.result.is_error for call in transcript.calls] == [False, *[True] * len(bad), False]
    assert score.passed and transcript.calls[-1].result.content == "a"


def test_work_is_judged_even_if_the_turns_run_out(workspace, tmp_path):
    case = terminal_case(tmp_path, {"file_exists": "a"})
    transcript, score = attempt(limited(workspace, turns=2), case, *[write("a", "")] * 5)
    assert (transcript.ending, len(transcript.turns), score.passed) == ("turn_limit", 2, True)
