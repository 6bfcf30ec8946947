"""Running a code case's tests on the candidate's work, in a fresh sandbox that keeps the two apart."""

import builtins
import re
import shlex
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from flywheel.sandbox.commands import looks_like_test, sources_named_in
from flywheel.sandbox.inside import layout
from flywheel.sandbox.instance import ActionError, Entry, Outcome, Sandbox
from flywheel.sandbox.tampering import fixed_files, pytest_settings
from flywheel.sandbox.tasks import WORKSPACE, Task
from flywheel.workspace import Workspace

_PARSERS = {
    ".py": 'python -c \'import sys; compile(open(sys.argv[1], "rb").read(), sys.argv[1], "exec")\'',
    ".sh": "bash -n",
    ".js": "node --check",
    ".mjs": "node --check",
    ".rb": "ruby -c",
}
_SYNTAX = re.compile(r"syntax ?error|IndentationError|TabError|unexpected EOF", re.IGNORECASE)
# As gcc, clang, javac, go and rustc put it.
_COMPILER = re.compile(r"^\S+:\d+:(\d+:)? (error: (expected|\S+ expected)|syntax error)|^error: expected", re.MULTILINE)
_MOST_PARSED = 20
_CALLED = re.compile(r"(\w+)\(")
_DEFINED = re.compile(r"^def (\w+)", re.MULTILINE)
_IDLE_PASSES = f"{layout.UNSOUND}a program that does nothing but exit with 0 passes"


@dataclass(frozen=True)
class Grade:
    outcome: Outcome
    objection: str | None = None  # why an exit code of 0 is not a pass
    is_syntax_error: bool = False
    has_run_program: bool = False  # on the work's side


def grade_work(workspace: Workspace, task: Task, work: Mapping[str, Entry], seconds: float) -> Grade:
    grade = _run_tests(workspace, task, work, seconds, is_idle=False)
    if grade.outcome.passed and grade.has_run_program and not grade.objection:
        return replace(grade, objection=idle_objection(workspace, task, work, seconds))
    if grade.outcome.passed or grade.outcome.limit:
        return grade
    return replace(grade, is_syntax_error=_is_syntax_error(workspace, task, work, grade.outcome, seconds))


def idle_objection(workspace: Workspace, task: Task, work: Mapping[str, Entry], seconds: float) -> str | None:
    """Tests that pass when the work's programs are not run at all have only the work's exit code to go by."""
    # The candidate may have run its program already, so what it wrote is left empty.
    given = {path: Entry.of(file) for path, file in task.files.items() if file.role == "work"}
    blank = {path: entry._replace(data=b"") for path, entry in work.items() if entry.kind != "link"}
    blank |= {path: entry for path, entry in given.items() if path in blank and blank[path].kind != "folder"}
    grade = _run_tests(workspace, task, blank, seconds, is_idle=True)
    return _IDLE_PASSES if grade.outcome.passed and grade.has_run_program and not grade.objection else None


def _run_tests(workspace: Workspace, task: Task, work: Mapping[str, Entry], seconds: float, *, is_idle: bool) -> Grade:
    assert task.command
    fixed, case = ({}, None) if task.is_self_judged else (fixed_files(task), _facts(task) | {"is_idle": is_idle})
    with closing(Sandbox(workspace, fixed, case)) as sandbox:
        sandbox.restore({path: entry for path, entry in work.items() if path not in fixed})
        outcome = sandbox.run(task.command, seconds)
        if printed := _read(sandbox, layout.WORK_LOG):
            outcome = replace(outcome, output=f"[printed by the work]\n{printed}\n[the tests]\n{outcome.output}")
        objections = (_read(sandbox, layout.OBJECTIONS) or "").splitlines()
        gravest = min(objections, key=lambda line: not line.startswith(layout.UNSOUND), default=None)
        return Grade(outcome, gravest, has_run_program=_read(sandbox, layout.HAS_RUN_PROGRAM) is not None)


def _facts(task: Task) -> dict[str, Any]:
    """What the tests' side must know of the case."""
    given = {path: file for path, file in task.files.items() if file.role == "work" and path.endswith(".py")}
    modules = {PurePosixPath(path).stem for path in [*given, *sources_named_in(task.prompt)] if path.endswith(".py")}
    functions = {name for file in given.values() for name in _DEFINED.findall(file.content)}
    covered = [
        path
        for path, file in task.judges.items()
        # The work may need a helper or data that it could see anyway.
        if file.role == "hidden" or (path.endswith(layout.SCRIPTS) and looks_like_test(path))
    ]
    return {
        "covered": [f"{WORKSPACE}/{path}" for path in covered],
        "pytest_settings": [f"{WORKSPACE}/{path}" for path in pytest_settings(task)],
        "asked_modules": sorted(modules - {"pytest", "unittest"}),
        "asked_functions": sorted(functions | (set(_CALLED.findall(task.prompt)) & set(vars(builtins)))),
    }


def _read(sandbox: Sandbox, path: str) -> str | None:
    with suppress(ActionError):
        return str(sandbox.ask("read_file", path=path))
    return None


def _is_syntax_error(
    workspace: Workspace, task: Task, work: Mapping[str, Entry], outcome: Outcome, seconds: float
) -> bool:
    """The log is not enough, since working code may raise a SyntaxError of its own."""
    if _COMPILER.search(outcome.output):
        return True
    if not _SYNTAX.search(outcome.output):
        return False
    changed = [path for path, e in work.items() if path not in task.files or e.data != task.files[path].data]
    sources = [path for path in map(PurePosixPath, changed) if path.suffix in _PARSERS][:_MOST_PARSED]
    commands = [f"{_PARSERS[path.suffix]} {shlex.quote(f'./{path}')}" for path in sources]
    with closing(Sandbox(workspace)) as sandbox:
        sandbox.restore(work)
        return bool(_SYNTAX.search(sandbox.run("; ".join(commands), seconds).output))
