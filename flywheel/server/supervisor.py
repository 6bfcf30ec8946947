"""Keeps each part of `flywheel serve` alive as a process of its own."""

import logging
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from typing import IO, Self

from flywheel.core.child_processes import HEARTBEAT, HEARTBEAT_SECONDS, is_healthy, start_child, wait_for_exit
from flywheel.core.errors import FlywheelError
from flywheel.core.locks import locked, take_lock
from flywheel.core.progress import say
from flywheel.status.parts import PartState, parts_lock, write_part_states
from flywheel.workspace import Workspace

LOG_BYTES = 5 * 2**20
FIRST_PAUSE_SECONDS = 1
LONGEST_PAUSE_SECONDS = 60
HANG_SECONDS = 120  # without a sign of life
_STEADY_SECONDS = 60  # a part that was up this long starts again after the first pause
_START_SECONDS = 900  # the first start installs Argilla
_LINE_BYTES = 2**14
_REASON_CHARACTERS = 400
_ERROR_PREFIX = "flywheel: "


@dataclass(frozen=True)
class Part:
    name: str
    arguments: list[str]  # for Python
    ready_prefix: str  # the start of the line in which it says that it is up, and where
    log_only: bool = False  # its output is not shown in the terminal
    health_path: str = ""  # asked at the first address of its ready line. With none, it must call `beat`.


class Supervisor:
    """Leaving it stops the parts, the last started first."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._running: list[_PartProcess] = []
        self._published: dict[str, PartState] = {}
        parts_lock(workspace).parent.mkdir(exist_ok=True)
        # The parts inherit this lock, so we wait for those of a killed supervisor, which may still hold their ports.
        self._lock = parts_lock(workspace).open("a")
        take_lock(self._lock.fileno(), parts_lock(workspace))
        self._publish({})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for running in reversed(self._running):
            running.stop()
        self._lock.close()

    @property
    def states(self) -> dict[str, PartState]:
        return {
            running.part.name: PartState(running.is_up, running.restarts, running.hangs, running.last_hang)
            for running in self._running
        }

    def start(self, *parts: Part) -> None:
        """Start them together, and print each one's ready line in this order. Parts started earlier are kept alive."""
        started = [_PartProcess(self._workspace, part, self._lock.fileno()) for part in parts]
        self._running += started
        for running in started:
            while not running.ready_line:
                self.poll()
            say(running.ready_line)
        self.poll()

    def poll(self) -> None:
        """Wait a moment, then restart what is due. Raises if a part stopped without ever having been up."""
        time.sleep(0.1)
        for running in self._running:
            running.poll()
        if (states := self.states) != self._published:
            self._publish(states)

    def _publish(self, states: dict[str, PartState]) -> None:
        with suppress(OSError):  # a full disk is no reason to stop
            write_part_states(self._workspace, states)
            self._published = states


class _PartProcess:
    _process: subprocess.Popen[bytes]
    _up_since: float | None
    _due: float | None  # when to start it again

    def __init__(self, workspace: Workspace, part: Part, lock_descriptor: int) -> None:
        self.part, self._workspace, self._lock_descriptor = part, workspace, lock_descriptor
        self._cleanup = ExitStack()
        self.ready_line = ""
        self.restarts = self.hangs = 0
        self.last_hang: datetime | None = None
        self._polled = time.monotonic()
        self._log = workspace.home / "logs" / f"{part.name}.log"
        self._pause = 0.0
        self._start()

    @property
    def is_up(self) -> bool:
        return self._up_since is not None and self._due is None

    def poll(self) -> None:
        now = time.monotonic()
        # A long pause between polls is ours, as when another part was being stopped, or the machine slept.
        self._silence += min(now - self._polled, 1) if self.is_up else 0
        self._polled = now
        if self._due is not None:
            if now >= self._due:
                self.restarts += 1
                self._start()
        elif self._process.poll() is not None or self._overdue(now):
            problem = None if self._process.returncode is not None else self._overdue(now)
            if problem and self.is_up:
                self.hangs, self.last_hang = self.hangs + 1, datetime.now(UTC)
                with suppress(ProcessLookupError, PermissionError):  # it would not hear a request to stop
                    os.killpg(self._process.pid, signal.SIGKILL)
            self.stop()
            cause = f"{problem or self._last_line} (see {self._log})"
            if not self.ready_line:
                raise FlywheelError(f"the {self.part.name} did not start: {cause}")
            was_steady = self._up_since is not None and now > self._up_since + _STEADY_SECONDS
            self._pause = min(max(0 if was_steady else 2 * self._pause, FIRST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS)
            self._due = now + self._pause
            say(f"The {self.part.name} stopped, and starts again in {self._pause:g} s: {cause}")

    def _overdue(self, now: float) -> str | None:
        if self.is_up:
            return f"it hung, with no sign of life for {HANG_SECONDS:g} s" if self._silence > HANG_SECONDS else None
        return f"it took over {_START_SECONDS} s" if now > self._started + _START_SECONDS else None

    def stop(self) -> None:
        """Release the users' lock, which tells the watchdog to end the part, and wait for that."""
        self._cleanup.close()

    def _start(self) -> None:
        self._started, self._last_line = time.monotonic(), "it gave no reason."
        self._up_since = self._due = None
        self._silence = 0.0
        users_lock = self._workspace.home / "locks" / f"part-{self.part.name}"
        with ExitStack() as using:
            using.enter_context(locked(users_lock, shared=True))
            self._process = start_child(
                [sys.executable, "-P", *self.part.arguments],
                users_lock,
                env=os.environ | {"FLYWHEEL_HOME": str(self._workspace.home), "PYTHONUNBUFFERED": "1", HEARTBEAT: "1"},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[self._lock_descriptor],
            )
            reader = threading.Thread(target=self._read, args=(self._process.stdout,), daemon=True)
            reader.start()
            self._cleanup.callback(reader.join, 5)
            self._cleanup.callback(wait_for_exit, self._process)
            self._cleanup.push(using.pop_all())

    def _probe(self, ready_line: str, process: subprocess.Popen[bytes]) -> None:
        origin = re.findall(r"http://[^/?\s]+", ready_line)[0]
        url = origin.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:") + self.part.health_path
        while process.returncode is None:
            if is_healthy(url, HANG_SECONDS / 2):
                self._silence = 0.0
            time.sleep(min(HEARTBEAT_SECONDS, HANG_SECONDS / 4))

    def _read(self, output: IO[bytes]) -> None:
        self._log.parent.mkdir(exist_ok=True)
        log = RotatingFileHandler(self._log, maxBytes=LOG_BYTES, backupCount=1, encoding="utf-8", delay=True)
        log.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        with output, closing(log):
            while raw := output.readline(_LINE_BYTES):
                line = raw.decode(errors="replace").rstrip()
                if self._up_since is None and line.startswith(self.part.ready_prefix):
                    # Not logged, since it may hold a password.
                    self._up_since, self.ready_line = time.monotonic(), line
                    if self.part.health_path:
                        threading.Thread(target=self._probe, args=(line, self._process), daemon=True).start()
                    if self.restarts:
                        say(line)
                elif line.endswith(HEARTBEAT):
                    self._silence = 0.0
                elif line:
                    log.handle(logging.makeLogRecord({"msg": line}))
                    self._last_line = line.removeprefix(_ERROR_PREFIX)[:_REASON_CHARACTERS]
                    if not (self.part.log_only or line.startswith(_ERROR_PREFIX)):
                        say(line)
