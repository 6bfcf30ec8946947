"""Turns that wait to be decided, oldest first, and the memory that they take."""

from collections import OrderedDict
from dataclasses import dataclass

from flywheel.sdk.evidence import Evidence
from flywheel.sdk.items import Item, total_size


@dataclass(slots=True)
class Turn:
    items: list[Item]
    evidence: Evidence
    due: float = 0.0
    size: int = 0  # 0 until it is measured


class TurnQueue:
    """By conversation. Every turn in one queue waits equally long, so the first is always the next that is due."""

    def __init__(self, seconds: float) -> None:
        self.turns: OrderedDict[str, Turn] = OrderedDict()
        self._seconds = seconds
        self._size = 0

    def add(self, key: str, turn: Turn, now: float) -> None:
        turn.due = now + self._seconds
        self.turns[key] = turn

    def grow(self, turn: Turn, items: list[Item]) -> None:
        turn.items += items
        if turn.size:
            added = total_size(items)
            turn.size += added
            self._size += added

    def pop(self, key: str) -> Turn:
        turn = self.turns.pop(key)
        self._size -= turn.size
        return turn

    def size(self) -> int:
        """Measured lazily, since many turns leave before the size is needed."""
        for turn in reversed(self.turns.values()):
            if turn.size:
                break
            turn.size = total_size(turn.items)
            self._size += turn.size
        return self._size
