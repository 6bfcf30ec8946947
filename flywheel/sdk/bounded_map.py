"""A mapping of bounded size, for what the SDK remembers by trace or conversation."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import TypeVar

_MAX_ENTRIES = 10_000

Value = TypeVar("Value")


class BoundedMap(OrderedDict[Hashable, Value]):
    def put(self, key: Hashable, value: Value) -> None:
        """When full, drop the entry that was written longest ago."""
        self.pop(key, None)
        self[key] = value
        if len(self) > _MAX_ENTRIES:
            self.popitem(last=False)
