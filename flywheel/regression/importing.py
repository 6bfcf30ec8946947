"""Importing a benchmark file as a set version."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from flywheel.errors import FlywheelError
from flywheel.labelling.policy import load_policy
from flywheel.plugins import load_all
from flywheel.regression.cases import Case
from flywheel.regression.holdout import TrainingLedger
from flywheel.regression.sets import PROMOTED, save_set
from flywheel.schemas import violations
from flywheel.scoring.expectation import example_of
from flywheel.workspace import Workspace
from flywheel.yaml_records import records


class SetFormat(Protocol):
    """A connector registers an instance, or a tuple of them, under the entry point group `flywheel.set_formats`."""

    @property
    def title(self) -> str: ...

    def recognises(self, path: Path, first: Any) -> bool:
        """`first` is the file's first JSON or YAML record, or None if it has none."""

    def read(self, path: Path) -> Iterable[tuple[str, Case]]:
        """Each case with its place in the file. Raises FlywheelError at the first bad one."""


@dataclass(frozen=True)
class Import:
    version: str
    cases: int
    left_out: int  # near-duplicates of fine-tuning data
    warnings: list[str]


def import_set(workspace: Workspace, path: Path, name: str) -> Import:
    """All of the file is imported, or none. It is stored as it is, without scrubbing."""
    if name == PROMOTED:
        raise FlywheelError(f"The name {PROMOTED} belongs to the set that `promote` cuts. Choose another --name.")
    policy = load_policy(workspace)
    cases: dict[str, Case] = {}
    warnings = []
    for place, case in _format_of(path).read(path):
        if case.id in cases:
            raise FlywheelError(f"{place}: an earlier case has the same id. Give each case an id of its own.")
        tools = case.situation.tools or {}
        writes = case.writes or tuple(name for name, tool in tools.items() if policy.writes(name, tool))
        cases[case.id] = case.model_copy(update={"writes": writes})
        warnings += [f"{place}: the expected answer {problem}." for problem in _problems(case)]
    with workspace.exclusively("sets"):
        kept = TrainingLedger(workspace).untrained(list(cases.values()))
        return Import(save_set(workspace, name, kept).version, len(kept), len(cases) - len(kept), warnings)


def _format_of(path: Path) -> SetFormat:
    problems: list[str] = []
    first = next((record for _, record in records(path, problems.append)), None)
    formats: tuple[SetFormat, ...] = load_all("set_formats")
    for set_format in formats:
        if set_format.recognises(path, first):
            return set_format
    known = "; ".join(set_format.title for set_format in formats)
    raise FlywheelError(problems[0] if problems else f"{path}: holds no cases in a known format. Use one of: {known}.")


def _problems(case: Case) -> list[str]:
    tools = case.situation.tools or {}
    problems = []
    for call in (call for answer in case.expect.answers for call in answer):
        if call.name not in tools:
            problems.append("calls a tool that is not offered")
        elif call.arguments is not None:
            found = violations(tools[call.name], example_of(call.arguments))
            problems += [f"breaks its schema ({violation.error_class} at {violation.path!r})" for violation in found]
    return list(dict.fromkeys(problems))
