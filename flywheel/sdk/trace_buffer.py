"""Holds a trace's spans until the last one ends, or until we can wait no longer."""

import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from opentelemetry.trace import get_current_span

from flywheel.sdk import inbox
from flywheel.sdk.counts import Counts
from flywheel.sdk.items import Item, attributes_of, total_size
from flywheel.sdk.scope import NO_SCOPE, Scope, stated_scope

MAX_OPEN_SPANS = 20_000  # spans that never end must not add up for ever
_SCOPE_BYTES = 500
_SAMPLED_FLAG = 1

OpenSpan = tuple[Scope, Any, Any]  # its scope, its parent's ids, and its attributes, which may still change


@dataclass(slots=True)
class Segment:
    """The items of one trace that are decided on together: all of them, unless the trace was too slow or too big."""

    trace_id: int
    began: float
    items: list[Item]
    scopes: set[Scope]  # also of spans that are still open, and of contexts in which no span started
    open_spans: dict[int, OpenSpan]
    measured: int = 0  # how many items `measured_size` covers
    measured_size: int = 0

    def inherited(self, own: Scope, span_id: int) -> Scope:
        """With what it leaves unsaid taken from that open span."""
        if not (span := self.open_spans.get(span_id)):
            return own
        return span[0] if own is NO_SCOPE else own.over(span[0])

    def size(self) -> int:
        self.measured_size += total_size(self.items[self.measured :])
        self.measured = len(self.items)
        return self.measured_size + _SCOPE_BYTES * max(len(self.scopes) - len(self.open_spans), 0)


class TraceBuffer:
    """Used by one thread only. `hand_over` is given each segment; one that has open spans was cut short.

    `refuse` is given the trace, scope and time of each refusal that need not wait to learn its conversation.
    """

    def __init__(
        self, counts: Counts, hand_over: Callable[[Segment], None], refuse: Callable[[int, Scope, int], None]
    ) -> None:
        self._counts = counts
        self._hand_over = hand_over
        self._refuse = refuse
        self._segments: dict[int, Segment] = {}
        self.open_spans = 0
        self._has_lost_starts = False
        self._now = 0.0

    def add(self, entries: Iterable[inbox.Entry], now: float) -> None:
        self._now = now
        handlers = {
            inbox.SPAN_STARTED: self._start,
            inbox.SPAN_ENDED: self._end,
            inbox.LOG_EMITTED: self._add_log,
            inbox.CONTEXT_ENTERED: self._note_context,
            inbox.CONSENT_REFUSED: self._note_refusal,
            inbox.FEEDBACK_GIVEN: self._add_feedback,
            inbox.OVERFLOWED: self._abandon,
        }
        for kind, subject, scope in entries:
            try:
                handlers[kind](subject, scope)
            except Exception as error:
                self._counts.add_error(error)

    def size(self) -> int:
        return sum([segment.size() for segment in self._segments.values()])

    def cut(self, *, began_before: float, free_bytes: int) -> None:
        """Stop waiting for traces that are too old, and then for the oldest until enough memory is freed."""
        for segment in list(self._segments.values()):
            if segment.began >= began_before and free_bytes <= 0:
                return
            if size := segment.size():
                free_bytes -= size
                self._close(segment)
                rest = self._open(segment.trace_id)
                rest.open_spans = segment.open_spans
                rest.scopes = {scope for scope, _, _ in rest.open_spans.values()}
                self.open_spans += len(rest.open_spans)

    def _start(self, span: Any, scope: Scope) -> None:
        ids, parent, attributes = span
        trace_id, span_id, _, flags = ids[:4]  # a tuple, whose properties are slow
        if not flags & _SAMPLED_FLAG:
            return
        if self.open_spans >= MAX_OPEN_SPANS:
            self._close(next(iter(self._segments.values())))
            self._has_lost_starts = True
        segment = self._segments.get(trace_id) or self._open(trace_id)
        if parent and scope.says_nothing_of_people:  # in a thread that was handed only its parent span
            scope = segment.inherited(scope, parent.span_id)
        segment.open_spans[span_id] = scope, parent, attributes
        segment.scopes.add(scope)
        self.open_spans += 1

    def _end(self, span: Any, scope_at_end: Scope) -> None:
        ids = span._context
        segment, span_id = self._segments.get(ids[0]), ids[1]
        if segment and (started := segment.open_spans.pop(span_id, None)):
            self.open_spans -= 1
            segment.items.append(Item(span, attributes_of(span), started[0], span_id))
            if not segment.open_spans:
                self._close(segment)
        elif not ids.trace_flags & _SAMPLED_FLAG:
            return
        elif self._has_lost_starts:  # we cannot know whether its user consented
            self._counts.add("dropped_memory_full")
        else:  # it began before we did
            self._hold(segment or self._open(ids.trace_id), Item(span, attributes_of(span), scope_at_end, span_id))

    def _add_log(self, log: Any, scope: Scope) -> None:
        record = log.log_record
        self._join(record.trace_id, Item(log, dict(record.attributes or {}), scope, record.span_id, is_log=True))

    def _add_feedback(self, span: Any, scope: Scope) -> None:
        self._join(span.context.trace_id, Item(span, attributes_of(span), scope, span.context.span_id))

    def _join(self, trace_id: int, item: Item) -> None:
        segment = self._segments.get(trace_id) or self._open(trace_id)
        if item.scope.says_nothing_of_people:
            item.scope = segment.inherited(item.scope, item.span_id)
        segment.scopes.add(item.scope)
        self._hold(segment, item)

    def _note_context(self, otel_context: Any, scope: Scope) -> None:
        self._note_in(get_current_span(otel_context).get_span_context().trace_id if otel_context else 0, scope)

    def _note_refusal(self, trace_and_time: tuple[int, int], scope: Scope) -> None:
        trace_id, at_ns = trace_and_time
        if scope.conversation_id:
            trace_id = trace_id or secrets.randbits(128)
            self._refuse(trace_id, scope, at_ns)
        self._note_in(trace_id, scope)

    def _note_in(self, trace_id: int, scope: Scope) -> None:
        """Tell a running trace whose it is, even if no more spans start in it. An objection needs no running trace."""
        if segment := self._segments.get(trace_id):
            segment.scopes.add(scope)
        elif scope.consent is False and (trace_id or scope.conversation_id or scope.user_id):
            self._hand_over(Segment(trace_id or secrets.randbits(128), self._now, [], {scope}, {}))

    def _abandon(self, *_: object) -> None:
        """Running traces have lost spans, and perhaps a fault or a refusal with them."""
        self._has_lost_starts = True
        for segment in list(self._segments.values()):
            self._counts.add("dropped_memory_full", len(segment.items))
            segment.scopes.update([stated_scope(item.attributes, item.scope) for item in segment.items])
            segment.items.clear()
            self._close(segment)

    def _open(self, trace_id: int) -> Segment:
        segment = self._segments[trace_id] = Segment(trace_id, self._now, [], set(), {})
        return segment

    def _hold(self, segment: Segment, item: Item) -> None:
        segment.items.append(item)
        if not segment.open_spans:
            self._close(segment)

    def _close(self, segment: Segment) -> None:
        del self._segments[segment.trace_id]
        self.open_spans -= len(segment.open_spans)
        self._hand_over(segment)
