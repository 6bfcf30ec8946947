"""Writes a conversation's stand-ins into its texts: raw ones, or ones scrubbed before a value was discovered."""

import json
from collections.abc import Sequence
from typing import Any

from flywheel.core.messages import Call
from flywheel.privacy.conversations import BatchParser, Conversation
from flywheel.privacy.kinds import Span
from flywheel.privacy.locations import Location, Source, TextMapper
from flywheel.privacy.replacing import Replacer
from flywheel.privacy.settings import FieldRule
from flywheel.privacy.vault import Vault
from flywheel.records import Label, Step


class Rewriter:
    def __init__(self, conversation: Conversation, vault: Vault) -> None:
        self._conversation, self._vault = conversation, vault
        self._replacer = Replacer(vault, conversation.business, conversation.parser.index_of)
        self._done: dict[tuple[str, Location], str] = {}

    def text(self, text: str, location: Location) -> str:
        if not self._vault.entries:
            return text
        if (text, location) not in self._done:
            conversation = self._conversation
            fields = conversation.documents[conversation.read(text, location), location].fields
            self._done[text, location] = self._replacer.rewritten(text, fields, conversation.found)
        return self._done[text, location]

    def spans(self, text: str, location: Location) -> list[Span]:
        """Where the identifiers that get replaced stand in the text."""
        merged: list[Span] = []
        for field in self._conversation.documents[text, location].fields:
            found = self._conversation.found.get(field, [])
            matches = self._replacer.matches(field, found)
            replaced = {position for match in matches for position in range(match.start, match.end)}
            spans = [span for span in found if not replaced.isdisjoint(range(span.start, span.end))]
            spans += [Span(match.start, match.end, match.entry.kind) for match in matches]
            for span in sorted(spans, key=lambda span: (span.start, -span.end)):
                start, end = field.leaf.offsets[span.start], field.leaf.offsets[span.end]
                if merged and start < merged[-1].end:
                    merged[-1] = merged[-1]._replace(end=max(end, merged[-1].end))
                else:
                    merged.append(Span(start, end, span.kind))
        return merged


class Rescrubber:
    """Applies a conversation's vault to what is already scrubbed. Stand-ins stay as they are.

    It needs no name model. The stored steps tell it the conversation's schemas and business values.
    """

    def __init__(self, vault: Vault, stored: Sequence[Step], rules: Sequence[FieldRule]) -> None:
        conversation = BatchParser(rules).conversation(stored)
        TextMapper(conversation.read).steps(stored)
        self._rewriter = Rewriter(conversation, vault.with_stand_ins_kept())

    def steps(self, steps: Sequence[Step]) -> list[Step]:
        return TextMapper(self._rewriter.text).steps(steps)

    def calls(self, calls: Sequence[Call]) -> tuple[Call, ...]:
        return TextMapper(self._rewriter.text).calls(calls)

    def label(self, label: Label) -> Label:
        return TextMapper(self._rewriter.text).label(label)

    def text(self, text: str, source: Source = Source.ASSISTANT) -> str:
        """Prose, with any JSON in it."""
        return self._rewriter.text(text, Location(source))

    def json(self, value: Any) -> Any:
        """Any JSON value. Prefer `steps` for messages and tools, since it knows which of their parts must stay."""
        return json.loads(self.text(json.dumps({"": value}, ensure_ascii=False)))[""]
