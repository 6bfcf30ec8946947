"""Writes a conversation's stand-ins into its texts: raw ones, or ones scrubbed before a value was discovered."""

import json
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from flywheel.core.messages import Call
from flywheel.privacy import kinds
from flywheel.privacy.blobs import encoded_in
from flywheel.privacy.conversations import BatchParser, Conversation
from flywheel.privacy.kinds import Span
from flywheel.privacy.locations import DECODED, Location, Source, TextMapper
from flywheel.privacy.replacing import Replacer
from flywheel.privacy.settings import FieldRule
from flywheel.privacy.tokens import edited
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
        """Where the blobs, and the identifiers that get replaced, stand in the text."""
        blobs, encoded = encoded_in(text)
        shifts = list(accumulate((end - start - len(marker) for start, end, marker in blobs), initial=0))
        starts = [blob.start - shift for blob, shift in zip(blobs, shifts, strict=False)]
        spans = [Span(start, end, kinds.BLOB) for start, end, _ in blobs]
        for span in self._plain_spans(edited(text, blobs), location):
            shift = shifts[bisect_left(starts, span.start)]
            spans.append(span._replace(start=span.start + shift, end=span.end + shift))
        for run in encoded:
            if inner := self.spans(run.text, DECODED):
                spans.append(Span(run.start, run.end, inner[0].kind))
        return sorted(spans)

    def _plain_spans(self, text: str, location: Location) -> list[Span]:
        merged: list[Span] = []
        document = self._conversation.documents.get((text, location))  # a secret in base64 is never decoded
        for field in document.fields if document else ():
            found = self._conversation.found.get(field, [])
            matches = self._replacer.matches(field, found)
            replaced = {position for match in matches for position in range(match.start, match.end)}
            spans = [span for span in found if not replaced.isdisjoint(range(span.start, span.end))]
            spans += [Span(match.start, match.end, match.entry.kind) for match in matches]
            for span in sorted(spans, key=lambda span: (span.start, -span.end)):
                offsets = field.leaf.offsets[span.start : span.end + 1]  # a split date's may be out of order
                start, end = min(offsets), max(offsets)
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
        return TextMapper(self._rewriter.text).text(text, Location(source))

    def json(self, value: Any) -> Any:
        """Any JSON value. Prefer `steps` for messages and tools, since it knows which of their parts must stay."""
        return json.loads(self.text(json.dumps({"": value}, ensure_ascii=False)))[""]
