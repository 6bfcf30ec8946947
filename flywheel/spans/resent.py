"""Finding a reply where a later request shows it to the model again."""

from collections.abc import Collection, Sequence

from flywheel.core.json_values import Json
from flywheel.core.messages import INSTRUCTION_ROLES, text_of
from flywheel.spans.messages import calls_made
from flywheel.spans.pairing import Turn

# These keep the search linear. Other agents' turns may lie between a turn and its sequel.
_NEARBY_TURNS = 16
_LAST_MESSAGES = 64


class Requests:
    """A conversation's requests. Instructions are compared apart, since a hand-off or a clock changes them."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        self._turns = turns
        self._starts = [_after_instructions(turn.history.value) for turn in turns]

    def resent_reply(self, number: int, call_ids: Collection[str]) -> Json | None:
        """Of that turn. `call_ids` are those that its reply is known to have."""
        for later in range(number + 1, min(number + 1 + _NEARBY_TURNS, len(self._turns))):
            if reply := self._after_what_it_saw(number, later):
                return reply if _has_any(reply, call_ids) or self._is_its_own(reply, number, later) else None
            if call_ids and (reply := self._by_call_id(number, later, call_ids)):
                return reply
        return None

    def _after_what_it_saw(self, number: int, later: int) -> Json | None:
        own, following = self._turns[number].history, self._turns[later].history
        said, messages = self._said(number), self._said(later)
        if not (own.is_whole and following.is_whole and said):
            return None
        place = len(said)
        if messages[:place] != said:
            # Older messages were dropped or shortened. A result's id makes it a safe landmark.
            recent = range(len(messages) - 1, max(len(messages) - _LAST_MESSAGES, 0) - 1, -1)
            landmarks = (at + 1 for at in recent if messages[at] == said[-1])
            place = next(landmarks, len(messages)) if said[-1].get("tool_call_id") else len(messages)
        return messages[place] if place < len(messages) and messages[place]["role"] == "assistant" else None

    def _by_call_id(self, number: int, later: int, call_ids: Collection[str]) -> Json | None:
        following, seen = self._turns[later].history, self._turns[number].history.value[-_LAST_MESSAGES:]
        # A limit may have cut the last message of a history.
        for message in reversed(following.value[-_LAST_MESSAGES : None if following.is_whole else -1]):
            if _has_any(message, call_ids):
                is_repeated_id = any(_has_any(earlier, call_ids) for earlier in seen)
                return None if is_repeated_id else message
        return None

    def _is_its_own(self, reply: Json, number: int, later: int) -> bool:
        """Not that of a retry, of another sample, or of a guardrail that was asked about the same messages."""
        own, said = self._instructions(number), self._said(number)
        for other in range(max(number - _NEARBY_TURNS, 0), later):
            if other == number or self._said(other) != said:
                continue
            recorded = self._turns[other].reply
            if recorded.is_whole and _gist(recorded.value) == _gist(reply):
                return False
            if other > number if self._instructions(other) == own else self._instructions(later) != own:
                return False
        return True

    def _said(self, number: int) -> list[Json]:
        return self._turns[number].history.value[self._starts[number] :]

    def _instructions(self, number: int) -> list[Json]:
        return self._turns[number].history.value[: self._starts[number]]


def _after_instructions(messages: list[Json]) -> int:
    return next((at for at, message in enumerate(messages) if message["role"] not in INSTRUCTION_ROLES), len(messages))


def _has_any(message: Json, call_ids: Collection[str]) -> bool:
    return any(call.id in call_ids for call in calls_made(message))


def _gist(reply: Json) -> object:
    return [(call.id, call.name) for call in calls_made(reply)] or text_of(reply).strip()
