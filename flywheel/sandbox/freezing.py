"""Reading the files that lie beside a case into the case, and telling which of them are tests."""

import os
import re
import shlex
from collections.abc import Collection, Iterator
from itertools import accumulate
from pathlib import Path, PurePosixPath

from flywheel.errors import FlywheelError
from flywheel.sandbox.tasks import File, inside_workspace

MAX_FILES = 1000
MAX_FILE_BYTES = 2**20
MAX_CASE_BYTES = 8 * 2**20

_CLUTTER = {"__pycache__", "node_modules"}
_TEST_FOLDER = re.compile(r"_*(tests?|specs?|testdata)_*", re.IGNORECASE)
_TEST_NAME = re.compile(r"tests?([_.-].*)?|.+[_.-](tests?|spec)\.\w+|\w+Tests?\.\w+|conftest\.py")
_FILE_NAME = re.compile(r"(?<![\w-])[\w-]+\.(?:py|sh|[cm]?js|ts|json|rb|pl|php|c|cpp|h|go|rs|java)\b|Makefile")
_RECIPES = {"make": "Makefile", "npm": "package.json", "yarn": "package.json", "pnpm": "package.json"}
_INTERPRETER = re.compile(r"python[\d.]*|(ba|da|z)?sh|node|ruby|perl|php")


class Freezer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.files: dict[str, File] = {}
        self._bytes = 0

    def add(self, name: str, place: str) -> list[str]:
        """Freeze a file, or all that a folder holds, and give their paths."""
        try:
            start = "." if PurePosixPath(name) == PurePosixPath() else inside_workspace(name.replace("\\", "/"))
        except ValueError:
            raise FlywheelError(f"{place}: {name!r} leaves the case's folder. Put the file beside the case.") from None
        try:
            return [self._freeze(path, place) for path in self._walk(self.folder / start, place)]
        except OSError as error:
            raise FlywheelError(f"{place}: {error.filename}: {error.strerror}. Put a readable file there.") from None

    def _walk(self, path: Path, place: str) -> Iterator[Path]:
        if not Path(os.path.realpath(path, strict=True)).is_relative_to(self.folder):
            raise FlywheelError(f"{place}: {path} is a link that leaves the case's folder. Put a copy there.")
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink():
            # A folder's dot files may be a .env, a .git or a workspace, so they come only when named.
            for child in sorted(path.iterdir()):
                if not child.name.startswith(".") and child.name not in _CLUTTER:
                    yield from self._walk(child, place)
        else:
            raise FlywheelError(f"{place}: {path} is neither a plain file nor a real folder. Put a copy there.")

    def _freeze(self, path: Path, place: str) -> str:
        name, status = path.relative_to(self.folder).as_posix(), path.stat()
        if name in self.files:
            return name
        self._bytes += status.st_size
        if status.st_size > MAX_FILE_BYTES:
            raise FlywheelError(f"{place}: {path} is over the limit of {MAX_FILE_BYTES:,} bytes. Use a smaller file.")
        if self._bytes > MAX_CASE_BYTES or len(self.files) == MAX_FILES:
            raise FlywheelError(
                f"{place}: over the limit of {MAX_FILES:,} files or {MAX_CASE_BYTES:,} bytes a case. List fewer files."
            )
        self.files[name] = File.of(path.read_bytes(), executable=bool(status.st_mode & 0o100))
        return name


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
            try:
                path = inside_workspace(word.partition("::")[0])
            except ValueError:
                path = ""
            if path:
                is_run = word.startswith("./") and before in ("", "&&", "||", ";", "|")
                yield path, is_run or bool(_INTERPRETER.fullmatch(before.rpartition("/")[2]))
        if word == "-m" or not word.startswith("-"):
            before = word


def is_named(name: str, prompt: str) -> bool:
    return name in prompt and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)", prompt))


def looks_like_test(path: str) -> bool:
    *folders, name = path.split("/")
    return bool(_TEST_NAME.fullmatch(name)) or any(map(_TEST_FOLDER.fullmatch, folders))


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
    named = {name for name in _FILE_NAME.findall(prompt) if not looks_like_test(name)}
    # A prompt that names no other file asks for work on the script itself.
    asked_for = {path for path in scripts if named == {path.rpartition("/")[2]}}
    return tests | (scripts - asked_for)
