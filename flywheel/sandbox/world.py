"""One attempt at a code or terminal case: the tools' answers, and what is observed at the end."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.messages import Call, ToolResult
from flywheel.regression.kinds import Limits, Stop
from flywheel.sandbox.completion import completed
from flywheel.sandbox.grading import grade_work
from flywheel.sandbox.instance import ActionError, Entry, Outcome, Sandbox, SandboxLostError
from flywheel.sandbox.tampering import edited_tests, partition_work
from flywheel.sandbox.tasks import Task
from flywheel.sandbox.tools import TOOLS
from flywheel.workspace import Workspace

OUT_OF_TIME = "time_limit"
BROKEN = "sandbox_broken"

_PARAMETERS = {tool.name: tool.required for tool in TOOLS}
_SHELL_SYNTAX = re.compile(r"^bash: .*(syntax error|unexpected EOF)", re.MULTILINE)
_MOST_LISTED = 50
_MOST_COMPARED_BYTES = 2**16


class SandboxWorld:
    def __init__(self, workspace: Workspace, task: Task) -> None:
        settings = workspace.settings.sandbox
        self.limits = Limits(turns=settings.turns, calls=settings.calls)
        self._workspace, self._task = workspace, task
        self._command_seconds = task.timeout_seconds or settings.command_seconds
        self._seconds_left = (None if task.command else task.timeout_seconds) or settings.task_seconds
        self._last: Outcome | None = None
        self._said = ""
        self._given = {path: Entry.of(file) for path, file in task.files.items() if file.role != "hidden"}
        self._sandbox = Sandbox(workspace)
        try:
            self._sandbox.restore(self._given)
        except (ActionError, SandboxLostError):
            self.close()
            raise FlywheelError("A case's files do not fit in the sandbox. Raise sandbox.disk_megabytes.") from None

    def answer(self, call: Call) -> ToolResult:
        if call.name not in _PARAMETERS:
            return ToolResult(f"Error: no such tool. Use one of {', '.join(_PARAMETERS)}.", is_error=True)
        given = ({"path": "."} if call.name == "list_files" else {}) | (call.parsed_arguments() or {})
        arguments = {name: given.get(name) for name in _PARAMETERS[call.name]}
        if not all(isinstance(value, str) for value in arguments.values()):
            return ToolResult(f"Error: give a JSON object with the strings {', '.join(arguments)}.", is_error=True)
        try:
            if call.name == "run_command":
                return self._run(given["command"])
            return ToolResult(self._sandbox.ask(call.name, **arguments))
        except ActionError as refusal:
            return ToolResult(f"Error: {refusal}.", is_error=True)
        except SandboxLostError:
            raise Stop(BROKEN) from None

    def _run(self, command: str) -> ToolResult:
        self._last = self._sandbox.run(command, min(self._command_seconds, self._seconds_left))
        self._seconds_left -= self._last.seconds
        if self._seconds_left <= 0:
            raise Stop(OUT_OF_TIME)
        return ToolResult(str(self._last), is_error=not self._last.passed)

    def next_user_turn(self, said: str) -> str | None:
        self._said = said
        return None

    def observe(self) -> dict[str, Any]:
        if self._seconds_left <= 0:
            return {"last_command": self._last and asdict(self._last)}
        try:
            return self._observe_code() if self._task.command else self._observe_terminal()
        except (ActionError, SandboxLostError) as error:
            return {"unreadable": str(error) or "the sandbox stopped answering"}

    def close(self) -> None:
        self._sandbox.close()

    def _observe_terminal(self) -> dict[str, Any]:
        found = []
        for check in self._task.checks:
            try:
                found.append(self._sandbox.ask("check", **check.model_dump()))
            except ActionError as refusal:
                found.append(str(refusal))
        last = self._last
        is_syntax_error = bool(last and not last.passed and _SHELL_SYNTAX.search(last.output))
        return {"found": found, "limit": last and last.limit, "is_syntax_error": is_syntax_error}

    def _observe_code(self) -> dict[str, Any]:
        task, work = self._task, self._sandbox.snapshot()
        if (path := task.answer_file) and work.get(path) == self._given[path]:
            work[path] = Entry("file", completed(task.files[path].content, self._said).encode(errors="replace"))
        kept, set_aside = partition_work(task, work)
        grade = grade_work(self._workspace, task, kept, self._command_seconds)
        return {
            "edited_tests": edited_tests(task, work),
            "set_aside": list(map(_printable, set_aside[:_MOST_LISTED])),
            "changes": _changes(self._given, work)[: self._workspace.settings.sandbox.output_kilobytes * 2**10],
            "tests": asdict(grade.outcome),
            "objection": grade.objection,
            "is_syntax_error": grade.is_syntax_error,
        }


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _changes(before: Mapping[str, Entry], after: Mapping[str, Entry]) -> str:
    changed = [path for path in sorted({*before, *after}) if before.get(path) != after.get(path)]
    lines = []
    for path in [path for path in changed if ".git" not in path.split("/")][:_MOST_LISTED]:
        old, new = (side[path].data if path in side else b"" for side in (before, after))
        if max(len(old), len(new)) > _MOST_COMPARED_BYTES or b"\0" in old + new:
            lines.append(f"{path}: {len(old):,} bytes became {len(new):,}")
        else:
            texts = [data.decode(errors="replace").splitlines() for data in (old, new)]
            lines += difflib.unified_diff(texts[0], texts[1], path, path, lineterm="")
    return _printable("\n".join(lines))
