"""Which files judge the work, and which of the candidate's files are laid beside them."""

from collections.abc import Mapping
from pathlib import PurePosixPath

from flywheel.sandbox.commands import is_named, looks_like_test
from flywheel.sandbox.instance import Entry
from flywheel.sandbox.tasks import File, Task

_PYTEST_SETTINGS = (
    "pytest.toml",
    ".pytest.toml",
    "pytest.ini",
    ".pytest.ini",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
)


def edited_tests(task: Task, work: Mapping[str, Entry]) -> list[str]:
    """The tests that the candidate could see, and has changed or removed."""
    return [path for path in task.tests if path not in work or work[path].data != task.files[path].data]


def pytest_settings(task: Task) -> list[str]:
    """The case's own settings for pytest, but for a file that the candidate is asked to change."""
    return [
        path
        for name in _PYTEST_SETTINGS
        for path, file in task.files.items()
        if PurePosixPath(path).name == name
        and ("pytest" in name or any(title in file.content for title in ("[pytest", "[tool.pytest", "[tool:pytest")))
        and (file.role != "work" or not is_named(name, task.prompt))
    ]


def fixed_files(task: Task) -> dict[str, File]:
    """What is judged as it came, whatever the candidate did to it."""
    conftests = [path for path in task.files if PurePosixPath(path).name == "conftest.py"]
    return task.judges | {path: task.files[path] for path in [*conftests, *pytest_settings(task)]}


def partition_work(task: Task, work: Mapping[str, Entry]) -> tuple[dict[str, Entry], list[str]]:
    """The files to lay beside the tests, and the paths that were set aside."""
    if task.is_self_judged:
        return dict(work), []
    fixed = fixed_files(task)
    tests = set(map(PurePosixPath, fixed))
    above_tests = {folder for path in tests for folder in path.parents}
    kept, set_aside = {}, dict[PurePosixPath, None]()
    for name, entry in sorted(work.items()):
        path = PurePosixPath(name)
        is_as_given = name in task.tests or (name in fixed and entry == Entry.of(fixed[name]))
        if is_as_given or (path in above_tests and entry.kind == "folder"):
            continue
        if not any(parent in set_aside or parent in tests for parent in path.parents):
            is_asked_for = name in task.files or is_named(path.name, task.prompt)
            is_own_test = path.suffix == ".py" and looks_like_test(name) and not is_asked_for
            if path in tests or path in above_tests or is_own_test or path.name == "conftest.py":
                set_aside[path] = None
            else:
                kept[name] = entry
    return kept, list(map(str, set_aside))
