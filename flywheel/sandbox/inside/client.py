"""The tests' end of the channel: what the work is told, and what it may do with the tests' objects."""

import logging
import os
import re
import socket
import sys
import types
import warnings
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from . import layout
from .peer import Peer
from .proxies import METHODS

# A test that patches one of these means it for the work too.
_PATCHABLE = (
    "builtins.input builtins.print builtins.open sys.stdin sys.exit time.time time.sleep time.monotonic os.getenv "
    "os.remove os.listdir os.path.exists os.path.isfile random.random random.randint random.choice random.uniform "
    "subprocess.run subprocess.check_output urllib.request.urlopen requests.get requests.post"
).split()
# These lead from a callback to the tests' frames, or to a mock's record of its calls.
_CLOSED = re.compile(r"_.*|(gi|cr|ag|tb|f|co)_.*|assert.*|mro|call(ed|_count|_args.*)|\w+_calls|\w+_mock|mock_.*")
_OPEN = ("__name__", "__doc__")
_NEVER_GIVEN = (types.ModuleType, types.FrameType, types.CodeType, types.TracebackType)


class WorkLost(BaseException):
    """Not an Exception, so that a test that expects an error does not take it for one."""


def _lookup(target: str) -> Any:
    module, _, name = target.rpartition(".")
    return getattr(sys.modules.get(module), name, None)


def _is_patched(target: str, value: Any) -> bool:
    if target == "sys.stdin":
        return value is not sys.__stdin__ and not type(value).__module__.startswith("_pytest")
    code = getattr(value, "__code__", None) if isinstance(value, types.FunctionType) else None
    return type(value).__module__ == "unittest.mock" or bool(code and layout.is_test(code.co_filename))


def _is_tests_class(kind: type) -> bool:
    return kind.__module__ == "__main__" or layout.is_test(getattr(sys.modules.get(kind.__module__), "__file__", "/"))


def _words_in(value: Any, depth: int = 3) -> list[str]:
    if type(value) in (tuple, list) and depth:
        return [word for item in value[:20] for word in _words_in(item, depth - 1)]
    return [str(value)] if type(value) in (str, type(Path())) else []


class Client(Peer):
    def __init__(self) -> None:
        channel = socket.socket(socket.AF_UNIX)
        channel.connect(layout.WORK_ADDRESS)
        channel.sendall(b"m")
        super().__init__(channel, sign=1)
        self._told: dict[str, Any] = {}
        self._log = os.open(layout.WORK_LOG, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def perform(self, operation: str, arguments: tuple[Any, ...]) -> Any:
        target, name = (*arguments, None)[:2]
        # The work can name any plain value or shared class, and a method of one, such as Path.read_text, runs here.
        if not self.codec.is_own(target):
            raise TypeError("the work may use only what the tests gave it")
        if operation in ("getattr", "setattr", "delattr"):
            is_open = type(name) is str and not _CLOSED.fullmatch(name)
            if not (is_open or (operation == "getattr" and name in _OPEN)):
                raise AttributeError(f"the tests' objects keep {name} to themselves")
            if operation != "getattr" and isinstance(target, (type, types.FunctionType)):
                raise AttributeError("the tests' classes and functions cannot be changed")
        if operation == "method" and name not in METHODS:
            raise TypeError("the work may not ask that of the tests")
        # An object's class comes along with it, and one such as FileIO would open the tests' files.
        if operation in ("getattr", "call") and isinstance(target, type) and not _is_tests_class(target):
            raise AttributeError("the work may use only classes that the tests define")
        # A string's format method reads any attribute of what it is given.
        if operation == "getattr" and name in ("format", "format_map") and isinstance(target, str):
            raise AttributeError(name)
        if isinstance(result := super().perform(operation, arguments), _NEVER_GIVEN):
            raise AttributeError("the tests' modules and frames stay with the tests")
        return result

    def updates(self, message: Any) -> Any:
        found = {target: _lookup(target) for target in _PATCHABLE}
        patches = {target: value for target, value in found.items() if _is_patched(target, value)}
        now: dict[str, Any] = {"folder": str(Path.cwd()), "path": list(sys.path), "argv": list(map(str, sys.argv))}
        now["patches"] = {target: id(value) for target, value in patches.items()}
        now["environment"] = layout.shared_environment()
        updates = {name: value for name, value in now.items() if self._told.get(name) != value}
        self._told = now
        if "patches" in updates:
            updates["patches"] = {target: self.codec.encode(value) for target, value in patches.items()}
        return updates | {"inputs": layout.inputs_among(_words_in(message))}

    def apply_updates(self, updates: Any) -> None:
        for kind, *facts in updates:
            if kind == "log":
                logging.getLogger(facts[0]).log(facts[1], "%s", facts[2])
            elif kind == "warning":
                warnings.warn(str(facts[1]), self.codec.decode(facts[0]), stacklevel=1)
            elif kind in ("stdout", "stderr") and getattr(sys, kind) is not getattr(sys, f"__{kind}__"):
                getattr(sys, kind).write(facts[0])
            else:  # no test is capturing it, and the command may be reading the tests' own output
                os.write(self._log, facts[0].encode(errors="replace"))

    def on_loss(self) -> NoReturn:
        layout.object_to(layout.EXITED)
        raise WorkLost(layout.EXITED) from None


@cache
def client(process: int) -> Client:
    """One for each process, since tests may fork."""
    return Client()
