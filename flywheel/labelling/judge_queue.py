"""Which conversations the judge reads next: a random share with known probabilities, then the most doubtful."""

import hashlib
import json
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

from flywheel.core.taxonomy import load_taxonomy
from flywheel.detectors.judge_prompt import PROMPT_VERSION, Example
from flywheel.detectors.judge_windows import BLINDING_GAPS, Question, questions
from flywheel.labelling.judge_budget import Budget
from flywheel.labelling.judge_examples import examples_for
from flywheel.labelling.judge_outcomes import JudgeCounts
from flywheel.models.completions import fewest_tokens
from flywheel.records import Step, Usage
from flywheel.settings.judge import JudgeSettings
from flywheel.store import judge_requests
from flywheel.store.database import Connection
from flywheel.store.judge_requests import UNNAMED, Backlog
from flywheel.store.steps import read_conversations
from flywheel.workspace import Workspace

Found = TypeVar("Found")

_FIRST_DEPTH = 1000  # steps; a budget seldom reaches past the conversations of so many
_READ_TOGETHER = 50  # conversations; as many are sampled to estimate what one costs


def judge_version(settings: JudgeSettings) -> str:
    """Examples and classes are no part of it, or each new one would have every conversation read again."""
    if not settings.model:
        return f"{UNNAMED}{PROMPT_VERSION}"
    suffix = f"-{_digest(settings.parameters)[:6]}" if settings.parameters else ""
    return f"{settings.model}/{PROMPT_VERSION}{suffix}"


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


@dataclass(frozen=True)
class Job:
    """One window of one conversation."""

    version: str
    steps: Sequence[Step]
    revision: int  # of the conversation, when it was read
    question: Question

    @cached_property
    def id(self) -> str:
        """It depends on the text, so an answer to text that has since been scrubbed again matches no request."""
        return f"judge-{_digest([self.version, self.question.step_ids, self.question.messages[-1]])[:32]}"

    @property
    def conversation_id(self) -> str:
        return self.steps[0].conversation_id

    def row(self, state: str, estimate: Usage) -> dict[str, Any]:
        return {
            "request_id": self.id,
            "conversation_id": self.conversation_id,
            "version": self.version,
            "step_ids": list(self.question.step_ids.values()),
            "step_numbers": list(self.question.step_ids),
            "state": state,
            "input_tokens": estimate.input_tokens,
            "output_tokens": estimate.output_tokens,
            "fewest_tokens": fewest_tokens(self.question.messages),
            "is_shortened": self.question.is_shortened,
        }


def unchanged(connection: Connection, jobs: Sequence[Job]) -> list[Job]:
    """Text that was erased or scrubbed again since it was read must not leave."""
    revisions = judge_requests.revisions_of(connection, {job.conversation_id for job in jobs})
    return [job for job in jobs if revisions.get(job.conversation_id) == job.revision]


class Queue:
    def __init__(self, workspace: Workspace, max_tokens: int | None, *, again: bool) -> None:
        self._workspace, self._settings = workspace, workspace.settings.judge
        self.version, self.taxonomy = judge_version(self._settings), load_taxonomy(workspace.home)
        self._backlog = Backlog(self.version, BLINDING_GAPS, again)
        with workspace.store.reading() as connection:
            self.budget = Budget.of(connection, self._settings, self.version, max_tokens)

    def _read(self, query: Callable[[Connection], Found]) -> Found:
        with self._workspace.store.reading() as connection:
            return query(connection)

    def waiting(self) -> int:
        return self._read(self._backlog.size)

    def estimate(self, job: Job) -> Usage:
        return Usage(job.question.tokens, self.budget.output_tokens)

    def all_jobs(self) -> Iterator[Job]:
        waiting = self._read(self._backlog.conversations)
        undrawn = self._read(self._backlog.undrawn)
        self._draw(undrawn, len(undrawn))
        return self._jobs(list(dict.fromkeys(waiting + undrawn)))

    def within_budget(self, make_room: Callable[[Job], None] = lambda job: None) -> Iterator[Job]:
        """The caller charges each job before it takes the next. `make_room` may free some of the budget first."""
        misses = 0
        for job in self._in_order():
            make_room(job)
            if self.budget.affords(self.estimate(job)) >= 1:
                yield job
            elif (misses := misses + 1) == _READ_TOGETHER:
                return

    def _in_order(self) -> Iterator[Job]:
        """A conversation is in one draw only, which keeps its probability exact.

        A pick that the budget does not reach comes first in the next run, and the draw is sized by what is left then.
        """
        yield from self._jobs(self._read(self._backlog.picked))
        if undrawn := self._read(self._backlog.undrawn):
            if not (size := self._draw_size(undrawn)):
                return  # what is left would not buy one pick, and doubt must not take their turn
            yield from self._jobs(self._draw(undrawn, size))
        taken: set[str] = set()
        depth, is_all = _FIRST_DEPTH, False
        while not is_all:
            names, is_all = self._read(partial(self._backlog.passed_over, depth=depth))
            yield from self._jobs([name for name in names if name not in taken])
            taken.update(names)
            depth *= 8

    def _draw_size(self, undrawn: list[str]) -> int:
        sample = random.sample(undrawn, min(len(undrawn), _READ_TOGETHER))
        costs = [self.estimate(job) for job in self._jobs(sample)]
        if not costs:
            return 0
        total = Usage(sum(cost.input_tokens or 0 for cost in costs), sum(cost.output_tokens or 0 for cost in costs))
        affordable = self.budget.affords(total) * len(sample)
        if affordable >= len(undrawn):
            return len(undrawn)
        # A conversation that costs more than a day's budget is still read, a few windows a day.
        return max(int(affordable * self._settings.random_share), max(map(self.budget.affords, costs)) >= 1)

    def _draw(self, undrawn: list[str], size: int) -> list[str]:
        picked = random.sample(undrawn, size)
        if undrawn:
            outcomes = dict.fromkeys(undrawn, False) | dict.fromkeys(picked, True)
            with self._workspace.store.writing() as connection:
                judge_requests.record_draw(connection, self.version, outcomes, size / len(undrawn))
        return picked

    @cached_property
    def _examples(self) -> Sequence[Example]:
        return examples_for(self._workspace)

    def _jobs(self, waiting: list[str]) -> Iterator[Job]:
        window = self._settings.window_tokens
        for start in range(0, len(waiting), _READ_TOGETHER):
            if start and self._examples:
                del self._examples  # one may have been erased during a long run
            names = waiting[start : start + _READ_TOGETHER]
            with self._workspace.store.reading() as connection:
                stored, unread = read_conversations(connection, names), self._backlog.steps(connection, names)
                revisions = judge_requests.revisions_of(connection, names)
            for name in filter(stored.__contains__, names):
                steps = stored[name]
                asked = questions(steps, self.taxonomy, only=unread, examples=self._examples, window_tokens=window)
                yield from (Job(self.version, steps, revisions[name], question) for question in asked)


def count_backlog(workspace: Workspace, counts: JudgeCounts) -> None:
    backlog = Backlog(judge_version(workspace.settings.judge), BLINDING_GAPS, again=False)
    with workspace.store.reading() as connection:
        counts.pending = len(judge_requests.pending_requests(connection))
        counts.waiting = backlog.size(connection)
