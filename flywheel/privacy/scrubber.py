"""The scrubber: conversations and their vaults go in, and scrubbed steps and new vault entries come out.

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
from flywheel.privacy.conversations import BatchParser, Conversation, ToolListCache
from flywheel.privacy.detection import EntityDetector, words_outside
from flywheel.privacy.documents import Field
from flywheel.privacy.fields import value_in_field
from flywheel.privacy.kinds import Span
from flywheel.privacy.locations import Location, Source, TextMapper
from flywheel.privacy.pseudonymising import Pseudonymiser, Value
from flywheel.privacy.replacing import Replacer
from flywheel.privacy.rewriting import Rewriter
from flywheel.privacy.row_ids import values_in_id
from flywheel.privacy.settings import PrivacySettings
from flywheel.privacy.vault import Entry, Vault
from flywheel.records import Label, Step

Vaults = Mapping[str, Sequence[Entry]]  # by the conversation's stored id
_SHORTEST_OPAQUE_ID = 8


@dataclass(frozen=True)
class Scrubbed:
    conversation_id: str
    steps: list[Step]
    discoveries: list[Entry]  # the entries that the vault lacked


class Scrubber:
    """`name_model` is the converted model's folder. Raises UnavailableError if the model is damaged or fails."""

    def __init__(self, key: Key, settings: PrivacySettings, name_model: Path, *, screens: bool = True) -> None:
        self._key, self._rules = key, settings.fields
        self._detector = EntityDetector(settings, load_name_model(name_model), screens=screens)
        self._tool_lists = ToolListCache()

    def conversations(self, raw: Sequence[Sequence[Step]], vaults: Vaults) -> list[Scrubbed]:
        """Scrub whole conversations, each of at least one step, and turn their ids into pseudonyms."""
        parser = BatchParser(self._rules, self._tool_lists)
        conversations = [parser.conversation(steps) for steps in raw]
        for steps, conversation in zip(raw, conversations, strict=True):
            TextMapper(conversation.read).steps(steps)
        self._detector.find(conversations)
        results = []
        for steps, conversation in zip(raw, conversations, strict=True):
            conversation_id = self._key.pseudonym("conversation", steps[0].conversation_id)
            vault = Vault(self._key, conversation_id, vaults.get(conversation_id, ()))
            discoveries = self._add_to_vault(conversation, vault, list(self._raw_ids(steps)))
            rewritten = TextMapper(Rewriter(conversation, vault).text).steps(steps)
            scrubbed = [self._with_pseudonyms(step, conversation_id) for step in rewritten]
            results.append(Scrubbed(conversation_id, scrubbed, discoveries))
        return results

    def labels(
        self, labels: Sequence[Label], conversation_id: str, stored: Sequence[Step], entries: Sequence[Entry]
    ) -> tuple[list[Label], list[Entry]]:
        """Scrub labels of one stored conversation, leaving the stand-ins that their authors copied from it."""
        parser = BatchParser(self._rules)
        context, written = parser.conversation(stored), parser.conversation(stored)
        context_mapper, mapper = TextMapper(context.read), TextMapper(written.read)
        context_mapper.steps(stored)
        for label in labels:
            mapper.label(label)
            context_mapper.label(label)
        written.business = context.business
        self._detector.find([written])
        vault = Vault(self._key, conversation_id, entries)
        guard = Replacer(vault.with_stand_ins_kept(), context.business, parser.index_of)
        context.found = {field: _not_stand_ins(guard, field, spans) for field, spans in written.found.items()}
        discoveries = self._add_to_vault(context, vault)
        context.found = written.found
        mapper = TextMapper(Rewriter(context, vault.with_stand_ins_kept()).text)
        return [mapper.label(label) for label in labels], discoveries

    def texts(self, texts: Sequence[str]) -> list[tuple[str, list[Span]]]:
        """Scrub texts as if each were a user's only message, and say where in it the identifiers were."""
        parser, location = BatchParser(self._rules), Location(Source.USER)
        conversations = [parser.conversation([]) for _ in texts]
        for text, conversation in zip(texts, conversations, strict=True):
            TextMapper(conversation.read).text(text, location)
        self._detector.find(conversations)
        results = []
        for text, conversation in zip(texts, conversations, strict=True):
            vault = Vault(self._key, "")
            self._add_to_vault(conversation, vault)
            rewriter = Rewriter(conversation, vault)
            results.append((TextMapper(rewriter.text).text(text, location), rewriter.spans(text, location)))
        return results

    def _add_to_vault(self, conversation: Conversation, vault: Vault, more: Sequence[Value] = ()) -> list[Entry]:
        before = set(vault.entries)
        if conversation.found or more:
            Pseudonymiser(self._key, self._detector.names, conversation, vault).assign_stand_ins(more)
        return [entry for digest, entry in vault.entries.items() if digest not in before]

    def _raw_ids(self, steps: Sequence[Step]) -> Iterator[Value]:
        """The user's and the conversation's raw ids, which must also go wherever the text repeats them."""
        ids = {step.user_id for step in steps if step.user_id}
        if steps[0].source_id is None and len(steps[0].conversation_id) >= _SHORTEST_OPAQUE_ID:
            ids.add(steps[0].conversation_id)
        yield from values_in_id(steps[0].source_id or steps[0].conversation_id, self._detector.names)
        for raw in sorted(ids):
            span = value_in_field(kinds.USER_ID, raw)
            if span and not self._detector.names.is_ordinary(raw.lower()):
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
