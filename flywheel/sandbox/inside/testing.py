"""`python` on the tests' side. It objects if tests fail or none runs, since a command may ignore the exit code."""

import os
import runpy
import subprocess
import sys
import unittest
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from . import importing, layout
from .codec import WorkExit
from .layout import DISPATCH, case, holds_tests, is_test, object_to

_NESTED = "FLYWHEEL_TESTS_STARTED"  # a Python that the tests start may well be meant to fail


class _PytestPlugin:
    def __init__(self) -> None:
        self.passed = self.skipped = 0

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return None if is_test(collection_path) or holds_tests(collection_path) else True

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.passed += report.passed and report.when == "call"
        self.skipped += report.skipped

    def pytest_collectreport(self, report: Any) -> None:
        self.skipped += report.skipped


def _note(has_failed: bool, passed: int, skipped: int) -> None:
    if has_failed:
        object_to(layout.FAILED)
    elif skipped and (importing.failed_imports or not passed):
        object_to(layout.SKIPPED)
    elif not passed:
        object_to(layout.NO_TESTS)


def _pytest_settings(arguments: list[str]) -> list[str]:
    """Only the case's own, and never a file that pytest would find by looking around."""
    places = [Path.cwd(), *(Path(word.partition("::")[0]).absolute() for word in arguments)]
    near = [path for path in case()["pytest_settings"] if any(p.is_relative_to(Path(path).parent) for p in places)]
    if near:
        return ["-c", max(near, key=lambda path: path.count("/"))]
    return ["-c", "/sandbox/pytest.ini", "--rootdir", layout.WRITABLE[0], "--confcutdir", layout.WRITABLE[0]]


def _watch_pytest(is_outermost: bool) -> None:
    pytest: Any = __import__("pytest")
    usual = pytest.main

    def main(args: Any = None, plugins: Any = None) -> Any:
        arguments, counts = list(map(str, sys.argv[1:] if args is None else args)), _PytestPlugin()
        code = usual([*_pytest_settings(arguments), *arguments], [*(plugins or []), counts])
        if is_outermost:
            _note(code not in (0, 5), counts.passed, counts.skipped)
        return code

    pytest.main = main


def _watch_unittest() -> None:
    usual = unittest.TextTestRunner.run

    def run(runner: Any, test: Any) -> Any:
        result = usual(runner, test)
        _note(not result.wasSuccessful(), max(result.testsRun - len(result.skipped), 0), len(result.skipped))
        return result

    unittest.TextTestRunner.run = run  # type: ignore[method-assign, assignment]


def _dispatch_subprocesses() -> None:
    usual = subprocess.Popen.__init__

    def start(process: Any, args: Any, *rest: Any, shell: bool = False, **options: Any) -> None:
        words = [args] if isinstance(args, (str, bytes, os.PathLike)) else list(args)
        options.pop("executable", None)
        usual(process, [DISPATCH, *["bash", "-c"] * shell, *words], *rest, **options)
        process.args = args

    subprocess.Popen.__init__ = start  # type: ignore[method-assign, assignment]
    os.system = lambda command: subprocess.call(command, shell=True) << 8
    sys.executable = f"{layout.PROGRAMS}/python"


def _run(first: str, arguments: list[str], is_outermost: bool) -> None:
    if first in ("-c", "-"):
        source = arguments.pop(0) if first == "-c" else sys.stdin.read()
    else:
        source = arguments[0] if first == "-m" else Path(first).read_text(errors="replace")
    if "pytest" in source and find_spec("pytest"):
        _watch_pytest(is_outermost)
    sys.path.insert(0, str(Path.cwd() if first.startswith("-") else Path(first).absolute().parent))
    sys.argv = arguments if first == "-m" else [first, *arguments]
    if first == "-m" and arguments[0] == "pytest":
        sys.exit(__import__("pytest").main())
    elif first == "-m":
        runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)
    elif first.startswith("-"):
        exec(compile(source, "<string>", "exec"), {"__name__": "__main__"})
    else:
        runpy.run_path(os.path.abspath(first), run_name="__main__")


def main() -> None:
    first, *arguments = sys.argv[1:]
    is_inline, process = first in ("-c", "-"), os.getpid()
    is_outermost = _NESTED not in os.environ
    os.environ |= {_NESTED: "1", "PYTHONPATH": os.environ.pop("TESTS_PYTHONPATH")}
    sys.path[:1] = [os.path.abspath(folder) for folder in os.environ["PYTHONPATH"].split(":") if folder]
    importing.install()
    _dispatch_subprocesses()
    if is_outermost:
        _watch_unittest()
    try:
        _run(first, arguments, is_outermost)
    except BaseException as stop:
        if isinstance(stop, WorkExit) and is_outermost:
            object_to(layout.EXITED)
        elif is_outermost and not is_inline and os.getpid() == process and getattr(stop, "code", True):
            object_to(layout.FAILED)
        if is_outermost and not isinstance(stop, SystemExit) and not is_inline:
            object_to(layout.FAILED)
        raise
