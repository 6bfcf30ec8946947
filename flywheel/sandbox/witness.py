"""Stands in for `python` while work is judged, and notes whether the tests really ran to their end.

An exit code of 0 is not enough: the code under test can exit, or skip a test, as soon as it is imported, and a test
script can ignore what its runner returns.
It runs on the sandbox's Python, so it needs only the standard library.
"""

from __future__ import annotations

import importlib.util
import json
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import FrameType
from typing import Any

RECEIPT = "/tmp/.receipt"
STARTED, PASSED, FAILED = "started", "passed", "failed"
EXITED, SKIPPED = "the work exited before the tests ended", "the work skipped or stopped a test"
NO_TESTS = "no test ran"
_INSIDE = "FLYWHEEL_WITNESS"


class Witness:
    def __init__(self, tests: list[str]) -> None:
        self._tests = tests
        self._tests_run = 0

    def note(self, line: str) -> None:
        with Path(RECEIPT).open("a") as receipt:
            receipt.write(f"{line}\n")

    def _is_from_work(self, frames: Iterable[tuple[FrameType, int]]) -> bool:
        files = {os.path.normpath(frame.f_code.co_filename) for frame, _ in frames}
        return any(file.startswith("/workspace/") and file not in self._tests for file in files)

    def _watch_for(self, exception: Any) -> None:
        usual = exception.__init__

        def made(*arguments: Any, **options: Any) -> None:
            if self._is_from_work(traceback.walk_stack(sys._getframe())):
                self.note(SKIPPED)
            usual(*arguments, **options)

        exception.__init__ = made

    def _watch_runner(self, owner: Any, name: str, has_passed: Callable[[Any], bool]) -> None:
        usual = getattr(owner, name)

        def run(*arguments: Any, **options: Any) -> Any:
            if not has_passed(result := usual(*arguments, **options)):
                self.note(FAILED)
            return result

        setattr(owner, name, run)

    def _watch(self, uses_pytest: bool) -> None:
        import unittest

        self._watch_for(unittest.SkipTest)
        start_test = unittest.TestResult.startTest

        def counted(result: Any, test: Any) -> None:
            self._tests_run += 1
            start_test(result, test)

        unittest.TestResult.startTest = counted  # type: ignore[method-assign, assignment]
        self._watch_runner(unittest.TextTestRunner, "run", lambda result: result.wasSuccessful())
        if uses_pytest and importlib.util.find_spec("pytest"):
            pytest = __import__("pytest")
            self._watch_runner(pytest, "main", lambda code: not code)
            for outcome in (pytest.skip, pytest.xfail, pytest.exit):
                self._watch_for(outcome.Exception)

    def run(self, module: str | None, arguments: list[str]) -> None:
        process, verdict, code = os.getpid(), FAILED, None
        self.note(STARTED)
        self._watch(module == "pytest" if module else b"pytest" in Path(arguments[0]).read_bytes())
        sys.argv = arguments
        try:
            try:
                if module:
                    sys.path[0] = str(Path.cwd())
                    runpy.run_module(module, run_name="__main__", alter_sys=True)
                else:
                    sys.path[0] = str(Path(arguments[0]).resolve().parent)
                    runpy.run_path(str(Path(arguments[0]).resolve()), run_name="__main__")
            except SystemExit as stop:
                code = stop.code
                if not code and self._is_from_work(traceback.walk_tb(stop.__traceback__)):
                    verdict = EXITED
                    raise
            verdict = NO_TESTS if module == "unittest" and not self._tests_run else FAILED if code else PASSED
        finally:
            if os.getpid() == process:
                self.note(verdict)
        sys.exit(code)


def main() -> None:
    tests = json.loads(Path(__file__).with_name("tests.json").read_text())
    arguments = sys.argv[1:]
    while arguments[:1] in (["-u"], ["-B"]):
        arguments.pop(0)
    is_runner = arguments[:2] in (["-m", "pytest"], ["-m", "unittest"])
    # A Python that the tests start may well be meant to exit or fail.
    if _INSIDE not in os.environ and (is_runner or (arguments and os.path.realpath(arguments[0]) in tests)):
        os.environ[_INSIDE] = "1"
        Witness(tests).run(arguments[1] if is_runner else None, arguments[1:] if is_runner else arguments)
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])


if __name__ == "__main__":
    main()
