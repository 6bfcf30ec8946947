"""HumanEval-style problems: the start of a Python function, and a test that defines `check(candidate)`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field

from flywheel.core.errors import FlywheelError
from flywheel.core.section import validated
from flywheel.core.yaml_records import records
from flywheel.regression.cases import Case
from flywheel.sandbox.cases import Text, case_of
from flywheel.sandbox.completion import parsed
from flywheel.sandbox.tasks import File, Task

from .rows import Row, has_fields

_SOLUTION, _TEST = "solution.py", "test_solution.py"
_TIMEOUT_SECONDS = 20
_MAX_CHARACTERS = 4 * 2**20


class _Problem(Row):
    task_id: Text = Field(validation_alias=AliasChoices("task_id", "id"))
    prompt: Text = Field(max_length=_MAX_CHARACTERS)
    test: Text = Field(max_length=_MAX_CHARACTERS)
    entry_point: Text
    language: str = "python"


class HumanEval:
    title = "HumanEval problems"

    def recognises(self, path: Path, first: Any) -> bool:
        return has_fields(first, "entry_point") or has_fields(first, "task_id", "prompt", "test")

    def read(self, path: Path) -> Iterator[tuple[str, Case | str]]:
        for place, record in records(path):
            problem = validated(_Problem, record, place)
            if not _as_module(problem.prompt):
                yield place, "the prompt is not valid Python, even with a body added, so look for stray characters"
            files = {_SOLUTION: File(content=problem.prompt), _TEST: File(content=_test(problem, place), role="hidden")}
            task = Task(files=files, command=f"python {_TEST}", timeout_seconds=_TIMEOUT_SECONDS, answer_file=_SOLUTION)
            prompt = (
                f"Complete `{problem.entry_point}` in {_SOLUTION}, which now holds:\n\n```python\n{problem.prompt}\n```"
            )
            yield place, case_of(problem.task_id, prompt, task, "HumanEval")


def _as_module(prompt: str) -> str | None:
    return next(filter(parsed, (prompt, f"{prompt}\n    pass")), None)


def _test(problem: _Problem, place: str) -> str:
    name = problem.entry_point.strip()
    if not problem.language.lower().startswith("py"):
        raise FlywheelError(f"{place}: language: only Python problems are supported. Write this one as a code case.")
    if not name.isidentifier() or name not in problem.prompt:
        raise FlywheelError(f"{place}: entry_point: not the name of a function in the prompt. Give that name.")
    if not parsed(problem.test):
        raise FlywheelError(f"{place}: test: not valid Python. Mend it, or write the problem as a code case.")
    has_check = re.search(r"^def check\(", problem.test, re.MULTILINE)
    if not has_check and not re.search(r"^assert\b", problem.test, re.MULTILINE):
        raise FlywheelError(f"{place}: test: it would check nothing. Define check(candidate), or write assertions.")
    # Tests may call the prompt's other functions. They get the originals, which the candidate cannot redefine.
    helpers = _as_module(problem.prompt) or "from solution import *"
    ending = f"import solution\ncheck(solution.{name})\n" if has_check else ""
    return f"{helpers}\n\nfrom solution import {name}\n\n{problem.test}\n\n{ending}"
