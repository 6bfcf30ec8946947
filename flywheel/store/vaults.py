"""Each conversation's vault: the keyed hashes of its identifiers, with their stand-ins."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict

from flywheel.privacy.vault import Entry
from flywheel.store.database import Connection, insert_rows, rows_for
from flywheel.store.lookups import matching


def read_vaults(connection: Connection, conversation_ids: Collection[str]) -> dict[str, list[Entry]]:
    query = f"""SELECT conversation_id, digest, head, length, kind, stand_in
               FROM {matching("remembered_values", "conversation_id")} ORDER BY digest"""
    rows = rows_for(connection, query, conversation_id=conversation_ids)
    vaults = defaultdict(list)
    for conversation_id, *columns in rows:
        vaults[conversation_id].append(Entry(*columns))
    return dict(vaults)


def add_vault_entries(connection: Connection, vaults: Mapping[str, Sequence[Entry]]) -> None:
    rows = [{"conversation_id": name} | asdict(entry) for name, entries in vaults.items() for entry in entries]
    insert_rows(connection, "remembered_values", rows)


def digests_by_conversation(connection: Connection, kinds: list[str]) -> dict[str, list[bytes]]:
    query = "SELECT conversation_id, list(digest) FROM remembered_values WHERE list_contains(?, kind) GROUP BY 1"
    return dict(connection.execute(query, [kinds]).fetchall())
