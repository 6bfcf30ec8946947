"""Asking the judge's model directly."""

from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing

from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.core.progress import progress, say
from flywheel.detectors.judge_answers import read_answer
from flywheel.labelling.judge_outcomes import JudgeCounts, Outcome, save_outcomes, usage_of
from flywheel.labelling.judge_queue import Job, Queue, count_backlog, unchanged
from flywheel.models.completions import Completion, fewest_tokens
from flywheel.models.llm import ProviderError, Reply, Request, open_connector
from flywheel.models.retries import RetryingClient, Stopped
from flywheel.records import Usage
from flywheel.store import judge_requests
from flywheel.workspace import Workspace

_MAX_FAILURES_IN_A_ROW = 5
_KEPT = "The answers so far are kept, and the same command carries on."


def ask_judge(workspace: Workspace, max_tokens: int | None = None, *, again: bool = False) -> JudgeCounts:
    """Ask about conversations that the judge has not read, as far as today's budget goes."""
    settings = workspace.settings.judge
    if not settings.model:
        raise FlywheelError(
            f"{workspace.settings_path} names no judge. Set model under [judge], "
            "or write a batch file with `flywheel judge --export FILE`."
        )
    with (
        workspace.exclusively("judge"),
        closing(open_connector(settings)) as model,
        ThreadPoolExecutor(settings.concurrency) as pool,
    ):
        queue = Queue(workspace, max_tokens, again=again)
        run = _Run(workspace, queue, RetryingClient(model, settings), pool)
        run.ask_all()
        count_backlog(workspace, run.counts)
    return run.counts


class _Run:
    def __init__(self, workspace: Workspace, queue: Queue, client: RetryingClient, pool: ThreadPoolExecutor) -> None:
        self.counts = JudgeCounts()
        self._workspace, self._queue, self._client, self._pool = workspace, queue, client, pool
        self._in_flight: dict[Future[tuple[Reply, float]], tuple[Job, Usage]] = {}
        self._failures: list[ProviderError] = []  # since the last answer
        self._longest_output = 0
        with workspace.store.reading() as connection:
            self._has_answered = judge_requests.has_answers(connection, queue.version)

    def ask_all(self) -> None:
        with progress("Judging", "requests") as self._bar:
            try:
                for job in self._queue.within_budget(self._make_room):
                    if self._must_stop():
                        break
                    self._send(job)
                while self._in_flight and not self._must_stop():
                    self._collect()
            except KeyboardInterrupt:
                say("Waiting for the answers in flight, which are paid for.")
                raise
            finally:
                self._client.stop()
                while self._in_flight:
                    self._collect()
        has_only_failures = len(self._failures) == self.counts.requests
        if self._must_stop() or (has_only_failures and not all(map(self._is_refusal, self._failures))):
            raise self._error()

    def _is_refusal(self, error: ProviderError) -> bool:
        """Of this one request, as by a content filter. It is set aside, or it would head the queue for ever."""
        return self._has_answered and not error.is_transient and not error.is_fatal

    def _must_stop(self) -> bool:
        return len(self._failures) >= _MAX_FAILURES_IN_A_ROW or any(error.is_fatal for error in self._failures)

    def _error(self) -> FlywheelError:
        error = next((error for error in self._failures if error.is_fatal), self._failures[-1])
        if error.is_transient:
            return UnavailableError(f"The judge's server does not answer ({error}). {_KEPT}")
        return FlywheelError(
            f"The judge's server refuses the requests ({error}). Check the model, its key, parameters and "
            f"window_tokens under [judge] in {self._workspace.settings_path}. {_KEPT}"
        )

    def _make_room(self, job: Job) -> None:
        """An answer frees a thread, and often budget. The first goes alone, to learn how long answers are."""
        queue, threads = self._queue, self._workspace.settings.judge.concurrency
        while self._in_flight and (
            len(self._in_flight) >= (threads if self._longest_output else 1)
            or queue.budget.affords(queue.estimate(job)) < 1
        ):
            self._collect()

    def _send(self, job: Job) -> None:
        estimate, budget = self._queue.estimate(job), self._queue.budget
        with self._workspace.store.writing() as connection:
            if not unchanged(connection, [job]):
                return
            judge_requests.add_requests(connection, [job.row("sent", estimate)])
            budget.charge(estimate)
            budget.save(connection)
        request = Request(job.question.messages, [], self._workspace.settings.judge.parameters)
        self._in_flight[self._pool.submit(self._client.complete, request)] = job, estimate
        self.counts.requests += 1
        self.counts.shortened += job.question.is_shortened

    def _collect(self) -> None:
        """Store every answer that has come, after waiting for one."""
        outcomes, budget = {}, self._queue.budget
        for future in wait(self._in_flight, return_when=FIRST_COMPLETED).done:
            job, estimate = self._in_flight.pop(future)
            outcomes[job.id] = self._outcome(future, job)
            budget.charge(outcomes[job.id].usage, instead_of=estimate)
        with self._workspace.store.writing() as connection:
            save_outcomes(connection, outcomes, self.counts)
            budget.save(connection)
        self._bar.update(len(outcomes))

    def _outcome(self, future: Future[tuple[Reply, float]], job: Job) -> Outcome:
        try:
            completion = Completion.of(future.result()[0]).expecting(fewest_tokens(job.question.messages))
        except Stopped:
            return Outcome()
        except ProviderError as error:
            self._failures.append(error)
            self.counts.failure = str(error)
            return Outcome(is_refused=self._is_refusal(error))
        self._has_answered = True
        self._failures = [error for error in self._failures if error.is_fatal]
        usage = usage_of(completion, job.question.tokens)
        self._longest_output = self._queue.budget.output_tokens = max(self._longest_output, usage.output_tokens or 1)
        answer = read_answer(completion, job.steps, job.question.step_ids, self._queue.taxonomy, job.version)
        return Outcome(answer, usage)
