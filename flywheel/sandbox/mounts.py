"""What a sandbox sees of this machine: the system's programs, one Python, and the folders that the settings name."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from flywheel.access.keys import key_path
from flywheel.core.errors import FlywheelError
from flywheel.sandbox.tasks import WORKSPACE
from flywheel.workspace import Workspace

OWN_FOLDER = "/sandbox"

_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "etc/alternatives", "etc/ld.so.cache", "etc/java-*")
_NOT_THE_SYSTEMS = ("/usr/src", "/usr/local/src", "/usr/local/etc")
# Never a whole prefix, since a venv may have been made in a project's own folder.
_OF_A_PYTHON = ("bin", "lib", "lib64", "include", "pyvenv.cfg")
_RESERVED = (WORKSPACE, OWN_FOLDER, "/tmp", "/proc", "/dev", "/sys", "/run", "/etc")


@dataclass(frozen=True)
class HostMounts:
    python: str
    search_path: list[str]
    arguments: list[str]  # for bwrap
    folders: list[Path]  # those that are shown, all read-only


def host_mounts(workspace: Workspace) -> HostMounts:
    settings, place = workspace.settings.sandbox, f"{workspace.settings_path}: sandbox"
    python = _located(workspace, settings.python or sys.executable)
    try:
        prefixes = _prefixes(python)
    except (OSError, ValueError, subprocess.SubprocessError):
        raise FlywheelError(f"{place}.python: {python} does not run. Give the path of a Python interpreter.") from None
    folders = [_located(workspace, name) for name in settings.read_only_folders]
    for folder in folders:
        if not folder.is_dir():
            raise FlywheelError(f"{place}.read_only_folders: {folder} is not a folder. Correct or remove it.")
        if any(Path(own).is_relative_to(folder.resolve()) for own in _RESERVED) or folder.is_relative_to(WORKSPACE):
            raise FlywheelError(f"{place}.read_only_folders: the sandbox has its own {folder}. Name another folder.")
    shown = [path for pattern in _SYSTEM for path in Path("/").glob(pattern)] + folders
    shown += [prefix / part for prefix in prefixes for part in _OF_A_PYTHON if (prefix / part).exists()]
    private = [Path.home(), Path.cwd(), *map(Path, _NOT_THE_SYSTEMS)]
    secret = [workspace.home, key_path("") if "FLYWHEEL_KEY_FILE" in os.environ else key_path("").parent]
    search_path = [python.parent, *(folder / "bin" for folder in folders), "/usr/local/bin", "/usr/bin", "/bin"]
    mounts = _mounts(shown, private, secret) + _links_to(python, shown)
    return HostMounts(str(python), list(map(str, search_path)), mounts, shown)


def read_only(source: Path, target: Path) -> list[str]:
    # The folders that bwrap makes by itself above a mount may be closed to other users.
    return ["--dir", str(target.parent), "--ro-bind", str(source), str(target)]


def _located(workspace: Workspace, name: str) -> Path:
    return Path(os.path.normpath(workspace.home / Path(name).expanduser()))


@cache
def _prefixes(python: Path) -> list[Path]:
    ask = [str(python), "-I", "-c", "import json, sys; print(json.dumps([sys.prefix, sys.base_prefix]))"]
    prefixes = map(Path, json.loads(subprocess.run(ask, capture_output=True, check=True, timeout=60).stdout))
    return [*prefixes, python.resolve().parent.parent]


def _mounts(shown: list[Path], private: list[Path], secret: list[Path]) -> list[str]:
    """What is private or secret is covered wherever it lies in a folder that is shown."""
    mounts = {path: read_only(path, path) for path in shown}
    covered = []
    for hidden in filter(os.path.exists, private + secret):
        for folder in shown:
            if hidden.resolve().is_relative_to(folder.resolve()):
                inside = folder / hidden.resolve().relative_to(folder.resolve())
                if hidden.is_file():
                    mounts[inside] = ["--ro-bind", os.devnull, str(inside)]
                elif inside not in shown or hidden in secret:
                    mounts[inside] = ["--tmpfs", str(inside)]
                    covered += ["--remount-ro", str(inside)]
    return [argument for path in sorted(mounts) for argument in mounts[path]] + covered


def _links_to(python: Path, shown: list[Path]) -> list[str]:
    """A venv's Python may reach the real one through a link in a folder that stays hidden."""
    link = python
    while link.is_symlink() and any(map(link.is_relative_to, shown)):
        link = Path(os.path.normpath(link.parent / link.readlink()))
    if any(map(link.is_relative_to, shown)):
        return []
    return ["--dir", str(link.parent), "--symlink", str(python.resolve()), str(link)]
