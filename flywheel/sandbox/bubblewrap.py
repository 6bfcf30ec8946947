"""Starting bwrap, which runs init_process.py as process 1."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from flywheel.core.errors import FlywheelError
from flywheel.sandbox.mounts import OWN_FOLDER, HostMounts, read_only
from flywheel.sandbox.syscalls import seccomp_filter
from flywheel.sandbox.tasks import WORKSPACE, File

NOBODY = 65534
NEVER_BARE = "Code and terminal cases are never run without it."

_ISOLATION = "--unshare-all --unshare-user --as-pid-1 --die-with-parent --new-session --hostname sandbox --cap-drop ALL"
_TO_CHANGE_USER = "--cap-add CAP_SETUID --cap-add CAP_SETGID --cap-add CAP_CHOWN"


def find_bwrap() -> str:
    if sys.platform != "linux":
        raise FlywheelError(f"The sandbox needs Linux. Use a Linux machine or virtual machine. {NEVER_BARE}")
    if not (path := shutil.which("bwrap")):
        raise FlywheelError(
            f"The sandbox needs bwrap, which is not on PATH. Install it: apt-get install bubblewrap. {NEVER_BARE}"
        )
    return path


def must_change_user() -> bool:
    """Root is exempt from the limit on processes. In a container with a single user, root is so only in name."""
    return os.geteuid() == 0 and any(first <= NOBODY < first + count for first, count in _ids("uid_map"))


def _ids(name: str) -> list[tuple[int, int]]:
    lines = Path("/proc/self", name).read_text().splitlines()
    return [(int(first), int(count)) for first, _, count in map(str.split, lines)]


def start(
    host: HostMounts, disks: Mapping[str, int], fixed: Mapping[str, File], scratch: Path, is_divided: bool
) -> subprocess.Popen[bytes]:
    """`disks` are the writable folders, with their sizes. `fixed` files are read-only, and pass through `scratch`."""
    arguments = [find_bwrap(), *_ISOLATION.split(), "--proc", "/proc", "--dev", "/dev"]
    arguments += ["--cap-add", "CAP_SYS_ADMIN"] * is_divided  # the init process drops it before any command
    for folder in sorted(disks):
        arguments += ["--size", str(disks[folder]), "--tmpfs", folder]
    arguments += host.arguments
    for number, (path, file) in enumerate(fixed.items()):
        (source := scratch / str(number)).write_bytes(file.data)
        source.chmod(0o555 if file.executable else 0o444)
        arguments += read_only(source, Path(path))
    arguments += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORKSPACE]
    init = ["--", host.python, "-I", "-S", "-X", "utf8", f"{OWN_FOLDER}/init_process.py"]
    (scratch / "filter").write_bytes(seccomp_filter())
    with (scratch / "filter").open("rb") as rules:
        arguments += ["--seccomp", str(rules.fileno())]
        if must_change_user():
            return _start_with_every_user(arguments, init, rules.fileno())
        return _spawn([*arguments, "--uid", str(NOBODY), "--gid", str(NOBODY), *init], rules.fileno())


def _spawn(arguments: list[str], *descriptors: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        arguments,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={},  # with none from the start, there is none to be read in /proc
        cwd="/",
        pass_fds=descriptors,
        start_new_session=True,  # or Ctrl-C would end a sandbox, and be recorded as its candidate's failure
    )


def _start_with_every_user(arguments: list[str], init: list[str], rules: int) -> subprocess.Popen[bytes]:
    """bwrap must stay root to reach a Python under /root, and by itself it maps no second user for the init process."""
    with ExitStack() as stack:
        (told, tell), (wait, release) = (
            (stack.enter_context(os.fdopen(ends[0], "rb")), stack.enter_context(os.fdopen(ends[1], "wb", 0)))
            for ends in (os.pipe(), os.pipe())
        )
        pause = ["--info-fd", str(tell.fileno()), "--userns-block-fd", str(wait.fileno())]
        process = _spawn([*arguments, *_TO_CHANGE_USER.split(), *pause, *init], rules, tell.fileno(), wait.fileno())
        tell.close()
        with suppress(OSError, ValueError):  # bwrap then fails, and says why
            child = json.load(told)["child-pid"]
            for name in ("uid_map", "gid_map"):
                same = "".join(f"{first} {first} {count}\n" for first, count in _ids(name))
                Path(f"/proc/{child}", name).write_text(same)
        release.write(b"1")
    return process
