"""The hand-over from the application's threads to ours.

It takes no lock, so a span may end anywhere, even in a finalizer or a signal handler.
"""

from collections import deque
from collections.abc import Iterator
from queue import SimpleQueue
from typing import Any

from flywheel.sdk.counts import Counts
from flywheel.sdk.items import attributes_of
from flywheel.sdk.scope import NO_SCOPE, Objection, Scope, stated_scope

SPAN_STARTED, SPAN_ENDED, LOG_EMITTED, CONTEXT_ENTERED, CONSENT_REFUSED, FEEDBACK_GIVEN, OVERFLOWED = range(7)

Entry = tuple[int, Any, Scope]

_WAKE_AT_BYTES = 8 * 2**20
_REFUSAL_BYTES = 400


class Inbox:
    def __init__(self, max_bytes: int, counts: Counts) -> None:
        self.wakeups: SimpleQueue[None] = SimpleQueue()
        self._entries: deque[Entry] = deque()
        self._max_bytes = max_bytes
        self._counts = counts
        self._reset()

    def put(self, kind: int, subject: Any, scope: Scope, size: int) -> None:
        if self._size > self._check_at and not self._admits(kind, subject, scope):
            return
        self._entries.append((kind, subject, scope))
        self._size += size

    def put_refusal(self, trace_id: int, scope: Scope, at_ns: int) -> None:
        """Refusals have room of their own, which spans cannot fill."""
        self._refusals += 1
        if self._refusals * _REFUSAL_BYTES <= self._max_bytes:
            self._entries.append((CONSENT_REFUSED, (trace_id, at_ns), scope))
        else:
            self._counts.add("dropped_memory_full")
            self._overflow()

    def take_all(self) -> Iterator[Entry]:
        self._reset()
        for _ in range(len(self._entries)):
            yield self._entries.popleft()

    def discard(self) -> int:
        """Empty it, and say how many spans and log records were lost."""
        entries = self._entries.copy()
        self._entries.clear()
        return sum(kind in (SPAN_ENDED, LOG_EMITTED, CONSENT_REFUSED, FEEDBACK_GIVEN) for kind, _, _ in entries)

    def _reset(self) -> None:
        # Set and never subtracted from, so that an addition lost to a race is not carried along.
        self._size = self._refusals = 0
        self._check_at = min(_WAKE_AT_BYTES, self._max_bytes // 4)
        self._has_overflowed = False

    def _admits(self, kind: int, subject: Any, scope: Scope) -> bool:
        if self._check_at < self._max_bytes:
            self._check_at = self._max_bytes
            self.wakeups.put(None)
        if self._size <= self._max_bytes:
            return True
        self._overflow()
        if kind not in (SPAN_STARTED, CONTEXT_ENTERED):
            self._counts.add("dropped_memory_full")
        if kind == SPAN_ENDED and not scope.objection:
            stated = stated_scope(attributes_of(subject), scope)
            if stated.objection is Objection.REFUSED:
                self.put_refusal(subject.context.trace_id, stated, subject.start_time)
        return False

    def _overflow(self) -> None:
        if not self._has_overflowed:
            self._has_overflowed = True
            self._entries.append((OVERFLOWED, None, NO_SCOPE))
