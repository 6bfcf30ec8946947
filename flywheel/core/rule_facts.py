"""What a business rule may read of a conversation: the earlier calls with their results, and the clock."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from functools import lru_cache
from itertools import chain
from typing import Any

from flywheel.core.dates import stated_today
from flywheel.core.expressions import CannotEvaluate
from flywheel.core.json_text import parse_loosely
from flywheel.core.messages import Call, Message, ToolResult
from flywheel.core.outcomes import has_failed
from flywheel.core.text import words

MAX_VALUE_CHARACTERS = 256 * 2**10

_EXACT_IN_A_DOUBLE = 2**53
_TIME_OF_DAY = re.compile(
    r"(?:\d{4}-\d\d-\d\d|\d{4})(?:T|,? |,? at )([01]?\d|2[0-3]):([0-5]\d)(?::[0-5]\d)?(?: ?([ap])\.?m\b)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Facts:
    messages: Sequence[Message]
    recorded_at: datetime | None = None
    is_whole: bool = True
    failed_results: Collection[str] = ()  # messages do not say which results were errors, but steps do
    same_reply: tuple[Call, ...] = ()

    def after(self, call: Call) -> "Facts":
        return replace(self, same_reply=(*self.same_reply, call))

    @property
    def clock(self) -> tuple[datetime | None, datetime | None]:
        """The moment and the start of its day: as the system prompt states them, or else as they were recorded."""
        now = self.recorded_at
        for message in reversed(self.messages):
            if message.is_instruction and (stated := _stated_clock(message.text)):
                day, hour = stated
                now = datetime.combine(day, hour, UTC) if hour else now
                return now if now and now.date() == day else None, datetime.combine(day, time(), UTC)
        return now, now and datetime.combine(now.date(), time(), UTC)

    def states(self, sentence: str) -> bool:
        """Whether the system prompt has these words in this order, whatever their case, punctuation and markup."""
        cited = _spaced_words(sentence)
        return any(message.is_instruction and cited in _spaced_words(message.text) for message in self.messages)

    def last(self, tools: Collection[str], match: dict[str, Any]) -> Any:
        call = next(self._matching(tools, match), None)
        if call is None:
            raise CannotEvaluate("no earlier result matches")
        if call.result is None or len(call.result.content) > MAX_VALUE_CHARACTERS:
            raise CannotEvaluate("the earlier result is missing or too large")
        return cel_json(call.result.content)

    def earlier(self, tools: Collection[str], match: dict[str, Any]) -> list[dict[str, Any]]:
        found, size = [], 0
        for call in self._matching(tools, match):
            if call.result is None and call not in self.same_reply:
                raise CannotEvaluate("an earlier call has no result, and may have failed")
            size += len(call.arguments) + len(call.result.content if call.result else "")
            if size > MAX_VALUE_CHARACTERS:
                raise CannotEvaluate("the earlier results are too large")
            result = {"result": cel_json(call.result.content)} if call.result else {}
            found.append({"tool": call.name, "args": cel_json(call.arguments.strip() or "{}")} | result)
        return found[::-1]

    def _matching(self, tools: Collection[str], match: dict[str, Any]) -> Iterator[Call]:
        """Those that did not fail, the newest first."""
        if not self.is_whole:
            raise CannotEvaluate("the history is incomplete")
        for call in chain(reversed(self.same_reply), self._answered_calls(tools)):
            if call.name in tools and not has_failed(call.result):
                arguments = call.parsed_arguments() or {}
                if all(name in arguments and arguments[name] == value for name, value in match.items()):
                    yield call

    def _answered_calls(self, tools: Collection[str]) -> Iterator[Call]:
        """The newest first. Some producers reuse ids or give none, so calls that share one take results in order."""
        results: dict[str, list[str]] = defaultdict(list)  # by call id, the oldest last
        replies: list[Message] = []  # a reply may be recorded as a message for each call
        for message in reversed(self.messages):
            if message.calls:
                replies.append(message)
                continue
            if replies:
                yield from self._paired(replies, results, tools)
                replies = []
            if message.role in ("tool", "function"):
                results[message.call_id].append(message.text)
        yield from self._paired(replies, results, tools)

    def _paired(self, replies: list[Message], results: dict[str, list[str]], tools: Collection[str]) -> list[Call]:
        paired = []
        for call in (call for reply in reversed(replies) for call in reply.calls):
            texts = results[call.id] or results[""]
            text = texts.pop() if texts else None
            if call.name in tools:
                result = None if text is None else ToolResult(text, text in self.failed_results)
                paired.append(replace(call, result=result))
        return paired[::-1]


@lru_cache(maxsize=512)
def _spaced_words(text: str) -> str:
    return f" {' '.join(words(text))} "


@lru_cache(maxsize=64)
def _stated_clock(prompt: str) -> tuple[date, time | None] | None:
    for sentence in re.split(r"\n|\. +(?=[A-Z])", prompt):
        if day := stated_today(sentence):
            if not (found := _TIME_OF_DAY.search(sentence)):
                return day, None
            hour = int(found[1]) % 12 + 12 * (found[3].lower() == "p") if found[3] else int(found[1])
            return day, time(hour, int(found[2]))
    return None


@lru_cache(maxsize=32)  # each rule on a call reads the same few results
def cel_json(text: str) -> Any:
    """The value behind JSON, or else the text. Numbers are doubles, as CEL has them, so that 2 and 2.5 can be added."""
    value = parse_loosely(text) if len(text) <= MAX_VALUE_CHARACTERS else None
    return text if value is None else _with_doubles(value)


def _with_doubles(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_doubles(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_doubles(item) for item in value]
    if type(value) is not int:
        return value
    # A longer number is an id, whose digits must all count. Past 64 bits only text can hold them.
    return float(value) if abs(value) <= _EXACT_IN_A_DOUBLE else value if abs(value) < 2**63 else str(value)


def as_time(value: Any) -> datetime:
    """From an ISO date or time, in UTC unless it says otherwise, or from seconds since 1970."""
    try:
        moment = datetime.fromisoformat(value) if isinstance(value, str) else datetime.fromtimestamp(value, UTC)
    except (ValueError, TypeError, OverflowError, OSError):
        raise CannotEvaluate("a value is not a date or time") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
