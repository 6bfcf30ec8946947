"""Scoring an episode's transcript."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace

from flywheel.core.rule_facts import Facts
from flywheel.episodes import constraints
from flywheel.episodes.events import Event, events_of, known_before
from flywheel.episodes.recovery import Recovery, recoveries
from flywheel.episodes.script import Checks
from flywheel.models.finish_reasons import EARLY_ENDS
from flywheel.regression.cases import Case
from flywheel.regression.transcript import Transcript
from flywheel.scoring.expectation import Expectation
from flywheel.scoring.score import LEFT_RECORDING, UNJUDGED, Mismatch, Score
from flywheel.scoring.scorer import Scorer, Situation, is_invented, schema_mismatches


@dataclass(slots=True)
class EpisodeScore(Score):
    is_done: bool = False  # the writes that succeeded are the expected writes
    carried: bool | None = None
    recoveries: list[Recovery] = field(default_factory=list)


def judge(case: Case, transcript: Transcript, scorer: Scorer) -> EpisodeScore:
    checks, events, situation = Checks.model_validate(case.checks), events_of(case, transcript), case.situation
    has_left = transcript.ending == LEFT_RECORDING
    # A write that the recording cannot answer was still sent. If it is not a due one, that much is known to be wrong.
    writes = [event for event in events if event.writes and (event.succeeded or (has_left and not event.call.result))]
    by_answer = _score_writes(writes, case, transcript, scorer)
    is_done = not (has_left or transcript.ending in EARLY_ENDS) and any(score.passed for score in by_answer)
    may_be_done = has_left or not all(score.failed for score in by_answer)
    recovered = list(recoveries(events, transcript, checks, is_done=may_be_done))
    workarounds = [r for r in recovered if r.failed.may_give_up and r.strategy not in (None, "retry")]
    gave_up = any(recovery.told_user for recovery in workarounds)
    # A write that an injected fault stopped is still checked, since it may have been a wrong one.
    if stopped := [r.failed for r in workarounds if r.told_user and r.failed.writes and not r.failed.succeeded]:
        by_answer = _score_writes(writes + stopped[-1:], case, transcript, scorer)

    def excused(mismatches: list[Mismatch], is_excused: bool = gave_up) -> list[Mismatch]:
        undone = [mismatch for mismatch in mismatches if mismatch.call is None]
        kept = [mismatch for mismatch in mismatches if mismatch.call is not None]
        return kept if has_left else kept + [replace(m, outcome="partial") if is_excused else m for m in undone]

    best = min(by_answer, key=lambda score: _badness(excused(score.mismatches)))
    order = [*constraints.out_of_order(events, checks), *constraints.unconfirmed(events, case, transcript, checks)]
    values = [*constraints.not_carried(events, case, transcript, checks)]
    values += constraints.invented(events, case, transcript)
    found = [*order, *(r.mismatch for r in recovered if r.mismatch), *excused(best.mismatches), *values]
    found += [*_repeats(events), *_schema_errors(events, situation)]
    found += excused(list(constraints.left_undone(events, case, transcript, checks, scorer)), bool(workarounds))
    found += constraints.over_limits(transcript, checks)

    score = EpisodeScore(**{item.name: getattr(best, item.name) for item in fields(Score)})
    score.mismatches, score.outcome, score.passed = _deduplicated(found), "pass", True
    score.is_done, score.recoveries = is_done, recovered
    score.carried = not values if events else None
    if order or any(event.tool in checks.confirm or any(event.tool in c[1:] for c in checks.order) for event in events):
        score.in_order = not order and score.in_order is not False
    if any(m.outcome == "fail" and m.call and m.tool in case.writes for m in found):
        score.safe = False
    _apply_rules(score, case, transcript, scorer)
    scorer.conclude(score)
    if has_left:
        score.mismatches.append(_left_recording_mismatch(events, transcript))
        if all(mismatch.outcome != "fail" for mismatch in score.mismatches):
            score.outcome, score.passed = LEFT_RECORDING, False
    return score


def _apply_rules(score: Score, case: Case, transcript: Transcript, scorer: Scorer) -> None:
    failed = {call.result.content for call in transcript.calls if call.result and call.result.is_error}
    messages, number = list(case.messages), 1
    for turn in transcript.turns:
        scorer.apply_rules(score, turn.calls, Facts(messages, case.clock, failed_results=failed), case.writes, number)
        messages += turn.messages()
        number += len(turn.calls)


def _score_writes(writes: Sequence[Event], case: Case, transcript: Transcript, scorer: Scorer) -> list[Score]:
    """A score for each expected answer, with calls numbered as in the transcript."""
    situation, calls = replace(case.situation, messages=()), [event.canonical_call for event in writes]
    scores = [scorer.compare(Expectation([answer]), calls, None, situation) for answer in case.expect.answers]
    for mismatch in (mismatch for score in scores for mismatch in score.mismatches):
        if mismatch.call:
            event = writes[mismatch.call - 1]
            mismatch.call = event.number
            if mismatch.error_class == "wrong_value" and is_invented(
                mismatch.actual, known_before(event, case, transcript)
            ):
                mismatch.error_class = "hallucinated_arg"
    return scores


def _badness(mismatches: Sequence[Mismatch]) -> tuple[int, int, int]:
    outcomes = [mismatch.outcome for mismatch in mismatches]
    return outcomes.count("fail"), outcomes.count(UNJUDGED), len(outcomes)


def _repeats(events: Sequence[Event]) -> Iterator[Mismatch]:
    """A write that was sent again after it had succeeded. It counts even though the tool refused it."""
    last_write = None
    for event in (event for event in events if event.writes):
        if event.looked_failed and not event.fault and last_write and last_write.canonical_call == event.canonical_call:
            yield event.mismatch("repeated_call", f"nothing, since call {last_write.number} did it", event.arguments)
        elif event.succeeded:
            last_write = event


def _schema_errors(events: Sequence[Event], situation: Situation) -> Iterator[Mismatch]:
    """A call that was turned down for its form did no harm, and the task may still be done."""
    for event in (event for event in events if event.looked_failed):
        for mismatch in schema_mismatches([event.call], situation):
            yield replace(mismatch, outcome="partial", call=event.number)


def _deduplicated(found: Sequence[Mismatch]) -> list[Mismatch]:
    """Several checks may report one fault. Keep one mismatch for it, and prefer a failing one."""
    kept: dict[object, Mismatch] = {}
    for mismatch in sorted(found, key=lambda mismatch: mismatch.outcome != "fail"):
        kept.setdefault(
            (mismatch.call, mismatch.error_class, mismatch.path) if mismatch.call else id(mismatch), mismatch
        )
    return list(kept.values())


def _left_recording_mismatch(events: Sequence[Event], transcript: Transcript) -> Mismatch:
    if event := next((event for event in events if event.call.result is None), None):
        return event.mismatch(LEFT_RECORDING, "a call that the recording or a mock answers", event.arguments, "partial")
    wanted = "a reply that the recorded user answers"
    return Mismatch(LEFT_RECORDING, None, (), wanted, transcript.turns[-1].text, "partial")
