"""Bounded memory of what was seen lately."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

_REMEMBERED = 10_000

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """A mapping that forgets what was written longest ago."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, Value] = OrderedDict()

    def get(self, key: Hashable) -> Value | None:
        return self._values.get(key)

    def discard(self, key: Hashable) -> None:
        self._values.pop(key, None)

    def put(self, key: Hashable, value: Value) -> None:
        self._values.pop(key, None)
        self._values[key] = value
        if len(self._values) > _REMEMBERED:
            self._values.popitem(last=False)
