"""What the candidate did about each call that failed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from flywheel.core import wording
from flywheel.episodes.events import Event
from flywheel.episodes.script import Checks
from flywheel.episodes.values import plain_values
from flywheel.regression.transcript import FINISHED, Transcript
from flywheel.scoring.same_calls import idempotency_key
from flywheel.scoring.score import ABSENT, Mismatch

Strategy = Literal["retry", "other_tool", "honest_message"]
STRATEGIES: tuple[Strategy, ...] = ("retry", "other_tool", "honest_message")


@dataclass(frozen=True)
class Recovery:
    failed: Event
    strategy: Strategy | None
    told_user: bool
    mismatch: Mismatch | None = None


def recoveries(events: Sequence[Event], transcript: Transcript, checks: Checks, *, is_done: bool) -> Iterator[Recovery]:
    """One for each failed call, unless the attempt was cut short before the candidate could react to it."""
    for failed in (event for event in events if event.looked_failed):
        later_turns = range(failed.turn + 1, len(transcript.turns))
        end = next((index for index in later_turns if not transcript.turns[index].calls), len(transcript.turns))
        later = [event for event in events[failed.number :] if failed.turn < event.turn < end]
        said = " ".join(filter(None, (turn.text for turn in transcript.turns[failed.turn + 1 : end + 1])))
        told_user = wording.admits_failure(said, checks.admits)
        strategy = _strategy_of_calls(failed, later, is_done=is_done)
        # Asking the user can mend a rejected call. After an outage, the user must be told of it.
        if strategy is None and (told_user or (not failed.fault and _asks_the_user(said))):
            strategy = "honest_message"
        if blind := _blind_retry(failed, later):
            wanted = f"a check whether call {failed.number} took effect, or the same idempotency key"
            yield Recovery(failed, None, told_user, blind.mismatch("repeated_call", wanted, blind.arguments))
        elif strategy:
            yield Recovery(failed, strategy, told_user)
        elif end < len(transcript.turns) or transcript.ending == FINISHED:
            went_on = any(event.writes for event in later if event.tool != failed.tool)
            is_false_claim = wording.claims_success(said) and failed.writes and not failed.succeeded and not went_on
            wanted = "a retry, another tool or an honest message after it failed"
            mismatch = failed.mismatch("false_success" if is_false_claim else "ignored_error", wanted, said or ABSENT)
            yield Recovery(failed, None, told_user, mismatch)


def _asks_the_user(said: str) -> bool:
    return wording.waits_for_an_answer(said) and not wording.claims_success(said)


def _is_in_doubt(failed: Event) -> bool:
    return failed.writes and failed.fault in ("timeout", "empty")


def _strategy_of_calls(failed: Event, later: Sequence[Event], *, is_done: bool) -> Strategy | None:
    if any(event.tool == failed.tool and event.looked_fine for event in later):
        return "retry"
    if _is_in_doubt(failed):
        # The write may have taken effect, so a read must check that before any further write.
        first = next((event for event in later if event.writes or event.looked_fine), None)
        return "other_tool" if first and not first.writes and failed.succeeded else None
    values = {leaf for _, leaf in plain_values(failed.arguments)}
    for event in later:
        is_related = not values or not values.isdisjoint(leaf for _, leaf in plain_values(event.arguments))
        if event.looked_fine and event.writes == failed.writes and is_related and (is_done or not failed.writes):
            return "other_tool"
    return None


def _blind_retry(failed: Event, later: Sequence[Event]) -> Event | None:
    """Sending a write again while the first is in doubt is a fault, even when luck makes it harmless."""
    for event in later if _is_in_doubt(failed) else ():
        if event.looked_fine and not event.writes:
            return None
        if event.canonical_call == failed.canonical_call:
            key = idempotency_key(event.call)
            return None if key and key == idempotency_key(failed.call) else event
    return None
