"""Reading the files that lie beside a case into the case."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from flywheel.core.errors import FlywheelError
from flywheel.sandbox.tasks import File, inside_workspace

MAX_FILES = 1000
MAX_FILE_BYTES = 2**20
MAX_CASE_BYTES = 8 * 2**20

_CLUTTER = {"__pycache__", "node_modules"}


class FileCollector:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.files: dict[str, File] = {}
        self._bytes = 0

    def add(self, name: str, place: str) -> list[str]:
        """Copy a file, or all that a folder holds, and return their paths."""
        try:
            start = "." if PurePosixPath(name) == PurePosixPath() else inside_workspace(name.replace("\\", "/"))
        except ValueError:
            raise FlywheelError(f"{place}: {name!r} leaves the case's folder. Put the file beside the case.") from None
        try:
            return [self._read(path, place) for path in self._walk(self.folder / start, place)]
        except OSError as error:
            raise FlywheelError(f"{place}: {error.filename}: {error.strerror}. Put a readable file there.") from None

    def _walk(self, path: Path, place: str) -> Iterator[Path]:
        if not Path(os.path.realpath(path, strict=True)).is_relative_to(self.folder):
            raise FlywheelError(f"{place}: {path} is a link that leaves the case's folder. Put a copy there.")
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink():
            # A folder's dot files may be a .env, a .git or a workspace, so they come only when named.
            for child in sorted(path.iterdir()):
                if not child.name.startswith(".") and child.name not in _CLUTTER:
                    yield from self._walk(child, place)
        else:
            raise FlywheelError(f"{place}: {path} is neither a plain file nor a real folder. Put a copy there.")

    def _read(self, path: Path, place: str) -> str:
        name, status = path.relative_to(self.folder).as_posix(), path.stat()
        if name in self.files:
            return name
        self._bytes += status.st_size
        if status.st_size > MAX_FILE_BYTES:
            raise FlywheelError(f"{place}: {path} is over the limit of {MAX_FILE_BYTES:,} bytes. Use a smaller file.")
        if self._bytes > MAX_CASE_BYTES or len(self.files) == MAX_FILES:
            raise FlywheelError(
                f"{place}: over the limit of {MAX_FILES:,} files or {MAX_CASE_BYTES:,} bytes a case. List fewer files."
            )
        self.files[name] = File.of(path.read_bytes(), executable=bool(status.st_mode & 0o100))
        return name
