"""The workspace's own Argilla server. It runs for as long as any process is inside `running()`."""

import fcntl
import os
import socket
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from flywheel.access import origins
from flywheel.core.child_processes import STOP_SECONDS, is_healthy, start_child
from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.core.files import write_atomically
from flywheel.core.locks import locked
from flywheel.core.telemetry import TELEMETRY_OFF
from flywheel.workspace import Workspace

from .environment import installed_python

OWNER = "owner"
_START_SECONDS = 180
# This folder goes last on the path, so that its other modules hide none of the server's.
_LAUNCH = "import runpy, sys; sys.path.append(sys.argv.pop(1)); runpy.run_module('server', run_name='__main__')"


class LocalServer:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.folder = workspace.home / "argilla"
        self.database = self.folder / "argilla.db"
        self._address = self.folder / "url"
        self._log = self.folder / "server.log"
        self._users_lock = workspace.home / "locks" / "argilla-users"  # shared by the processes that need the server
        self._alive_lock = workspace.home / "locks" / "argilla-alive"  # held by the server

    @property
    def password(self) -> str:
        return self._secret("password")[:16]

    @property
    def api_key(self) -> str:
        return self._secret("api key")

    def url(self) -> str | None:
        """Where the server listens, or None if it is not running."""
        try:
            with locked(self._alive_lock, shared=True, wait=False):
                return None
        except BlockingIOError:
            return self._address.read_text()

    def public_url(self) -> str | None:
        """Where people open it, or None if it is not running."""
        url = self.url()
        return url and (self._workspace.settings.review.public_url or url)

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with locked(self._users_lock, shared=True):
                with self._workspace.exclusively("argilla-start"):
                    self._start_unless_up()
                yield
        finally:
            self._wait_for_stop_if_unused()

    def purge(self) -> None:
        """Rewrite the database and empty its log, since SQLite leaves deleted text in both."""
        with closing(sqlite3.connect(self.database, timeout=60, isolation_level=None)) as connection:
            try:
                connection.execute("VACUUM")
                is_busy = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            except sqlite3.OperationalError:
                is_busy = True
        if is_busy:
            raise UnavailableError(
                f"{self.database} is busy or its disk is full, so deleted text may remain in it. Run the command again."
            )

    def _start_unless_up(self) -> None:
        has_started, deadline = False, time.monotonic() + _START_SECONDS
        while not ((url := self.url()) and is_healthy(f"{url}/api/v1/version")):
            if url is None and not has_started:
                self._start()
                has_started, deadline = True, time.monotonic() + _START_SECONDS
            elif url is None or time.monotonic() > deadline:
                raise UnavailableError(f"The local Argilla server did not start: see {self._log}.")
            time.sleep(0.05)

    def _start(self) -> None:
        python = installed_python()
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with self._listen() as listener, self._alive_lock.open("a") as alive, self._log.open("w") as log:
            write_atomically(self._address, f"http://127.0.0.1:{listener.getsockname()[1]}".encode())
            fcntl.flock(alive, fcntl.LOCK_EX)
            process = start_child(
                [python, "-I", "-c", _LAUNCH, Path(__file__).parent, listener.fileno()],
                self._users_lock,
                cwd=self.folder,
                env=self._environment(),
                stdout=log,
                stderr=log,
                pass_fds=(listener.fileno(), alive.fileno()),
            )
        threading.Thread(target=process.wait, daemon=True).start()

    def _listen(self) -> socket.socket:
        port = self._workspace.settings.review.port
        try:
            return socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise FlywheelError(
                f"Argilla cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
                f"Set another `port` under [review] in {self._workspace.settings_path}, or 0 for any free one."
            ) from None

    def _environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if name in ("PATH", "HOME", "LD_LIBRARY_PATH")}
        return {
            **inherited,
            **TELEMETRY_OFF,
            "ARGILLA_HOME_PATH": ".",
            "ARGILLA_DATABASE_URL": f"sqlite+aiosqlite:///{self.database.name}?check_same_thread=False",
            "ARGILLA_DATABASE_SQLITE_TIMEOUT": "60",
            "ARGILLA_SEARCH_ENGINE": "sqlite",
            "ARGILLA_CORS_ORIGINS": "[]",
            "ARGILLA_AUTH_SECRET_KEY": self._secret("sessions"),
            "FLYWHEEL_ORIGINS_FILE": origins.__file__,
            "FLYWHEEL_PUBLIC_HOST": urlsplit(self._workspace.settings.review.public_url).hostname or "",
            "FLYWHEEL_OWNER": OWNER,
            "FLYWHEEL_OWNER_PASSWORD": self.password,
            "FLYWHEEL_OWNER_API_KEY": self.api_key,
        }

    def _wait_for_stop_if_unused(self) -> None:
        """The watchdog stops the server once it gets the users' lock, and holds that lock until the server is gone."""
        deadline = time.monotonic() + STOP_SECONDS
        while self.url() and time.monotonic() < deadline:
            try:
                with locked(self._users_lock, wait=False):
                    pass
            except BlockingIOError:
                # If other users hold it, this returns at once. If the watchdog does, this waits for its end.
                with locked(self._users_lock, shared=True):
                    return
            time.sleep(0.05)

    def _secret(self, purpose: str) -> str:
        """Derived from the workspace's key, so that no file in the workspace needs to hold it."""
        return self._workspace.key.derive(f"argilla {purpose}").hex()
