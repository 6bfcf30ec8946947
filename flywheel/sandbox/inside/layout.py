"""What both sides know of the case, and where the tests' side keeps its findings."""

import json
import os
from functools import cache
from pathlib import Path
from typing import Any

PRIVATE = "/private"  # each side has its own
OBJECTIONS, WORK_LOG, HAS_RUN_PROGRAM = (f"{PRIVATE}/{name}" for name in ("objections", "log", "has-run-program"))
PROGRAMS = f"{PRIVATE}/bin"
DISPATCH = "/sandbox/bin/dispatch"
WORK_ADDRESS = "\0work"
WRITABLE = ("/workspace", "/tmp", "/dev/shm")
SCRIPTS = (".py", ".sh", ".bash", ".js", ".cjs", ".mjs")

FAILED, NO_TESTS = "failed", "no test ran"
EXITED, SKIPPED = "the work exited before the tests ended", "the work made a test skip"
UNSOUND = "the work would judge itself: "


@cache
def case() -> dict[str, Any]:
    """Written by the init process, on the tests' side only."""
    facts: dict[str, Any] = json.loads(Path(PRIVATE, "case.json").read_bytes())
    return facts | {"tests": set(facts["tests"])}


def is_test(path: str | Path) -> bool:
    return os.path.abspath(path) in case()["tests"]


def holds_tests(folder: str | Path) -> bool:
    return any(test.startswith(f"{os.path.abspath(folder)}/") for test in case()["tests"])


def is_works(path: str | Path) -> bool:
    """Whether the candidate could have written it."""
    whole = os.path.abspath(path)
    is_writable = f"{whole}/".startswith(tuple(f"{folder}/" for folder in WRITABLE))
    return is_writable and not is_test(whole) and not f"{whole}/".startswith(tuple(case()["read_only"]))


def object_to(reason: str) -> None:
    with Path(OBJECTIONS).open("a") as objections:
        objections.write(f"{reason}\n")


def inputs_among(words: list[str]) -> dict[str, str]:
    """The hidden data files that a test hands to the work by name, with their bytes as Latin-1."""
    hidden = [path for path in case()["covered"] if not path.endswith(SCRIPTS)]
    named = {os.path.abspath(word.rpartition("=")[2]) for word in words if hidden and "\0" not in word} - {WRITABLE[0]}
    handed = (path for path in hidden if path in named or str(Path(path).parent) in named)
    return {path: Path(path).read_bytes().decode("latin-1") for path in handed}


def shared_environment() -> dict[str, str]:
    """pytest's name for the current test holds its parameters, and so may hold the expected answer."""
    private = ("PYTEST_CURRENT_TEST", "BASH_ENV", "NODE_OPTIONS")
    environment = {name: value for name, value in os.environ.items() if name not in private}
    return environment | {"PATH": environment.get("PATH", PROGRAMS).replace(PROGRAMS, case()["path"])}
