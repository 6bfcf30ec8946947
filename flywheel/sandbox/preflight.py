"""Finding out that a case cannot be run here, before a model is paid to try it."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import pairwise

from flywheel.core.errors import FlywheelError
from flywheel.core.progress import say
from flywheel.regression.cases import Case
from flywheel.sandbox.commands import is_named, looks_like_test, paths_in, sources_named_in, words_of
from flywheel.sandbox.grading import grade_work, idle_objection
from flywheel.sandbox.inside import layout
from flywheel.sandbox.instance import ActionError, Entry, Sandbox, SandboxLostError
from flywheel.sandbox.mounts import host_mounts
from flywheel.sandbox.tasks import Task
from flywheel.workspace import Workspace

_PROBE_SECONDS = 60
_DRY_RUN_SECONDS = 10
_FIND_MODULE = "python -I -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))'"
_RECENT_PYTHON = "python -I -S -c 'import sys; sys.exit(sys.version_info < (3, 10))'"
_RECENT_NODE = "node -e 'module.constructor.register.name'"
# Only at the margin: an indented import may be optional.
_IMPORT = re.compile(r"^(?:import (\w+)(?=[ \t]*$|[.,;]| +as | +#)|from (\w+)[\w.]* import )", re.MULTILINE)
_NOT_FOUND = re.compile(r"([^\s:]+): (?:command )?not found|^make: ([^\s:]+): No such file", re.MULTILINE)
_NO_MODULE = re.compile(r"No module named '?(\w+)")
_SOURCE = re.compile(r"[\w./-]+\.(py|sh|bats|[cm]?js|ts|rb|c|cpp|go|rs|java)")
_DOWNLOADS = re.compile(
    r"\b(pip3?|npm|yarn|pnpm|poetry|uv|apt|apt-get|conda) +(install|ci|sync)\b(?!.*--(no-index|offline))"
)
_BAD_USAGE = re.compile(r"error: (unrecognized arguments: .*)")
_ADD_A_MODULE = "Install it, or set sandbox.python. If the candidate is to write it, name it in the prompt."
_ADD_A_PROGRAM = "Install it under /usr, or add its folder to sandbox.read_only_folders."


def preflight(workspace: Workspace, cases: Sequence[Case]) -> None:
    tasks = {case.id: Task.model_validate(case.task) for case in cases}
    python, disk_bytes = host_mounts(workspace).python, workspace.settings.sandbox.disk_megabytes * 2**20
    with closing(Sandbox(workspace)) as sandbox:
        if not sandbox.run("python -c pass", _PROBE_SECONDS).passed:
            raise FlywheelError(
                f"{python} does not run in the sandbox. Let every user read its files, or set sandbox.python."
            )
        probed = set()
        for id, task in tasks.items():
            if sum(len(file.data) + 4096 for file in task.files.values()) > disk_bytes:
                raise FlywheelError(f"Case {id}: its files do not fit in the sandbox. Raise sandbox.disk_megabytes.")
            if missing := _missing_tests(task):
                raise FlywheelError(
                    f"Case {id}: {missing}, so the candidate would write the tests that judge it. Put them beside "
                    "the case, list them in repo_context, and import it again. If that is meant, add test_files: []."
                )
            if _DOWNLOADS.search(task.command or ""):
                raise FlywheelError(
                    f"Case {id}: its command installs packages, and the sandbox has no network. Install them in "
                    "sandbox.python or one of sandbox.read_only_folders, and take that step out of sandbox_command."
                )
            for probe, problem in _needs(task, python):
                if probe not in probed and not sandbox.run(probe, _PROBE_SECONDS).passed:
                    raise FlywheelError(f"Case {id}: {problem}")
                probed.add(probe)
    for id in _one_of_each_command(tasks):
        _dry_run(workspace, id, tasks[id])


def _missing_tests(task: Task) -> str | None:
    if not task.command or task.candidate_writes_tests:
        return None
    for path, _ in paths_in(task.command):
        is_there = any(f"/{name}".endswith(f"/{path}") for name in task.files)  # the command may change folder first
        if _SOURCE.fullmatch(path) and looks_like_test(path) and not is_there:
            return f"its command names {path}, which the case does not hold"
    runs_tests = {"pytest", "unittest"} & set(words_of(task.command)) and "doctest" not in task.command
    return "it holds no tests" if runs_tests and not task.judges else None


def _needs(task: Task, python: str) -> Iterator[tuple[str, str]]:
    """Commands that pass if the sandbox has what the case needs, each with what to say if not."""
    if not task.command:
        return
    yield _RECENT_PYTHON, f"{python} is too old to run tests. Set sandbox.python to Python 3.10 or later."
    words = [word for word in words_of(task.command) if not re.match(r"\w+=", word)]
    programs = [word for before, word in pairwise([";", *words]) if before in (";", "&&", "|", "(")]
    for program in programs:
        if re.fullmatch(r"/(?!workspace/|tmp/)[\w./+-]+|\w[\w.+-]*", program):
            yield f"command -v {shlex.quote(program)}", f"the sandbox has no program {program}. {_ADD_A_PROGRAM}"
    if {"node", "npm"} & set(programs):
        yield _RECENT_NODE, f"its tests need Node 20.6 or later. {_ADD_A_PROGRAM}"
    run = {b for a, flag, b in zip(words, words[1:], words[2:], strict=False) if "python" in a and flag == "-m"}
    sources = "\n".join(file.content for path, file in task.judges.items() if path.endswith(".py"))
    imported = {a or b for a, b in _IMPORT.findall(sources.replace("\r", ""))}
    modules = {name.partition(".")[0] for name in run} | (imported & {"pytest"} if _starts_bare(task) else imported)
    for module in sorted(modules | ({"pytest"} & set(programs))):
        if not _is_the_works(module, task):
            problem = f"its tests need {module}, which {python} lacks. {_ADD_A_MODULE}"
            yield f"{_FIND_MODULE} {shlex.quote(module)}", problem


def _holds(module: str, task: Task) -> bool:
    return any(part.partition(".")[0] == module for path in task.files for part in path.split("/"))


def _is_the_works(module: str, task: Task) -> bool:
    """Whether the case holds the module, or may be asking for it."""
    is_mentioned = is_named(f"{module}.py", task.prompt) or is_named(module, task.prompt)
    return _holds(module, task) or (is_mentioned and module != "pytest" and not task.answer_file)


def _starts_bare(task: Task) -> bool:
    """With no source given or named, only the tests' imports tell the candidate which module to write."""
    has_source = any(file.role == "work" and path.endswith(".py") for path, file in task.files.items())
    return bool(task.tests) and not has_source and not sources_named_in(task.prompt)


def _one_of_each_command(tasks: Mapping[str, Task]) -> list[str]:
    """Commands that differ only in the files that they name count as one."""
    first: dict[tuple[str, ...], str] = {}
    for id, task in tasks.items():
        if task.command:
            first.setdefault(tuple(word for word in words_of(task.command) if word not in task.files), id)
    return list(first.values())


def _dry_run(workspace: Workspace, id: str, task: Task) -> None:
    """The tests should fail on the files as given, but not for want of a program or a plugin."""
    given = {path: Entry.of(file) for path, file in task.files.items() if file.role == "work"}
    seconds = min(task.timeout_seconds or _DRY_RUN_SECONDS, _DRY_RUN_SECONDS)
    try:
        grade = grade_work(workspace, task, given, seconds)
        objection = grade.objection or ""
        if grade.has_run_program and not grade.outcome.passed and not objection.startswith(layout.UNSOUND):
            objection = idle_objection(workspace, task, given, seconds) or ""
    except (ActionError, SandboxLostError):
        raise FlywheelError(
            f"Case {id}: its files do not fit beside its tests. Raise sandbox.disk_megabytes."
        ) from None
    outcome = grade.outcome
    if grade.objection == layout.NO_TESTS:
        raise FlywheelError(f"Case {id}: its command finds no tests. Name their file or folder in sandbox_command.")
    if outcome.code == 4 and (usage := _BAD_USAGE.search(outcome.output)):
        raise FlywheelError(f"Case {id}: pytest says: {usage[1]}. Install the plugin, or change sandbox_command.")
    if outcome.code in (2, 127) and (found := _NOT_FOUND.search(outcome.output)):
        program = found[1] or found[2]
        if re.fullmatch(r"[\w.+-]+", program) and not is_named(program, task.prompt):
            raise FlywheelError(f"Case {id}: the sandbox has no program {program}. {_ADD_A_PROGRAM}")
    if not outcome.passed and (found := _NO_MODULE.search(outcome.output)):
        if _holds(found[1], task):
            say(f"Case {id}: its tests cannot import its own {found[1]}. The command may need PYTHONPATH.")
        elif not _is_the_works(found[1], task):
            if not _starts_bare(task):
                raise FlywheelError(f"Case {id}: its tests need {found[1]}, which the sandbox lacks. {_ADD_A_MODULE}")
            say(f"Case {id}: its tests import {found[1]}, which is not installed, so the candidate must write it.")
    if objection.startswith(layout.UNSOUND):
        raise FlywheelError(
            f"Case {id}: {objection}. Write tests that import the work in Python or Node, or that run it and check "
            "what it prints or writes. To take the candidate's own word, add test_files: []."
        )
    if outcome.passed and not grade.objection:
        say(f"Case {id}: its tests pass before any work is done, so a candidate that does nothing passes it.")
