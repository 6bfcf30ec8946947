"""A conversation's vault: a map from each identifier's keyed hash to its stand-in."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from flywheel.access.keys import Key
from flywheel.privacy import kinds
from flywheel.privacy.tokens import WORD, bare, fold

_WRITTEN_ONE_WAY = (kinds.PERSON, kinds.EMAIL, kinds.IP, kinds.SECRET, kinds.COORDINATE)
SHORTEST_LOOSE_VALUE = 6


@dataclass(frozen=True, slots=True)
class Entry:
    digest: bytes
    head: bytes  # a keyed hash of the first two characters, which with the length spares hashing all the text
    length: int  # in letters and digits
    kind: str
    stand_in: str


def form_of(kind: str, value: str) -> str:
    """What is hashed. A long number or an address is the same value however it is spaced and punctuated."""
    if kind in (kinds.BIRTH_DATE, kinds.LAST_FOUR, kinds.PART, *kinds.WORD_MARKS):
        return f"{kind}:{fold(value)}"
    letters = bare(value)
    is_exact = kind in _WRITTEN_ONE_WAY or (kind == kinds.USER_ID and letters.isalpha())
    return f"={fold(value)}" if is_exact or len(letters) < SHORTEST_LOOSE_VALUE else f"~{letters}"


class Vault:
    """Hashes are keyed for each conversation, so the same value in two of them cannot be told from the hashes."""

    def __init__(self, key: Key, conversation_id: str, entries: Iterable[Entry] = ()) -> None:
        self._key, self._conversation_id = key, conversation_id
        self._hasher = hashlib.blake2b(key=key.derive(f"memory\0{conversation_id}"), digest_size=16)
        self.entries: dict[bytes, Entry] = {}
        self.kinds: set[str] = set()
        self._lengths: dict[bytes, set[int]] = {}
        self._heads: dict[str, bytes] = {}
        for entry in entries:
            self._put(entry)

    def digest(self, text: str) -> bytes:
        hasher = self._hasher.copy()
        hasher.update(text.encode(errors="surrogatepass"))
        return hasher.digest()

    def _head(self, start: str) -> bytes:
        if start not in self._heads:
            self._heads[start] = self.digest(start)[:4]
        return self._heads[start]

    def _put(self, entry: Entry) -> Entry:
        self.entries[entry.digest] = entry
        self.kinds.add(entry.kind)
        self._lengths.setdefault(entry.head, set()).add(entry.length)
        return entry

    def add(self, kind: str, value: str, stand_in: str) -> Entry:
        letters = bare(value)
        return self._put(
            Entry(self.digest(form_of(kind, value)), self._head(letters[:2]), len(letters), kind, stand_in)
        )

    def get(self, form: str) -> Entry | None:
        return self.entries.get(self.digest(form)) if self.entries else None

    def lengths(self, start: str) -> Iterable[int]:
        """The lengths of the values that may begin with these two characters."""
        return self._lengths.get(self._head(start), ())

    def copy(self) -> "Vault":
        return Vault(self._key, self._conversation_id, self.entries.values())

    def with_stand_ins_kept(self) -> "Vault":
        """For text that is already scrubbed: each stand-in is also known, and stands for itself."""
        guarded = self.copy()
        for entry in filter(lambda entry: entry.stand_in, self.entries.values()):
            guarded.add(entry.kind, entry.stand_in, entry.stand_in)
            if entry.kind in (kinds.EMAIL, kinds.USER_ID, kinds.ADDRESS):
                for word in WORD.findall(entry.stand_in):
                    if len(word) > 1 and not guarded.get(form_of(kinds.PERSON, word)):
                        guarded.add(kinds.PERSON, word, word)
        return guarded
