"""One sandbox, seen from the host. Its files live in its own memory, so the host has no path to any of them."""

import base64
import json
import os
import shlex
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self

from flywheel.core.errors import FlywheelError
from flywheel.sandbox import bubblewrap
from flywheel.sandbox.inside.layout import PRIVATE
from flywheel.sandbox.inside.prelude import PRELUDE
from flywheel.sandbox.mounts import OWN_FOLDER, HostMounts, host_mounts
from flywheel.sandbox.tasks import WORKSPACE, File
from flywheel.workspace import Workspace

_GRACE_SECONDS = 60
_HERE = Path(__file__).parent
_INIT_PROCESS = File.of((_HERE / "init_process.py").read_bytes())
_INSIDE = {f"inside/{path.name}": File.of(path.read_bytes()) for path in (_HERE / "inside").glob("*.*")}
_PRIVATE_BYTES = 32 * 2**20
# More commands than cores would make a time limit depend on the candidate's concurrency.
_CORES = threading.BoundedSemaphore(os.cpu_count() or 1)
_ETC = {
    "/etc/passwd": f"sandbox:x:{bubblewrap.NOBODY}:{bubblewrap.NOBODY}::/tmp:/bin/bash\n",
    "/etc/group": f"sandbox:x:{bubblewrap.NOBODY}:\n",
    "/etc/hosts": "127.0.0.1 localhost sandbox\n",
}
_ENVIRONMENT = {
    "HOME": "/tmp",
    "USER": "sandbox",
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "TERM": "dumb",
    "PYTHONPATH": WORKSPACE,
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",
    "OMP_NUM_THREADS": "1",
}


class ActionError(Exception):
    """The init process could not do it, as when a file is missing."""


class SandboxLostError(Exception):
    """The init process has stopped answering."""


class Entry(NamedTuple):
    kind: str  # file, executable, link or folder
    data: bytes

    @classmethod
    def of(cls, file: File) -> Self:
        return cls("executable" if file.executable else "file", file.data)


@dataclass(frozen=True)
class Outcome:
    code: int
    output: str
    limit: str | None  # what it was stopped for: time, memory, output or disk
    seconds: float

    @property
    def passed(self) -> bool:
        return self.code == 0 and not self.limit

    def __str__(self) -> str:
        ending = f"stopped at the limit of {self.limit}" if self.limit else f"exit code {self.code}"
        return f"{self.output.rstrip()}\n[{ending}]".lstrip("\n")


class Sandbox:
    """Open it and close it in one thread, since it dies with the thread that opened it."""

    def __init__(
        self, workspace: Workspace, tests: Mapping[str, File] | None = None, case: Mapping[str, Any] | None = None
    ) -> None:
        """`tests` are laid in /workspace so that nothing inside can change, remove or move them.

        With `case`, the sandbox has two sides, and runs one command on the tests' side. See the package `inside`.
        """
        settings, host = workspace.settings.sandbox, host_mounts(workspace)
        self._disk_bytes = settings.disk_megabytes * 2**20
        fixed = {f"{WORKSPACE}/{path}": file for path, file in (tests or {}).items()}
        disks = dict.fromkeys((WORKSPACE, "/tmp", "/dev/shm"), self._disk_bytes)
        # A mount point cannot be renamed, so each folder above a test is one.
        above = {str(folder) for path in fixed for folder in PurePosixPath(path).parents[:-2]}
        disks |= {folder: max(self._disk_bytes // len(above), 4096) for folder in above}
        search_path = ":".join([f"{OWN_FOLDER}/bin", *host.search_path])
        if case:
            disks[PRIVATE] = _PRIVATE_BYTES
            read_only = [f"{folder}/" for folder in host.folders]
            case = {**case, "tests": list(fixed), "python": host.python, "path": search_path, "read_only": read_only}
        setup = {
            "case": case,
            "become": bubblewrap.must_change_user() and bubblewrap.NOBODY,
            "environment": _ENVIRONMENT | {"PATH": search_path},
            "disks": list(disks),
            "disk_bytes": self._disk_bytes,
            "memory_bytes": settings.memory_megabytes * 2**20,
            "output_bytes": settings.output_kilobytes * 2**10,
            "processes": settings.processes,
        }
        self._scratch = tempfile.TemporaryDirectory()
        self._process = bubblewrap.start(
            host, disks, fixed | _own_files(host, bool(case)), Path(self._scratch.name), bool(case)
        )
        try:
            self._exchange(setup, 0)
        except SandboxLostError:
            reason = self.close().strip().rpartition("\n")[2].rstrip(".") or "it gave no reason"
            raise FlywheelError(
                f"The sandbox does not start ({reason}). It needs bubblewrap 0.7 or later, and permission to make user "
                "namespaces, which a container or AppArmor may deny: docs/code.md has the settings. "
                + bubblewrap.NEVER_BARE
            ) from None
        if not case:  # removing a test's file here would take away the mount that hides it from the work
            self._scratch.cleanup()

    def ask(self, action: str, /, **arguments: Any) -> Any:
        """Call a method of the init process."""
        answer = self._exchange([action, arguments], arguments.get("seconds", 0))
        if "error" in answer:
            raise ActionError(answer["error"])
        return answer["value"]

    def run(self, command: str, seconds: float) -> Outcome:
        with _CORES:
            return Outcome(**self.ask("run", command=command, seconds=seconds))

    def snapshot(self) -> dict[str, Entry]:
        self.run(f"chmod -R u+rwX {WORKSPACE}", _GRACE_SECONDS)
        return {path: Entry(kind, base64.b64decode(data)) for path, (kind, data) in self.ask("snapshot").items()}

    def restore(self, entries: Mapping[str, Entry]) -> None:
        self.ask("restore", entries={path: (e.kind, base64.b64encode(e.data).decode()) for path, e in entries.items()})

    def _exchange(self, request: Any, seconds: float) -> Any:
        assert self._process.stdin and self._process.stdout
        deadline = threading.Timer(seconds + _GRACE_SECONDS, self._process.kill)
        deadline.daemon = True
        deadline.start()
        try:
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
            return json.loads(self._process.stdout.readline(2 * self._disk_bytes + 2**24))
        except (OSError, ValueError):
            raise SandboxLostError from None
        finally:
            deadline.cancel()

    def close(self) -> str:
        """The init process exits when its input ends, and takes the sandbox with it. Returns bwrap's stderr."""
        with self._scratch:
            with suppress(subprocess.TimeoutExpired):
                return self._process.communicate(timeout=2)[1].decode(errors="replace")
            self._process.kill()
            return self._process.communicate()[1].decode(errors="replace")


def _script(command: str) -> File:
    return File(content=f'#!/bin/sh\nexec {command} "$@"\n', executable=True)


def _own_files(host: HostMounts, is_divided: bool) -> dict[str, File]:
    """`python` and `pytest` always mean the chosen Python."""
    python = shlex.quote(host.python)
    files = {"bin/python": _script(python), "bin/python3": _script(python), "init_process.py": _INIT_PROCESS}
    files["bin/pytest"] = _script(f"{python} -m pytest")
    if is_divided:
        start = f"import sys; sys.path.insert(0, '{OWN_FOLDER}'); from inside.dispatch import main; main()"
        files["bin/dispatch"] = _script(f'{python} -I -S -c {shlex.quote(start)} "$0"')
        files |= _INSIDE | {"inside/prelude.sh": File(content=PRELUDE), "pytest.ini": File(content="[pytest]\n")}
    own = {f"{OWN_FOLDER}/{name}": file for name, file in files.items()}
    return own | {path: File(content=text) for path, text in _ETC.items()}
