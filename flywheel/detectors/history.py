"""What a step could see. It grows a message at a time, so that a long conversation costs no more per step."""

import json
import re
from collections import deque
from dataclasses import dataclass, field, replace
from datetime import date
from functools import lru_cache

from flywheel.core import wording
from flywheel.core.dates import Day, stated_days, stated_today
from flywheel.core.markers import hides_content, is_summary
from flywheel.core.messages import Call, Message, ToolResult
from flywheel.core.outcomes import has_failed
from flywheel.core.text import possible_numbers, squeezed, stems, tokens

MAX_REQUEST_CHARACTERS = 8000
_RECENT_TURNS = 8
_RECENT_CALLS = 50
_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{4}|\\[nrt]")


@dataclass(slots=True)
class Source:
    """All that one party has written."""

    stems: set[str] = field(default_factory=set)
    numbers: set[float] = field(default_factory=set)
    days: set[Day] = field(default_factory=set)
    identifiers: dict[str, str] = field(default_factory=dict)  # squeezed, and as written

    def add(self, text: str) -> None:
        other = _read_once(text) if len(text) < 50_000 else _read(text)
        self.stems |= other.stems
        self.numbers |= other.numbers
        self.days |= other.days
        self.identifiers |= other.identifiers


def _read(text: str) -> Source:
    text = _ESCAPE.sub(lambda escape: json.loads(f'"{escape.group()}"'), text)
    identifiers = {squeezed(token): token for token in dict.fromkeys(tokens(text)) if not token.isalpha()}
    return Source(stems(text), possible_numbers(text), stated_days(text), identifiers)


_read_once = lru_cache(maxsize=512)(_read)


@lru_cache(maxsize=64)
def _demands_confirmation(prompt: str) -> bool:
    return bool(wording.DEMANDS_CONFIRMATION.search(prompt))


class History:
    def __init__(self, failed_results: set[str]) -> None:
        self.messages: list[Message] = []
        self.user, self.system, self.results, self.assistant = Source(), Source(), Source(), Source()
        self.requests: deque[str] = deque(maxlen=_RECENT_TURNS)
        self.replies: deque[str] = deque(maxlen=_RECENT_TURNS)
        self.proposal = ""  # what the assistant said just before the newest request
        self.calls: deque[Call] = deque(maxlen=_RECENT_CALLS)
        self.calls_this_turn = 0
        self.open_requests = 0  # the user's messages since they opened a subject, until a call is made
        self.succeeded: set[str] = set()  # tool names
        self.today: date | None = None
        self.hides_content = False
        self.demands_confirmation = False  # by the system prompt
        self._failed_results = failed_results  # messages do not say which results were errors, but steps do
        self._unanswered: deque[Call] = deque()

    @property
    def request(self) -> str:
        return self.requests[-1] if self.requests else ""

    @property
    def opens_subject(self) -> bool:
        """Whether the newest request answers no question or proposal."""
        said = self.proposal
        is_open = not wording.asks(said) or wording.OFFERS_HELP.search(said[-200:])
        return bool(is_open) and not (wording.PROPOSES.search(said) or wording.LACKS_DETAIL.search(said))

    @property
    def turn(self) -> list[Call]:
        """The answered calls since the user last spoke."""
        return list(self.calls)[-self.calls_this_turn :] if self.calls_this_turn else []

    @property
    def lacks_results(self) -> bool:
        return bool(self._unanswered)

    def advanced_to(self, messages: list[Message]) -> "History":
        """This history brought up to `messages`, or a new one if they do not continue it."""
        history = self if messages[: len(self.messages)] == self.messages else History(self._failed_results)
        for message in messages[len(history.messages) :]:
            history._add(message)
        return history

    def _add(self, message: Message) -> None:
        role, text = message.role, message.text
        if is_summary(message):  # a source of values, and no request
            self.user.add(text)
            self.messages.append(message)
            return
        self.hides_content |= hides_content(message)
        if role == "assistant":
            self.assistant.add(text)
            self.replies.extend([text[:MAX_REQUEST_CHARACTERS]] if text else [])
            self._unanswered.extend(message.calls)
        elif role in ("tool", "function"):
            self.results.add(text)
            self._answer(message.call_id, ToolResult(text, text in self._failed_results))
        else:
            (self.user if role == "user" else self.system).add(text)
            self.today = stated_today(text) or self.today
            self.demands_confirmation |= role != "user" and _demands_confirmation(text)
        if role == "user":
            self._add_request(text)
        self.messages.append(message)

    def _add_request(self, text: str) -> None:
        previous = self.messages[-1] if self.messages else None
        if previous and previous.role == "user" and not is_summary(previous):
            text = f"{self.requests.pop()}\n{text}"
        else:
            self.proposal = previous.text[:MAX_REQUEST_CHARACTERS] if previous and previous.role == "assistant" else ""
        half = MAX_REQUEST_CHARACTERS // 2
        self.requests.append(text if len(text) <= 2 * half else f"{text[:half]}\n{text[-half:]}")
        self.calls_this_turn = 0
        self.open_requests = 1 if self.opens_subject else self.open_requests and self.open_requests + 1

    def _answer(self, call_id: str, result: ToolResult) -> None:
        if not self._unanswered:
            return
        call = next((call for call in self._unanswered if call.id == call_id), self._unanswered[0])
        self._unanswered.remove(call)
        self.calls.append(replace(call, result=result))
        self.calls_this_turn += 1
        self.open_requests = 0
        if not has_failed(result):
            self.succeeded.add(call.name)
