"""What a scrubber keeps of recent conversations, so that a new turn costs only what its new text costs.

It keeps scrubbed text, hashes of the raw messages, and the identifiers and business values that were found. All of it
is in memory, and for a limited time. Without it, a conversation is simply read again from its start.
"""

import marshal
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from flywheel.core.messages import Message
from flywheel.privacy import kinds
from flywheel.privacy.business import BusinessValues
from flywheel.privacy.conversations import BatchParser, Conversation
from flywheel.privacy.documents import Field, Treatment
from flywheel.privacy.json_scanner import Leaf
from flywheel.privacy.kinds import Span
from flywheel.privacy.locations import Location, Source, TextMapper
from flywheel.privacy.tokens import bare, tokens_of
from flywheel.privacy.vault import SHORTEST_LOOSE_VALUE, Entry, Vault, form_of
from flywheel.records import Gap, Step

_FEWEST_MESSAGES = 8  # fewer are as quickly read again
_MOST_BYTES = 8_000_000
_MOST_SECONDS = 15 * 60
_BYTES_PER_CONVERSATION = 4000
_MOST_WATCHED = 500


class WatchedVault(Vault):
    """Also keeps the values that are added to it, for as long as its batch lasts."""

    added: tuple[tuple[str, Entry], ...] = ()

    def add(self, kind: str, value: str, stand_in: str) -> Entry:
        entry = super().add(kind, value, stand_in)
        if len(self.added) <= _MOST_WATCHED:
            self.added += ((value, entry),)
        return entry


@dataclass
class SeenText:
    """The letters and digits of some scrubbed steps. It tells quickly that a value is in none of them."""

    step_ids: set[str] = field(default_factory=set)
    unread: list[Step] = field(default_factory=list)
    _tokens: set[str] = field(default_factory=set)
    _texts: set[int] = field(default_factory=set)
    _letters: str = ""

    def catch_up(self, parser: BatchParser) -> None:
        conversation = parser.conversation(self.unread)
        TextMapper(conversation.read).steps(self.unread)
        texts = {item.leaf.text for item in conversation.fields()}
        indexes = [parser.index_of(text) for text in texts if hash(text) not in self._texts]
        self._texts.update(map(hash, texts))
        self._tokens.update(*(index.tokens for index in indexes))
        self._letters += "\n".join(["", *(index.bare for index in indexes)])
        self.unread = []

    def lacks(self, vault: WatchedVault, parser: BatchParser) -> bool:
        """Whether neither the vault's new values nor their stand-ins can be in the text."""
        if vault.added and self.unread:
            self.catch_up(parser)
        return len(vault.added) <= _MOST_WATCHED and not any(self._may_hold(*added) for added in vault.added)

    def _may_hold(self, value: str, entry: Entry) -> bool:
        if entry.kind == kinds.BIRTH_DATE or bare(entry.stand_in) in self._tokens:
            return True
        letters = bare(value)
        is_one_token = len(letters) < SHORTEST_LOOSE_VALUE and value.isascii() and len(tokens_of(value)) == 1
        return letters in self._tokens or f"0{letters}" in self._tokens if is_one_token else letters in self._letters


@dataclass
class History:
    digests: set[bytes]  # of the vault's entries, which tell that nobody else has changed the conversation
    hashes: list[int]  # of the longest step's raw messages
    messages: list[Message]  # the same, scrubbed
    size: int
    business: BusinessValues
    explained: set[str]
    identifiers: dict[tuple[str, str], str]  # the letters and digits of each kind and text found
    seen: SeenText
    has_media: bool
    time: float = field(default_factory=time.monotonic)

    def excerpt(self, steps: Sequence[Step], entries: Sequence[Entry]) -> "Excerpt | None":
        """The steps without the history that they repeat, if they carry on from it."""
        longest = max((step.messages for step in steps), key=len)
        end = min(len(self.hashes), *(len(step.messages) for step in steps))
        if end < _FEWEST_MESSAGES or self.digests != {entry.digest for entry in entries}:
            return None
        if hashes_of(longest[: len(self.hashes)])[0] != self.hashes:
            return None
        if any(step.messages[:end] != longest[:end] for step in steps if step.messages is not longest):
            return None
        # The instructions stay, and so does the last call or question, which says how to read what follows.
        head = sum(1 for _ in takewhile(lambda message: message.role in ("system", "developer"), longest[:end]))
        start = next((at for at in reversed(range(head, end)) if longest[at].role == "assistant"), head)
        short = [replace(step, messages=[*longest[:head], *step.messages[start:]]) for step in steps]
        return Excerpt(self, short, end, head + end - start)


@dataclass
class Excerpt:
    history: History
    steps: list[Step]
    known: int  # how many of a whole step's messages the history has
    repeated: int  # and how many of those the excerpt has too

    def inform(self, conversation: Conversation) -> None:
        """Before detection."""
        documents = conversation.documents.values()
        conversation.business, conversation.explained = self.history.business, self.history.explained
        conversation.business.extend(
            {value for document in documents for value in document.values},
            {value for document in documents for value in document.fixed},
        )

    def recall(self, conversation: Conversation) -> None:
        """After detection, add the earlier identifiers that the new text may hold a piece or a compound of."""
        index_of = conversation.parser.index_of
        pieces = {bare(text) for _, text in _identifiers(conversation)}
        pieces.update(
            index_of(f.leaf.text).bare for f in conversation.fields() if f.location.source is Source.ARGUMENTS
        )
        pieces = {piece for piece in pieces if 2 < len(piece) < 100}
        new = (
            item for item in conversation.fields() if item.location.source not in (Source.TOOLS, Source.INSTRUCTIONS)
        )
        letters = "\n".join(index_of(item.leaf.text).bare for item in new)
        for (kind, text), whole in self.history.identifiers.items():
            if whole[-4:] in letters if kind == kinds.PERSON else any(piece in whole for piece in pieces):
                earlier = Field(Leaf(text, range(len(text) + 1)), Location(Source.USER), Treatment.PROSE)
                conversation.found[earlier] = [Span(text.startswith("+"), len(text), kind)]

    def changes_meaning(self, conversation: Conversation, vault: Vault) -> bool:
        """Whether a new business value is a word that the history lost as a name."""
        values = {value for document in conversation.documents.values() for value in document.values}
        return any(vault.get(form_of(kinds.PERSON, value)) for value in values if value.isalpha())

    def whole(self, scrubbed: Step) -> Step:
        messages = [*self.history.messages[: self.known], *scrubbed.messages[self.repeated :]]
        gaps = tuple(dict.fromkeys((*scrubbed.gaps, Gap.MEDIA))) if self.history.has_media else scrubbed.gaps
        return replace(scrubbed, messages=messages, gaps=gaps)


class Histories:
    def __init__(self) -> None:
        self._by_conversation: dict[str, History] = {}  # the oldest first
        self._size = 0

    def take(self, conversation_id: str, entries: Sequence[Entry]) -> History | None:
        """It is taken out, so that a batch that fails leaves nothing half changed."""
        history = self._by_conversation.pop(conversation_id, None)
        self._size -= history.size if history else 0
        return history if history and history.digests <= {entry.digest for entry in entries} else None

    def put(self, conversation_id: str, history: History) -> None:
        self.take(conversation_id, ())
        self._by_conversation[conversation_id] = history
        self._size += history.size
        while self._by_conversation:
            name, oldest = next(iter(self._by_conversation.items()))
            if self._size <= _MOST_BYTES and oldest.time > history.time - _MOST_SECONDS:
                break
            self.take(name, ())


def history_after(
    raw: Sequence[Step], scrubbed: Sequence[Step], conversation: Conversation, vault: Vault, earlier: History | None
) -> History:
    longest = max(range(len(raw)), key=lambda number: len(raw[number].messages))
    hashes, size = hashes_of(raw[longest].messages)
    identifiers = earlier.identifiers if earlier else {}
    identifiers.update({found: bare(found[1]) for found in _identifiers(conversation) if found not in identifiers})
    return History(
        digests=set(vault.entries),
        hashes=hashes,
        messages=list(scrubbed[longest].messages),
        size=size + _BYTES_PER_CONVERSATION + (earlier.size // 2 if earlier else 0),
        business=conversation.business,
        explained=conversation.explained,
        identifiers=identifiers,
        seen=earlier.seen if earlier else SeenText(),
        has_media=Gap.MEDIA in scrubbed[longest].gaps and Gap.MEDIA not in raw[longest].gaps,
    )


def hashes_of(messages: Iterable[Message]) -> tuple[list[int], int]:
    """A hash of each message, and the size of them all."""
    try:
        encoded = [marshal.dumps(message.json, 2) for message in messages]  # several times as fast as JSON
    except ValueError:
        return [], 0
    return list(map(hash, encoded)), sum(map(len, encoded))


def _identifiers(conversation: Conversation) -> Iterable[tuple[str, str]]:
    for item, spans in conversation.found.items():
        for start, end, kind, _ in spans:
            has_plus = kind == kinds.PHONE and "+" in item.leaf.text[max(0, start - 2) : start]
            yield kind, "+" * has_plus + item.leaf.text[start:end]
