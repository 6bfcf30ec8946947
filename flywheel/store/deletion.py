"""Deleting conversations from every table of the store."""

from collections import Counter
from collections.abc import Collection
from typing import Literal

from flywheel.store.contents import delete_unused_contents
from flywheel.store.database import Connection, column, given, scalar

_COLUMNS = """SELECT table_name, column_name FROM duckdb_columns() SEMI JOIN duckdb_tables() USING (table_oid)
              WHERE column_name IN ('conversation_id', 'step_id') ORDER BY column_name"""


def conversations_of(connection: Connection, pseudonyms: Collection[str]) -> set[str]:
    """The stored conversations that have these ids, or a step of these users."""
    with given(connection, "asked", pseudonym=list(pseudonyms)):
        query = """SELECT DISTINCT conversation_id FROM steps
                   WHERE user_id IN (FROM asked) OR conversation_id IN (FROM asked)"""
        return set(column(connection, query))


def note_records(
    connection: Connection, field: Literal["step_id", "conversation_id"], ids: Collection[str], *, is_erased: bool
) -> None:
    """Remember which of these steps, or of these conversations' steps, the review tool may hold."""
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
    with given(connection, "doomed", conversation_id=list(conversation_ids)):
        for table, field in connection.execute(_COLUMNS).fetchall():
            # Conversations come first, and then whatever is about a step that is no longer there.
            test = "IN (FROM doomed)" if field == "conversation_id" else "NOT IN (SELECT step_id FROM steps)"
            deleted[table] += scalar(connection, f"DELETE FROM {table} WHERE {field} {test}")
    delete_unused_contents(connection)
    return deleted
