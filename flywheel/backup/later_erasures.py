"""Who was erased, or refused consent, after a backup was taken."""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from datetime import datetime
from pathlib import Path

import duckdb

from flywheel.access.keys import fingerprint_of
from flywheel.backup.archive import Archive, opened_archive
from flywheel.backup.checking import SPOOL, STORE
from flywheel.core.errors import FlywheelError
from flywheel.erasure.record import Erasures, read_erasures, read_record, record_path
from flywheel.store.backups import lineage_of, refusals_in_spool
from flywheel.store.damage import DamagedError
from flywheel.store.database import Connection, Store, connected_to_read


class LaterErasures:
    """Collected from every source at hand. Only one that is kept up to date shows that there are no others."""

    def __init__(self, archive: Archive) -> None:
        self._manifest, self._fingerprint = archive.manifest, archive.manifest.key_fingerprint
        self._lineage = _lineage_in(archive)
        self.record_path = record_path(self._fingerprint, self._lineage)
        record = read_record(self.record_path)
        self.found = record - self._manifest
        self.are_known = bool(record.written_at and record.written_at >= self._manifest.created_at)
        self.known_until: datetime = self._manifest.created_at
        self._homes: set[Path] = set()
        self._add_backups_in(archive.path.parent)

    def add_named(self, source: Path) -> None:
        """The user vouches for it. Pseudonyms mean the same only under the same key."""
        erasures: Erasures | None = None
        if source.is_dir():
            with self._opened_store(source, Store(source / STORE).lock(shared=True)) as connection:
                erasures = read_erasures(connection) if connection else None
            self._homes.add(source)
        elif source.suffix == ".erasures":
            erasures = record if (record := read_record(source)).key_fingerprint == self._fingerprint else None
        elif source.is_file():
            with opened_archive(source) as later:
                erasures = later.manifest if later.manifest.key_fingerprint == self._fingerprint else None
        if erasures is None:
            raise FlywheelError(
                f"{source} is not a readable workspace, backup or record of erasures with this backup's key. "
                "Check --erasures-from."
            )
        self.found |= erasures - self._manifest
        self.are_known = True

    def add_workspace(self, home: Path, *, is_replaced: bool) -> None:
        """The workspace that was backed up, or the one that is replaced, whose locks the caller holds."""
        lock = nullcontext() if is_replaced else Store(home / STORE).lock(shared=True)
        with suppress(OSError), self._opened_store(home, lock) as connection:
            is_the_same = bool(connection and lineage_of(connection) == self._lineage)
            if connection and (is_the_same or is_replaced):
                self.found |= read_erasures(connection) - self._manifest
                self._homes.add(home)
            self.are_known |= is_the_same

    def add_waiting_refusals(self) -> None:
        """Those that were received and not yet ingested. Call it with no lock on a spool, as closing one frees it."""
        for home in self._homes:
            self.found |= Erasures(refusals=refusals_in_spool(home / SPOOL))

    def _add_backups_in(self, folder: Path) -> None:
        for path in sorted(filter(Path.is_file, folder.iterdir()), reverse=True):
            with suppress(FlywheelError, OSError), opened_archive(path) as other:
                manifest = other.manifest
                new = manifest - self._manifest - self.found
                is_ours = manifest.key_fingerprint == self._fingerprint
                # An old backup's lineage is slow to read, so only if it would add something.
                if is_ours and (new or manifest.lineage) and _lineage_in(other) == self._lineage:
                    self.found |= new
                    self.known_until = max(self.known_until, manifest.created_at)

    @contextmanager
    def _opened_store(self, home: Path, lock: AbstractContextManager[None]) -> Iterator[Connection | None]:
        """Without migrating it, since an earlier release may be serving it. None if it is another key's, or damaged."""
        if fingerprint_of(home) != self._fingerprint or not (home / STORE).exists():
            yield None
            return
        with lock, suppress(duckdb.Error, DamagedError), ExitStack() as stack:
            try:
                connection = stack.enter_context(connected_to_read(home / STORE))
            except (duckdb.Error, DamagedError):
                connection = None
            yield connection


def _lineage_in(archive: Archive) -> str:
    if archive.manifest.lineage:
        return archive.manifest.lineage
    with tempfile.TemporaryDirectory() as folder:  # format 1 has it only in its store, which is not encrypted
        with Path(folder, STORE).open("wb") as file:
            archive.extract(STORE, file, lambda size: None)
        with connected_to_read(Path(file.name)) as connection:
            return lineage_of(connection)
