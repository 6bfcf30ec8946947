"""Keeps each part of `flywheel serve` alive as a process of its own."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import IO, Self

from pydantic import TypeAdapter

from flywheel.core.errors import FlywheelError
from flywheel.core.files import write_atomically
from flywheel.core.locks import locked
from flywheel.core.progress import say
from flywheel.workspace import Workspace

LOG_BYTES = 5 * 2**20
FIRST_PAUSE_SECONDS = 1
LONGEST_PAUSE_SECONDS = 60
_STEADY_SECONDS = 60  # a part that was up this long starts again after the first pause
_START_SECONDS = 900  # the first start installs Argilla
STOP_SECONDS = 30
_LINE_BYTES = 2**14
_REASON_CHARACTERS = 400
_ERROR_PREFIX = "flywheel: "


@dataclass(frozen=True)
class Part:
    name: str
    arguments: list[str]  # for Python
    greeting: str  # how the line starts with which it says that it is up, and where
    is_chatty: bool = False  # its output goes only to its log


@dataclass(frozen=True)
class PartState:
    is_up: bool
    restarts: int


_STATES = TypeAdapter(dict[str, PartState])


def part_states(workspace: Workspace) -> dict[str, PartState]:
    """For any process to ask. Empty unless the workspace is being served."""
    with suppress(BlockingIOError), locked(_keepers_lock(workspace), wait=False):
        return {}
    try:
        return _STATES.validate_json(_states_path(workspace).read_bytes())
    except FileNotFoundError:
        return {}


class Supervisor:
    """Leaving it stops the parts, the last started first."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._running: list[_Running] = []
        self._published: dict[str, PartState] = {}
        with locked(_keepers_lock(workspace)):  # the parts of a killed supervisor may still hold their ports
            _states_path(workspace).unlink(missing_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for running in reversed(self._running):
            running.stop()

    @property
    def states(self) -> dict[str, PartState]:
        return {running.part.name: PartState(running.is_up, running.restarts) for running in self._running}

    def start(self, *parts: Part) -> None:
        """Start them together, and print each one's greeting in this order. Parts started earlier are kept alive."""
        started = [_Running(self._workspace, part) for part in parts]
        self._running += started
        for running in started:
            while not running.greeting:
                self.tend()
            say(running.greeting)
        self.tend()

    def tend(self) -> None:
        """Wait a moment, then restart what is due. Raises if a part stopped without ever having been up."""
        time.sleep(0.1)
        for running in self._running:
            running.tend()
        if (states := self.states) != self._published:
            with suppress(OSError):  # a full disk is no reason to stop
                write_atomically(_states_path(self._workspace), _STATES.dump_json(states))
                self._published = states


class _Running:
    _keeper: subprocess.Popen[bytes]
    _up_since: float | None
    _due: float | None  # when to start it again

    def __init__(self, workspace: Workspace, part: Part) -> None:
        self.part, self._workspace = part, workspace
        self.greeting = ""
        self.restarts = 0
        self._log = workspace.home / "logs" / f"{part.name}.log"
        self._pause = 0.0
        self._start()

    @property
    def is_up(self) -> bool:
        return self._up_since is not None and self._due is None

    def tend(self) -> None:
        now = time.monotonic()
        if self._due is not None:
            if now >= self._due:
                self.restarts += 1
                self._start()
        elif self._keeper.poll() is not None or (not self.is_up and now > self._started + _START_SECONDS):
            is_late = self._keeper.returncode is None
            self.stop()
            cause = f"{f'it took over {_START_SECONDS} s' if is_late else self._last_words} (see {self._log})"
            if not self.greeting:
                raise FlywheelError(f"the {self.part.name} did not start: {cause}")
            was_steady = self._up_since is not None and now > self._up_since + _STEADY_SECONDS
            self._pause = min(max(0 if was_steady else 2 * self._pause, FIRST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS)
            self._due = now + self._pause
            say(f"The {self.part.name} stopped, and starts again in {self._pause:g} s: {cause}")

    def stop(self) -> None:
        assert self._keeper.stdin
        if not self._keeper.stdin.closed:
            self._keeper.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                self._keeper.wait(STOP_SECONDS + 5)
            with suppress(ProcessLookupError, PermissionError):  # it is the keeper that may have been killed
                os.killpg(self._keeper.pid, signal.SIGKILL)
            self._keeper.wait()
            self._reader.join(5)

    def _start(self) -> None:
        self._started, self._last_words = time.monotonic(), "it gave no reason."
        self._up_since = self._due = None
        keeper = [Path(__file__).with_name("keeper.py"), _keepers_lock(self._workspace), STOP_SECONDS]
        self._keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", *map(str, keeper), sys.executable, "-P", *self.part.arguments],
            env=os.environ | {"FLYWHEEL_HOME": str(self._workspace.home), "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C goes to us alone, so that the parts stop in order
        )
        self._reader = threading.Thread(target=self._read, args=(self._keeper.stdout,), daemon=True)
        self._reader.start()

    def _read(self, output: IO[bytes]) -> None:
        self._log.parent.mkdir(exist_ok=True)
        log = RotatingFileHandler(self._log, maxBytes=LOG_BYTES, backupCount=1, encoding="utf-8", delay=True)
        log.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        with output, closing(log):
            while raw := output.readline(_LINE_BYTES):
                line = raw.decode(errors="replace").rstrip()
                if self._up_since is None and line.startswith(self.part.greeting):
                    # Not logged, since it may hold a password.
                    self._up_since, self.greeting = time.monotonic(), line
                    if self.restarts:
                        say(line)
                elif line:
                    log.handle(logging.makeLogRecord({"msg": line}))
                    self._last_words = line.removeprefix(_ERROR_PREFIX)[:_REASON_CHARACTERS]
                    if not (self.part.is_chatty or line.startswith(_ERROR_PREFIX)):
                        say(line)


def _keepers_lock(workspace: Workspace) -> Path:
    return workspace.home / "locks" / "parts"


def _states_path(workspace: Workspace) -> Path:
    return workspace.home / "logs" / "parts.json"
