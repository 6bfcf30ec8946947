"""Process 1 of the work's side. It runs the candidate's programs and modules as the tests ask. Nothing trusts it."""

import importlib
import io
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from .peer import Peer
from .work_operations import WORK_OPERATIONS


def serve(descriptor: int) -> None:
    listener = socket.socket(fileno=descriptor)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        channel = listener.accept()[0]
        if not os.fork():
            try:
                listener.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                kind, streams, _, _ = socket.recv_fds(channel, 1, 3)
                _run_program(channel, streams) if kind == b"p" else _Work(channel).serve()
            finally:
                os._exit(0)
        channel.close()


def _fill(inputs: dict[str, str]) -> None:
    for path, data in inputs.items():
        Path(path).write_bytes(data.encode("latin-1"))


def _run_program(channel: socket.socket, streams: list[int]) -> None:
    request = json.loads(channel.makefile("rb").readline())
    _fill(request["inputs"])
    program = subprocess.Popen(
        ["/bin/bash", "-c", 'exec "$@"', "bash", *request["words"]],
        stdin=streams[0],
        stdout=streams[1],
        stderr=streams[2],
        cwd=request["folder"],
        env=request["environment"],
    )

    def pass_signals() -> None:
        with suppress(OSError):
            while number := channel.recv(1):
                program.send_signal(number[0])
        program.kill()

    threading.Thread(target=pass_signals, daemon=True).start()
    code = program.wait()
    channel.sendall(bytes([code if code >= 0 else 128 - code]))


class _Stream(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, name: str, events: list[Any]) -> None:
        self._name, self._events = name, events

    def write(self, text: str) -> int:
        self._events.append([self._name, str.__str__(text)])
        return len(text)


class _Records(logging.Handler):
    def __init__(self, events: list[Any]) -> None:
        super().__init__()
        self._events = events

    def emit(self, record: logging.LogRecord) -> None:
        self._events.append(["log", record.name, record.levelno, record.getMessage()])


class _Work(Peer):
    def __init__(self, channel: socket.socket) -> None:
        super().__init__(channel, sign=-1)
        self._events: list[Any] = []
        self._unpatched: dict[str, Any] = {}
        sys.stdout, sys.stderr = _Stream("stdout", self._events), _Stream("stderr", self._events)
        logging.basicConfig(level=logging.DEBUG, handlers=[_Records(self._events)])
        warnings.simplefilter("always")
        warnings.showwarning = self._warn

    def _warn(self, message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
        self._events.append(["warning", category, str(message)])

    def updates(self, message: Any) -> Any:
        events, self._events[:] = list(self._events), []
        # Encoded only here, since the other side must meet the classes in the same order.
        return [[kind, self.codec.encode(first), *rest] for kind, first, *rest in events]

    def apply_updates(self, updates: Any) -> None:
        _fill(updates.get("inputs", {}))
        if "folder" in updates:
            os.chdir(updates["folder"])
        if "environment" in updates:
            os.environ.clear()
            os.environ.update(updates["environment"])
        sys.path, sys.argv = updates.get("path", sys.path), updates.get("argv", sys.argv)
        if "patches" in updates:
            patches = {name: self.codec.decode(value) for name, value in updates["patches"].items()}
            for target, value in (self._unpatched | patches).items():
                module, _, name = target.rpartition(".")
                self._unpatched.setdefault(target, getattr(importlib.import_module(module), name))
                setattr(sys.modules[module], name, value)

    def perform(self, operation: str, arguments: tuple[Any, ...]) -> Any:
        if operation in WORK_OPERATIONS:
            return WORK_OPERATIONS[operation](*arguments)
        return super().perform(operation, arguments)
