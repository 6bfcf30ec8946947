"""Keyed hashes of each stored chat row, which tell a row that came again from another with the same id."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from flywheel.store.database import Connection, given, insert_rows


class RowVersion(NamedTuple):
    """The table chat_rows describes the fields."""

    facts: list[int]
    details: int
    tools_file: int


def read_row_versions(connection: Connection, conversation_ids: Collection[str]) -> dict[str, RowVersion]:
    with given(connection, "wanted", conversation_id=list(conversation_ids)):
        rows = connection.execute("FROM chat_rows SEMI JOIN wanted USING (conversation_id)").fetchall()
    return {conversation_id: RowVersion(*hashes) for conversation_id, *hashes in rows}


def write_row_versions(connection: Connection, versions: Mapping[str, RowVersion]) -> None:
    with given(connection, "wanted", conversation_id=list(versions)):
        connection.execute("DELETE FROM chat_rows WHERE conversation_id IN (FROM wanted)")
    insert_rows(connection, "chat_rows", [{"conversation_id": name, **one._asdict()} for name, one in versions.items()])
