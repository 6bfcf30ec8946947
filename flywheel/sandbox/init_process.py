"""Process 1 of a sandbox. It alone touches what the candidate made, and tells the host about it in lines of JSON.

It runs on the sandbox's Python, so it needs only the standard library. Nothing inside can signal or trace it.
"""

from __future__ import annotations

import base64
import ctypes
import json
import os
import resource
import select
import signal
import stat
import subprocess
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

MAX_FILES = 20_000
MAX_OUTPUT_BYTES = 16 * 2**20
_POLL_SECONDS = 0.02
_SET_PARENT_DEATH_SIGNAL, _SET_DUMPABLE = 1, 4
_MEMORY_FIELDS = (b"RssAnon:", b"RssShmem:", b"VmSwap:", b"VmPTE:")


class InitProcess:
    def __init__(self, setup: dict[str, Any]) -> None:
        self._setup = setup

    def run(self, command: str, seconds: float) -> dict[str, Any]:
        start, files_allowed = time.monotonic(), max(MAX_FILES, self._files())
        shell = subprocess.Popen(
            ["bash", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=self._setup["environment"],
            preexec_fn=self.limit,
        )
        assert shell.stdout
        output, limit, next_look, pipes = bytearray(), None, start + _POLL_SECONDS, [shell.stdout]
        with shell.stdout:
            while not limit and shell.poll() is None:
                if select.select(pipes, [], [], _POLL_SECONDS if pipes else _POLL_SECONDS / 10)[0]:
                    output += (chunk := os.read(shell.stdout.fileno(), 2**16))
                    pipes = pipes if chunk else []
                if len(output) > MAX_OUTPUT_BYTES:
                    limit = "output"
                elif (now := time.monotonic()) > start + seconds:
                    limit = "time"
                elif now > next_look:
                    next_look, limit = now + _POLL_SECONDS, self._exceeded(files_allowed)
            _end_all(shell)
            os.set_blocking(shell.stdout.fileno(), False)
            output += shell.stdout.read() or b""
        return {
            "code": shell.returncode,
            "output": self._cut(output),
            "limit": limit,
            "seconds": time.monotonic() - start,
        }

    def limit(self) -> None:
        for kind, most in (
            (resource.RLIMIT_NPROC, self._setup["processes"] + 1),  # the init process is one
            (resource.RLIMIT_DATA, self._setup["memory_bytes"]),
            (resource.RLIMIT_FSIZE, self._setup["disk_bytes"]),
            (resource.RLIMIT_NOFILE, 1024),
            (resource.RLIMIT_CORE, 0),
        ):
            hard = resource.getrlimit(kind)[1]
            resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard),) * 2)

    def _exceeded(self, files_allowed: int) -> str | None:
        used = sum(_memory_of(name) for name in map(str, Path("/proc").glob("[0-9]*")) if name != "/proc/1")
        return "memory" if used > self._setup["memory_bytes"] else "disk" if self._files() > files_allowed else None

    def _files(self) -> int:
        return sum(disk.f_files - disk.f_ffree for disk in map(os.statvfs, self._setup["disks"]))

    def _cut(self, data: bytes | bytearray) -> str:
        half = self._setup["output_bytes"] // 2
        if len(data) > 2 * half:
            data = data[:half] + f"\n[{len(data) - 2 * half:,} bytes left out]\n".encode() + data[-half:]
        return data.decode(errors="replace")

    def _bytes(self, path: str) -> bytes:
        if not stat.S_ISREG(Path(path).stat().st_mode):
            raise ValueError("not a plain file")
        with Path(path).open("rb") as file:
            return file.read(self._setup["disk_bytes"])

    def read_file(self, path: str) -> str:
        return self._cut(self._bytes(path))

    def write_file(self, path: str, content: str) -> str:
        if Path(path).exists() and not Path(path).is_file():
            raise ValueError("not a plain file")
        data = content.encode(errors="surrogateescape")
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        return f"Wrote {Path(path).write_bytes(data)} bytes."

    def edit_file(self, path: str, old_text: str, new_text: str) -> str:
        text = self._bytes(path).decode(errors="surrogateescape")
        if text.count(old_text) != 1:
            raise ValueError(f"old_text occurs {text.count(old_text)} times, and must occur once")
        return self.write_file(path, text.replace(old_text, new_text))

    def list_files(self, path: str) -> str:
        names = [f"{entry}{'/' * entry.is_dir()}" for entry in _walk(Path(path), MAX_FILES)]
        return self._cut("\n".join(sorted(names)).encode(errors="replace")) or "(empty)"

    def check(self, kind: str, path: str, text: str) -> str | None:
        """What was found instead, if the check fails."""
        if kind == "file_absent":
            try:
                Path(path).lstat()
            except (FileNotFoundError, NotADirectoryError):  # a folder that cannot be read proves nothing
                return None
            return "it is there"
        if kind == "file_exists":
            return None if Path(path).exists() else "no such file"
        data, wanted = self._bytes(path), text.encode(errors="replace")
        holds = wanted in data if kind == "file_contains" else data.rstrip(b"\r\n") == wanted.rstrip(b"\r\n")
        return None if holds else self._cut(data)

    def snapshot(self) -> dict[str, tuple[str, str]]:
        """Each path's type and its data in base64. Links are not followed, and pipes and sockets are left out."""
        entries, room = {}, self._setup["disk_bytes"]
        for number, path in enumerate(_walk(Path(), MAX_FILES + 1)):
            mode = path.lstat().st_mode
            if stat.S_ISREG(mode):
                kind, data = "executable" if mode & 0o100 else "file", self._bytes(str(path))
            elif stat.S_ISLNK(mode):
                kind, data = "link", os.fsencode(path.readlink())
            elif stat.S_ISDIR(mode):
                kind, data = "folder", b""
            else:
                continue
            if (room := room - len(data) - len(str(path))) < 0 or number == MAX_FILES:  # sparse files take no disk
                raise ValueError("the files are over the limit of disk")
            entries[str(path)] = kind, base64.b64encode(data).decode()
        return entries

    def restore(self, entries: dict[str, tuple[str, str]]) -> None:
        for name, (kind, encoded) in entries.items():
            path, data = Path(name), base64.b64decode(encoded)
            (path if kind == "folder" else path.parent).mkdir(parents=True, exist_ok=True)
            if kind == "link":
                path.symlink_to(os.fsdecode(data))
            elif kind != "folder":
                path.write_bytes(data)
                path.chmod(0o755 if kind == "executable" else 0o644)


def _walk(top: Path, most: int) -> list[Path]:
    found, folders = list[Path](), [top]
    while folders and len(found) < most:
        children = [path for path in folders.pop().iterdir() if path.name not in ("__pycache__", ".pytest_cache")]
        found += children
        folders += [path for path in children if not path.is_symlink() and path.is_dir()]
    return found[:most]


def _memory_of(process: str) -> int:
    with suppress(OSError):  # it has just ended
        for thread in Path(process, "task").iterdir():  # the first may have ended before the others
            lines = (thread / "status").read_bytes().splitlines()
            if used := sum(int(line.split()[1]) for line in lines if line.startswith(_MEMORY_FIELDS)):
                return used * 1024
    return 0


def _end_all(shell: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)  # from process 1, this is every other process of the sandbox
    shell.wait()
    with suppress(ChildProcessError):
        while True:
            os.wait()


def _can_fork(processes: int) -> bool:
    usual = resource.getrlimit(resource.RLIMIT_NPROC)
    resource.setrlimit(resource.RLIMIT_NPROC, (processes, usual[1]))
    try:
        os.waitpid(os.fork() or os._exit(0), 0)
    except BlockingIOError:
        return False
    finally:
        resource.setrlimit(resource.RLIMIT_NPROC, usual)
    return True


def _become_user(setup: dict[str, Any]) -> None:
    if user := setup["become"]:
        for disk in setup["disks"]:
            os.chown(disk, user, user)
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)


def main() -> None:
    if os.getpid() != 1:
        sys.exit("the init process runs only as process 1 of a sandbox")
    setup = json.loads(sys.stdin.readline())
    with suppress(OSError):  # if the machine runs out of memory, the sandbox goes first
        Path("/proc/self/oom_score_adj").write_text("1000")
    init = InitProcess(setup)
    if setup["case"]:
        sys.path.insert(0, str(Path(__file__).parent))
        import_module("inside.namespaces").divide(setup, lambda: _become_user(setup), init.limit)
    else:
        _become_user(setup)
    prctl = ctypes.CDLL(None).prctl
    prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)  # a change of user clears it
    prctl(_SET_DUMPABLE, 0, 0, 0, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # process 1 gets only the signals that it handles
    os.umask(0o022)
    if _can_fork(1) or not _can_fork(3 if setup["case"] else 2):
        sys.exit("the limit on processes does not hold here, as on a Linux older than 5.14")
    print("{}", flush=True)
    for line in sys.stdin:
        action, arguments = json.loads(line)
        try:
            answer = {"value": getattr(init, action)(**arguments)}
        except (OSError, ValueError) as error:
            answer = {"error": getattr(error, "strerror", None) or str(error)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
