"""Posts payloads from a thread of its own, and keeps them while the receiver is down."""

import secrets
import threading
import time

from flywheel.sdk.counts import Counts, logger
from flywheel.sdk.encoding import REQUEST_BYTES, Kind, Payload, halves, with_counts
from flywheel.sdk.outbox import Outbox
from flywheel.sdk.transport import Reply, Transport

_FIRST_BACKOFF_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 30
_REPORT_EVERY_SECONDS = 10


class Sender:
    def __init__(self, transport: Transport, max_bytes: int, counts: Counts) -> None:
        self._transport = transport
        self._wake_at_bytes = min(REQUEST_BYTES, max_bytes // 4)
        self._counts = counts
        self._sdk_id = secrets.token_hex(8)
        self._changed = threading.Condition()
        self._outbox = Outbox(max_bytes)
        self._reported = counts.losses()
        self._must_report = self._reported  # as of the last flush
        self._report_at = 0.0
        self._retry_at = 0.0
        self._is_told_to_wait = False
        self._failures = 0
        self._backoff = 0.0
        self._is_closed = False
        self.thread = threading.Thread(target=self._run, name="flywheel-sender", daemon=True)
        self.thread.start()

    def add(self, payload: Payload) -> None:
        with self._changed:
            size = self._outbox.size
            if self._is_closed:
                self._counts.add("dropped_at_exit", payload.count)
            elif dropped := self._outbox.add(payload):
                self._counts.add("dropped_memory_full", dropped)
            elif size < self._wake_at_bytes <= self._outbox.size:
                self._changed.notify_all()

    def send_soon(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def flush(self, deadline: float) -> bool:
        """Wait for what is queued now. A receiver that is down gets one more try, and does not hold up the caller."""
        with self._changed:
            failures, newest, losses = self._failures, self._outbox.newest, self._counts.losses()
            self._must_report = losses
            if not self._is_told_to_wait:
                self._retry_at = 0.0
            self._changed.notify_all()
            while not self._is_closed:
                if self._outbox.is_done_up_to(newest) and self._has_reported(losses):
                    return True
                gives_up = self._retry_at > deadline if self._is_told_to_wait else self._failures > failures
                if gives_up or time.monotonic() >= deadline:
                    return False
                self._changed.wait(deadline - time.monotonic())
            return False

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._counts.add("dropped_at_exit", self._outbox.discard())
            self._changed.notify_all()

    def _has_reported(self, losses: dict[str, int]) -> bool:
        return all(self._reported[name] >= total for name, total in losses.items())

    def _run(self) -> None:
        while (request := self._next_request()) is not None:
            losses = self._reported if request.kind is Kind.LOGS else self._counts.losses()
            parts: list[Payload] = []
            try:
                body = request.body if losses == self._reported else with_counts(request.body, self._sdk_id, losses)
                reply = self._transport.post(body, request.count, request.kind)
                if reply.is_too_large and request.count > 1:
                    parts = halves(request)
            except Exception as error:
                reply = Reply(type(error).__name__, rejected=request.count)
            if reply.should_retry and not self._backoff and reply.retry_after is None:
                logger.warning("Flywheel cannot send to its receiver (%s), and will keep trying", reply.problem)
            with self._changed:
                if self._is_closed:
                    return
                if reply.should_retry:
                    self._outbox.replace_taken([request] if request.count else [])
                    self._postpone(reply)
                elif parts:
                    self._outbox.replace_taken(parts)
                else:
                    self._outbox.replace_taken([])
                    self._finish(request, reply)
                    # Totals that went down with a rejected request go again, unless they were all of it.
                    if not request.count or reply.rejected < request.count:
                        self._reported = losses
                self._changed.notify_all()

    def _next_request(self) -> Payload | None:
        """Wait for something to send: payloads, or an empty one that carries new counts."""
        with self._changed:
            while not self._is_closed:
                now = time.monotonic()
                losses = self._counts.losses() if now >= self._report_at else self._must_report
                if now < self._retry_at:
                    self._changed.wait(self._retry_at - now)
                elif request := self._outbox.take():
                    return request
                elif not self._has_reported(losses):
                    return Payload(b"", 0, Kind.SPANS)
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

    def _finish(self, request: Payload, reply: Reply) -> None:
        self._backoff, self._is_told_to_wait = 0.0, False
        self._report_at = time.monotonic() + _REPORT_EVERY_SECONDS
        self._counts.add("refusals_sent" if request.kind is Kind.REFUSALS else "sent", request.count - reply.rejected)
        if reply.rejected:
            self._counts.add("dropped_rejected", reply.rejected, reply.problem)
