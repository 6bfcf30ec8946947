"""Posts parcels from a thread of its own, and keeps them while the receiver is down."""

import secrets
import threading
import time
from collections import deque
from itertools import islice

from flywheel.sdk.counts import Counts, logger
from flywheel.sdk.encoding import REQUEST_BYTES, Parcel, with_counts
from flywheel.sdk.transport import Reply, Transport

_FIRST_BACKOFF_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 30
_REPORT_EVERY_SECONDS = 10
_PARCEL_BYTES = 150
_PARCELS_PER_REQUEST = 1000


class Sender:
    def __init__(self, transport: Transport, max_bytes: int, counts: Counts) -> None:
        self._transport = transport
        self._max_bytes = max_bytes
        self._counts = counts
        self._sdk_id = secrets.token_hex(8)
        self._changed = threading.Condition()
        self._queues: dict[bool, deque[Parcel]] = {True: deque(), False: deque()}  # by is_log
        self._size = 0
        self._added = {True: 0, False: 0}
        self._reported = counts.losses()
        self._must_report = self._reported  # as of the last flush
        self._report_at = 0.0
        self._retry_at = 0.0
        self._is_told_to_wait = False
        self._failures = 0
        self._backoff = 0.0
        self._is_closed = False
        threading.Thread(target=self._run, name="flywheel-sender", daemon=True).start()

    def add(self, parcel: Parcel) -> None:
        size = len(parcel.body) + _PARCEL_BYTES
        with self._changed:
            if self._is_closed:
                self._counts.add("dropped_at_exit", parcel.count)
            elif self._size + size > self._max_bytes:
                self._counts.add("dropped_memory_full", parcel.count)
            else:
                self._queues[parcel.is_log].append(parcel)
                self._added[parcel.is_log] += 1
                self._size += size
                if self._size - size < min(REQUEST_BYTES, self._max_bytes // 4) <= self._size:
                    self._changed.notify_all()

    def send_soon(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def flush(self, deadline: float) -> bool:
        """Wait for what is queued now. A receiver that is down gets one more try, and does not hold up the caller."""
        with self._changed:
            failures, added, losses = self._failures, self._added.copy(), self._counts.losses()
            self._must_report = losses
            if not self._is_told_to_wait:
                self._retry_at = 0.0
            self._changed.notify_all()
            while not self._is_closed:
                is_sent = all(self._added[kind] - len(queue) >= added[kind] for kind, queue in self._queues.items())
                if is_sent and self._has_reported(losses):
                    return True
                is_hopeless = self._retry_at > deadline if self._is_told_to_wait else self._failures > failures
                if is_hopeless or time.monotonic() >= deadline:
                    return False
                self._changed.wait(deadline - time.monotonic())
            return False

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            for queue in self._queues.values():
                self._counts.add("dropped_at_exit", sum(parcel.count for parcel in queue))
                queue.clear()
            self._changed.notify_all()

    def _has_reported(self, losses: dict[str, int]) -> bool:
        return all(self._reported[name] >= total for name, total in losses.items())

    def _run(self) -> None:
        while (parcels := self._next_request()) is not None:
            is_log = bool(parcels) and parcels[0].is_log
            losses = self._reported if is_log else self._counts.losses()
            bodies = [parcel.body for parcel in parcels] or [b""]
            count = sum(parcel.count for parcel in parcels)
            try:
                if losses != self._reported:
                    bodies[0] = with_counts(bodies[0], self._sdk_id, losses)
                reply = self._transport.post(b"".join(bodies), count, is_log=is_log)
            except Exception as error:
                reply = Reply(type(error).__name__, rejected=count)
            if reply.should_retry and not self._backoff and reply.retry_after is None:
                logger.warning("Flywheel cannot send to its receiver (%s), and will keep trying", reply.problem)
            with self._changed:
                if reply.should_retry:
                    self._postpone(reply)
                elif not self._is_closed:
                    self._finish(parcels, count, reply)
                    self._reported = losses
                self._changed.notify_all()

    def _next_request(self) -> list[Parcel] | None:
        """Wait for something to send: parcels, which stay queued until they are answered, or only new counts."""
        with self._changed:
            while not self._is_closed:
                now = time.monotonic()
                queue = self._queues[True] or self._queues[False]
                has_news = not self._has_reported(
                    self._counts.losses() if now >= self._report_at else self._must_report
                )
                if now < self._retry_at:
                    self._changed.wait(self._retry_at - now)
                elif queue or has_news:
                    parcels: list[Parcel] = []
                    size = 0
                    for parcel in islice(queue, _PARCELS_PER_REQUEST):
                        size += len(parcel.body)
                        if parcels and size > REQUEST_BYTES:
                            break
                        parcels.append(parcel)
                    return parcels
                else:
                    self._changed.wait()
            return None

    def _postpone(self, reply: Reply) -> None:
        self._failures += 1
        self._backoff = min(self._backoff * 2 or _FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS)
        self._is_told_to_wait = reply.retry_after is not None
        # Not the `random` module: drawing from it would change the numbers that a seeded host gets.
        jitter = 0.5 + secrets.randbelow(500) / 1000
        self._retry_at = time.monotonic() + (reply.retry_after or self._backoff * jitter)

    def _finish(self, parcels: list[Parcel], count: int, reply: Reply) -> None:
        for parcel in parcels:
            self._queues[parcel.is_log].popleft()
            self._size -= len(parcel.body) + _PARCEL_BYTES
        self._backoff, self._is_told_to_wait = 0.0, False
        self._report_at = time.monotonic() + _REPORT_EVERY_SECONDS
        self._counts.add("sent", count - reply.rejected)
        if reply.rejected:
            self._counts.add("dropped_rejected", reply.rejected, reply.problem)
