"""Dividing a sandbox in two. The init process does it once, and then gives up the privilege that it takes."""

import ctypes
import json
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .dispatch import TEXT_TOOLS
from .layout import DISPATCH, PRIVATE, PROGRAMS, WORK_ADDRESS

_NEW_MOUNTS, _NEW_PROCESSES = 0x20000, 0x20000000
_NO_SUID_OR_DEVICES, _NO_EXEC, _REMOUNT, _NO_SYMLINKS, _BIND = 6, 8, 32, 256, 4096
_CAPABILITIES_VERSION = 0x20080522
_LIBC = ctypes.CDLL(None, use_errno=True)


def divide(setup: dict[str, Any], become_user: Callable[[], None], limit: Callable[[], None]) -> None:
    case = setup["case"]
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(WORK_ADDRESS)
        listener.listen(128)
        ready, tell = os.pipe()
        if not os.fork():
            try:
                _call("unshare", _NEW_MOUNTS | _NEW_PROCESSES)
                if not os.fork():
                    os.setsid()  # a signal to a process group crosses namespaces
                    _cover(case["covered"])
                    become_user()
                    _drop_capabilities()
                    limit()
                    os.write(tell, b"1")
                    _serve(listener.fileno(), setup)
            finally:
                os._exit(0)
        os.close(tell)
        os.wait()
        if not os.read(ready, 1):
            raise SystemExit("the work cannot be given namespaces of its own")
    _call("unshare", _NEW_MOUNTS)
    # The tests cannot run what the work wrote, nor be led by its links to their own expected output.
    for disk in set(setup["disks"]) - {PRIVATE}:
        _mount("none", disk, "", _REMOUNT | _BIND | _NO_SUID_OR_DEVICES | _NO_EXEC | _NO_SYMLINKS)
    become_user()
    _drop_capabilities()
    Path(PRIVATE, "case.json").write_text(json.dumps(case))
    _link_programs(case["path"])
    setup["environment"] |= {"PATH": PROGRAMS, "BASH_ENV": "/sandbox/inside/prelude.sh"}


def _call(name: str, *arguments: Any) -> None:
    if getattr(_LIBC, name)(*arguments):
        raise SystemExit(f"{name}: {os.strerror(ctypes.get_errno())}")


def _mount(source: str, target: str, kind: str, flags: int, options: bytes | None = None) -> None:
    _call("mount", os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options)


def _drop_capabilities() -> None:
    _call("capset", (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION, 0), (ctypes.c_uint32 * 6)())


def _cover(paths: list[str]) -> None:
    """Each becomes an empty file, which is filled if a test hands it to the work."""
    _mount("proc", "/proc", "proc", _NO_SUID_OR_DEVICES | _NO_EXEC)
    _mount("tmpfs", PRIVATE, "tmpfs", _NO_SUID_OR_DEVICES, b"size=16m,nr_inodes=2048,mode=755")
    for number, path in enumerate(paths):
        (blank := Path(PRIVATE, str(number))).touch()
        blank.chmod(0o666)
        _mount(str(blank), path, "", _BIND)


def _serve(listener: int, setup: dict[str, Any]) -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):  # these were the init process's pipes to the host
        os.dup2(nowhere, stream)
    os.set_inheritable(listener, True)
    start = f"import sys; sys.path[0] = '/sandbox'; from inside.work_server import serve; serve({listener})"
    python = setup["case"]["python"]
    os.execve(python, [python, "-c", start], setup["environment"] | {"PYTHONPATH": ""})


def _link_programs(search_path: str) -> None:
    """Every program but the plain text tools goes through dispatch, which picks its side."""
    Path(PROGRAMS).mkdir()
    for folder in search_path.split(":"):
        with suppress(OSError):
            for program in Path(folder).iterdir():
                with suppress(FileExistsError):
                    Path(PROGRAMS, program.name).symlink_to(program if program.name in TEXT_TOOLS else DISPATCH)
