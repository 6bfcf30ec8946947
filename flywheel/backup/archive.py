"""A backup's file: a zip of the workspace's files and a manifest, each compressed and then encrypted by the key.

Format 1 is only read. Its files are in the clear, under a signed manifest of their checksums.
"""

import hashlib
import hmac
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Annotated

import zstandard
from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag
from pydantic import AfterValidator, BaseModel, Field

from flywheel.access.keys import Key, key_path, read_key
from flywheel.core.errors import FlywheelError
from flywheel.core.escaping import printable
from flywheel.core.progress import progress
from flywheel.erasure.record import Erasures
from flywheel.store.database import STORE_FORMAT

FORMAT = 2
_HEADER = "manifest.json"  # in the clear. In format 1 it is the whole manifest.
_MANIFEST = "manifest.encrypted"
_SEAL = "manifest.seal"  # of format 1: the manifest's SHA-256, then its HMAC under the workspace's key
_MAX_MANIFEST_BYTES = 2**28
_CHUNK_BYTES = 2**20
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, zstandard.ZstdError, InvalidTag),
    *(EOFError, KeyError, ValueError, RuntimeError, OSError),
)
_USE_ANOTHER = "Nothing was changed. Copy the file again, or use another backup."

OnBytes = Callable[[int], object]


def _inside_the_folder(name: str) -> str:
    if "\0" in name or not {"", ".", ".."}.isdisjoint(name.split("/")):
        raise FlywheelError(f"the backup names {printable(name[:200])}, which leaves the workspace. {_USE_ANOTHER}")
    return name


class Member(BaseModel):
    size: int
    sha256: str
    entry: str | None = None  # its name in the zip, which says nothing. Format 1 uses its own.


class _Versions(BaseModel):
    format: int
    store_format: int = 0


class _Header(_Versions):
    key_fingerprint: str = Field(pattern=r"^[0-9a-f]{16}$")


class Manifest(_Header, Erasures):
    """It has the erasures so far, so that restoring an earlier backup can repeat them."""

    created_at: datetime
    steps: int
    home: Path | None = None
    lineage: str | None = Field(None, pattern=r"^\d+$")
    files: dict[Annotated[str, AfterValidator(_inside_the_folder)], Member]

    @property
    def size(self) -> int:
        return sum(member.size for member in self.files.values())


class ArchiveWriter:
    def __init__(self, archive: zipfile.ZipFile, key: Key, on_bytes: OnBytes) -> None:
        self._archive, self._key, self._on_bytes = archive, key, on_bytes
        self.files: dict[str, Member] = {}

    def add(self, name: str, path: Path) -> None:
        with path.open("rb") as source:
            self.files[name] = self._write(f"files/{len(self.files)}", source)

    def seal(self, manifest: Manifest) -> None:
        self._write(_MANIFEST, io.BytesIO(manifest.model_dump_json().encode()))
        self._archive.writestr(_HEADER, manifest.model_dump_json(include=set(_Header.model_fields)))

    def _write(self, entry: str, source: IO[bytes]) -> Member:
        cipher = Cobblestone256Encryptor(self._key.derive("backup files"), context=entry.encode())
        compressor, tally = zstandard.ZstdCompressor(level=1).compressobj(), _Tally(None, self._on_bytes)
        with self._archive.open(entry, "w", force_zip64=True) as target:
            while chunk := source.read(_CHUNK_BYTES):
                tally.write(chunk)
                target.write(cipher.update(compressor.compress(chunk)))
            target.write(cipher.update(compressor.flush()) + cipher.finalize())
        return tally.member(entry)


class Archive:
    """An open backup, whose manifest is whole and of a format that we read."""

    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self.path, self._archive = path, archive
        if _HEADER not in archive.namelist():
            raise FlywheelError(f"{path} has no {_HEADER}, so it is not a Flywheel backup. Check the path.")
        with _refusing_damage(path, _HEADER):
            text = self._read_small(_HEADER)
            versions = _Versions.model_validate_json(text)
            if versions.format > FORMAT or versions.store_format > STORE_FORMAT:
                raise FlywheelError(
                    f"{path} has format version {versions.format} and store version {versions.store_format}, and this "
                    f"Flywheel reads up to {FORMAT} and {STORE_FORMAT}. Upgrade Flywheel."
                )
            self._fingerprint = _Header.model_validate_json(text).key_fingerprint
        self.key = _key_with(self._fingerprint)
        self.is_encrypted = versions.format > 1
        self.manifest = self._encrypted_manifest() if self.is_encrypted else self._signed_manifest(text)

    def require_key(self) -> Key:
        if self.key is None:
            otherwise = "Nothing else decrypts it." if self.is_encrypted else "If it is lost, add --without-key."
            raise FlywheelError(
                f"{key_path(self._fingerprint)} is missing or is not the key of this backup (fingerprint "
                f"{self._fingerprint}). A backup never holds its key. Put the key there, or set FLYWHEEL_KEY_FILE to "
                f"where it is. {otherwise}"
            )
        return self.key

    def _encrypted_manifest(self) -> Manifest:
        with _refusing_damage(self.path, _MANIFEST):
            self._decrypt(_MANIFEST, _Tally(text := io.BytesIO(), lambda size: None))
            return Manifest.model_validate_json(text.getvalue())

    def _signed_manifest(self, text: bytes) -> Manifest:
        with _refusing_damage(self.path, _HEADER):
            seal = self._read_small(_SEAL)
            if seal[:32] != hashlib.sha256(text).digest():
                raise ValueError
            manifest = Manifest.model_validate_json(text)
        # A workspace holds rules that run as code, and anyone could recompute plain checksums.
        if self.key and not hmac.compare_digest(seal[32:], hmac.digest(self.key.derive("backup"), text, "sha256")):
            raise FlywheelError(f"{self.path} was altered by someone without the workspace's key. {_USE_ANOTHER}")
        return manifest

    def verify_files(self) -> None:
        listed = {_HEADER, _MANIFEST if self.is_encrypted else _SEAL, *map(self._entry, self.manifest.files)}
        if others := {entry.filename for entry in self._archive.infolist() if not entry.is_dir()} - listed:
            name = printable(min(others)[:200])
            raise FlywheelError(f"{self.path} holds {name}, which its manifest does not list. {_USE_ANOTHER}")
        with progress("Verifying", "MB", total=round(self.manifest.size / 2**20)) as bar:
            for name in self.manifest.files:
                with _refusing_damage(self.path, name):
                    self.extract(name, None, in_megabytes(bar.update))

    def extract(self, name: str, target: IO[bytes] | None, on_bytes: OnBytes) -> None:
        member, tally = self.manifest.files[name], _Tally(target, on_bytes)
        if self.is_encrypted:
            self._decrypt(self._entry(name), tally)
        elif self._archive.getinfo(self._entry(name)).file_size == member.size:
            with self._archive.open(self._entry(name)) as source:
                while chunk := source.read(_CHUNK_BYTES):
                    tally.write(chunk)
        if tally.member(member.entry) != member:
            raise _damaged(self.path, name)

    def _entry(self, name: str) -> str:
        return self.manifest.files[name].entry or f"workspace/{name}"

    def _decrypt(self, entry: str, target: "_Tally") -> None:
        cipher = Cobblestone256Decryptor(self.require_key().derive("backup files"), context=entry.encode())
        plain = zstandard.ZstdDecompressor().stream_writer(target, write_size=_CHUNK_BYTES)
        with self._archive.open(entry) as source:
            while chunk := source.read(_CHUNK_BYTES):
                plain.write(cipher.update(chunk))
        plain.write(cipher.finalize())

    def _read_small(self, name: str) -> bytes:
        with self._archive.open(name) as file:
            return file.read(_MAX_MANIFEST_BYTES)


class _Tally:
    """Counts and hashes what is written, and passes it on."""

    def __init__(self, target: IO[bytes] | None, on_bytes: OnBytes) -> None:
        self._target, self._on_bytes, self._digest, self._size = target, on_bytes, hashlib.sha256(), 0

    def write(self, chunk: bytes) -> int:
        self._digest.update(chunk)
        self._size += len(chunk)
        if self._target:
            self._target.write(chunk)
        self._on_bytes(len(chunk))
        return len(chunk)

    def member(self, entry: str | None) -> Member:
        return Member(size=self._size, sha256=self._digest.hexdigest(), entry=entry)


@contextmanager
def opened_archive(path: Path) -> Iterator[Archive]:
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
        except _DAMAGE:
            raise FlywheelError(f"{path} is cut short, or is not a Flywheel backup. {_USE_ANOTHER}") from None
        yield Archive(path, archive)


def in_megabytes(update: OnBytes) -> OnBytes:
    """For a progress bar. Files are copied a megabyte at a time, and small ones hardly count."""
    return lambda size: update(round(size / 2**20))


def _key_with(fingerprint: str) -> Key | None:
    path = key_path(fingerprint)
    return key if path.is_file() and (key := read_key(path)).fingerprint == fingerprint else None


@contextmanager
def _refusing_damage(path: Path, name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise _damaged(path, name) from None


def _damaged(path: Path, name: str) -> FlywheelError:
    return FlywheelError(f"{path}: {printable(name)} is missing, damaged or altered. {_USE_ANOTHER}")
