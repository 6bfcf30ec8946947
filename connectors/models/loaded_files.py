"""The files that a Python candidate is made of: its modules, and what it reads from its project, such as a prompt."""

import os
import re
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from flywheel.regression.fingerprints import file_digest

_FLYWHEELS_OWN = ("flywheel", __name__.partition(".")[0], "flows", "__main__")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_watcher: ContextVar["LoadedFiles | None"] = ContextVar("watcher", default=None)
# A process imports a module once, so a later run in it still uses the module as it was then.
_imported: dict[str, tuple[object, str | None]] = {}  # by path: the import's spec, and the file's digest
_read_on_import: dict[str, dict[str, str | None]] = defaultdict(dict)  # by package, for the same reason


class LoadedFiles:
    def __init__(self, function: str) -> None:
        self._package = re.split("[.:]", function)[0]
        self._project = Path.cwd()
        self._read = _read_on_import[self._package]
        self._written: set[str] = set()
        _install_hook()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Note what this thread opens."""
        token = _watcher.set(self)
        try:
            yield
        finally:
            _watcher.reset(token)

    def end_import(self) -> None:
        self._read = dict(self._read)

    def note(self, path: Path, flags: int) -> None:
        if not path.is_relative_to(self._project) or _is_library(str(path)) or "__pycache__" in path.parts:
            return
        if path.suffix == ".py":  # `digests` finds modules, also those that were not read from their source
            return
        if flags & (os.O_WRONLY | os.O_RDWR):  # its own log or cache
            self._written.add(str(path))
        elif str(path) not in self._read and not path.is_dir():
            self._read[str(path)] = file_digest(path)

    def digests(self) -> dict[str, str | None]:
        found = {path: digest for path, digest in self._read.copy().items() if path not in self._written}
        for name, module in sys.modules.copy().items():
            fields = getattr(module, "__dict__", {})
            if isinstance(path := fields.get("__file__"), str) and self._is_own(name.partition(".")[0], path):
                path, spec = str(Path(path).absolute()), fields.get("__spec__")
                if path not in _imported or _imported[path][0] is not spec:
                    _imported[path] = spec, file_digest(Path(path))
                found[path] = _imported[path][1]
        return found

    def _is_own(self, package: str, path: str) -> bool:
        if package == self._package:
            return True
        # A module whose file is gone, such as a temporary one, would make every later run of this process stale.
        return not (package in _FLYWHEELS_OWN or _is_library(path)) and Path(path).exists()


def _is_library(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) or "site-packages" in path or "dist-packages" in path


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and (watcher := _watcher.get()) and not isinstance(arguments[0], int):
        token = _watcher.set(None)  # taking a digest opens the file too
        try:
            watcher.note(Path(os.fsdecode(arguments[0])).absolute(), arguments[2])
        finally:
            _watcher.reset(token)
