import json
import os

import pytest
from flywheel.connectors.set_formats.humaneval import HumanEval
from hypothesis import given
from hypothesis import strategies as st

from flywheel.core.errors import FlywheelError
from flywheel.sandbox.cases import sandbox_case
from flywheel.sandbox.tasks import File, Task, inside_workspace
from tests.sandbox.attempts import attempt, code_case, lay, write

CODE = {"type": "code_execution", "sandbox_command": "pytest tests/test_a.py::test_one -q"}
TERMINAL = {"type": "terminal_execution"}
PROBLEM = {
    "task_id": "own/0",
    "prompt": 'def twice(n):\n    return 2 * n\n\n\ndef half(n):\n    """Undo twice."""\n',
    "entry_point": "half",
    "test": "def check(candidate):\n    assert candidate(twice(4)) == 4\n",
}


def record(**fields):
    return {"id": 7, "prompt": "Mend a.py.", "expected": CODE} | fields


def roles(case):
    return {path: file.role for path, file in Task.model_validate(case.task).files.items()}


def test_files_are_frozen_with_the_tests_that_the_command_names(tmp_path):
    lay(tmp_path, {"src/a.py": "é\r\n", "src/a.bin": b"\xff\0", "src/.env": "key", "tests/test_a.py": "", "b.py": ""})
    case = sandbox_case(record(repo_context=["./src/"], note="mine"), "here", tmp_path)
    assert roles(case) == {"src/a.py": "work", "src/a.bin": "work", "tests/test_a.py": "hidden"}
    files = Task.model_validate(case.task).files
    assert (case.id, files["src/a.py"].data, files["src/a.bin"].data) == ("7", "é\r\n".encode(), b"\xff\0")


@pytest.mark.parametrize(
    ("command", "prompt", "names", "tests"),
    [
        ("python verify.py", "Mend a.py so that verify.py passes.", "a.py verify.py", "verify.py"),
        ("python verify.py", "Write b.py so that verify.py passes.", "verify.py", "verify.py"),
        ("python a.py", "Mend a.py.", "a.py data.csv", ""),
        ("gcc a.c && ./grade.sh", "Mend it.", "a.c grade.sh", "grade.sh"),
        ("make check", "Mend a.c.", "a.c Makefile", "Makefile"),
        ("node --test", "Mend it.", "a.js a.test.js latest.js", "a.test.js"),
    ],
)
def test_tests_are_told_from_work(tmp_path, command, prompt, names, tests):
    case = code_case(tmp_path, command, dict.fromkeys(names.split(), ""), prompt)
    assert Task.model_validate(case.task).tests == tests.split()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"repo_context": ["../outside.txt"]}, r"repo_context\.0: .* leaves the case's folder"),
        ({"repo_context": ["/etc/passwd"]}, r"repo_context\.0: .* leaves the case's folder"),
        ({"repo_context": ["a.py", "link"]}, r"repo_context\.1: .* is a link that leaves"),
        ({"repo_context": ["up/outside.txt"]}, "is a link that leaves"),
        ({"repo_context": ["pipe"]}, "neither a plain file"),
        ({"repo_context": ["big"]}, "over the limit of 1,048,576 bytes"),
        ({"repo_context": ["gone.py"]}, "gone.py: No such file"),
        ({"repo_contxt": ["a.py"]}, "repo_contxt: no such field. Write repo_context"),
        ({"prompt": " "}, "prompt: "),
        ({"expected": CODE | {"sandbox_command": "echo 'a"}}, "expected.sandbox_command: .*quotation"),
        ({"expected": CODE | {"timeout_seconds": 0}}, "expected.timeout_seconds: "),
        ({"expected": TERMINAL | {"checks": []}}, "expected.checks: "),
        ({"expected": TERMINAL | {"checks": [{"file_contains": "a"}]}}, r"checks\.0\.file_contains: names no file"),
        ({"expected": TERMINAL | {"checks": [{"file_exists": "/tmp/a"}]}}, r"checks\.0\.file_exists: .*/workspace"),
        ({"expected": TERMINAL | {"checks": [{"port_open": 80}]}}, "port_open is not a supported check"),
        ({"expected": TERMINAL | {"checks": [{"file_exists": "a", "file_contains": 1.10}]}}, "file_contains: .*quotes"),
    ],
)
def test_a_bad_case_names_its_place_and_field(tmp_path, fields, message):
    lay(tmp_path, {"outside.txt": "", "case/a.py": "", "case/big": bytes(2**20 + 1)})
    (tmp_path / "case/link").symlink_to(tmp_path / "outside.txt")
    (tmp_path / "case/up").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "case/pipe")
    with pytest.raises(FlywheelError, match=f"^here: .*{message}"):
        sandbox_case(record(**fields), "here", tmp_path / "case")


@given(st.lists(st.sampled_from(["..", ".", "", "a", "workspace", "workspace2"])).map("/".join))
def test_a_path_stays_inside_the_workspace_or_is_refused(path):
    try:
        inside = inside_workspace(path)
    except ValueError:
        return
    assert not {"..", ".", ""} & set(inside.split("/")) and inside_workspace(inside) == inside


@given(st.binary())
def test_any_bytes_survive_a_set_file(data):
    assert File.model_validate_json(File.of(data).model_dump_json()).data == data


def problem_case(folder, **fields):
    (folder / "problems.jsonl").write_text(json.dumps(PROBLEM | fields))
    [(_, case)] = HumanEval().read(folder / "problems.jsonl")
    return case


@pytest.mark.parametrize(
    ("calls", "says", "classes"),
    [
        ([], "Here:\n```python\ndef half(n):\n    return n // 2\n```\nUse it:\n```\nhalf(2)\n```", set()),
        ([], "  \n    return n // 2", set()),
        ([], "I cannot.", {"tests_failed"}),
        ([], "```\ndef half(n:\n```", {"syntax_error"}),
        ([write("solution.py", "twice = half = abs")], "Done.", {"tests_failed"}),
    ],
)
def test_a_problem_is_answered_in_words_or_in_its_file(workspace, tmp_path, calls, says, classes):
    case = problem_case(tmp_path, canonical_solution="    return n >> 1")
    assert "n >> 1" not in case.model_dump_json() and "check(" not in str(case.messages)
    assert attempt(workspace, case, *calls, says=says)[1].classes == classes


@pytest.mark.parametrize(
    "fields", [{"language": "go"}, {"entry_point": "third"}, {"test": "def check(:"}, {"test": "x = 1"}, {"test": None}]
)
def test_a_bad_problem_names_its_line_and_field(tmp_path, fields):
    with pytest.raises(FlywheelError, match=f"problems.jsonl, line 1: {next(iter(fields))}: "):
        problem_case(tmp_path, **fields)


def test_a_prompt_that_is_not_python_is_imported_with_a_note(tmp_path):
    (tmp_path / "problems.jsonl").write_text(json.dumps(PROBLEM | {"prompt": "def\xa0half(n):\n"}))
    [(_, note), (_, case)] = HumanEval().read(tmp_path / "problems.jsonl")
    assert "not valid Python" in note and case.id == "own/0"
