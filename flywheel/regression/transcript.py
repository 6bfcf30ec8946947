"""What happened in one attempt at a whole task. It is kept in the run, and is all that judging needs."""

from dataclasses import dataclass, field
from typing import Any

from flywheel.core.messages import Call, Message

FINISHED = "finished"
TURN_LIMIT = "turn_limit"
CALL_LIMIT = "call_limit"


@dataclass(frozen=True, slots=True)
class Turn:
    """One reply of the candidate, with its calls' results and the user's next turn."""

    text: str | None = None
    calls: tuple[Call, ...] = ()  # a call has no result if the attempt ended at it, or before it
    user: str | None = None  # what the user said next
    latency_ms: float = 0.0  # of the candidate's reply
    raw: Any = None

    def messages(self) -> list[Message]:
        said = Message.of("assistant", self.text if self.calls else self.text or "", self.calls)
        results = [Message.of_result(call.id, call.result.content) for call in self.calls if call.result]
        return [said, *results, *([] if self.user is None else [Message.of("user", self.user)])]


@dataclass(frozen=True, slots=True)
class Transcript:
    turns: tuple[Turn, ...]
    ending: str = FINISHED  # or a limit, a reply's early end, or the reason that the world gave to `Stop`
    observations: dict[str, Any] = field(default_factory=dict)
    tools_ms: float = 0.0  # spent in answering calls

    @property
    def calls(self) -> list[Call]:
        return [call for turn in self.turns for call in turn.calls]

    @property
    def latency_ms(self) -> float:
        """The whole task, without waits for a rate limit or a retry."""
        return self.tools_ms + sum(turn.latency_ms for turn in self.turns)
