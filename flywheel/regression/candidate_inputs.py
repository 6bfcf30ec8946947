"""What a Python candidate depends on: its modules, and the files and environment variables that it reads.

An audit hook sees the files, and a subclass of `os.environ` the variables. The call stack tells whose read it is.
"""

import hashlib
import os
import re
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from traceback import walk_stack
from types import CodeType
from typing import Any

from flywheel.core.text import name_words
from flywheel.regression.cases import digest

ALL_VARIABLES = "*"  # stands for a read of the whole environment, as settings libraries make

_MAX_HASHED_BYTES = 16 * 2**20
_STANDARD_LIBRARY = sysconfig.get_path("stdlib"), "<"
_SYSTEM_FOLDERS = "/proc/", "/sys/", "/dev/", "/usr/lib/", "/usr/share/", "/etc/ssl/"
# Secrets are never stored, even as digests. The others describe the machine or the shell, and shape no reply.
_IGNORED_VARIABLES = re.compile(
    r".*(API_?KEY|ACCESS_KEY|SECRET|PASSWORD|CREDENTIAL).*|(.*_)?(TOKEN|PROXY)|(PYTEST|PYTHON|XDG_|LC_).*|"
    r"_|(OLD)?PWD|PATH|HOME|USER|HOSTNAME|SHELL|SHLVL|LANG|TMPDIR|(COLOR)?TERM|COLUMNS|LINES|CI",
    re.IGNORECASE,
)


class Inputs:
    """Kept for the whole process, since a later run may use what an earlier one imported or cached."""

    def __init__(self) -> None:
        self.packages: set[str] = set()
        self.variables: set[str] = set()
        self.scanners: set[CodeType] = set()  # the functions that go through the whole environment
        self.read_in_run: set[str] = set()
        self._read: dict[str, str | None] = {}
        self._written: set[str] = set()

    def note_file(self, path: Path, is_written: bool = False) -> None:
        if path.parent.name == "__pycache__":
            with suppress(ValueError):
                self.note_file(Path(source_from_cache(str(path))))
        elif is_written:  # its own log or cache
            self._written.add(str(path))
        elif str(path) not in self.read_in_run and not is_library(str(path)) and not path.is_dir():
            self.read_in_run.add(str(path))
            self._read[str(path)] = file_digest(path)

    def files(self) -> dict[str, str | None]:
        """Each file by its absolute path, with its digest when it was loaded."""
        found = {path: old for path, old in self._read.copy().items() if path not in self._written}
        for name, module in sys.modules.copy().items():
            fields = getattr(module, "__dict__", {})
            if isinstance(path := fields.get("__file__"), str) and self._is_own(name.partition(".")[0], path):
                path, spec = str(Path(path).absolute()), fields.get("__spec__")
                if path not in _imported or _imported[path][0] is not spec:
                    _imported[path] = spec, file_digest(Path(path))
                found[path] = _imported[path][1]
        return found

    def _is_own(self, package: str, path: str) -> bool:
        if package in self.packages:
            return True
        # A module whose file is gone, such as a temporary one, would make every later run of this process stale.
        return not (package in ("flywheel", "__main__") or is_library(path)) and Path(path).exists()


_by_project: dict[Path, Inputs] = defaultdict(Inputs)
_watched: list[Inputs] = []
_imported: dict[str, tuple[object, str | None]] = {}  # by path: the import's spec, and the file's digest
_overwritten: dict[str, tuple[str | None, str]] = {}  # a variable before a candidate set it, as from .env, and after


@contextmanager
def watching(function: str) -> Iterator[Inputs]:
    """Record what the candidate `module:function` reads, in any thread."""
    _install_hooks()
    inputs = _by_project[Path.cwd()]
    inputs.packages.add(re.split("[.:]", function)[0])
    inputs.read_in_run.clear()
    _watched.append(inputs)
    try:
        yield inputs
    finally:
        _watched.remove(inputs)


def file_digest(path: Path) -> str | None:
    """None if it cannot be read. A large file, such as a model's weights, is known by its size and time."""
    try:
        status = path.stat()
        if status.st_size > _MAX_HASHED_BYTES or not path.is_file():
            return f"{status.st_size}-{status.st_mtime_ns}"
        return hashlib.sha256(path.read_bytes()).hexdigest()[:20]
    except OSError:
        return None


def variable_digests(names: Iterable[str], files: Iterable[Path]) -> dict[str, str]:
    """Of a whole environment, only the variables count whose names are made of words in the candidate's files."""
    environment: dict[str, str | None] = dict(os.environ)
    environment |= {name: old for name, (old, new) in _overwritten.items() if environment.get(name) == new}
    values = {name: value for name, value in environment.items() if value is not None}
    found = {name: digest(values.get(name)) for name in names if not _IGNORED_VARIABLES.fullmatch(name)}
    if ALL_VARIABLES in found:
        small = (path for path in files if path.is_file() and path.stat().st_size <= _MAX_HASHED_BYTES)
        words = {word for path in small for word in name_words(path.read_text(errors="replace"))}
        named = [name for name in values if words.issuperset(name_words(name))]
        found |= {name: digest(values[name]) for name in named if not _IGNORED_VARIABLES.fullmatch(name)}
    return found


def is_library(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY + _SYSTEM_FOLDERS) or "site-packages" in path or "dist-packages" in path


def _reader(if_unknown: bool = False) -> tuple[Inputs, CodeType | None] | None:
    """If a candidate's code triggered the hook: its inputs, and the innermost non-stdlib function on the stack."""
    for inputs in _watched[-1:]:
        innermost = None
        for frame, _ in walk_stack(sys._getframe(2)):
            package, path = str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code.co_filename
            if package == "flywheel":
                return None
            if innermost is None and package not in sys.stdlib_module_names:
                innermost = frame.f_code
            if package in inputs.packages or not is_library(path):
                return inputs, innermost
        if if_unknown:
            return inputs, innermost
    return None


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _watched and not isinstance(arguments[0], int):
        path = Path(os.fsdecode(arguments[0])).absolute()
        # A pool's thread may run only library code, as for `pool.submit(path.read_text)`.
        if reader := _reader(if_unknown=path.is_relative_to(Path.cwd())):
            reader[0].note_file(path, bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
    elif event == "subprocess.Popen" and (reader := _reader()):
        reader[0].variables.add(ALL_VARIABLES)
        for word in arguments[1]:
            with suppress(OSError):  # too long for a path
                if (path := Path(arguments[2] or "", os.fsdecode(word)).absolute()).is_file():
                    reader[0].note_file(path)


class _WatchedEnvironment(os._Environ):  # type: ignore[type-arg]
    def __getitem__(self, name: str) -> Any:
        if (reader := _reader()) and reader[1] not in reader[0].scanners:
            reader[0].variables.add(os.fsdecode(name))
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        if (reader := _reader()) and reader[1]:
            reader[0].variables.add(ALL_VARIABLES)
            reader[0].scanners.add(reader[1])
        return super().__iter__()

    def __setitem__(self, name: str, value: str) -> None:
        if _reader():
            _overwritten[name] = _overwritten.get(name, (self.get(name),))[0], value
        super().__setitem__(name, value)


@cache
def _install_hooks() -> None:
    sys.addaudithook(_on_event)
    os.environ.__class__ = _WatchedEnvironment
