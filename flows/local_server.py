"""A Prefect server of the workspace's own, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from flywheel.access.listening import listen
from flywheel.access.logins import prefect_login, sign_in_link
from flywheel.core.child_processes import is_healthy, start_child, wait_for_exit
from flywheel.core.errors import FlywheelError
from flywheel.core.locks import locked
from flywheel.core.progress import say
from flywheel.workspace import Workspace

from .settings_isolation import isolate_prefect

_STOP_SECONDS = 10
_INHERITED = ("PREFECT_", "PYTHON", "PATH", "HOME", "LD_LIBRARY_PATH", "TMPDIR", "DO_NOT_TRACK")


def local_listener(workspace: Workspace) -> socket.socket:
    """Take the server's port, and point this process and its children at it. Call it before Prefect is imported."""
    isolate_prefect(workspace.home / "prefect")
    port = workspace.settings.schedules.prefect_port
    with locked(_users_lock(workspace), shared=True):  # waits for the server of a killed scheduler to free the port
        try:
            listener = listen("127.0.0.1", port, "schedules")
        except FlywheelError:
            raise FlywheelError(
                f"Prefect cannot listen on port {port}. Set another prefect_port under [schedules] in "
                f"{workspace.settings_path}, or set PREFECT_API_URL to use a server that is running."
            ) from None
    os.environ.update(PREFECT_API_URL=f"{_address(listener)}/api", PREFECT_API_AUTH_STRING=prefect_login(workspace.key))
    return listener


@contextmanager
def local_server(workspace: Workspace, listener: socket.socket) -> Iterator[str]:
    """Run the server. Gives the link that signs a browser in."""
    address, login, is_wanted = _address(listener), prefect_login(workspace.key), threading.Event()
    with ExitStack() as cleanup, locked(_users_lock(workspace), shared=True):
        # The server inherits the socket, so nobody else can take the port first and be sent the login.
        with listener:
            server = start_child(
                [sys.executable, "-P", "-m", f"{__package__}.prefect_server", listener.fileno()],
                _users_lock(workspace),
                env=_environment(address, login, workspace.home / "prefect"),
                pass_fds=[listener.fileno()],
            )
        cleanup.callback(wait_for_exit, server)
        while not is_healthy(f"{address}/api/health"):
            if server.poll() is not None:
                raise FlywheelError("The Prefect server stopped while it was starting.")
            time.sleep(0.2)
        is_wanted.set()
        threading.Thread(target=_stop_with, args=(server, is_wanted), daemon=True).start()
        try:
            yield sign_in_link(address, login)
        finally:
            is_wanted.clear()


def _address(listener: socket.socket) -> str:
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def _users_lock(workspace: Workspace) -> Path:
    return workspace.home / "locks" / "prefect-users"


def _environment(address: str, login: str, folder: Path) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)} | {
        "PREFECT_SERVER_API_AUTH_STRING": login,
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": address,
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
        "PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD": "P30D",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
    }


def _stop_with(server: subprocess.Popen[bytes], is_wanted: threading.Event) -> None:
    """No flow runs without the server, so this process ends too, and `flywheel serve` starts both again."""
    server.wait()
    if is_wanted.is_set():
        say("The Prefect server stopped.")
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_STOP_SECONDS)  # Prefect's runner would retry its last calls to it for minutes
        os._exit(1)
