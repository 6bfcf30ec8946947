"""Sending a run's requests: concurrency, rate limits and retries."""

import random
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple

from flywheel.core.errors import UnavailableError
from flywheel.core.messages import Message
from flywheel.records import Usage
from flywheel.regression.agent_loop import play
from flywheel.regression.budget import Budget
from flywheel.regression.cases import STEP, Case
from flywheel.regression.kinds import kind_of
from flywheel.regression.models import Model, ProviderError, Reply, Request
from flywheel.regression.prompts import request_for, settled
from flywheel.regression.runs import Attempt
from flywheel.settings.regression import Candidate
from flywheel.workspace import Workspace

_FIRST_BACKOFF_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 30
_MAX_RETRY_AFTER_SECONDS = 600
_FAILURES_OF_AN_OUTAGE = 5


class _Stopped(Exception):
    """Another thread has ended the run."""


class _Paid(NamedTuple):
    reply: Reply
    latency_ms: float
    cost: float | None


class Dispatcher:
    def __init__(
        self, workspace: Workspace, name: str, candidate: Candidate, model: Model, record: Callable[[Attempt], None]
    ) -> None:
        self._workspace = workspace
        self._name = name
        self._candidate = candidate
        self._model = model
        self._record = record
        self._state = threading.Lock()
        self._stop = threading.Event()
        self._next_start = 0.0
        self._replies = 0
        self._failures_in_a_row = 0
        self._troublesome: Collection[str] = ()
        self._budget = Budget(name, candidate)

    def ask_all(self, jobs: Sequence[tuple[Case, int]], spent: float, troublesome: Collection[str]) -> None:
        """Ask each (case, repeat). Requests in flight are recorded even if the run stops, since they are paid for.

        The troublesome cases have failed before, so another failure of theirs is no sign of an outage.
        """
        self._budget.spent, self._troublesome = spent, troublesome
        queue = deque(jobs)
        with ThreadPoolExecutor(self._candidate.concurrency) as pool:
            try:
                for worker in [pool.submit(self._work, queue) for _ in jobs[: self._candidate.concurrency]]:
                    worker.result()
            finally:
                self._stop.set()

    def _work(self, queue: deque[tuple[Case, int]]) -> None:
        try:
            while True:
                with self._state:
                    if not queue:
                        return
                    case, repeat = queue.popleft()
                self._attempt(case, repeat)
        except _Stopped:
            return
        except BaseException:
            self._stop.set()
            raise

    def _attempt(self, case: Case, repeat: int) -> None:
        fields: dict[str, Any] = {"case_id": case.id, "conversation_id": case.conversation_id, "repeat": repeat}
        fields["question"] = case.question
        paid: list[_Paid] = []
        replies_before = self._replies

        def ask(messages: list[Message]) -> tuple[Reply, float]:
            nonlocal replies_before
            replies_before = self._replies
            paid.append(self._ask(request_for(case, messages, self._candidate)))
            return paid[-1].reply, paid[-1].latency_ms

        try:
            if case.kind == STEP:
                fields["reply"], fields["latency_ms"] = ask(case.messages)
            else:
                with closing(kind_of(case).open(self._workspace, case)) as world:
                    transcript = play(case, world, ask)
                fields |= {"transcript": transcript, "reply": _in_all(paid), "latency_ms": transcript.latency_ms}
        except ProviderError as error:
            fields |= {"error": str(error), "error_body": error.raw}
            self._count_failure(error, case, replies_before)
        finally:
            # A task that is cut short starts again on resuming, but what it has spent still counts.
            if paid or "error" in fields:
                costs = [turn.cost for turn in paid if turn.cost is not None]
                attempt = Attempt(**fields, cost=sum(costs) if costs else None)
                with self._state:
                    self._record(attempt)

    def _count_failure(self, error: ProviderError, case: Case, replies_before: int) -> None:
        with self._state:
            # Some servers answer 500 to certain cases, every time. If others got replies meanwhile, it is up.
            if error.is_transient and self._replies == replies_before and case.id not in self._troublesome:
                self._failures_in_a_row += 1
            if error.is_fatal or self._failures_in_a_row >= _FAILURES_OF_AN_OUTAGE:
                raise UnavailableError(
                    f"The candidate {self._name} cannot be asked: {error}. Check its server, model and key. "
                    f"The replies so far are kept, and the same command resumes."
                ) from None

    def _ask(self, request: Request) -> _Paid:
        with self._budget.reserved(request):
            reply, seconds = self._complete(request)
            with self._state:
                self._replies += 1
                self._failures_in_a_row = 0
            return _Paid(reply, 1000 * seconds, self._budget.pay(request, reply))

    def _complete(self, request: Request) -> tuple[Reply, float]:
        retries = 0
        while True:
            self._wait_for_turn()
            start = time.perf_counter()
            try:
                return settled(self._model.complete(request), self._candidate), time.perf_counter() - start
            except ProviderError as error:
                if (error.retry_after or 0) > _MAX_RETRY_AFTER_SECONDS:
                    raise ProviderError(f"{error}, and a wait of {error.retry_after:.0f} s", is_fatal=True) from None
                if error.retry_after is not None:
                    with self._state:  # the limit is the account's, so every thread waits
                        self._next_start = max(self._next_start, time.monotonic() + error.retry_after)
                if not error.is_transient or retries == self._candidate.retries:
                    raise
                if error.retry_after is None:
                    backoff = min(_FIRST_BACKOFF_SECONDS * 2**retries, _MAX_BACKOFF_SECONDS)
                    self._stop.wait(backoff * random.uniform(0.5, 1))
                retries += 1

    def _wait_for_turn(self) -> None:
        rate = self._candidate.requests_per_minute
        while not self._stop.is_set():
            with self._state:
                wait = self._next_start - time.monotonic()
                if wait <= 0:
                    self._next_start = time.monotonic() + (60 / rate if rate else 0)
                    return
            self._stop.wait(wait)
        raise _Stopped


def _in_all(paid: Sequence[_Paid]) -> Reply:
    usages = [turn.reply.usage for turn in paid if turn.reply.usage]
    usage = Usage(sum(u.input_tokens or 0 for u in usages), sum(u.output_tokens or 0 for u in usages))
    return Reply(paid[-1].reply.text, usage=usage if usages else None, model=paid[-1].reply.model)
