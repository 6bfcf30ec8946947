"""Writes a conversation's stand-ins into its texts: raw ones, or ones scrubbed before a value was discovered."""

import json
from collections.abc import Sequence
from typing import Any

from flywheel.core.messages import Call
from flywheel.privacy.conversations import Conversation, Reading
from flywheel.privacy.kinds import Span
from flywheel.privacy.locations import Place, Source, Walk
from flywheel.privacy.replacing import Replacer
from flywheel.privacy.settings import FieldRule
from flywheel.privacy.vault import Memory
from flywheel.records import Label, Step


class Rewriter:
    def __init__(self, conversation: Conversation, memory: Memory) -> None:
        self._conversation, self._memory = conversation, memory
        self._replacer = Replacer(memory, conversation.business, conversation.reading.index_of)
        self._done: dict[tuple[str, Place], str] = {}

    def text(self, text: str, place: Place) -> str:
        if not self._memory.entries:
            return text
        if (text, place) not in self._done:
            conversation = self._conversation
            fields = conversation.documents[conversation.read(text, place), place].fields
            self._done[text, place] = self._replacer.rewritten(text, fields, conversation.found)
        return self._done[text, place]

    def spans(self, text: str, place: Place) -> list[Span]:
        """Where the identifiers that get replaced stand in the text."""
        merged: list[Span] = []
        for field in self._conversation.documents[text, place].fields:
            found = self._conversation.found.get(field, [])
            matches = self._replacer.matches(field, found)
            replaced = {position for match in matches for position in range(match.start, match.end)}
            spans = [span for span in found if not replaced.isdisjoint(range(span.start, span.end))]
            spans += [Span(match.start, match.end, match.entry.kind) for match in matches]
            for span in sorted(spans, key=lambda span: (span.start, -span.end)):
                start, end = field.leaf.places[span.start], field.leaf.places[span.end]
                if merged and start < merged[-1].end:
                    merged[-1] = merged[-1]._replace(end=max(end, merged[-1].end))
                else:
                    merged.append(Span(start, end, span.kind))
        return merged


class Rescrubber:
    """Applies all that is remembered of a conversation to what is already scrubbed. Stand-ins stay as they are.

    It needs no name model. The stored steps tell it the conversation's schemas and business values.
    """

    def __init__(self, memory: Memory, stored: Sequence[Step], rules: Sequence[FieldRule]) -> None:
        conversation = Reading(rules).conversation(stored)
        Walk(conversation.read).steps(stored)
        self._rewriter = Rewriter(conversation, memory.guarding_stand_ins())

    def steps(self, steps: Sequence[Step]) -> list[Step]:
        return Walk(self._rewriter.text).steps(steps)

    def calls(self, calls: Sequence[Call]) -> tuple[Call, ...]:
        return Walk(self._rewriter.text).calls(calls)

    def label(self, label: Label) -> Label:
        return Walk(self._rewriter.text).label(label)

    def text(self, text: str, source: Source = Source.ASSISTANT) -> str:
        """Prose, with any JSON in it."""
        return self._rewriter.text(text, Place(source))

    def json(self, value: Any) -> Any:
        """Any JSON value. Prefer `steps` for messages and tools, since it knows which of their parts must stay."""
        return json.loads(self.text(json.dumps({"": value}, ensure_ascii=False)))[""]
