"""The list of what must be erased. Asking is one quick write, so a killed erasure is never forgotten."""

from collections.abc import Collection

from flywheel.core.clock import now
from flywheel.store.database import Connection, column, given, insert_rows, scalar, to_column
from flywheel.store.deletion import delete_conversations, note_records
from flywheel.store.refusals import Standing, refused_steps
from flywheel.store.steps import delete_steps


def request_erasure(connection: Connection, pseudonyms: Collection[str], *, keep_out: bool) -> None:
    with given(connection, "asked", pseudonym=list(pseudonyms)):
        connection.execute("INSERT INTO pending_erasures FROM asked EXCEPT FROM pending_erasures")
        if keep_out:
            connection.execute(
                "INSERT INTO kept_out SELECT DISTINCT pseudonym, ? FROM asked ANTI JOIN kept_out USING (pseudonym)",
                [to_column(now())],
            )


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
        purges = [{"conversation_id": name, "noticed_at": to_column(now())} for name in shared]
        insert_rows(connection, "pending_purges", purges)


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
