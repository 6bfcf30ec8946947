"""Holds a trace's spans until the last one ends. This is all that runs in the application's threads."""

import threading
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from flywheel.sdk.counts import Counts
from flywheel.sdk.scope import NO_SCOPE, Scope, current_scope

MAX_OPEN_SPANS = 20_000  # spans that never end must not add up for ever

# What the objects around the values take, in bytes.
_ITEM_BYTES = 2000
_ENTRY_BYTES = 100
_SCOPE_BYTES = 500


@dataclass(slots=True)
class Item:
    """An ended span or a log record. Other exporters have the same `source`, so it is never changed."""

    source: Any
    attributes: Mapping[str, Any]
    scope: Scope
    size: int
    trace_id: int
    span_id: int
    is_log: bool = False


@dataclass(slots=True)
class Segment:
    """The items of one trace that are decided on together: all of them, unless the trace was too slow or too big."""

    trace_id: int
    began: float
    items: list[Item] = field(default_factory=list)
    scopes: set[Scope] = field(default_factory=set)  # also of spans that are still open, or were dropped
    size: int = 0
    ended: float = 0.0
    is_cut: bool = False


@dataclass(slots=True)
class _OpenTrace:
    segment: Segment
    spans: dict[int, Scope] = field(default_factory=dict)


class Holding:
    def __init__(self, max_bytes: int, counts: Counts) -> None:
        self.ready: deque[Segment] = deque()
        self.wake = threading.Event()
        self.size = 0  # of everything undecided, here or further on
        self.comfortable_size = max_bytes // 2
        self._max_bytes = max_bytes
        self._counts = counts
        self._traces: dict[int, _OpenTrace] = {}
        self._open_spans = 0
        self._has_woken = False
        # Re-entrant, because a finalizer or a signal handler may end a span while its thread holds the lock.
        self._lock = threading.RLock()

    def start(self, trace_id: int, span_id: int, parent: Any) -> None:
        scope = current_scope.get()
        with self._lock:
            if self._open_spans >= MAX_OPEN_SPANS:
                self._close(next(iter(self._traces)), is_cut=True)
            trace = self._traces.get(trace_id) or self._open(trace_id)
            if scope is NO_SCOPE and parent is not None:  # in a thread that was handed only its parent span
                scope = trace.spans.get(parent.span_id, NO_SCOPE)
            trace.spans[span_id] = scope
            self._open_spans += 1
            trace.segment.scopes.add(scope)

    def end(self, span: ReadableSpan, trace_id: int, span_id: int) -> None:
        attributes = span.attributes.copy()  # type: ignore[union-attr]
        size = _ITEM_BYTES + size_of(attributes)
        for event in span.events:
            size += _ITEM_BYTES + size_of(event.attributes)
        with self._lock:
            trace = self._traces.get(trace_id) or self._open(trace_id)
            scope = trace.spans.pop(span_id, None)
            if scope is None:  # it began before we did
                scope = current_scope.get()
            else:
                self._open_spans -= 1
            self._hold(trace, Item(span, attributes, scope, size, trace_id, span_id))

    def add(self, item: Item) -> None:
        """Hold a log record or a piece of feedback with its trace."""
        with self._lock:
            trace = self._traces.get(item.trace_id) or self._open(item.trace_id)
            if item.scope is NO_SCOPE:
                item.scope = trace.spans.get(item.span_id, NO_SCOPE)
            self._hold(trace, item)

    def note(self, trace_id: int, scope: Scope) -> None:
        """Tell a running trace whose it is, even if no more spans start in it."""
        with self._lock:
            trace = self._traces.get(trace_id)
            if trace and scope not in trace.segment.scopes:
                trace.segment.scopes.add(scope)
                self._charge(trace.segment, _SCOPE_BYTES)

    def cut(self, *, began_before: float, free_bytes: int = 0) -> None:
        """Stop waiting for traces that are too old, and then for the oldest until enough memory will be freed."""
        with self._lock:
            waiting = [trace for trace in list(self._traces.values()) if trace.segment.size]
        for trace in sorted(waiting, key=lambda trace: trace.segment.began):
            with self._lock:
                segment = trace.segment
                if segment.began >= began_before and free_bytes <= 0:
                    return
                if self._traces.get(segment.trace_id) is trace:
                    free_bytes -= segment.size
                    trace.segment = Segment(segment.trace_id, time.monotonic(), scopes=set(trace.spans.values()))
                    self._hand_over(segment, is_cut=True)

    def release(self, size: int) -> None:
        with self._lock:
            self.size -= size
            self._has_woken = False

    def _open(self, trace_id: int) -> _OpenTrace:
        trace = self._traces[trace_id] = _OpenTrace(Segment(trace_id, time.monotonic()))
        return trace

    def _hold(self, trace: _OpenTrace, item: Item) -> None:
        if self.size + item.size > self._max_bytes:
            self._counts.add("dropped_memory_full")
        else:
            trace.segment.items.append(item)
            self._charge(trace.segment, item.size)
        if not trace.spans:
            self._close(item.trace_id, is_cut=False)

    def _charge(self, segment: Segment, size: int) -> None:
        segment.size += size
        self.size += size
        if self.size > self.comfortable_size and not self._has_woken:
            self._has_woken = True
            self.wake.set()

    def _close(self, trace_id: int, *, is_cut: bool) -> None:
        if trace := self._traces.pop(trace_id, None):
            self._open_spans -= len(trace.spans)
            if not trace.segment.size and any(scope.consent is False for scope in trace.segment.scopes):
                self._charge(trace.segment, _SCOPE_BYTES)  # so that its refusal is remembered for late spans
            if trace.segment.size:
                self._hand_over(trace.segment, is_cut=is_cut)

    def _hand_over(self, segment: Segment, *, is_cut: bool) -> None:
        segment.ended, segment.is_cut = time.monotonic(), is_cut
        self.ready.append(segment)


def size_of(value: Any) -> int:
    """Roughly the bytes that an attribute's value, or a mapping of them, keeps alive."""
    if type(value) is dict or isinstance(value, Mapping):
        value = value.values()
    elif not isinstance(value, list | tuple):
        return int(value.__sizeof__())
    size = _ENTRY_BYTES * len(value)
    for part in value:
        kind = type(part)
        if kind is str:
            size += part.__sizeof__()
        elif kind is not int and kind is not float and kind is not bool:
            size += size_of(part)
    return size
