"""What must still be erased, and who is kept out. A request is one quick write, so a kill never loses it."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from flywheel.core.clock import now
from flywheel.store.database import Connection, column, delete_rows, given, insert_rows, scalar, to_column
from flywheel.store.deletion import delete_conversations, note_records
from flywheel.store.refusals import Standing, refused_steps
from flywheel.store.steps import delete_steps

_SPOOL_ONLY = "spool:"  # before a conversation's pseudonym in pending_erasures


class Pending(NamedTuple):
    erasures: set[str]
    spool_only: set[str]  # conversations that leave the spool, and nothing else
    purges: set[str]  # conversations that were scrubbed again, whose copies are out of date
    purges_until: datetime | None


def request_erasure(connection: Connection, pseudonyms: Collection[str], *, keep_out: bool) -> None:
    with given(connection, "asked", pseudonym=list(pseudonyms)):
        connection.execute("INSERT INTO pending_erasures FROM asked EXCEPT FROM pending_erasures")
    if keep_out:
        add_kept_out(connection, pseudonyms)


def request_spool_erasure(connection: Connection, conversation_ids: Collection[str]) -> None:
    request_erasure(connection, [_SPOOL_ONLY + name for name in conversation_ids], keep_out=False)


def request_purges(connection: Connection, conversation_ids: Collection[str]) -> None:
    rows = [{"conversation_id": name, "noticed_at": to_column(now())} for name in conversation_ids]
    insert_rows(connection, "pending_purges", rows)


def add_kept_out(connection: Connection, pseudonyms: Collection[str]) -> None:
    with given(connection, "asked", pseudonym=list(pseudonyms)):
        query = "INSERT INTO kept_out SELECT DISTINCT pseudonym, ? FROM asked ANTI JOIN kept_out USING (pseudonym)"
        connection.execute(query, [to_column(now())])


def read_pending(connection: Connection) -> Pending:
    asked = set(column(connection, "FROM pending_erasures"))
    return Pending(
        {name for name in asked if not name.startswith(_SPOOL_ONLY)},
        {name.removeprefix(_SPOOL_ONLY) for name in asked if name.startswith(_SPOOL_ONLY)},
        set(column(connection, "SELECT conversation_id FROM pending_purges")),
        scalar(connection, "SELECT max(noticed_at) FROM pending_purges"),
    )


def clear_pending(connection: Connection, done: Pending) -> None:
    pseudonyms = [*done.erasures, *(_SPOOL_ONLY + name for name in done.spool_only)]
    delete_rows(connection, "pending_erasures", "pseudonym", pseudonyms)
    connection.execute("DELETE FROM pending_purges WHERE noticed_at <= ?", [done.purges_until])


def pending_records(connection: Connection) -> tuple[set[str], set[str]]:
    """The steps that the review tool must delete, and those that it must show again."""
    erased = set(column(connection, "SELECT step FROM pending_records WHERE is_erased"))
    return erased, set(column(connection, "SELECT step FROM pending_records")) - erased


def clear_pending_records(connection: Connection, step_ids: Collection[str], *, are_erased: bool) -> None:
    with given(connection, "done", step=list(step_ids)):
        query = "DELETE FROM pending_records WHERE step IN (FROM done) AND (? OR NOT is_erased)"
        connection.execute(query, [are_erased])


def honour_refusals(connection: Connection) -> None:
    """Ask for the erasure of whatever is stored against a confirmed refusal."""
    refused = refused_steps(connection, Standing.CONFIRMED)
    if not refused:
        return
    with given(connection, "refused", step_id=list(refused), conversation_id=list(refused.values())):
        query = """SELECT DISTINCT conversation_id FROM steps
                   SEMI JOIN refused USING (conversation_id) ANTI JOIN refused USING (step_id)"""
        shared = set(column(connection, query))
    request_erasure(connection, set(refused.values()) - shared, keep_out=True)
    # A trace of several users that names no conversation is stored as one, and the others' steps stay.
    if own := [step for step, conversation in refused.items() if conversation in shared]:
        note_records(connection, "step_id", own, is_erased=True)
        delete_steps(connection, own)
        delete_conversations(connection, [])  # takes the rows about steps that are gone
        request_purges(connection, shared)


def anonymous_refusal_count(connection: Connection) -> int:
    """Of stored conversations, which `flywheel erase --refused` would erase."""
    refused = refused_steps(connection, Standing.ANONYMOUS)
    confirmed = refused_steps(connection, Standing.CONFIRMED) if refused else {}
    return len({conversation for step, conversation in refused.items() if step not in confirmed})


def pending_count(connection: Connection) -> int:
    tables = ("pending_erasures", "pending_purges", "pending_records")
    return sum(scalar(connection, f"SELECT count(*) FROM {table}") for table in tables)


def kept_out_among(connection: Connection, pseudonyms: Collection[str]) -> set[str]:
    with given(connection, "seen", pseudonym=list(pseudonyms)):
        return set(column(connection, "FROM seen SEMI JOIN kept_out USING (pseudonym)"))


def all_kept_out(connection: Connection) -> set[str]:
    return set(column(connection, "SELECT pseudonym FROM kept_out"))
