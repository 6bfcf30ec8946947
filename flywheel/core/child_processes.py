"""Child processes that never outlive the processes that use them."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

from flywheel.core import watchdog

STOP_SECONDS = 30.0  # between SIGTERM and SIGKILL
HEARTBEAT = "FLYWHEEL_HEARTBEAT"  # the variable with which a parent asks for it, and the line that it then gets
HEARTBEAT_SECONDS = 5.0


def start_child(command: Sequence[object], users_lock: Path, **options: Any) -> subprocess.Popen[bytes]:
    """Run the command under a watchdog until nobody shares `users_lock`, so take that first. Options are Popen's."""
    return subprocess.Popen(
        [sys.executable, "-I", "-S", watchdog.__file__, *map(str, [users_lock, STOP_SECONDS, *command])],
        stdin=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C does not reach it, so children stop in order, and only when unused
        **options,
    )


def wait_for_exit(child: subprocess.Popen[bytes]) -> None:
    """Call it once the users' lock is released."""
    with suppress(subprocess.TimeoutExpired):
        child.wait(STOP_SECONDS + 5)
    with suppress(ProcessLookupError, PermissionError):  # the watchdog itself may have been killed
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def beat() -> None:
    """Tell a parent that watches us that we still work."""
    if os.environ.get(HEARTBEAT):
        print(HEARTBEAT, flush=True)


def is_healthy(url: str, seconds: float = 5) -> bool:
    """Whether a child's server on loopback answers."""
    try:
        # Plain HTTP: loading certificates would take longer than the request.
        return httpx.get(url, trust_env=False, verify=False, timeout=seconds).is_success
    except httpx.TransportError:
        return False
