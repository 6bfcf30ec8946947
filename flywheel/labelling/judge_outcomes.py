"""Storing and counting the judge's answers, whether they came live or in a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from flywheel.detectors.checks import FLAGGED
from flywheel.detectors.judge_answers import Answer
from flywheel.detectors.judge_windows import estimated_tokens
from flywheel.models.completions import Completion
from flywheel.records import Usage
from flywheel.store import judge_requests
from flywheel.store.database import Connection
from flywheel.store.judgements import save_judgements


@dataclass(slots=True, kw_only=True)
class JudgeCounts:
    """Of one run. A request is one window of a conversation."""

    requests: int = 0  # sent, or written to the batch file
    shortened: int = 0  # requests with a text that was too long for a window, and lost its middle
    answered: int = 0
    unreadable: int = 0
    cut: int = 0
    failed: int = 0  # the provider gave no answer
    failure: str = ""  # why, the last time
    steps: int = 0  # judged
    marked: int = 0  # as likely faults
    dropped_findings: int = 0
    input_tokens: int = 0  # these two are estimates for an export, and where the server reports none
    output_tokens: int = 0
    repeated: int = 0  # lines of an imported file whose request had its answer already
    unknown: int = 0  # lines that match no request
    refused: int = 0  # lines that cannot be read
    pending: int = 0  # requests of any export that await their answers
    waiting: int = 0  # conversations that are left to ask about

    def add_tokens(self, usage: Usage) -> None:
        self.input_tokens += usage.input_tokens or 0
        self.output_tokens += usage.output_tokens or 0


@dataclass(frozen=True, slots=True)
class Outcome:
    answer: Answer | None = None  # None if the provider failed
    usage: Usage = field(default_factory=Usage)
    is_refused: bool = False  # the same request would fail again

    @property
    def state(self) -> str:
        return self.answer.state if self.answer else "refused" if self.is_refused else "failed"


def usage_of(completion: Completion, estimated_input: int) -> Usage:
    """A server that reports no tokens must not slip under the budget."""
    usage = completion.usage or Usage()
    return Usage(usage.input_tokens or estimated_input, usage.output_tokens or estimated_tokens(completion.text))


def save_outcomes(connection: Connection, outcomes: Mapping[str, Outcome], counts: JudgeCounts) -> None:
    """By request id. An erasure or a late discovery deletes a request, and its answer is then not kept."""
    known = judge_requests.read_requests(connection, outcomes)
    rows: list[dict[str, object]] = []
    answers: list[Answer] = []
    for request_id, outcome in outcomes.items():
        counts.add_tokens(outcome.usage)
        if request_id not in known:
            counts.unknown += 1
            continue
        answer, usage = outcome.answer, outcome.usage
        answers += [answer] if answer else []
        rows.append(
            {
                "request_id": request_id,
                "state": outcome.state,
                "input_tokens": usage.input_tokens or 0,
                "output_tokens": usage.output_tokens or 0,
                "dropped": answer.dropped if answer else 0,
            }
        )
    judge_requests.settle_requests(connection, rows)
    save_judgements(connection, [judgement for answer in answers for judgement in answer.judgements])
    counts.failed += len(rows) - len(answers)
    _count(answers, counts)


def _count(answers: Sequence[Answer], counts: JudgeCounts) -> None:
    for answer in answers:
        counts.answered += answer.state == "answered"
        counts.unreadable += answer.state == "unreadable"
        counts.cut += answer.state == "cut"
        counts.steps += len(answer.judgements)
        counts.marked += sum(judgement.confidence >= FLAGGED for judgement in answer.judgements)
        counts.dropped_findings += answer.dropped
