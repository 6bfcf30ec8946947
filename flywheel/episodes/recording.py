"""Answering calls from a recording, in any order that leaves the recorded answers true."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from flywheel.core.messages import ToolResult
from flywheel.core.outcomes import is_outage
from flywheel.episodes.script import Answered
from flywheel.episodes.values import identifiers, mentions
from flywheel.scoring.arguments import same_json
from flywheel.scoring.expectation import literal


@dataclass(frozen=True, eq=False)
class _Write:
    identifiers: set[str]
    text: str  # its arguments and its result

    @classmethod
    def of(cls, arguments: Any, result: str) -> "_Write":
        return cls(identifiers(arguments), f"{json.dumps(arguments, ensure_ascii=False)} {result}")

    def may_change(self, call: Answered) -> bool:
        """Only calls that name different things, and do not mention each other's, are taken to be independent."""
        named = identifiers(call.arguments)
        return (
            not (named and self.identifiers)
            or any(mentions(identifier, self.text) for identifier in named)
            or any(mentions(identifier, call.result) for identifier in self.identifiers)
        )


class Recording:
    def __init__(self, calls: Sequence[Answered], writes: Collection[str]) -> None:
        self._calls = calls
        self._writes = {
            position: _Write.of(call.arguments, call.result)
            for position, call in enumerate(calls)
            if call.tool in writes and not call.is_error
        }
        self._done: set[_Write] = set()
        self._used: set[int] = set()

    def answer(
        self, tool: str, arguments: dict[str, Any], agrees: Callable[[dict[str, Any]], bool], *, is_stateless: bool
    ) -> ToolResult | None:
        """None if the recording does not show what the tool would say now."""
        alike = {position: call.arguments for position, call in enumerate(self._calls) if call.tool == tool}
        wanted = literal(arguments)
        matches = [position for position, recorded in alike.items() if same_json(recorded, wanted)]
        matches = matches or [position for position, recorded in alike.items() if recorded is None or agrees(recorded)]
        is_stateless = is_stateless or None in alike.values()  # a hand-over
        distances = {}
        for position in filter(self._can_be_used, matches):
            between = self._done ^ self._writes_before(position)
            if is_stateless or not any(write.may_change(self._calls[position]) for write in between):
                distances[position] = len(between)
        if not distances:
            return None
        # Answers to one call come in their recorded order, and the last one repeats.
        best = min(distances, key=lambda p: (distances[p], p in self._used, -p if p in self._used else p))
        if distances[best] and not is_stateless and len({self._calls[position].result for position in distances}) > 1:
            return None  # the recorded results differ, and it is not known which write changed them
        self._used.add(best)
        if best in self._writes:
            self._done.add(self._writes[best])
        return self._calls[best].answer

    def note_write(self, arguments: dict[str, Any], result: str) -> None:
        """A write that a mock answered."""
        self._done.add(_Write.of(arguments, result))

    def is_behind(self, position: int) -> bool:
        """Whether a write that was recorded before this position has not been made."""
        return not self._writes_before(position) <= self._done

    def is_ahead(self, start: int, end: int) -> bool:
        """Whether writes were recorded between these positions, and all have been made."""
        between = self._writes_before(end) - self._writes_before(start)
        return bool(between) and between <= self._done

    def _writes_before(self, position: int) -> set[_Write]:
        return {write for at, write in self._writes.items() if at < position}

    def _can_be_used(self, position: int) -> bool:
        """Neither a write nor an outage says what the same call would get a second time."""
        return position not in self._used or not (position in self._writes or is_outage(self._calls[position].answer))
