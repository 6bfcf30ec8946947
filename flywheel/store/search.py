"""Reading steps' text from the store, and searching it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow

from flywheel.statistics.population import Integers
from flywheel.store.database import Connection, Store, given, rows_for
from flywheel.store.draws import LIKENESS

# The store unpacks text this many rows at a time, however few of them are wanted.
_BLOCK = 2048
BLOCKS_AT_FIRST, BLOCKS_PER_SEARCH = 15, 150
STEPS_PER_SEARCH = 100_000
_LONGEST_HELD = 1000  # bytes

# The rest of a JSON string, and what follows one that is neither a key nor a message's role.
_END_OF_TEXT = r'(?:[^"\\]|\\.)*"(?:[}\]]|,"(?:calls|name|arguments|result|is_error)")'


def read_repeated(store: Store, uses: Integers, earlier: pyarrow.Table | None) -> pyarrow.Table:
    """The texts that several steps share, such as "Yes, please". A long one's body is null.

    Each lies where it first occurred, so even a search of the last hour would have to unpack blocks of every age.
    """
    wanted = np.flatnonzero(np.bincount(uses)[1:] > 1) + 1
    known = earlier or pyarrow.schema({"id": pyarrow.int64(), "body": pyarrow.string()}).empty_table()
    parts = [known.filter(np.isin(known["id"], wanted))]
    wanted = wanted[~np.isin(wanted, known["id"])]
    while len(wanted):
        batch, wanted = np.split(wanted, [batch_size(wanted)])
        query = _of_contents(
            f"id, if(strlen(body) <= {_LONGEST_HELD}, body, NULL) AS body", batch, "id IN (FROM wanted)"
        )
        with store.reading() as connection, given(connection, "wanted", id=batch.tolist()):
            parts.append(connection.sql(query).to_arrow_table())
    return pyarrow.concat_tables(parts).combine_chunks()


def batch_size(ids: Integers, most_blocks: int = BLOCKS_PER_SEARCH) -> int:
    """How many of these contents, in this order, fit in `most_blocks` blocks, and so in one short read."""
    blocks = ids // _BLOCK
    first_uses = np.full(blocks.max(initial=0) + 1, len(blocks))
    np.minimum.at(first_uses, blocks, np.arange(len(blocks)))
    return int(np.sort(first_uses)[most_blocks]) if len(first_uses) > most_blocks else len(ids)


def search(
    connection: Connection, text: str, contents: Integers, repeated: pyarrow.Table, blocks: int
) -> tuple[Integers, int]:
    """Which steps have the text, in any case and spacing, and how many were read. A row has one step's contents."""
    held = repeated.drop_null()
    stored = np.where(np.isin(contents, held["id"]), 0, contents)
    read = batch_size(stored.ravel(), blocks) // contents.shape[1]
    matches = "regexp_matches(body, $1, 'i')"
    query = f"SELECT id FROM held WHERE {matches} UNION ALL {_of_contents('id', stored[:read].ravel(), matches)}"
    connection.register("held", held)
    found = connection.execute(query, [_pattern(text)]).fetchnumpy()["id"]
    return np.flatnonzero(np.isin(contents[:read], found).any(axis=1)), read


def bodies(connection: Connection, ids: Integers) -> dict[int, str]:
    return dict(rows_for(connection, _of_contents("id, body", ids, "id IN (FROM wanted)"), id=ids.tolist()))


def likenesses(connection: Connection, requests: Integers, tools: list[int], findings: Sequence[str]) -> Any:
    """The near-duplicate hash of each suspect, from the content id of its last message and a code of its tools."""
    columns: dict[str, Any] = {"place": range(len(requests)), "id": requests.tolist(), "tool_names": tools}
    contents = _of_contents("id, body", requests, "true")
    with given(connection, "suspects", findings=findings, **columns):
        query = f"SELECT place, {LIKENESS} AS likeness FROM suspects JOIN ({contents}) USING (id)"
        found = connection.execute(query).fetchnumpy()
    hashes = np.zeros(len(requests), np.uint64)
    hashes[found["place"]] = found["likeness"]
    return hashes


def _of_contents(columns: str, ids: Integers, condition: str) -> str:
    """A query that reads only the blocks which hold these ids."""
    ids = np.sort(ids)
    gaps = np.flatnonzero(np.diff(ids) > _BLOCK)
    return " UNION ALL ".join(
        f"SELECT {columns} FROM contents WHERE id BETWEEN {low} AND {high} AND {condition}"
        for low, high in zip(ids[[0, *gaps + 1]], ids[[*gaps, -1]], strict=True)
    )


def _pattern(text: str) -> str:
    """Bodies are JSON, and arguments and results are JSON inside it, so a character may be escaped twice."""
    return r"(?:\s|\\+[nrt])+".join("".join(map(_spellings, word)) for word in text.split()) + _END_OF_TEXT


def _spellings(character: str) -> str:
    if character in '"\\':
        return r"\\+" + re.escape(character)
    literal = rf"\x{{{ord(character):x}}}"
    if character.isascii():
        return literal
    cases = {character.lower(), character.upper()}
    escaped = (re.sub("(....)", r"\\\\+u\1", case.encode("utf-16-be", "surrogatepass").hex()) for case in cases)
    return f"(?:{'|'.join([literal, *escaped])})"
