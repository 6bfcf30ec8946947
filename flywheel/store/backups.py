"""What backups and restores read from a store or a spool, which may be an earlier release's and is not migrated."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from flywheel.store.database import Connection, column, scalar
from flywheel.store.refusals import Standing

RefusalRow = tuple[str, str, str, Standing]

_REFUSALS = "SELECT kind, pseudonym, person, standing FROM refusals"


def lineage_of(connection: Connection) -> str:
    """When the store was made. That tells a workspace and its restored copies from others that share its key."""
    return str(scalar(connection, "SELECT epoch_us(min(applied_at)) FROM migrations"))


def refusals_in_store(connection: Connection) -> set[RefusalRow]:
    has_refusals = "refusals" in column(connection, "SHOW TABLES")
    return set(connection.execute(_REFUSALS).fetchall()) if has_refusals else set()


def refusals_in_spool(path: Path) -> set[RefusalRow]:
    address = f"{path.resolve().as_uri()}?mode=rw"
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(address, uri=True, timeout=30)) as spool:
        return set(spool.execute(_REFUSALS))
    return set()
