"""What a test command runs, and which of a case's files are its tests."""

import ast
import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import accumulate

from flywheel.sandbox.completion import parsed
from flywheel.sandbox.tasks import inside_workspace

_TEST_FOLDER = re.compile(r"_*(tests?|specs?|testdata)_*", re.IGNORECASE)
_TEST_NAME = re.compile(r"tests?([_.-].*)?|.+[_.-](tests?|spec)\.\w+|\w+Tests?\.\w+|conftest\.py")
_FILE_NAME = re.compile(r"(?<![\w-])[\w-]+\.(?:py|sh|[cm]?js|ts|json|rb|pl|php|c|cpp|h|go|rs|java)\b|Makefile")
_RECIPES = {"make": "Makefile", "npm": "package.json", "yarn": "package.json", "pnpm": "package.json"}
_INTERPRETER = re.compile(r"python[\d.]*|(ba|da|z)?sh|node|ruby|perl|php")
_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Assign)


def words_of(command: str) -> list[str]:
    """Raises ValueError if a quote is left open."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    return list(lexer)


def paths_in(command: str) -> Iterator[tuple[str, bool]]:
    """Each word that could be a path in /workspace, and whether it is run as a script."""
    before = ""
    for word in words_of(command):
        if not word.startswith("-"):
            with suppress(ValueError):  # it lies outside
                path = inside_workspace(word.partition("::")[0])
                is_run = word.startswith("./") and before in ("", "&&", "||", ";", "|")
                yield path, is_run or bool(_INTERPRETER.fullmatch(before.rpartition("/")[2]))
        if word == "-m" or not word.startswith("-"):
            before = word


def is_named(name: str, prompt: str) -> bool:
    return name in prompt and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)", prompt))


def looks_like_test(path: str) -> bool:
    *folders, name = path.split("/")
    return bool(_TEST_NAME.fullmatch(name)) or any(map(_TEST_FOLDER.fullmatch, folders))


def sources_named_in(prompt: str) -> set[str]:
    return {name for name in _FILE_NAME.findall(prompt) if not looks_like_test(name)}


def tests_named_by(command: str, prompt: str) -> Iterator[str]:
    """Where the tests that a command names may lie."""
    for path, is_run in paths_in(command):
        if looks_like_test(path) or looks_like_test(f"{path}/") or (is_run and not is_named(path, prompt)):
            yield path
        if "unittest" in command and "/" not in path:  # as in tests.test_a.Class.method
            modules = accumulate(path.split("."), lambda package, name: f"{package}/{name}")
            yield from filter(looks_like_test, (f"{module}.py" for module in modules))


def tests_among(paths: Collection[str], command: str, prompt: str) -> set[str]:
    """Files named as tests are, and so is what the command runs, unless it is the very file to work on."""
    tests = set(filter(looks_like_test, paths))
    scripts = {path for path, is_run in paths_in(command) if is_run and path in paths}
    scripts |= {_RECIPES[word] for word in words_of(command) if word in _RECIPES} & set(paths)
    named = sources_named_in(prompt)
    # A prompt that names no other file asks for work on the script itself.
    asked_for = {path for path in scripts if named == {path.rpartition("/")[2]}}
    return tests | (scripts - asked_for)


def only_defines_tests(script: bytes) -> bool:
    """Whether it is written for a test runner, so that Python alone would exit with 0 having checked nothing."""
    if not (module := parsed(script)):
        return False
    functions = (node for node in ast.walk(module) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    return any(function.name.startswith("test") for function in functions) and all(map(_only_prepares, module.body))


def _only_prepares(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant) or ast.unparse(statement).startswith("sys.path.")
    return isinstance(statement, _DEFINITIONS)
