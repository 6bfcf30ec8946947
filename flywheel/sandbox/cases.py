"""Code and terminal cases as people write them."""

import os
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from flywheel.core.errors import FlywheelError
from flywheel.core.messages import Message
from flywheel.core.section import Section, not_blank, validated
from flywheel.regression.cases import Case, Provenance
from flywheel.sandbox.case_files import FileCollector
from flywheel.sandbox.commands import is_named, only_defines_tests, paths_in, tests_among, tests_named_by, words_of
from flywheel.sandbox.tasks import CODE, KINDS, TERMINAL, WORKSPACE, Check, CheckKind, Task, inside_workspace
from flywheel.sandbox.tools import TOOLS, WRITES
from flywheel.scoring.expectation import Expectation

_SYSTEM = (
    f"You work on Linux in the folder {WORKSPACE}, through the tools. There is no network, and nobody answers "
    "questions. When the task is done, say so in a message with no tool call."
)
_FILES_NAMED = 50


def _one_command(command: str) -> str:
    if "\0" in command or not words_of(command):
        raise ValueError("give a shell command")
    return command


Text = Annotated[str, AfterValidator(not_blank)]
Paths = Annotated[list[Text], BeforeValidator(lambda value: [value] if isinstance(value, str) else value or [])]
Seconds = Annotated[float, Field(gt=0, le=3600)]


class _Code(Section):
    type: Literal["code_execution"]
    sandbox_command: Annotated[str, Field(max_length=10_000), AfterValidator(_one_command)]
    timeout_seconds: Seconds | None = None
    test_files: Paths | None = None
    hidden_files: Paths = Field(default_factory=list)


class _Terminal(Section):
    type: Literal["terminal_execution"]
    checks: list[dict[str, Any]] = Field(min_length=1)
    timeout_seconds: Seconds | None = None


class _Record(Section):
    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    id: Text
    prompt: Text
    repo_context: Paths = Field(default_factory=list)
    critical: bool = False


class _CodeRecord(_Record):
    expected: _Code


class _TerminalRecord(_Record):
    expected: _Terminal


def is_sandbox_record(record: Any) -> bool:
    expected = record.get("expected") if isinstance(record, dict) else None
    return isinstance(expected, dict) and expected.get("type") in KINDS


def sandbox_case(record: dict[str, Any], place: str, folder: Path) -> Case:
    """The case of a plain record, with the files that it names in `folder` copied into it."""
    for name in record.keys() - _CodeRecord.model_fields.keys():  # notes of one's own are welcome, but not slips
        if meant := get_close_matches(str(name), _CodeRecord.model_fields, cutoff=0.8):
            raise FlywheelError(f"{place}: {name}: no such field. Write {meant[0]}.")
    written: _CodeRecord | _TerminalRecord
    if record["expected"]["type"] == CODE:
        written = validated(_CodeRecord, record, place)
        task = _code_task(written, place, FileCollector(folder))
    else:
        written, collector = validated(_TerminalRecord, record, place), FileCollector(folder)
        _collect(collector, written.repo_context, f"{place}: repo_context")
        checks = _checks(written.expected.checks, f"{place}: expected.checks")
        task = Task(files=collector.files, checks=checks, timeout_seconds=written.expected.timeout_seconds)
    return case_of(written.id, written.prompt, task, "plain cases", critical=written.critical)


def case_of(id: str, prompt: str, task: Task, origin: str, *, critical: bool = False) -> Case:
    notes = []
    if work := [path for path, file in task.files.items() if file.role == "work"]:
        notes.append(f"Files in {WORKSPACE}: {_listed(work)}")
    if task.tests:
        notes.append(f"Tests, which you must not change: {_listed(task.tests)}")
    if task.command and all(file.role != "hidden" for file in task.files.values()):
        notes.append(f"This command must pass: {task.command}")
    request = f"{prompt.strip()}\n\n" + "\n".join(notes)
    return Case(
        id=id,
        kind=CODE if task.command else TERMINAL,
        conversation_id=id,
        provenance=Provenance(origin=origin, source_id=id),
        critical=critical,
        expect=Expectation(),
        messages=[Message.of("system", _SYSTEM), Message.of("user", request.strip())],
        tools=TOOLS,
        writes=WRITES,
        task=task.model_copy(update={"prompt": prompt}).model_dump(mode="json", exclude_defaults=True),
    )


def _listed(paths: list[str]) -> str:
    return ", ".join(paths[:_FILES_NAMED]) + (", and more" if len(paths) > _FILES_NAMED else "")


def _collect(collector: FileCollector, names: list[str], place: str) -> set[str]:
    return {path for number, name in enumerate(names) for path in collector.add(name, f"{place}.{number}")}


def _code_task(record: _CodeRecord, place: str, collector: FileCollector) -> Task:
    expected, command = record.expected, record.expected.sandbox_command
    shown = _collect(collector, record.repo_context, f"{place}: repo_context")
    shown |= (tests := _collect(collector, expected.test_files or [], f"{place}: expected.test_files"))
    hidden = _collect(collector, expected.hidden_files, f"{place}: expected.hidden_files")
    for path in tests_named_by(command, record.prompt):
        if os.path.lexists(collector.folder / path):
            brought = set(collector.add(path, f"{place}: expected.sandbox_command")) - shown - hidden
            (shown if is_named(path.rpartition("/")[2], record.prompt) and "." in path else hidden).update(brought)
    if expected.test_files is None:
        tests = tests_among(shown, command, record.prompt)
    roles = dict.fromkeys(tests, "test") | dict.fromkeys(hidden, "hidden")
    files = {path: file.model_copy(update={"role": roles.get(path, "work")}) for path, file in collector.files.items()}
    for path, is_run in paths_in(command):
        if is_run and path in roles and path.endswith(".py") and only_defines_tests(files[path].data):
            raise FlywheelError(
                f"{place}: expected.sandbox_command: {path} defines tests but runs none, so wrong work would pass. "
                f"Write `pytest {path}`."
            )
    return Task(
        files=files,
        command=command,
        timeout_seconds=expected.timeout_seconds,
        candidate_writes_tests=expected.test_files == [],
    )


def _checks(written: list[dict[str, Any]], place: str) -> tuple[Check, ...]:
    checks, path = [], None
    kinds: tuple[CheckKind, ...] = get_args(CheckKind)
    for number, item in enumerate(written):
        if not item or item.keys() - set(kinds):
            name = min(item.keys() - set(kinds), default="{}")
            raise FlywheelError(f"{place}.{number}: {name} is not a supported check. Use one of {', '.join(kinds)}.")
        for kind in (kind for kind in kinds if kind in item):
            # 1.10 and true have lost their spelling by now, but a whole number has not.
            if type(item[kind]) not in (str, int):
                raise FlywheelError(f"{place}.{number}.{kind}: not text. Write one string, in quotes.")
            text = str(item[kind])
            if kind in ("file_exists", "file_absent"):
                try:
                    checks.append(Check(kind=kind, path=inside_workspace(text)))
                except ValueError as error:
                    raise FlywheelError(f"{place}.{number}.{kind}: {error}.") from None
                path = checks[-1].path if kind == "file_exists" else None
            elif path is None:
                raise FlywheelError(f"{place}.{number}.{kind}: names no file. Put a file_exists check before it.")
            else:
                checks.append(Check(kind=kind, path=path, text=text))
    return tuple(checks)
