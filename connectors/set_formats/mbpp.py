"""MBPP's problems, full or sanitized: a task in words, a reference solution, and assertions."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, Field

from flywheel.core.errors import FlywheelError
from flywheel.core.section import validated
from flywheel.core.yaml_records import records
from flywheel.regression.cases import Case
from flywheel.sandbox.cases import case_of
from flywheel.sandbox.completion import parsed
from flywheel.sandbox.tasks import File, Task

from .rows import Embedded, Row, Text, has_fields, without_empty_cells

_SOLUTION, _TEST = "solution.py", "test_solution.py"
_TIMEOUT_SECONDS = 20

_Lines = Annotated[list[str], Embedded]


class _Problem(Row):
    task_id: Text
    text: Text = Field(validation_alias=AliasChoices("text", "prompt"))
    code: Text
    test_list: _Lines = Field(min_length=1)
    challenge_test_list: _Lines = Field(default_factory=list)
    test_imports: _Lines = Field(default_factory=list)
    test_setup_code: str = ""


class Mbpp:
    title = "MBPP problems"

    def recognises(self, path: Path, first: Any) -> bool:
        return has_fields(first, "test_list")

    def read(self, path: Path) -> Iterator[tuple[str, Case]]:
        for place, record in records(path):
            problem = validated(_Problem, without_empty_cells(record), place)
            setup = [*problem.test_imports, *problem.test_setup_code.splitlines()]
            checks = "\n".join(map(str.strip, problem.test_list + problem.challenge_test_list))
            test = "\n".join([*setup, checks])
            names, imports = _needed_by(test, problem.code, place)
            # Only these names, so that a solution cannot replace `set` or `math` for the test.
            source = "\n".join([*imports, f"from solution import {', '.join(names)}", test, ""])
            files = {_SOLUTION: File(content=""), _TEST: File(content=source, role="hidden")}
            task = Task(files=files, command=f"python {_TEST}", timeout_seconds=_TIMEOUT_SECONDS, answer_file=_SOLUTION)
            # One assertion shows the signature. With all of them, a table of answers would pass.
            example = "\n".join([*setup, problem.test_list[0].strip()])
            defined = ", ".join(f"`{name}`" for name in names)
            prompt = (
                f"{problem.text.strip()}\n\nDefine {defined} in {_SOLUTION}. For example:\n\n```python\n{example}\n```"
            )
            yield place, case_of(problem.task_id, prompt, task, "MBPP")


def _needed_by(test: str, code: str, place: str) -> tuple[list[str], list[str]]:
    """The names that the test takes from the reference solution, and the imports of it that the test relies on."""
    tested, reference = parsed(test), parsed(code)
    if not tested or not reference:
        raise FlywheelError(f"{place}: {'code' if tested else 'test_list'}: not valid Python. Mend or remove it.")
    if not any(isinstance(node, ast.Assert) for node in ast.walk(tested)):
        raise FlywheelError(f"{place}: test_list: it would check nothing. Write assertions.")
    used = {node.id for node in ast.walk(tested) if isinstance(node, ast.Name)}
    names = [node.name for node in reference.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    if used.isdisjoint(names):
        raise FlywheelError(f"{place}: test_list: it calls nothing that `code` defines. Mend the function's name.")
    imports = [
        ast.unparse(node)
        for node in reference.body
        if isinstance(node, ast.Import | ast.ImportFrom)
        and any((alias.asname or alias.name).partition(".")[0] in used for alias in node.names)
    ]
    return sorted(used.intersection(names)), imports
