"""Keeps the process that runs the Prefect flows alive. The core knows it only as a command."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from flywheel.errors import FlywheelError
from flywheel.progress import say
from flywheel.workspace import Workspace

_START_SECONDS = 300
_STOP_SECONDS = 45
_RESTART_PAUSE_SECONDS = 30


class Scheduler:
    def __init__(self, workspace: Workspace) -> None:
        self._home = workspace.home
        self._ready = workspace.home / "prefect" / "url"
        self._log = workspace.home / "prefect" / "scheduler.log"
        self._log.parent.mkdir(exist_ok=True)
        self._log.write_text("")
        self._start()

    def wait_until_ready(self) -> str:
        """The address of Prefect's UI, once the flows are registered."""
        while not self._ready.exists():
            if self._process.poll() is not None or time.monotonic() > self._started + _START_SECONDS:
                last_line = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise FlywheelError(f"the schedules did not start: {last_line} (see {self._log})")
            time.sleep(0.2)
        return self._ready.read_text()

    def restart_if_stopped(self) -> None:
        if self._process.poll() is not None and time.monotonic() > self._started + _RESTART_PAUSE_SECONDS:
            say(f"The scheduler stopped (see {self._log}). Starting it again.")
            self.close()
            self._start()

    def close(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=_STOP_SECONDS)  # closing its input tells it to stop
        # Stages can be killed at any point and lose nothing.
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._ready.unlink(missing_ok=True)

    def _start(self) -> None:
        self._ready.unlink(missing_ok=True)
        self._started = time.monotonic()
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "flywheel.flows", self._ready],
                env=os.environ | {"FLYWHEEL_HOME": str(self._home)},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C goes to us alone, so that the parts stop in order
            )
