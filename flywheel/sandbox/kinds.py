"""Code and terminal cases as kinds that the runner can play, judge and report."""

from collections.abc import Iterator, Sequence
from typing import Any

from flywheel.regression.cases import Case
from flywheel.regression.kinds import Judged, World
from flywheel.regression.transcript import Transcript
from flywheel.sandbox.inside import layout
from flywheel.sandbox.instance import Outcome
from flywheel.sandbox.preflight import preflight
from flywheel.sandbox.tasks import CODE, Check, Task
from flywheel.sandbox.world import OUT_OF_TIME, SandboxWorld
from flywheel.scoring.score import Mismatch, Score, mean
from flywheel.scoring.scorer import Scorer
from flywheel.workspace import Workspace

_Fault = tuple[str, str, Any, Any]  # the error class, where, what was expected and what was found
_TAIL_CHARACTERS = 200


class SandboxKind:
    def check(self, workspace: Workspace, cases: Sequence[Case]) -> None:
        preflight(workspace, cases)

    def open(self, workspace: Workspace, case: Case) -> World:
        return SandboxWorld(workspace, Task.model_validate(case.task))

    def judge(self, case: Case, transcript: Transcript, scorer: Scorer) -> Score:
        faults = _faults(Task.model_validate(case.task), transcript)
        mismatches = [Mismatch(name, where, (), expected, found) for name, where, expected, found in faults]
        passed = not mismatches
        return Score(mismatches, None, len(transcript.calls), outcome="pass" if passed else "fail", passed=passed)

    def figures(self, judged: Sequence[Judged]) -> dict[str, float | None]:
        names = ["syntax_error", "timeout", "resource_limit"] + ["tests_edited"] * (judged[0][0].kind == CODE)
        return {f"{name}_rate": mean(name in score.classes for _, _, score in judged) for name in names}

    def expected(self, case: Case) -> list[str]:
        task = Task.model_validate(case.task)
        lines = [f"`{task.command}` passes"] if task.command else [f"{c.path}: {_wanted(c)}" for c in task.checks]
        return lines + [f"{path} is unchanged" for path in task.tests]

    def observed(self, transcript: Transcript) -> list[str]:
        seen = transcript.observations
        lines = [f"Set aside before the tests ran: {', '.join(seen['set_aside'])}"] if seen.get("set_aside") else []
        lines += ["Changes:", *seen["changes"].splitlines()] if seen.get("changes") else []
        for key, title in (("tests", "Log of the tests:"), ("last_command", "Log of the last command:")):
            lines += [title, *str(Outcome(**seen[key])).splitlines()] if seen.get(key) else []
        for number, found in enumerate(seen.get("found", []), start=1):
            lines.append(f"Check {number} holds" if found is None else f"Check {number} fails: {found}")
        return lines


def _wanted(check: Check) -> str:
    verb = check.kind.removeprefix("file_")
    return f"{verb} {check.text!r}" if verb in ("contains", "equals") else verb


def _faults(task: Task, transcript: Transcript) -> Iterator[_Fault]:
    seen = transcript.observations
    if transcript.ending == OUT_OF_TIME:
        yield "timeout", "the task", "an end within its time", "a command stopped at the limit of time"
    elif "unreadable" in seen:
        yield "resource_limit", "the task", "work that can be read", seen["unreadable"]
    elif task.command:
        for path in seen["edited_tests"]:
            yield "tests_edited", path, "the test as it was given", "a changed or removed test"
        yield from _test_faults(task.command, seen)
    else:
        failed = [(check, found) for check, found in zip(task.checks, seen["found"], strict=True) if found is not None]
        for check, found in failed:
            yield _cause(seen["limit"], seen["is_syntax_error"]) or "check_failed", check.path, _wanted(check), found


def _test_faults(command: str, seen: dict[str, Any]) -> Iterator[_Fault]:
    tests = Outcome(**seen["tests"])
    objection = seen["objection"] or ""
    if objection.startswith(layout.UNSOUND):
        yield "no_verdict", command, "tests that the work cannot answer for", objection
    elif objection == layout.EXITED and not tests.limit:
        yield "tests_cut_short", command, "tests that run to their end", objection
    elif not tests.passed:
        name = _cause(tests.limit, seen["is_syntax_error"]) or "tests_failed"
        yield name, command, "exit code 0", str(tests)[-_TAIL_CHARACTERS:]
    elif objection == layout.FAILED:
        yield "tests_failed", command, "tests that pass", "failed tests, with an exit code of 0"
    elif objection:
        yield "tests_cut_short", command, "tests that run to their end", objection


def _cause(limit: str | None, is_syntax_error: bool) -> str | None:
    if limit:
        return "timeout" if limit == "time" else "resource_limit"
    return "syntax_error" if is_syntax_error else None
