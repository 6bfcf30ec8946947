"""The scrubber: conversations and their vaults go in, and scrubbed steps and new vault entries come out.

Nothing here touches the store, and a conversation's result does not depend on what it was batched with, so this can
run on any machine that has the key and the settings.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from flywheel.access.keys import Key
from flywheel.models.name_model import load_name_model
from flywheel.privacy import kinds
from flywheel.privacy.conversations import BatchParser, Conversation, ToolListCache
from flywheel.privacy.detection import EntityDetector, words_outside
from flywheel.privacy.documents import Field
from flywheel.privacy.fields import value_in_field
from flywheel.privacy.history import Excerpt, Histories, History, WatchedVault, history_after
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
# A larger batch is an import, whose conversations seldom go on. What their next turn needs is left until it comes.
_MOST_LIVE_CONVERSATIONS = 8
_LONG = 40  # messages


@dataclass(frozen=True)
class Scrubbed:
    conversation_id: str
    steps: list[Step]
    discoveries: list[Entry]  # the entries that the vault lacked
    unaffected: frozenset[str] = frozenset()  # earlier steps that are known to hold none of them


class _Turn(NamedTuple):
    conversation_id: str
    steps: Sequence[Step]
    entries: Sequence[Entry]
    conversation: Conversation
    history: History | None
    excerpt: Excerpt | None


class Scrubber:
    """`name_model` is the converted model's folder. Raises UnavailableError if the model is damaged or fails."""

    def __init__(self, key: Key, settings: PrivacySettings, name_model: Path, *, screens: bool = True) -> None:
        self._key, self._rules = key, settings.fields
        self._detector = EntityDetector(settings, load_name_model(name_model), screens=screens)
        self._tool_lists = ToolListCache()
        self._histories = Histories()

    def conversations(self, raw: Sequence[Sequence[Step]], vaults: Vaults) -> list[Scrubbed]:
        """Scrub whole conversations, each of at least one step, and turn their ids into pseudonyms."""
        parser = BatchParser(self._rules, self._tool_lists)
        ids = [self._key.pseudonym("conversation", steps[0].conversation_id) for steps in raw]
        turns = [self._turn(parser, steps, name, vaults.get(name, ())) for steps, name in zip(raw, ids, strict=True)]
        self._detector.find([turn.conversation for turn in turns])
        return [self._finish(turn, is_live=len(raw) <= _MOST_LIVE_CONVERSATIONS) for turn in turns]

    def _turn(self, parser: BatchParser, steps: Sequence[Step], name: str, entries: Sequence[Entry]) -> _Turn:
        history = self._histories.take(name, entries)
        excerpt = history.excerpt(steps, entries) if history else None
        conversation = _read(parser, excerpt.steps if excerpt else steps)
        if excerpt:
            excerpt.inform(conversation)
        return _Turn(name, steps, entries, conversation, history, excerpt)

    def _finish(self, turn: _Turn, *, is_live: bool) -> Scrubbed:
        name, steps, entries, conversation, history, excerpt = turn
        vault, parser = WatchedVault(self._key, name, entries), conversation.parser
        if excerpt:
            excerpt.recall(conversation)
        discoveries = self._add_to_vault(conversation, vault, list(self._raw_ids(steps)))
        is_all_new = history is not None and history.seen.lacks(vault, parser)
        if excerpt and (not is_all_new or excerpt.changes_meaning(conversation, vault)):
            whole = _read(parser, steps)
            self._detector.find([whole])
            return self._finish(turn._replace(conversation=whole, excerpt=None), is_live=is_live)
        mapper = TextMapper(Rewriter(conversation, vault).text, parser.shared)
        rewritten = mapper.steps(excerpt.steps if excerpt else steps)
        scrubbed = [self._with_pseudonyms(excerpt.whole(step) if excerpt else step, name) for step in rewritten]
        after = history_after(steps, scrubbed, conversation, vault, history)
        unaffected = frozenset(after.seen.step_ids if is_all_new and discoveries else ())
        after.seen.step_ids.update(step.id for step in scrubbed)
        after.seen.unread += rewritten
        if is_live and (history or len(steps[-1].messages) > _LONG):
            after.seen.catch_up(parser)
        self._histories.put(name, after)
        return Scrubbed(name, scrubbed, discoveries, unaffected)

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


def _read(parser: BatchParser, steps: Sequence[Step]) -> Conversation:
    conversation = parser.conversation(steps)
    TextMapper(conversation.read, parser.shared).steps(steps)
    return conversation


def _not_stand_ins(guard: Replacer, field: Field, spans: list[Span]) -> list[Span]:
    """What is left of the spans once the values already known, and their stand-ins, are taken out."""
    text, known = field.leaf.text, guard.matches(field, spans)
    left = list(words_outside(text, known, (span for span in spans if span.kind == kinds.PERSON)))
    # A value is known if a match of its kind ends with it. It may start later, as after a country code.
    ends = {match.end for match in known if match.entry.kind != kinds.PERSON}
    return left + [span for span in spans if span.kind != kinds.PERSON and span.end not in ends]
