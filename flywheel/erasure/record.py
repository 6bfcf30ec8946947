"""The record of erasures and refusals, kept beside the key so that it outlives the workspace."""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from flywheel.access.keys import fingerprint_of, key_path
from flywheel.core.clock import now
from flywheel.core.progress import say
from flywheel.store.backups import RefusalRow, lineage_of, refusals_in_store
from flywheel.store.database import Connection
from flywheel.store.erasures import all_kept_out, honour_refusals, request_erasure
from flywheel.store.refusals import Refusals, Subject, add_refusals, raise_to
from flywheel.workspace import Workspace


class Erasures(BaseModel):
    erased: set[str] = set()
    refusals: set[RefusalRow] = set()

    def __bool__(self) -> bool:
        return bool(self.erased or self.refusals)

    def __or__(self, other: "Erasures") -> "Erasures":
        return Erasures(erased=self.erased | other.erased, refusals=self.refusals | other.refusals)

    def __sub__(self, other: "Erasures") -> "Erasures":
        return Erasures(erased=self.erased - other.erased, refusals=self.refusals - other.refusals)


class _Line(Erasures):
    key_fingerprint: str
    time: datetime
    inode: int  # tells the file that is written to from a copy, which may lack the latest lines


class Record(Erasures):
    key_fingerprint: str | None = None
    written_at: datetime | None = None  # None for a copy, or a file that is cut short


def read_erasures(connection: Connection) -> Erasures:
    return Erasures(erased=all_kept_out(connection), refusals=refusals_in_store(connection))


def request_again(connection: Connection, erasures: Erasures) -> None:
    request_erasure(connection, erasures.erased, keep_out=True)
    refusals: Refusals = {}
    for kind, pseudonym, person, standing in erasures.refusals:
        raise_to(refusals, Subject(kind, pseudonym, person), standing)
    add_refusals(connection, refusals)
    honour_refusals(connection)


def record_path(fingerprint: str, lineage: str) -> Path:
    return key_path(fingerprint).with_name(f"{fingerprint}-{lineage}.erasures")


def read_record(path: Path) -> Record:
    record = Record()
    with suppress(FileNotFoundError), path.open("rb") as file:
        for text in filter(bytes.strip, file):
            try:
                line = _Line.model_validate_json(text.decode("utf-8-sig", "replace"))
            except ValidationError:
                record.written_at = None
                continue
            record.erased |= line.erased
            record.refusals |= line.refusals
            record.key_fingerprint = line.key_fingerprint
            record.written_at = line.time if line.inode == os.fstat(file.fileno()).st_ino else None
    return record


def update_record(workspace: Workspace, *, is_backed_up: bool = False) -> None:
    """Add what the record lacks. A backup adds a line anyway, to show that the record was still being kept then."""
    fingerprint = fingerprint_of(workspace.home)
    if not fingerprint or not key_path(fingerprint).exists():
        return
    with workspace.store.reading() as connection:
        path, erasures = record_path(fingerprint, lineage_of(connection)), read_erasures(connection)
    try:
        record = read_record(path)
        if (new := erasures - record) or is_backed_up or not record.written_at:
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb") as file:
                inode = os.fstat(file.fileno()).st_ino
                line = _Line(**dict(new), key_fingerprint=fingerprint, time=now(), inode=inode)
                # The first break ends a line that a kill cut short.
                file.write(f"\n{line.model_dump_json()}\n".encode())
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        # Beside a mounted secret there can be none, and `restore` asks. One that falls behind would mislead it.
        if path.exists():
            say(f"{path}: {error.strerror}. Make it writable or delete it, or a restore will miss the latest erasures.")
