"""The hand-over from the application's threads to ours.

It takes no lock, so a span may end anywhere, even in a finalizer or a signal handler.
"""

from collections import deque
from collections.abc import Iterator
from queue import SimpleQueue
from typing import Any

from flywheel.sdk.counts import Counts
from flywheel.sdk.scope import NO_SCOPE, Scope

SPAN_STARTED, SPAN_ENDED, LOG_EMITTED, CONTEXT_ENTERED, FEEDBACK_GIVEN, OVERFLOWED = range(6)

Entry = tuple[int, Any, Scope]

_WAKE_AT_BYTES = 8 * 2**20


class Inbox:
    def __init__(self, max_bytes: int, counts: Counts) -> None:
        self.bell: SimpleQueue[None] = SimpleQueue()
        self._entries: deque[Entry] = deque()
        self._max_bytes = max_bytes
        self._counts = counts
        self._reset()

    def put(self, kind: int, subject: Any, scope: Scope, size: int) -> None:
        if self._size > self._alarm_at and not self._admits(kind, scope):
            return
        self._entries.append((kind, subject, scope))
        self._size += size

    def take_all(self) -> Iterator[Entry]:
        self._reset()
        for _ in range(len(self._entries)):
            yield self._entries.popleft()

    def discard(self) -> int:
        """Empty it, and say how many spans and log records were lost."""
        entries = self._entries.copy()
        self._entries.clear()
        return sum(kind in (SPAN_ENDED, LOG_EMITTED, FEEDBACK_GIVEN) for kind, _, _ in entries)

    def _reset(self) -> None:
        # Set and never subtracted from, so that an addition lost to a race is not carried along.
        self._size = 0
        self._alarm_at = min(_WAKE_AT_BYTES, self._max_bytes // 4)
        self._has_overflowed = False

    def _admits(self, kind: int, scope: Scope) -> bool:
        if self._alarm_at < self._max_bytes:
            self._alarm_at = self._max_bytes
            self.bell.put(None)
        is_refusal = kind == CONTEXT_ENTERED and scope.consent is False
        if self._size <= self._max_bytes * (2 if is_refusal else 1):
            return True
        if not self._has_overflowed:
            self._has_overflowed = True
            self._entries.append((OVERFLOWED, None, NO_SCOPE))
        if kind not in (SPAN_STARTED, CONTEXT_ENTERED):
            self._counts.add("dropped_memory_full")
        return False
