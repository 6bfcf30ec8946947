"""Other tools' records on their way in: spans go to the spool, and annotations wait until their spans are known."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from flywheel.core.attributes import FEEDBACK
from flywheel.core.errors import describe_safely
from flywheel.core.escaping import printable
from flywheel.core.files import Refuse
from flywheel.core.identity import identity_of
from flywheel.core.json_values import as_name
from flywheel.core.plugins import load_all
from flywheel.core.progress import say
from flywheel.intake.annotations import USUAL_FEEDBACK, Choice, Extent, store_labels
from flywheel.intake.chunks import Contents
from flywheel.intake.counts import IngestCounts
from flywheel.spans.history import Annotation, HistoryFormat
from flywheel.spans.records import Span
from flywheel.workspace import Workspace

_BATCH_CHARACTERS = 8 * 2**20
_SPAN_CHARACTERS = 2000  # what a span counts for without its text
_NAMES_SHOWN = 10
_FOR_EVER = 2**63


class History:
    def __init__(
        self,
        accept: Callable[[str, Contents], None],
        counts: IngestCounts,
        refuse: Refuse,
        feedback: Sequence[str],
        labels: Sequence[str],
    ) -> None:
        self._accept, self._counts, self._refuse = accept, counts, refuse
        self._feedback, self._labels = (
            {choice.name: choice for choice in map(Choice.parse, texts)} for texts in (feedback, labels)
        )
        self._batch: list[Span] = []
        self._place, self._size = "", 0
        self._annotations: list[Annotation] = []
        self._extents: dict[str, Extent] = {}  # by span id
        self._anchors: dict[str, str] = {}  # a span of each trace
        self._last_turns: dict[str, tuple[int, str]] = {}  # the start and the trace id, by conversation
        self._names: Counter[str] = Counter()
        self._unclear: set[Choice] = set()

    def add(self, place: str, value: Any) -> bool:
        """False if the value is of no known tool."""
        formats: tuple[HistoryFormat, ...] = load_all("history_formats") if isinstance(value, dict) else ()
        for reader in formats:
            if (records := reader.records_in(value)) is None:
                continue
            for number, record in enumerate(records, start=1):
                self._place = place if record is value else f"{place}, record {number}"
                try:
                    items = list(reader.read(record))
                except Exception as error:  # one record must not stop the rest
                    self._refuse(f"{self._place}: {describe_safely(error)}")
                    continue
                self._annotations += [item for item in items if isinstance(item, Annotation)]
                for span in (item for item in items if isinstance(item, Span)):
                    self._add_span(span)
            return True
        return False

    def _add_span(self, span: Span) -> None:
        attributes = span.attributes
        tool = as_name(attributes.get("tool.name") or attributes.get("gen_ai.tool.name")) or None
        self._extents[span.span_id] = Extent(span.trace_id, span.start_ns, span.end_ns, tool)
        self._anchors.setdefault(span.trace_id, span.span_id)
        if conversation := identity_of(span).conversation_id:
            turn = span.start_ns, span.trace_id
            self._last_turns[conversation] = max(turn, self._last_turns.get(conversation, turn))
        self._batch.append(span)
        self._size += _SPAN_CHARACTERS + sum(len(text) for text in attributes.values() if isinstance(text, str))
        if self._size >= _BATCH_CHARACTERS:
            self._flush()

    def _flush(self) -> None:
        if self._batch:
            self._accept(self._place, Contents(self._batch))
        self._batch, self._size = [], 0

    def finish_spans(self) -> None:
        """Call it before the spool is drained."""
        usual = {item.name: Choice(item.name) for item in self._annotations if USUAL_FEEDBACK.search(item.name)}
        for _, extent, is_good in self._judged(self._feedback or usual, "feedback"):
            anchor, score = self._anchors[extent.trace_id], 1 if is_good else -1
            span_id = hashlib.sha256(f"feedback {score} {extent.trace_id}".encode()).hexdigest()[:16]
            time = self._extents[anchor].start_ns + 1
            span = Span(trace_id=extent.trace_id, span_id=span_id, parent_id=anchor, start_ns=time, end_ns=time)
            span.attributes[FEEDBACK] = score
            self._batch.append(span)
            self._counts.feedback += 1
        self._flush()

    def finish_labels(self, workspace: Workspace) -> None:
        """Call it once the steps are stored. More records may follow."""
        if judged := list(self._judged(self._labels, "labels")):
            stored, unplaced = store_labels(workspace, judged)
            self._counts.labels += stored
            self._counts.annotations_without_step += unplaced
        self._names.update(item.name for item in self._annotations)
        self._annotations, self._extents, self._anchors, self._last_turns = [], {}, {}, {}

    def _judged(self, choices: dict[str, Choice], option: str) -> Iterator[tuple[Annotation, Extent, bool]]:
        chosen = defaultdict(list)
        for item in dict.fromkeys(self._annotations):
            if item.name in choices and item.by_machine:
                self._counts.annotations_by_machines += 1
            elif item.name in choices and (item.label or item.score is not None):
                chosen[choices[item.name]].append(item)
        for choice, items in chosen.items():
            # All or none: among stars from 1 to 5, a 1 is no praise.
            if choice not in self._unclear and None in map(choice.is_good, items):
                self._unclear.add(choice)
                name = printable(choice.name)
                (self._refuse if option == "labels" or self._feedback else say)(
                    f"The annotation {name} is not used, since some of its values are not plainly good or bad. "
                    f"Say which are bad: --{option} '{name}<3', or --{option} '{name}=VALUE,VALUE'."
                )
            for item in () if choice in self._unclear else items:
                extent = self._extent_of(item)
                if extent and (option == "feedback" or item.span_id or item.trace_id):
                    yield item, extent, bool(choice.is_good(item))
                else:
                    self._counts.annotations_without_step += 1

    def _extent_of(self, item: Annotation) -> Extent | None:
        if item.span_id:
            return self._extents.get(item.span_id)
        trace_id = item.trace_id or self._last_turns.get(item.conversation_id, (0, ""))[1]
        return Extent(trace_id, 0, _FOR_EVER, None) if trace_id in self._anchors else None

    def tell_of_annotations(self) -> None:
        used = self._labels.keys() | (self._feedback.keys() or set(filter(USUAL_FEEDBACK.search, self._names)))
        for name in sorted(used - self._names.keys()):
            say(f"No annotation named {printable(name)} was read. Give annotations and their traces in one command.")
        if others := [
            f"{printable(name)} ({count:,})" for name, count in self._names.most_common() if name not in used
        ]:
            say(
                f"Annotations not used: {', '.join(others[:_NAMES_SHOWN])}. --feedback NAME or --labels NAME takes one."
            )
