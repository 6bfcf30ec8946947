"""Keyed hashes of each stored chat row, which tell a row that came again from another with the same id."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from flywheel.store.database import Connection, delete_rows, insert_rows, rows_for
from flywheel.store.lookups import matching


class RowVersion(NamedTuple):
    """The table chat_rows describes the fields."""

    facts: list[int]
    details: int
    tools_file: int
    is_first_reading: bool = False


def read_row_versions(connection: Connection, conversation_ids: Collection[str]) -> dict[str, RowVersion]:
    query = f"FROM {matching('chat_rows', 'conversation_id')}"
    rows = rows_for(connection, query, conversation_id=conversation_ids)
    return {conversation_id: RowVersion(*hashes) for conversation_id, *hashes in rows}


def write_row_versions(connection: Connection, versions: Mapping[str, RowVersion]) -> None:
    delete_rows(connection, "chat_rows", "conversation_id", versions)
    insert_rows(connection, "chat_rows", [{"conversation_id": name, **one._asdict()} for name, one in versions.items()])
