"""Running a code case's tests on the candidate's work, in a fresh sandbox."""

import re
import shlex
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from flywheel.sandbox import witness
from flywheel.sandbox.box import Entry, Outcome, Refused, Sandbox
from flywheel.sandbox.tasks import Task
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


@dataclass(frozen=True)
class Trial:
    outcome: Outcome
    objection: str | None = None  # why an exit code of 0 is not a pass
    is_syntax_error: bool = False


def try_work(workspace: Workspace, task: Task, work: Mapping[str, Entry], seconds: float) -> Trial:
    assert task.command
    with closing(Sandbox(workspace, task.judges)) as box:
        box.restore(work)
        outcome = box.run(task.command, seconds)
        if outcome.passed:
            return Trial(outcome, _objection(box))
        changed = [path for path, e in work.items() if path not in task.files or e.data != task.files[path].data]
        return Trial(outcome, is_syntax_error=not outcome.limit and _is_syntax_error(box, changed, outcome, seconds))


def _objection(box: Sandbox) -> str | None:
    lines = []
    with suppress(Refused):  # no Python ran the tests
        lines = box.ask("read_file", path=witness.RECEIPT).splitlines()
    for objection in (witness.SKIPPED, witness.EXITED, witness.NO_TESTS, witness.FAILED):
        if objection in lines:
            return objection
    return None if lines.count(witness.STARTED) == lines.count(witness.PASSED) else witness.EXITED


def _is_syntax_error(box: Sandbox, changed: list[str], outcome: Outcome, seconds: float) -> bool:
    """The log is not enough, since working code may raise a SyntaxError of its own."""
    if _COMPILER.search(outcome.output):
        return True
    sources = [path for path in map(PurePosixPath, changed) if path.suffix in _PARSERS][:_MOST_PARSED]
    commands = [f"{_PARSERS[path.suffix]} {shlex.quote(f'./{path}')}" for path in sources]
    return bool(_SYNTAX.search(outcome.output) and _SYNTAX.search(box.run("; ".join(commands), seconds).output))
