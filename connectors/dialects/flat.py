"""Lists that are spread over numbered attributes, such as `llm.input_messages.3.message.role`."""

from typing import Any

from flywheel.spans.dialect import Recorded
from flywheel.spans.records import Attributes, Span

from .content import REDACTED
from .limits import uncut


def numbered(attributes: Attributes, prefix: str) -> dict[int, Attributes]:
    """The fields under each number after the prefix, in order of number."""
    groups: dict[str, Attributes] = {}
    start = len(prefix)
    for key, value in attributes.items():
        if key.startswith(prefix):
            number, _, field = key[start:].partition(".")
            groups.setdefault(number, {})[field] = value
    return dict(sorted({int(n): fields for n, fields in groups.items() if n.isdecimal() and len(n) < 10}.items()))


class FlatSpan:
    """A span with such lists, each of which the limits on attributes may have cut at either end.

    Past the limit on their number, newer SDKs drop the attributes written last and older ones those written first.
    """

    def __init__(self, span: Span, history_prefix: str, content_prefixes: tuple[str, ...], limit: int | None) -> None:
        self._attributes = span.attributes
        self._limit = limit
        self._last_key = ""  # of the content, if the span lost what came after it
        if span.dropped_attributes and any(key.startswith(f"{history_prefix}0.") for key in span.attributes):
            self._last_key = next(key for key in reversed(span.attributes) if key.startswith(content_prefixes))

    def items(self, prefix: str) -> Recorded[list[Any]] | None:
        groups = numbered(self._attributes, prefix)
        if not groups:
            return None
        items = list(groups.values())
        is_whole = max(groups) == len(groups) - 1 and not self._last_key.startswith(prefix)
        if self._limit or any(value in REDACTED for value in items[-1].values()):
            kept = [self._readable(fields) for fields in items]
            # Arguments that are missing are a gap of their own.
            lost = (key for old, new in zip(items, kept, strict=True) for key in old.keys() - new.keys())
            is_whole = is_whole and all(key.endswith("arguments") for key in lost)
            items = kept
        return Recorded(items, is_whole)

    def _readable(self, fields: Attributes) -> Attributes:
        return {
            key: value
            for key, value in fields.items()
            if uncut(value, self._limit) is not None and value not in REDACTED
        }
