"""A Prefect server of the workspace's own, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

from flywheel.errors import FlywheelError
from flywheel.progress import say
from flywheel.workspace import Workspace

_STOP_SECONDS = 10


@contextmanager
def local_server(workspace: Workspace) -> Iterator[None]:
    """Run the server, and point this process and its children at it."""
    port = _usable_port(workspace)
    address, folder = f"http://127.0.0.1:{port}", workspace.home / "prefect"
    os.environ.update(
        PREFECT_API_URL=f"{address}/api",
        PREFECT_HOME=str(folder),
        PREFECT_SERVER_UI_STATIC_DIRECTORY=str(folder / "ui"),
        PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED="events,flow_runs",
        PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD="P30D",
        # By default any web page could call the API, and a deployment can run code.
        PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS=address,
    )
    command = [sys.executable, "-P", "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    is_wanted = threading.Event()
    try:
        while not _is_healthy(address):
            if server.poll() is not None:
                raise FlywheelError("The Prefect server stopped while it was starting.")
            time.sleep(0.2)
        is_wanted.set()
        threading.Thread(target=_stop_with, args=(server, is_wanted), daemon=True).start()
        yield
    finally:
        is_wanted.clear()
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(_STOP_SECONDS)
        server.kill()


def _stop_with(server: subprocess.Popen[bytes], is_wanted: threading.Event) -> None:
    """No flow runs without the server, so this process ends too, and `flywheel serve` starts both again."""
    server.wait()
    if is_wanted.is_set():
        say("The Prefect server stopped.")
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_STOP_SECONDS)  # Prefect's runner tries to say goodbye to it, for minutes
        os._exit(1)


def _usable_port(workspace: Workspace) -> int:
    wanted = workspace.settings.schedules.prefect_port
    try:
        with socket.create_server(("127.0.0.1", wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        raise FlywheelError(
            f"Prefect cannot listen on port {wanted}. Set another prefect_port under [schedules] in "
            f"{workspace.settings_path}, or set PREFECT_API_URL to use a server that is running."
        ) from None


def _is_healthy(address: str) -> bool:
    try:
        # Plain HTTP on loopback: loading certificates would take longer than the request.
        return httpx.get(f"{address}/api/health", trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False
