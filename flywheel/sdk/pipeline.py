"""Joins the inbox, the trace buffer, the sampler and the sender of one process, and runs the sampler's thread."""

import math
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty
from typing import Any

from flywheel.core.sampling import Decision
from flywheel.sdk.counts import Counts
from flywheel.sdk.encoding import batches, encode
from flywheel.sdk.inbox import Inbox
from flywheel.sdk.items import Item
from flywheel.sdk.owners import Owners
from flywheel.sdk.refusals import Refusals
from flywheel.sdk.sender import Sender
from flywheel.sdk.trace_buffer import Segment, TraceBuffer
from flywheel.sdk.transport import Transport
from flywheel.sdk.turns import Rules, Turns

_TICK_SECONDS = 0.5
_MAX_BLOCK_SECONDS = 3
_NO_BLOCKING_SECONDS = 30  # after a blocking send has timed out
_EXIT_EXPECTED_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Options:
    transport: Transport
    resource: Any
    rules: Rules
    upstream_rate: float
    max_memory_bytes: int


class Pipeline:
    def __init__(self, options: Options, owners: Owners, counts: Counts, runs_threads: bool) -> None:
        self._options = options
        self.counts = counts
        self._runs_threads = runs_threads
        self.is_synchronous = not runs_threads  # whoever ends a span must call `send_now`
        self._exit_expected_until = self._no_blocking_until = 0.0
        # A quarter of the memory each: the inbox, what was just taken from it, undecided spans, and unsent ones.
        self._quarter = options.max_memory_bytes // 4
        self.inbox = Inbox(self._quarter, self.counts)
        self._sender = Sender(options.transport, self._quarter, self.counts)
        refusals = Refusals(options.resource, self._sender.add)
        self._turns = Turns(options.rules, owners, refusals, counts, self._keep)
        self._buffer = TraceBuffer(self.counts, self._sample, self._turns.refuse)
        self._flushes: deque[tuple[threading.Event, bool]] = deque()
        self._is_closing = self._is_closed = False
        self._thread = threading.Thread(target=self._run, name="flywheel-sampler", daemon=True)
        self._thread.start()

    @property
    def has_open_spans(self) -> bool:
        return bool(self._buffer.open_spans)

    def flush(self, timeout_seconds: float, *, ends_waits: bool = True) -> bool:
        deadline, decided = time.monotonic() + timeout_seconds, threading.Event()
        self._flushes.append((decided, ends_waits))
        self.inbox.wakeups.put(None)
        return decided.wait(timeout_seconds) and self._sender.flush(deadline)

    def send_now(self) -> None:
        """Block until what is due has been sent, for when our threads may not get another chance."""
        began = time.monotonic()
        if began >= self._no_blocking_until:
            self.flush(_MAX_BLOCK_SECONDS, ends_waits=False)
            if time.monotonic() >= began + _MAX_BLOCK_SECONDS:
                self._no_blocking_until = began + _NO_BLOCKING_SECONDS

    def expect_exit(self) -> None:
        """The process may end at any moment without `atexit`, or may carry on. For a while, hold nothing back."""
        self._exit_expected_until, self._no_blocking_until = time.monotonic() + _EXIT_EXPECTED_SECONDS, 0.0
        self.is_synchronous = True
        self.send_now()

    def join(self) -> None:
        """Wait for the threads to end, after `close`."""
        self._thread.join()
        self._sender.thread.join()

    def close(self, timeout_seconds: float) -> bool:
        self._is_closing = True
        is_sent = self.flush(timeout_seconds)
        self._is_closed = True
        self.inbox.wakeups.put(None)
        self._sender.close()
        self.counts.add("dropped_at_exit", self.inbox.discard())
        self.counts.warn(is_final=True)
        return is_sent

    def _run(self) -> None:
        while True:
            with suppress(Empty):
                self.inbox.wakeups.get(timeout=_TICK_SECONDS)
            if self._is_closed:
                return
            flushes = [self._flushes.popleft() for _ in range(len(self._flushes))]
            try:
                self._work(is_flushing=any(ends_waits for _, ends_waits in flushes))
                self.counts.warn()
            except Exception as error:
                self.counts.add_error(error)
            for decided, _ in flushes:
                decided.set()

    def _work(self, *, is_flushing: bool) -> None:
        now = self._turns.now = time.monotonic()
        is_ending = self._is_closing or now < self._exit_expected_until
        if 0 < self._exit_expected_until <= now:
            self._exit_expected_until, self.is_synchronous = 0.0, not self._runs_threads
        self._buffer.add(self.inbox.take_all(), now)
        # Deciding early frees the memory and leaves every probability true. Dropping would not.
        excess = self._buffer.size() - self._quarter
        too_old = math.inf if is_ending else now - self._options.rules.max_wait_seconds
        self._buffer.cut(began_before=too_old, free_bytes=excess)
        self._turns.settle(is_flushing=is_flushing or is_ending, max_bytes=self._quarter - self._buffer.size())
        self._sender.send_soon()

    def _sample(self, segment: Segment) -> None:
        try:
            self._turns.add(segment)
        except Exception as error:
            self.counts.add_error(error, len(segment.items))

    def _keep(self, items: list[Item], decision: Decision) -> None:
        for batch in batches(items):
            try:
                self._sender.add(encode(batch, decision, self._options.upstream_rate))
            except Exception as error:
                if len(batch) == 1:
                    self.counts.add_error(error)
                else:  # lose only the item that cannot be encoded
                    for item in batch:
                        self._keep([item], decision)
