"""A mapping of bounded size, for what the SDK remembers by trace or conversation."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

_MAX_ENTRIES = 10_000

Value = TypeVar("Value")


class BoundedMap(Generic[Value]):
    """When full, it drops the entry that was written longest ago."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, Value] = OrderedDict()

    def get(self, key: Hashable) -> Value | None:
        return self._values.get(key)

    def discard(self, key: Hashable) -> None:
        self._values.pop(key, None)

    def put(self, key: Hashable, value: Value) -> None:
        self._values.pop(key, None)
        self._values[key] = value
        if len(self._values) > _MAX_ENTRIES:
            self._values.popitem(last=False)
