"""Reading steps' text from the store, and searching it. No copy of it is kept, so erasure has none to reach."""

import re

import numpy as np

from flywheel.statistics.population import Integers, Mask
from flywheel.store.database import Connection, given

# The store unpacks text this many rows at a time, however few of them are wanted.
_BLOCK = 2048
BLOCKS_PER_SEARCH = 150
STEPS_PER_SEARCH = 100_000

# The rest of a JSON string, and what follows one that is neither a key nor a message's role.
_END_OF_TEXT = r'(?:[^"\\]|\\.)*"(?:[}\]]|,"(?:calls|name|arguments|result|is_error)")'


def reach(requests: Integers, outputs: Integers) -> int:
    """How many of these steps, in this order, one search can read. Both are ids of contents."""
    blocks = np.column_stack([requests, outputs]).ravel() // _BLOCK
    first_uses = np.full(blocks.max(initial=0) + 1, len(blocks))
    np.minimum.at(first_uses, blocks, np.arange(len(blocks)))
    return int(np.sort(first_uses)[BLOCKS_PER_SEARCH] // 2) if len(first_uses) > BLOCKS_PER_SEARCH else len(requests)


def mentions(connection: Connection, text: str, requests: Integers, outputs: Integers) -> Mask:
    """Which of these steps have the text in their last message or in their output, whatever its case and spacing."""
    query = of_contents("id", np.concatenate([requests, outputs]), "regexp_matches(body, $1, 'i')")
    found = connection.execute(query, [_pattern(text)]).fetchnumpy()["id"]
    return np.isin(requests, found) | np.isin(outputs, found)


def bodies(connection: Connection, ids: Integers) -> dict[int, str]:
    with given(connection, "wanted", id=ids.tolist()):
        return dict(connection.execute(of_contents("id, body", ids, "id IN (FROM wanted)")).fetchall())


def of_contents(columns: str, ids: Integers, condition: str) -> str:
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
