"""One process's way from an ended span to the receiver, and the thread that drives it."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass

from flywheel.sampling import Decision
from flywheel.sdk.counts import Counts
from flywheel.sdk.encoding import batches, encode
from flywheel.sdk.holding import Holding, Item
from flywheel.sdk.owners import Owners
from flywheel.sdk.sender import Sender
from flywheel.sdk.transport import Transport
from flywheel.sdk.turns import Rules, Turns

_TICK_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Options:
    transport: Transport
    rules: Rules
    upstream_rate: float
    max_memory_bytes: int


class Pipeline:
    def __init__(self, options: Options, owners: Owners) -> None:
        self._options = options
        self.counts = Counts()
        self.holding = Holding(options.max_memory_bytes // 2, self.counts)
        self._sender = Sender(options.transport, options.max_memory_bytes // 2, self.counts)
        self._turns = Turns(options.rules, owners, self.counts, self._keep)
        self._flushes: deque[threading.Event] = deque()
        self._is_closed = False
        threading.Thread(target=self._run, name="flywheel-sampler", daemon=True).start()

    def flush(self, timeout_seconds: float) -> bool:
        deadline, decided = time.monotonic() + timeout_seconds, threading.Event()
        self._flushes.append(decided)
        self.holding.wake.set()
        return decided.wait(timeout_seconds) and self._sender.flush(deadline)

    def close(self, timeout_seconds: float) -> bool:
        self.holding.cut(began_before=math.inf)
        is_sent = self.flush(timeout_seconds)
        self._is_closed = True
        self.holding.wake.set()
        self._sender.close()
        undecided = sum(len(segment.items) for segment in self.holding.ready.copy())
        self.holding.ready.clear()
        self.counts.add("dropped_at_exit", undecided)
        self.counts.warn(is_final=True)
        return is_sent

    def _run(self) -> None:
        while not self._is_closed:
            self.holding.wake.wait(_TICK_SECONDS)
            self.holding.wake.clear()
            flushes = [self._flushes.popleft() for _ in range(len(self._flushes))]
            try:
                self._work(is_flushing=bool(flushes))
                self.counts.warn()
            except Exception as error:
                self.counts.add_error(error)
            for decided in flushes:
                decided.set()

    def _work(self, *, is_flushing: bool) -> None:
        now = time.monotonic()
        self._take_ready()
        # Deciding early frees most of the memory and leaves every probability true. Dropping would not.
        self._settle(math.inf if is_flushing else now, self._excess())
        self.holding.cut(began_before=now - self._options.rules.max_wait_seconds, free_bytes=self._excess())
        self._take_ready()
        if is_flushing:
            self._settle(math.inf, 0)
        self._sender.send_soon()

    def _excess(self) -> int:
        """How much to free of what is waiting. Traces that ended just now will free themselves."""
        waiting = self.holding.size - sum(segment.size for segment in self.holding.ready.copy())
        return waiting - self.holding.comfortable_size * 3 // 4

    def _take_ready(self) -> None:
        for _ in range(len(self.holding.ready)):
            segment, before = self.holding.ready.popleft(), self._turns.size
            try:
                self._turns.add(segment)
            except Exception as error:
                self.counts.add_error(error, len(segment.items))
            self.holding.release(segment.size + before - self._turns.size)

    def _settle(self, due_before: float, free_bytes: int) -> None:
        before = self._turns.size
        self._turns.settle(due_before=due_before, free_bytes=free_bytes)
        self.holding.release(before - self._turns.size)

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
