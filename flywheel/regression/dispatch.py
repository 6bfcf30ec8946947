"""Sending a run's requests: in parallel, within its budget, and until an outage."""

import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from flywheel.core.errors import UnavailableError
from flywheel.core.messages import Message
from flywheel.models.llm import Model, ProviderError, Reply, Request
from flywheel.models.retries import RetryingClient, Stopped
from flywheel.records import Usage
from flywheel.regression.agent_loop import play
from flywheel.regression.budget import Budget
from flywheel.regression.cases import STEP, Case
from flywheel.regression.kinds import World, kind_of
from flywheel.regression.prompts import request_for, with_numbered_calls
from flywheel.regression.runs import Attempt
from flywheel.settings.regression import Candidate
from flywheel.workspace import Workspace

if TYPE_CHECKING:
    from flywheel.regression.applications import Application

_OUTAGE_THRESHOLD = 5


class _ErasedError(Exception):
    """Ends a task between two of its turns."""


class _PaidReply(NamedTuple):
    reply: Reply
    latency_ms: float
    cost: float | None


class Dispatcher:
    def __init__(
        self,
        workspace: Workspace,
        name: str,
        candidate: Candidate,
        model: Model,
        record: Callable[[Attempt], None],
        is_erased: Callable[[Case], bool],
    ) -> None:
        self._workspace = workspace
        self._name = name
        self._candidate = candidate
        self._client = RetryingClient(model, candidate)
        self._model = model
        self._record = record
        self._is_erased = is_erased
        self._lock = threading.Lock()
        self._replies = 0
        self._failures_in_a_row = 0
        self._failed_before: Collection[str] = ()
        self._budget = Budget(name, candidate)

    def ask_all(self, jobs: Sequence[tuple[Case, int]], spent: float, failed_before: Collection[str]) -> None:
        """Ask each (case, repeat). Requests in flight are recorded even if the run stops, since they are paid for.

        Another failure of a case in `failed_before` is no sign of an outage.
        """
        self._budget.spent, self._failed_before = spent, failed_before
        queue = deque(jobs)
        with ThreadPoolExecutor(self._candidate.concurrency) as pool:
            try:
                for worker in [pool.submit(self._work, queue) for _ in jobs[: self._candidate.concurrency]]:
                    worker.result()
            finally:
                self._client.stop()

    def _work(self, queue: deque[tuple[Case, int]]) -> None:
        try:
            while True:
                with self._lock:
                    if not queue:
                        return
                    case, repeat = queue.popleft()
                if not self._is_erased(case):
                    self._attempt(case, repeat)
        except Stopped:
            return
        except BaseException:
            self._client.stop()
            raise

    def _attempt(self, case: Case, repeat: int) -> None:
        fields: dict[str, Any] = {"case_id": case.id, "conversation_id": case.conversation_id, "repeat": repeat}
        paid: list[_PaidReply] = []
        replies_before = self._replies

        def ask(messages: list[Message]) -> tuple[Reply, float]:
            nonlocal replies_before
            if paid and self._is_erased(case):
                raise _ErasedError
            replies_before = self._replies
            paid.append(self._ask(request_for(case, messages, self._candidate)))
            return paid[-1].reply, paid[-1].latency_ms

        try:
            with self._conversation(case) as overheard:
                if case.kind == STEP:
                    fields["reply"], fields["latency_ms"] = ask(case.messages)
                else:
                    with closing(kind_of(case).open(self._workspace, case)) as world:
                        transcript = play(case, overheard(world), ask)
                    fields.update(transcript=transcript, reply=_combined_reply(paid), latency_ms=transcript.latency_ms)
        except _ErasedError:
            pass
        except ProviderError as error:
            fields.update(error=str(error), error_body=error.raw)
            self._count_failure(error, case, replies_before)
        finally:
            # A task that is cut short starts again on resuming, but what it has spent still counts.
            if paid or "error" in fields:
                costs = [turn.cost for turn in paid if turn.cost is not None]
                attempt = Attempt(**fields, question=case.question, cost=sum(costs) if costs else None)
                with self._lock:
                    self._record(attempt)

    def _conversation(self, case: Case) -> AbstractContextManager[Callable[[World], World]]:
        """An application keeps its state through an attempt, and a model has none."""
        if self._candidate.is_application:
            return cast("Application", self._model).attempt(case)
        return nullcontext(lambda world: world)

    def _count_failure(self, error: ProviderError, case: Case, replies_before: int) -> None:
        with self._lock:
            # Some servers answer 500 to certain cases, every time. If others got replies meanwhile, it is up.
            if error.is_transient and self._replies == replies_before and case.id not in self._failed_before:
                self._failures_in_a_row += 1
            if error.is_fatal or self._failures_in_a_row >= _OUTAGE_THRESHOLD:
                raise UnavailableError(
                    f"The candidate {self._name} cannot be asked: {error}. Check its server, model and key. "
                    f"The replies so far are kept, and the same command resumes."
                ) from None

    def _ask(self, request: Request) -> _PaidReply:
        with self._budget.reserved(request):
            reply, seconds = self._client.complete(request)
            reply = with_numbered_calls(reply, self._candidate)
            with self._lock:
                self._replies += 1
                self._failures_in_a_row = 0
            return _PaidReply(reply, 1000 * seconds, self._budget.pay(request, reply))


def _combined_reply(paid: Sequence[_PaidReply]) -> Reply:
    usages = [turn.reply.usage for turn in paid if turn.reply.usage]
    usage = Usage(sum(u.input_tokens or 0 for u in usages), sum(u.output_tokens or 0 for u in usages))
    last = paid[-1].reply
    return Reply(last.text, usage=usage if usages else None, model=last.model, finish_reason=last.finish_reason)
