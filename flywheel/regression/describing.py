"""What a case expects and what an attempt did, as plain lines to show side by side. They hold trace text."""

import json
from dataclasses import dataclass

from flywheel.regression.cases import STEP, Case
from flywheel.regression.kinds import kind_of
from flywheel.regression.runs import Attempt
from flywheel.regression.transcript import FINISHED, Turn
from flywheel.scoring.expectation import Answer


@dataclass(frozen=True)
class Description:
    expected: list[str]
    actual: list[str]


def describe(case: Case, attempt: Attempt | None = None) -> Description:
    """For a case of any kind. A line may itself hold line breaks."""
    return Description(
        _expected_of_step(case) if case.kind == STEP else kind_of(case).expected(case),
        _actual(case, attempt) if attempt else [],
    )


def answer_lines(answer: Answer) -> list[str]:
    return [
        f"{call.name} {'(any arguments)' if call.arguments is None else json.dumps(call.arguments, ensure_ascii=False)}"
        for call in answer
    ]


def alternative_lines(answers: list[Answer], if_empty: str) -> list[str]:
    return [line for answer in answers for line in ["or", *(answer_lines(answer) or [if_empty])]][1:]


def _expected_of_step(case: Case) -> list[str]:
    unknown = "a reply that somebody has accepted" if case.lacks_answer else "any valid reply"
    lines = alternative_lines(case.expect.answers, "no call") or [unknown]
    lines += [f"saying what this says: {text}" for text in case.expect.said]
    lines += [f"but not saying: {text}" for text in case.expect.not_said]
    for answer in case.expect.forbidden:
        lines.append(f"but not: {'; '.join(answer_lines(answer)) or 'a reply with no call'}")
    return lines


def _actual(case: Case, attempt: Attempt) -> list[str]:
    if not attempt.reply:
        return [f"provider error: {attempt.error}"]
    if not (transcript := attempt.transcript):
        return _turn_lines(Turn(attempt.reply.text, attempt.reply.calls)) or ["an empty reply"]
    lines = [line for turn in transcript.turns for line in _turn_lines(turn)]
    if transcript.ending != FINISHED:
        lines.append(f"ended early: {transcript.ending.replace('_', ' ')}")
    return lines + kind_of(case).observed(transcript)


def _turn_lines(turn: Turn) -> list[str]:
    lines = [f"says: {turn.text}"] if turn.text else []
    for call in turn.calls:
        lines.append(f"{call.name} {call.arguments}")
        if call.result:
            lines.append(f"  {'error' if call.result.is_error else 'result'}: {call.result.content}")
    return lines if turn.user is None else [*lines, f"user: {turn.user}"]
