"""Which of the candidate's files go to be judged. Those that would steer the test runner do not."""

import re
import sys
from collections.abc import Mapping
from pathlib import PurePosixPath

from flywheel.sandbox.box import Entry
from flywheel.sandbox.commands import is_named, looks_like_test
from flywheel.sandbox.tasks import Task

_STEERING = re.compile(
    r"conftest\..*|\.?pytest\.(ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml|(site|user)customize(\..*)?"
    r"|.*\.(pth|pyc|dist-info|egg-info)|GNUmakefile|makefile|\.npmrc|(jest|vitest)\.config\..*|\.mocharc\..*"
)
_RUNNERS = {"pytest", "_pytest", "unittest", "pluggy", "iniconfig"}
_RUNNERS_NEED = sys.stdlib_module_names | {"packaging", "pygments", "py", "exceptiongroup", "tomli"}


def edited_tests(task: Task, work: Mapping[str, Entry]) -> list[str]:
    """The tests that the candidate could see, and has changed or removed."""
    return [path for path in task.tests if path not in work or work[path].data != task.files[path].data]


def sift(task: Task, work: Mapping[str, Entry]) -> tuple[dict[str, Entry], list[str]]:
    """The files to lay beside the tests, and the paths that were set aside."""
    given = {path: Entry.of(file) for path, file in task.files.items() if file.role == "work"}
    tests = {PurePosixPath(path) for path in task.judges}
    above_tests = {folder for path in tests for folder in path.parents}
    beside_tests = {path.parent for path in tests} | {PurePosixPath()}  # where Python looks for modules first
    known = {part for path in map(PurePosixPath, task.files) for part in (path, *path.parents)}
    modules = {path.with_suffix("") for path in tests if path.suffix == ".py"}

    def steers(path: PurePosixPath) -> bool:
        if is_named(path.name, task.prompt) and path.name not in _RUNNERS:
            return False
        if _STEERING.fullmatch(path.name):
            return True
        is_file = work[str(path)].kind in ("file", "executable")
        module = path.name.partition(".")[0] if path.suffix in (".py", ".so") or not is_file else ""
        is_shadow = module in _RUNNERS or (
            path.parent in beside_tests and (module in _RUNNERS_NEED or path.parent / module in modules)
        )
        return path not in known and (is_shadow or (bool(tests) and is_file and looks_like_test(str(path))))

    kept, set_aside = {}, dict[PurePosixPath, None]()
    for name in sorted(work):
        path = PurePosixPath(name)
        if name in task.tests or (path in above_tests and work[name].kind == "folder"):
            continue
        if not any(parent in set_aside or parent in tests for parent in path.parents):
            if work[name] != given.get(name) and (path in tests or path in above_tests or steers(path)):
                set_aside[path] = None
            else:
                kept[name] = work[name]
    # What steers the runner and came with the case is judged as it came, even if the candidate removed it.
    for name, entry in given.items():
        path = PurePosixPath(name)
        if name not in kept and _STEERING.fullmatch(path.name) and steers(path):
            kept[name], set_aside[path] = entry, None
    return kept, list(map(str, set_aside))
