"""Finding the conversations to erase, and deleting them from every table of the store."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import Literal

from flywheel.store.contents import delete_unused_contents
from flywheel.store.database import Connection, column, given, scalar, to_column

_COLUMNS = """SELECT table_name, column_name FROM duckdb_columns() SEMI JOIN duckdb_tables() USING (table_oid)
              WHERE column_name IN ('conversation_id', 'step_id') ORDER BY column_name"""


def conversations_of(connection: Connection, pseudonyms: Collection[str]) -> set[str]:
    """The stored conversations that have these ids, or a step of these users."""
    with given(connection, "asked", pseudonym=list(pseudonyms)):
        query = """SELECT DISTINCT conversation_id FROM steps
                   WHERE user_id IN (FROM asked) OR conversation_id IN (FROM asked)"""
        return set(column(connection, query))


def stored_ids(connection: Connection, field: Literal["user_id", "conversation_id"], ids: Collection[str]) -> set[str]:
    with given(connection, "asked", id=list(ids)):
        return set(column(connection, f"SELECT id FROM asked WHERE id IN (SELECT {field} FROM steps)"))


def conversations_ended_before(connection: Connection, time: datetime) -> set[str]:
    query = "SELECT conversation_id FROM steps GROUP BY 1 HAVING max(time) < ?"
    return set(column(connection, query, [to_column(time)]))


def note_records(
    connection: Connection, field: Literal["step_id", "conversation_id"], ids: Collection[str], *, is_erased: bool
) -> None:
    """Note which of these steps, or of these conversations' steps, the review tool may hold."""
    with given(connection, "asked", id=list(ids)):
        connection.execute(
            f"""INSERT INTO pending_records SELECT step_id, ? FROM steps WHERE {field} IN (FROM asked)
               AND step_id IN (
                   SELECT step_id FROM picks UNION SELECT step_id FROM proposals UNION SELECT step_id FROM review_tasks
                   UNION SELECT step_id FROM labels WHERE source = 'person')""",
            [is_erased],
        )


def delete_conversations(connection: Connection, conversation_ids: Collection[str]) -> Counter[str]:
    """Tables are found by their columns, so that one added later is not forgotten. Counts the rows by table."""
    deleted: Counter[str] = Counter()
    with given(connection, "erased", conversation_id=list(conversation_ids)):
        for table, field in connection.execute(_COLUMNS).fetchall():
            # Conversations come first, and then whatever is about a step that is no longer there.
            test = "IN (FROM erased)" if field == "conversation_id" else "NOT IN (SELECT step_id FROM steps)"
            deleted[table] += scalar(connection, f"DELETE FROM {table} WHERE {field} {test}")
    delete_unused_contents(connection)
    return deleted
