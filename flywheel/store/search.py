"""Reading steps' text from the store, and searching it."""

import re

import numpy as np
import pyarrow

from flywheel.statistics.population import Integers
from flywheel.store.database import Connection

# The store unpacks text this many rows at a time, however few of them are wanted.
_BLOCK = 2048
# The most steps and blocks that a search reads: at first, which is enough for a common word, and then at one go.
REACHES = (5_000, 30), (100_000, 200)

# The rest of a JSON string, and what follows one that is neither a key nor a message's role.
_END_OF_TEXT = r'(?:[^"\\]|\\.)*"(?:[}\]]|,"(?:calls|name|arguments|result|is_error)")'


def search(connection: Connection, text: str, contents: Integers, blocks: int) -> tuple[Integers, int]:
    """Which steps have the text, in any case and spacing, and how many were read. A row has one step's contents."""
    read = _fitting(contents.ravel(), blocks) // contents.shape[1]
    query = f"SELECT id FROM ({_of_contents(connection, contents[:read].ravel())}) WHERE regexp_matches(body, ?, 'i')"
    found = connection.execute(query, [_pattern(text)]).fetchnumpy()["id"]
    return np.flatnonzero(np.isin(contents[:read], found).any(axis=1)), read


def bodies(connection: Connection, ids: Integers) -> dict[int, str]:
    return dict(connection.execute(f"FROM ({_of_contents(connection, ids)}) SEMI JOIN wanted USING (id)").fetchall())


def _fitting(ids: Integers, most_blocks: int) -> int:
    """How many of these contents, in this order, lie in `most_blocks` blocks."""
    first_uses = np.sort(np.unique(ids // _BLOCK, return_index=True)[1])
    return int(first_uses[most_blocks]) if len(first_uses) > most_blocks else len(ids)


def _of_contents(connection: Connection, ids: Integers) -> str:
    """A query that reads only the blocks which hold these ids."""
    ids = np.unique(ids)
    connection.register("wanted", pyarrow.table({"id": ids}))
    gaps = np.flatnonzero(np.diff(ids) > _BLOCK)
    return " UNION ALL ".join(
        f"SELECT id, body FROM contents WHERE id BETWEEN {low} AND {high}"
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
