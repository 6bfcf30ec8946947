"""An ended span or a log record, as the SDK holds it."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from flywheel.sdk.scope import Scope

# What the objects around the values take, in bytes.
ITEM_BYTES = 2000
_ENTRY_BYTES = 100
_FLAT = frozenset((str, int, float, bool))
_LIBRARY = InstrumentationScope("flywheel")


@dataclass(slots=True)
class Item:
    source: Any  # other exporters have the same object, so it is never changed
    attributes: dict[str, Any]
    scope: Scope
    span_id: int
    is_log: bool = False
    feedback_not_before: int | None = None
    _size: int = 0

    @property
    def size(self) -> int:
        """The bytes that this keeps alive. Measured lazily, since most items are sampled out first."""
        if not self._size:
            rest = size_of(self.source.log_record.body) if self.is_log else size_of_events(self.source)
            self._size = ITEM_BYTES + size_of(self.attributes) + rest
        return self._size


def own_span(name: str, ids: Any, parent: Any, resource: Any, values: dict[str, Any], at_ns: int) -> ReadableSpan:
    """Made by hand and not by a tracer, so that no sampler drops it and no other exporter sees it."""
    return ReadableSpan(
        name, ids, parent, resource, values, start_time=at_ns, end_time=at_ns, instrumentation_scope=_LIBRARY
    )


def total_size(items: Iterable[Item]) -> int:
    return sum([item.size for item in items])


def size_of(value: Any) -> int:
    if isinstance(value, (list, tuple)):
        parts: Iterable[Any] = value
    elif type(value) is dict or isinstance(value, Mapping):
        parts = value.values()
    else:
        return sys.getsizeof(value)
    return sum([_ENTRY_BYTES + (part.__sizeof__() if type(part) in _FLAT else size_of(part)) for part in parts])


def size_of_events(span: Any) -> int:
    events = events_of(span)
    return sum([ITEM_BYTES + size_of(event.attributes) for event in events]) if events else 0


# The public `attributes` and `events` copy under a lock, which takes longer than all else that we do to a span.


def attributes_of(span: Any) -> dict[str, Any]:
    try:
        return span._attributes._dict  # type: ignore[no-any-return]
    except AttributeError:
        return dict(span.attributes or {})


def events_of(span: Any) -> Any:
    try:
        return span.events if span._events._dq else ()
    except AttributeError:
        return span.events
