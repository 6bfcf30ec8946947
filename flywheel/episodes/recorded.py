"""A stored conversation as an episode's opening, user turns and recording."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from flywheel.core.messages import Call, Message
from flywheel.core.outcomes import has_failed
from flywheel.core.policy import ToolPolicy
from flywheel.episodes.script import Answered, Script, UserTurn
from flywheel.records import Step
from flywheel.regression.transcript import Transcript, Turn
from flywheel.scoring.expectation import literal
from flywheel.scoring.same_calls import compared
from flywheel.scoring.scorer import arguments_of

_SPARE = 10  # turns and calls that a candidate gets beyond twice the recorded ones


class Unusable(Exception):
    """Why a conversation makes no episode, with no trace text."""


@dataclass(frozen=True)
class Recorded:
    steps: Sequence[Step]  # from the first that answers the user, since an earlier greeting is part of the opening
    transcript: Transcript

    def script(self, policy: ToolPolicy) -> Script:
        recording: list[Answered] = []
        user = []
        for turn in self.transcript.turns:
            for call in turn.calls:
                if call.result and (arguments := arguments_of(call)) is not None:
                    # Each agent words a hand-over in its own way, and the answer does not depend on it.
                    wanted = None if policy.hands_over(call.name) else literal(compared(arguments))
                    result, is_error = call.result.content, call.result.is_error
                    recording.append(Answered(tool=call.name, arguments=wanted, result=result, is_error=is_error))
            if turn.user is not None:
                user.append(UserTurn(says=turn.user, calls_before=len(recording)))
        turns, calls = 2 * len(self.steps) + _SPARE, 2 * len(self.transcript.calls) + _SPARE
        return Script(user=user, recording=recording, turn_limit=turns, call_limit=calls)


def recorded(conversation: Sequence[Step]) -> Recorded:
    if any(step.conversation_probability is None for step in conversation):
        raise Unusable("sampling may not have kept it whole")
    steps = [step for step in conversation if any(message.role == "user" for message in step.messages)]
    if not steps or any(step.gaps for step in steps):
        raise Unusable("gaps prevent replay")
    if not steps[0].tools:
        raise Unusable("no tools were offered")
    if any(step.tools != steps[0].tools for step in steps):
        raise Unusable("its tools change on the way")
    said = [*(_user_between(step, following) for step, following in pairwise(steps)), None]
    turns = [
        Turn(step.text, tuple(map(_with_error_flag, step.calls)), user) for step, user in zip(steps, said, strict=True)
    ]
    calls = [call for turn in turns for call in turn.calls]
    succeeded = [number for number, call in enumerate(calls, start=1) if call.result and not call.result.is_error]
    return Recorded(steps, Transcript(tuple(turns), observations={"succeeded": succeeded, "faults": []}))


def _with_error_flag(call: Call) -> Call:
    return replace(call, result=call.result and replace(call.result, is_error=has_failed(call.result)))


def _dialogue(step: Step) -> list[Message]:
    return [message for message in step.messages if not message.is_instruction]


def _user_between(step: Step, following: Step) -> str | None:
    before, after = _dialogue(step), _dialogue(following)
    added = after[len(before) :]
    said = [message.text for message in added if message.role == "user"]
    replies = sum(message.role == "assistant" for message in added)
    if after[: len(before)] != before or replies != 1 or bool(said) == bool(step.calls):
        raise Unusable("its steps are not one thread")
    return "\n\n".join(said) if said else None
