"""A conversation as the judge reads it: each message once, in tags that trace text cannot forge."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile

from flywheel.core.messages import Call, Message, Tool
from flywheel.records import Step

_OUR_TAG = re.compile(
    r"<(?=\s{0,9}/?\s{0,9}(?:instructions|tools|clock|user|agent|step|call|result|left_out|example)\b)", re.IGNORECASE
)
_BRIEF_DESCRIPTION = 240
_CLOCK_INTERVAL = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class Entry:
    """A message, the tools, the time, or a step with its calls and results."""

    tag: str
    text: str
    step: Step | None = None
    is_heading: bool = False  # it holds until the next heading with its tag


def tagged(tag: str, text: str, attributes: str = "") -> str:
    return f"<{tag}{attributes}>{_OUR_TAG.sub('‹', text)}</{tag}>"


def entries_of(steps: Sequence[Step]) -> Iterator[Entry]:
    """Instructions and tools appear again wherever they change, as when another agent takes over."""
    called = {call.name for step in steps for call in step.calls}
    previous: Step | None = None
    clock: datetime | None = None
    for step, new in with_new_messages(steps):
        opening = _instructions(step)
        if opening and (previous is None or opening != _instructions(previous)):
            yield Entry("instructions", "\n\n".join(message.shown_text for message in opening), is_heading=True)
        if step.tools is not None and (previous is None or step.tools != previous.tools):
            tools = "\n".join(_tool_text(tool, called) for tool in step.tools)
            yield Entry("tools", tools or "None were offered.", is_heading=True)
        if (time := step.started_at) and (not clock or time - clock > _CLOCK_INTERVAL or time.date() != clock.date()):
            clock = time
            yield Entry(
                "clock",
                f"{time:%A %Y-%m-%d %H:%M} UTC. A date that the instructions give comes first.",
                is_heading=True,
            )
        yield from (_entry(message) for message in new if message not in opening)
        yield Entry("agent", step.text or "", step)
        previous = step


def with_new_messages(steps: Sequence[Step]) -> Iterator[tuple[Step, list[Message]]]:
    """Each step of a conversation, with the messages that no earlier step saw or made."""
    shown: Counter[object] = Counter()
    for previous, step in zip([None, *steps], steps, strict=False):
        yield step, _new_messages(step, previous, shown)
        shown.update(_output_keys(step))


def _instructions(step: Step) -> list[Message]:
    return list(takewhile(lambda message: message.is_instruction, step.messages))


def _new_messages(step: Step, previous: Step | None, shown: Counter[object]) -> list[Message]:
    """Those that no earlier step saw or made. `shown` counts the ones that the transcript has."""
    known = len(previous.messages) if previous else 0
    if previous and step.messages[:known] == previous.messages:
        old, messages, fresh_from = Counter(_output_keys(previous)), step.messages[known:], len(step.messages)
    else:
        # The history was trimmed or rewritten. What the user said last is new, even if it is "yes" once more.
        old, messages = shown.copy(), step.messages
        fresh_from = len(messages) - len(list(takewhile(lambda message: message.role == "user", reversed(messages))))
    new = []
    for position, message in enumerate(messages):
        if position < fresh_from and old[key := _key(message)] > 0:
            old[key] -= 1
        else:
            new.append(message)
    shown.update(map(_key, new))
    return new


def _key(message: Message) -> object:
    return message.role, message.text.strip(), *(call.name for call in message.calls)


def _output_keys(step: Step) -> list[object]:
    results = [("tool", call.result.content.strip()) for call in step.calls if call.result]
    return [("assistant", (step.text or "").strip(), *(call.name for call in step.calls)), *results]


def _entry(message: Message) -> Entry:
    if message.is_instruction:
        return Entry("instructions", message.shown_text)
    tag = {"assistant": "agent", "tool": "result"}.get(message.role, "user")
    return Entry(tag, "\n".join(filter(None, [message.shown_text, *map(call_text, message.calls)])))


def call_text(call: Call) -> str:
    return f"{call.name}({call.arguments})"


def _tool_text(tool: Tool, called: Collection[str]) -> str:
    if tool.name in called:
        schema = json.dumps(tool.parameters, ensure_ascii=False, separators=(",", ":"))
        return f"* {tool.name}: {tool.description}\nParameters: {schema}"
    summary = tool.description.strip().partition("\n\n")[0]
    if len(summary) > _BRIEF_DESCRIPTION:
        summary = f"{summary[:_BRIEF_DESCRIPTION]}…"
    return f"* {tool.name}({', '.join(tool.properties)}): {summary}"


def excerpt(step: Step, limit: int = 1500) -> str:
    """The last thing that the user said, and what the step did, for an example."""
    request = next((message.text for message in reversed(step.messages) if message.role == "user"), "")
    action = "\n".join(filter(None, [step.text, *map(call_text, step.calls)]))
    return f"User: {shortened(request, limit // 2)}\nAgent: {shortened(action, limit // 2)}"


def shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[len(text) - half :]}"
