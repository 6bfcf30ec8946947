"""A backup's file: a zip of the workspace's files, and a signed manifest with their checksums."""

import hashlib
import hmac
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Annotated

from pydantic import AfterValidator, BaseModel, Field

from flywheel.errors import FlywheelError
from flywheel.escaping import printable
from flywheel.keys import Key
from flywheel.progress import progress
from flywheel.store.database import MIGRATIONS

FORMAT = 1
MANIFEST = "manifest.json"
FOLDER = "workspace/"
_SEAL = "manifest.seal"  # the manifest's SHA-256, then its HMAC under the workspace's key
_MAX_MANIFEST_BYTES = 2**28
_CHUNK_BYTES = 2**20
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, OSError)
_USE_ANOTHER = "Nothing was changed. Copy the file again, or use another backup."


def _inside_the_folder(name: str) -> str:
    if "\0" in name or not {"", ".", ".."}.isdisjoint(name.split("/")):
        raise FlywheelError(f"the backup names {printable(name[:200])}, which leaves the workspace. {_USE_ANOTHER}")
    return name


class Member(BaseModel):
    size: int
    sha256: str


class _Versions(BaseModel):
    format: int
    store_format: int = 0


class Manifest(_Versions):
    created_at: datetime
    key_fingerprint: str = Field(pattern=r"^[0-9a-f]{16}$")
    steps: int
    erased: list[str]  # pseudonyms, so that restoring an earlier backup can erase them again
    files: dict[Annotated[str, AfterValidator(_inside_the_folder)], Member]

    @property
    def size(self) -> int:
        return sum(member.size for member in self.files.values())


class ArchiveWriter:
    def __init__(self, archive: zipfile.ZipFile, on_bytes: Callable[[int], object]) -> None:
        self._archive, self._on_bytes = archive, on_bytes
        self.files: dict[str, Member] = {}

    def add(self, name: str, path: Path, *, compress: bool = True) -> None:
        entry = zipfile.ZipInfo(FOLDER + name, datetime.now().timetuple()[:6])
        entry.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
        with path.open("rb") as source, self._archive.open(entry, "w", force_zip64=True) as target:
            self.files[name] = _copy(source, target, self._on_bytes)

    def seal(self, manifest: Manifest, key: Key) -> None:
        text = manifest.model_dump_json(indent=1).encode()
        self._archive.writestr(MANIFEST, text, zipfile.ZIP_DEFLATED)
        self._archive.writestr(_SEAL, hashlib.sha256(text).digest() + _signature(text, key))


class Archive:
    """An open backup, whose manifest is whole and of a format that we read."""

    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self.path, self._archive = path, archive
        if MANIFEST not in archive.namelist():
            raise FlywheelError(f"{path} has no {MANIFEST}, so it is not a Flywheel backup. Check the path.")
        with _refusing_damage(path, MANIFEST):
            self._text = self._read_small(MANIFEST)
            versions = _Versions.model_validate_json(self._text)
            if versions.format > FORMAT or versions.store_format > len(MIGRATIONS):
                raise FlywheelError(
                    f"{path} has format version {versions.format} and store version {versions.store_format}, and this "
                    f"Flywheel reads up to {FORMAT} and {len(MIGRATIONS)}. Upgrade Flywheel."
                )
            self._seal = self._read_small(_SEAL)
            if self._seal[:32] != hashlib.sha256(self._text).digest():
                raise ValueError
            self.manifest = Manifest.model_validate_json(self._text)

    def verify_signature(self, key: Key) -> None:
        """A workspace holds rules that run as code, and anyone could recompute plain checksums."""
        if not hmac.compare_digest(self._seal[32:], _signature(self._text, key)):
            raise FlywheelError(f"{self.path} was altered by someone without the workspace's key. {_USE_ANOTHER}")

    def verify_files(self) -> None:
        listed = {MANIFEST, _SEAL, *(FOLDER + name for name in self.manifest.files)}
        if others := {entry.filename for entry in self._archive.infolist() if not entry.is_dir()} - listed:
            name = printable(min(others)[:200])
            raise FlywheelError(f"{self.path} holds {name}, which its manifest does not list. {_USE_ANOTHER}")
        with progress("Verifying", "MB", total=round(self.manifest.size / 2**20)) as bar:
            for name, member in self.manifest.files.items():
                with _refusing_damage(self.path, name), self._archive.open(FOLDER + name) as source:
                    is_as_long = self._archive.getinfo(FOLDER + name).file_size == member.size
                    if not is_as_long or _copy(source, None, in_megabytes(bar.update)) != member:
                        raise ValueError

    def extract(self, name: str, target: IO[bytes], on_bytes: Callable[[int], object]) -> None:
        with self._archive.open(FOLDER + name) as source:
            if _copy(source, target, on_bytes) != self.manifest.files[name]:
                raise FlywheelError(f"{self.path} changed while it was being read. {_USE_ANOTHER}")

    def _read_small(self, name: str) -> bytes:
        with self._archive.open(name) as file:
            return file.read(_MAX_MANIFEST_BYTES)


@contextmanager
def opened_archive(path: Path) -> Iterator[Archive]:
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
        except _DAMAGE:
            raise FlywheelError(f"{path} is cut short, or is not a Flywheel backup. {_USE_ANOTHER}") from None
        yield Archive(path, archive)


def in_megabytes(update: Callable[[int], object]) -> Callable[[int], object]:
    """For a progress bar. Files are copied a megabyte at a time, and small ones hardly count."""
    return lambda size: update(round(size / 2**20))


@contextmanager
def _refusing_damage(path: Path, name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise FlywheelError(f"{path}: {printable(name)} is missing, damaged or altered. {_USE_ANOTHER}") from None


def _signature(manifest: bytes, key: Key) -> bytes:
    return hmac.digest(key.derive("backup"), manifest, "sha256")


def _copy(source: IO[bytes], target: IO[bytes] | None, on_bytes: Callable[[int], object]) -> Member:
    digest, size = hashlib.sha256(), 0
    while chunk := source.read(_CHUNK_BYTES):
        digest.update(chunk)
        size += len(chunk)
        if target:
            target.write(chunk)
        on_bytes(len(chunk))
    return Member(size=size, sha256=digest.hexdigest())
