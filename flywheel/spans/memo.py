"""Agents resend their history and tools with every call. These let each piece be read, and kept, once."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from flywheel.core.json_text import parse_loosely
from flywheel.core.json_values import Json, to_json
from flywheel.core.messages import Message, Tool, to_json_list
from flywheel.spans.messages import finished, lacks_call_id, with_call_ids

Result = TypeVar("Result")


class Memo:
    """What the dialects have worked out during one assembly."""

    def __init__(self) -> None:
        self._parsed: dict[str, Any] = {}
        self._last: dict[Callable[[Any], Any], tuple[list[Any], list[Any]]] = {}
        self._messages: dict[str, Json] = {}
        self._last_list: tuple[str, list[Any]] | None = None  # its text up to the closing bracket, and its items

    def parsed(self, value: Any) -> Any:
        """As `parse_loosely`, for text that comes again and again, such as a tool list."""
        if not isinstance(value, str):
            return value
        if value not in self._parsed:
            self._parsed[value] = parse_loosely(value)
        return self._parsed[value]

    def extended(self, value: Any) -> Any:
        """As `parse_loosely`, for a list whose text often begins with the whole of the last one, such as a history."""
        if not isinstance(value, str):
            return value
        parsed = None
        if self._last_list and value.startswith(self._last_list[0]):
            start, items = self._last_list
            rest = value[len(start) :]
            added = [] if rest == "]" else parse_loosely(f"[{rest[1:]}") if rest.startswith(",") else None
            parsed = None if added is None else items + added
        parsed = parsed or parse_loosely(value)
        if parsed and isinstance(parsed, list) and value.endswith("]"):
            self._last_list = value[:-1], parsed
        return parsed

    def each(self, convert: Callable[[Any], Result], items: list[Any]) -> list[Result]:
        """Convert every item, except those that stand where they stood in the last list."""
        last_items, last_results = self._last.get(convert, ([], []))
        known = len(last_items)
        if items[:known] != last_items:  # as when the system prompt holds a clock
            rows = zip(items, last_items, last_results, strict=False)
            last_results = [result if new == old else convert(new) for new, old, result in rows]
        results = last_results + [convert(item) for item in items[known:]]
        self._last[convert] = items, results
        return results

    def shared(self, messages: list[Json]) -> list[Json]:
        """Equal messages as one object, even if histories take turns or shift. Memory then follows distinct text."""
        return self.each(self._first_equal, messages)

    def _first_equal(self, message: Json) -> Json:
        return self._messages.setdefault(to_json(message), message)


class Sharing:
    """Parses equal messages and tool lists into one object, since scrubbing and the store memoise by identity."""

    def __init__(self) -> None:
        self._by_content: dict[tuple[type, str], Any] = {}
        self._by_identity: dict[int, Any] = {}
        self._held: list[Any] = []  # so that no id is reused
        self._tool_lists: dict[tuple[int, ...], list[Tool]] = {}
        self._without_call_id: set[int] = set()

    def messages(self, messages: list[Json]) -> list[Message]:
        shared = self._shared(messages, self._message)
        if self._without_call_id and not self._without_call_id.isdisjoint(map(id, shared)):
            return self._shared(with_call_ids(to_json_list(shared)), self._message)
        return shared

    def tools(self, tools: list[Json]) -> list[Tool]:
        shared: list[Tool] = self._shared([tools], self._tool_list)[0]
        return shared

    def _shared(self, values: list[Any], share: Callable[[Any], Any]) -> list[Any]:
        known = self._by_identity
        for value in values:
            if id(value) not in known:
                known[id(value)] = share(value)
                self._held.append(value)
        return [known[id(value)] for value in values]

    def _message(self, message: Json) -> Any:
        shared = self._equal(Message, finished(message))
        if lacks_call_id(shared.json):
            self._without_call_id.add(id(shared))
        return shared

    def _tool_list(self, tools: list[Json]) -> list[Tool]:
        shared = self._shared(tools, partial(self._equal, Tool))
        return self._tool_lists.setdefault(tuple(map(id, shared)), shared)

    def _equal(self, kind: type[Message] | type[Tool], value: Json) -> Any:
        key = kind, to_json(value)
        return self._by_content.get(key) or self._by_content.setdefault(key, kind.from_json(value))
