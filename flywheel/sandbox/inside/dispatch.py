"""Starts a program for the tests, on the side where it belongs. What is not known to be safe goes to the work's."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import sys
from itertools import pairwise, takewhile
from pathlib import Path
from typing import NoReturn

from . import layout
from .layout import DISPATCH, case, is_test, is_works

# These treat files as data only.
TEXT_TOOLS = frozenset(
    "[ base64 basename cat chmod cmp comm cp cut date diff dirname du echo egrep expr false fgrep find fold grep head "
    "id ln ls md5sum mkdir mkfifo mktemp mv nl od paste printf pwd readlink realpath rev rm rmdir seq sha1sum "
    "sha256sum sleep sort stat tac tail tee test touch tr true uname uniq wc which xargs yes".split()
)
_SCRIPTED_TOOLS = ("awk", "gawk", "mawk", "sed", "jq", "curl")
_PYTHON = re.compile(r"python[\d.]*")
_COMPILER = re.compile(r"(g?cc|[gc]\+\+|clang(\+\+)?|javac|rustc|tsc)(-\d+)?")
# These read the work without running it, so their exit code is not the work's own word.
_CHECKER = re.compile(rf"({_COMPILER.pattern}|(python3? -m )?(ruff|py_compile)|shellcheck|node --check|bash -n) ")
_RUNNER = re.compile(
    r"(npm|yarn|pnpm|bun|deno|go|cargo|mvn|gradlew?|dotnet|swift|rake|mix)( \S+)* (test|t)\b"
    r"|(npx )?(jest|vitest|mocha|rspec|phpunit|ctest|bats|prove|tox|nox)\b|\S+( \S+)* (pytest|unittest|doctest)( |$)"
)
_SOURCE = re.compile(r".*\.(py|sh|bats|[cm]?js|ts|rb|pl|php|lua|c|cc|cpp|go|rs|java)")
_START_TESTS = "import sys; sys.path[0] = '/sandbox'; from inside.testing import main; main()"


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    called, *words = sys.argv[1:]
    if called == DISPATCH and words[0] == "--source":
        sys.exit(_unsound(f"the tests source {words[1]}") if not is_test(words[1]) and is_works(words[1]) else 0)
    if called == DISPATCH and words[0] == "--work":
        _run_as_work(words[1:])
    _start(words if called == DISPATCH else [Path(called).name, *words])


def _start(words: list[str]) -> NoReturn:
    program, *arguments = words
    name = Path(program).name
    if "/" in program and is_test(program):
        first_line = Path(program).read_bytes().partition(b"\n")[0].decode(errors="replace")
        _start([*(first_line[2:].split() if first_line.startswith("#!") else ["bash"]), *words])
    if str(Path(program).parent) == layout.PROGRAMS:
        _start([name, *arguments])
    if "/" in program and is_works(program):
        _run_as_work(words)
    if name in ("pytest", "py.test"):
        _start(["python", "-m", "pytest", *arguments])
    if _PYTHON.fullmatch(name) and (tests := _python_tests(arguments)):
        os.environ["TESTS_PYTHONPATH"] = os.environ.pop("PYTHONPATH", "")
        os.execv(case()["python"], [case()["python"], "-s", "-B", "-c", _START_TESTS, *tests])
    _start_tool(name, arguments)
    operands = [word for word in arguments if not word.startswith("-")]
    code = operands if _COMPILER.fullmatch(name) else operands[:1]
    if _RUNNER.match(" ".join([name, *arguments])) or any(is_test(path) and _SOURCE.fullmatch(path) for path in code):
        _unsound(f"{name} runs the tests and the work in one process")
    _run_as_work(words)


def _start_node(name: str, arguments: list[str]) -> None:
    operands = [word for word in arguments if not word.startswith("-")]
    options = set(takewhile(lambda word: word.startswith("-"), arguments))
    if name == "node" and ({"--test", "-e", "--eval", "-p"} & options or any(map(is_test, operands[:1]))):
        os.environ["NODE_OPTIONS"] = "--require /sandbox/inside/testing.cjs"
        _run_here(name, arguments)
    if name in ("npm", "yarn", "pnpm") and operands and is_test("package.json"):
        scripts = json.loads(Path("package.json").read_bytes()).get("scripts", {})
        script, *rest = operands[operands[0] == "run" :] or [""]
        if script in scripts:
            steps = (scripts.get(f"pre{script}"), f"{scripts[script]} {shlex.join(rest)}", scripts.get(f"post{script}"))
            _start(["bash", "-c", " && ".join(f"({step})" for step in steps if step)])


def _start_tool(name: str, arguments: list[str]) -> None:
    """Returns only if the program does not belong on the tests' side."""
    _start_node(name, arguments)
    if name in ("bash", "sh", "dash") and _is_tests_shell(arguments):
        os.environ |= {"BASH_ENV": "/sandbox/inside/prelude.sh", "PATH": layout.PROGRAMS}
        _run_here("bash", arguments)
    if name in ("env", "timeout"):
        own = re.compile(r"-.*|\w+=.*|[\d.]+[smhd]?|[A-Z_]+")
        at = next((at for at, word in enumerate(arguments) if not own.fullmatch(word)), None)
        _run_here(name, arguments if at is None else [*arguments[:at], DISPATCH, *arguments[at:]])
    if name == "make" and is_test("Makefile") and not {"-C", "-f"} & set(arguments):
        if re.search(rb"^[-s]?include\b", Path("Makefile").read_bytes(), re.MULTILINE):
            _unsound("the Makefile includes other files")
        # Without -B, a file that has a target's name would stand for a passed test.
        _run_here(name, ["-B", "-f", "Makefile", f"SHELL={layout.PROGRAMS}/bash", *arguments])
    scripts = [path for flag, path in pairwise(arguments) if re.fullmatch(r"-[a-zA-Z]*f|--(from-)?file", flag)]
    if name in _SCRIPTED_TOOLS and all(map(is_test, scripts)):
        os.environ["HOME"] = layout.PRIVATE
        _run_here(name, arguments)
    if name in TEXT_TOOLS:
        _run_here(name, arguments)


def _python_tests(arguments: list[str]) -> list[str] | None:
    """The arguments after Python's own options, unless they start a program of the candidate's."""
    rest = list(arguments)
    while rest and re.fullmatch(r"-[^cm].*", rest[0]):
        del rest[: 2 if rest[0] in ("-W", "-X") else 1]
    if rest[:1] == ["-m"] and len(rest) > 1:
        is_tests = rest[1] in ("pytest", "unittest") or is_test(rest[1].replace(".", "/") + ".py")
        is_tests |= rest[1] == "doctest" and all(is_test(word) for word in rest[2:] if not word.startswith("-"))
    else:
        is_tests = not rest or rest[0] in ("-c", "-") or is_test(rest[0])
    if not is_tests or {"-V", "--version"} & set(arguments[:1]):
        return None
    options = arguments[: len(arguments) - len(rest)]
    filters = [(word[2:] or value) for word, value in pairwise([*options, ""]) if word.startswith("-W")]
    os.environ |= {"PYTHONWARNINGS": ",".join(filters)} if filters else {}
    return rest or ["-"]


def _is_tests_shell(arguments: list[str]) -> bool:
    for before, word in pairwise(["", *arguments]):
        if re.fullmatch(r"-[a-z]*c[a-z]*", word):
            return True
        if not word.startswith("-") and not re.fullmatch(r"-[a-z]*o", before):
            return is_test(word)
    return False


def _run_here(name: str, arguments: list[str]) -> NoReturn:
    if not (program := shutil.which(name, path=case()["path"])):
        print(f"{name}: command not found", file=sys.stderr)
        sys.exit(127)
    os.execv(program, [name, *arguments])


def _unsound(reason: str) -> NoReturn:
    layout.object_to(layout.UNSOUND + reason)
    sys.exit(reason)


def _run_as_work(words: list[str]) -> NoReturn:
    if not _CHECKER.match(" ".join(words)) and sys.argv[2:3] != ["--work"]:
        Path(layout.HAS_RUN_PROGRAM).touch()
    if case()["is_idle"]:
        sys.exit(0)
    request = {
        "words": words,
        "folder": str(Path.cwd()),
        "environment": layout.shared_environment(),
        "inputs": layout.inputs_among(words[1:]),
    }
    with socket.socket(socket.AF_UNIX) as channel:
        channel.connect(layout.WORK_ADDRESS)
        socket.send_fds(channel, [b"p"], [0, 1, 2])
        channel.sendall(json.dumps(request).encode() + b"\n")
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _: channel.send(bytes([number])))
        sys.exit((channel.recv(1) or b"\xff")[0])
