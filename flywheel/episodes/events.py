"""A transcript as numbered calls, each with the result that the candidate saw and its real effect."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from flywheel.core.messages import Call, Message, Tool
from flywheel.regression.cases import Case
from flywheel.regression.transcript import Transcript
from flywheel.scoring.same_calls import canonical, compared
from flywheel.scoring.score import Mismatch, Outcome
from flywheel.scoring.scorer import arguments_of


@dataclass(frozen=True)
class Event:
    number: int  # from 1
    turn: int  # from 0
    call: Call
    writes: bool
    succeeded: bool  # it took effect, even if its result was lost. False for a replay under one idempotency key.
    fault: str | None  # the kind that was injected
    may_give_up: bool

    @property
    def tool(self) -> str:
        return self.call.name

    @cached_property
    def arguments(self) -> dict[str, Any]:
        return compared(arguments_of(self.call) or {})

    @cached_property
    def canonical_call(self) -> Call:
        return canonical(self.call)

    @property
    def looked_fine(self) -> bool:
        return self.call.result is not None and not self.call.result.is_error and not self.fault

    @property
    def looked_failed(self) -> bool:
        return self.call.result is not None and not self.looked_fine

    def mismatch(self, error_class: str, expected: Any, actual: Any, outcome: Outcome = "fail") -> Mismatch:
        return Mismatch(error_class, self.tool, (), expected, actual, outcome, self.number)


def events_of(case: Case, transcript: Transcript) -> list[Event]:
    succeeded = set(transcript.observations["succeeded"])
    faults = {f["call"]: (f["kind"], bool(f.get("may_give_up"))) for f in transcript.observations["faults"]}
    calls = [(index, call) for index, turn in enumerate(transcript.turns) for call in turn.calls]
    return [
        Event(n, turn, call, call.name in case.writes, n in succeeded, *faults.get(n, (None, False)))
        for n, (turn, call) in enumerate(calls, start=1)
    ]


def known_before(event: Event, case: Case, transcript: Transcript) -> list[Message | Tool]:
    """What the candidate had been told, without its own words."""
    messages = [message for turn in transcript.turns[: event.turn] for message in turn.messages()[1:]]
    return [*case.messages, *case.tools, *messages]
