"""Scrubbing itself: conversations and what is remembered of them go in, and come out scrubbed and added to.

Nothing here touches the store, and a conversation's result does not depend on what it was batched with, so this can
run on any machine that has the key and the settings.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from flywheel.access.keys import Key
from flywheel.models.name_model import load_name_model
from flywheel.privacy import kinds
from flywheel.privacy.conversations import Conversation, Reading, ToolLists
from flywheel.privacy.detection import Finder, words_outside
from flywheel.privacy.documents import Field
from flywheel.privacy.fields import value_in_field
from flywheel.privacy.kinds import Span
from flywheel.privacy.locations import Place, Source, Walk
from flywheel.privacy.pseudonymising import Rememberer, Value
from flywheel.privacy.replacing import Replacer
from flywheel.privacy.rewriting import Rewriter
from flywheel.privacy.settings import PrivacySettings
from flywheel.privacy.vault import Entry, Memory
from flywheel.records import Label, Step

Remembered = Mapping[str, Sequence[Entry]]  # by the conversation's stored id
_SHORTEST_OPAQUE_ID = 8


@dataclass(frozen=True)
class Scrubbed:
    conversation_id: str
    steps: list[Step]
    discoveries: list[Entry]  # what was not remembered before


class Scrubber:
    """`name_model` is the converted model's folder. Raises UnavailableError if the model is damaged or fails."""

    def __init__(self, key: Key, settings: PrivacySettings, name_model: Path, *, screens: bool = True) -> None:
        self._key, self._rules = key, settings.fields
        self._finder = Finder(settings, load_name_model(name_model), screens=screens)
        self._tool_lists = ToolLists()

    def conversations(self, raw: Sequence[Sequence[Step]], remembered: Remembered) -> list[Scrubbed]:
        """Scrub whole conversations, each of at least one step, and turn their ids into pseudonyms."""
        reading = Reading(self._rules, self._tool_lists)
        conversations = [reading.conversation(steps) for steps in raw]
        for steps, conversation in zip(raw, conversations, strict=True):
            Walk(conversation.read).steps(steps)
        self._finder.find(conversations)
        results = []
        for steps, conversation in zip(raw, conversations, strict=True):
            conversation_id = self._key.pseudonym("conversation", steps[0].conversation_id)
            memory = Memory(self._key, conversation_id, remembered.get(conversation_id, ()))
            discoveries = self._remember(conversation, memory, list(self._raw_ids(steps)))
            rewritten = Walk(Rewriter(conversation, memory).text).steps(steps)
            scrubbed = [self._with_pseudonyms(step, conversation_id) for step in rewritten]
            results.append(Scrubbed(conversation_id, scrubbed, discoveries))
        return results

    def labels(
        self, labels: Sequence[Label], conversation_id: str, stored: Sequence[Step], entries: Sequence[Entry]
    ) -> tuple[list[Label], list[Entry]]:
        """Scrub labels of one stored conversation, leaving the stand-ins that their authors copied from it."""
        reading = Reading(self._rules)
        context, written = reading.conversation(stored), reading.conversation(stored)
        context_walk, walk = Walk(context.read), Walk(written.read)
        context_walk.steps(stored)
        for label in labels:
            walk.label(label)
            context_walk.label(label)
        written.business = context.business
        self._finder.find([written])
        memory = Memory(self._key, conversation_id, entries)
        guard = Replacer(memory.guarding_stand_ins(), context.business, reading.index_of)
        context.found = {field: _not_stand_ins(guard, field, spans) for field, spans in written.found.items()}
        discoveries = self._remember(context, memory)
        context.found = written.found
        walk = Walk(Rewriter(context, memory.guarding_stand_ins()).text)
        return [walk.label(label) for label in labels], discoveries

    def texts(self, texts: Sequence[str]) -> list[tuple[str, list[Span]]]:
        """Scrub texts as if each were a user's only message, and say where in it the identifiers were."""
        reading, place = Reading(self._rules), Place(Source.USER)
        conversations = [reading.conversation([]) for _ in texts]
        for text, conversation in zip(texts, conversations, strict=True):
            conversation.read(text, place)
        self._finder.find(conversations)
        results = []
        for text, conversation in zip(texts, conversations, strict=True):
            memory = Memory(self._key, "")
            self._remember(conversation, memory)
            rewriter = Rewriter(conversation, memory)
            results.append((rewriter.text(text, place), rewriter.spans(text, place)))
        return results

    def _remember(self, conversation: Conversation, memory: Memory, more: Sequence[Value] = ()) -> list[Entry]:
        before = set(memory.entries)
        if conversation.found or more:
            Rememberer(self._key, self._finder.names, conversation, memory).remember(more)
        return [entry for digest, entry in memory.entries.items() if digest not in before]

    def _raw_ids(self, steps: Sequence[Step]) -> Iterator[Value]:
        """The user's and the conversation's raw ids, which must also go wherever the text repeats them."""
        ids = {step.user_id for step in steps if step.user_id}
        if steps[0].source_id is None and len(steps[0].conversation_id) >= _SHORTEST_OPAQUE_ID:
            ids.add(steps[0].conversation_id)
        for raw in sorted(ids):
            span = value_in_field(kinds.USER_ID, raw)
            if span and not self._finder.names.is_ordinary(raw.lower()):
                yield span.kind if span.kind == kinds.EMAIL else kinds.USER_ID, raw[span.start : span.end]

    def _with_pseudonyms(self, step: Step, conversation_id: str) -> Step:
        ids: dict[str, Any] = {"id": self._key.pseudonym("step", step.id), "conversation_id": conversation_id}
        return replace(step, user_id=step.user_id and self._key.pseudonym("user", step.user_id), **ids)


def _not_stand_ins(guard: Replacer, field: Field, spans: list[Span]) -> list[Span]:
    """What is left of the spans once the values already known, and their stand-ins, are taken out."""
    text, known = field.leaf.text, guard.matches(field, spans)
    left = list(words_outside(text, known, (span for span in spans if span.kind == kinds.PERSON)))
    # A value is known if a match of its kind ends with it. It may start later, as after a country code.
    ends = {match.end for match in known if match.entry.kind != kinds.PERSON}
    return left + [span for span in spans if span.kind != kinds.PERSON and span.end not in ends]
