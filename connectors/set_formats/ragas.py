"""Ragas's multi-turn samples: a conversation, and the calls that the whole of it should make."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import Json, as_dict, as_text, to_json
from flywheel.core.messages import Call, Message, calls_of, with_calls
from flywheel.core.section import validated
from flywheel.core.yaml_records import records
from flywheel.regression.cases import Case

from .exported import PlainCall, answer_in, calls_made, case_in, lost_as_text, lost_of_answer, whole
from .rows import Embedded, GivenTools, Row, Text, has_fields, question_in, without_empty_cells
from .undefined_tools import Draft, expected, with_tools

_TYPES = {"user": "human", "assistant": "ai", "tool": "tool"}


class _Call(Row):
    name: Text
    args: Json


class _Message(Row):
    type: Literal["human", "ai", "tool"]
    content: Any = ""
    calls: list[_Call] | None = Field(None, alias="tool_calls")
    metadata: Json | None = None


class _Sample(Row):
    user_input: Annotated[list[_Message], Embedded]
    reference_tool_calls: Annotated[list[_Call], Embedded]


class Ragas(GivenTools):
    title = "Ragas samples with reference_tool_calls"

    def recognises(self, path: Path, first: Any) -> bool:
        return has_fields(first, "user_input") and "expected" not in first

    def read(self, path: Path) -> Iterator[tuple[str, Case | str]]:
        drafts: list[Draft] = []
        for number, (place, record) in enumerate(records(path), start=1):
            fields = without_empty_cells(record)
            if has_fields(fields, "user_input") and "reference_tool_calls" not in fields:
                yield place, "a sample with no reference_tool_calls is left out. Write [] where no call is due"
                continue
            sample = validated(_Sample, fields, place)
            messages, due = _messages(sample, place), [(call.name, call.args) for call in sample.reference_tool_calls]
            original = case_in(sample.user_input[0].metadata, place)
            if original and _is_unchanged(sample, original):
                yield place, original
                continue
            decisions, left = _decisions(messages, due)
            if left:
                yield place, "its conversation strays from the reference, so the later calls make no case"
            for turn, (asked, calls) in enumerate(decisions, start=1):
                draft = Draft(
                    place, f"{number}.{turn}" if turn > 1 else str(number), str(number), asked, expected(calls)
                )
                if original:
                    asked = [message for message in original.messages if message.is_instruction] + asked
                    draft = replace(
                        draft, conversation_id=original.conversation_id, messages=asked, tools=original.tools
                    )
                drafts.append(draft)
        yield from with_tools(path, self.given_tools, drafts, "Ragas")


def _is_unchanged(sample: _Sample, original: Case) -> bool:
    exported, metadata = _Sample.model_validate(WRITER.row(original)[0]), {"user_input": {0: {"metadata"}}}
    return sample.model_dump(exclude=metadata) == exported.model_dump(exclude=metadata)


def _messages(sample: _Sample, place: str) -> list[Message]:
    """Ragas has no call ids: results come in the order of the calls."""
    messages: list[Message] = []
    waiting: deque[str] = deque()
    for number, item in enumerate(sample.user_input):
        text = "" if item.content is None else as_text(item.content)
        if item.type == "tool":
            if not waiting:
                raise FlywheelError(f"{place}: user_input.{number}: a tool's message answers no call. Add the call.")
            messages.append(Message.of_result(waiting.popleft(), text))
            continue
        messages += [Message.of_result(call_id, "") for call_id in waiting]
        calls = [Call(call.name, to_json(call.args), f"call_{number}_{n}") for n, call in enumerate(item.calls or ())]
        waiting = deque(call.id for call in calls)
        messages.append(Message.of("user" if item.type == "human" else "assistant", text, calls))
    if not any(message.role == "user" for message in messages):
        raise FlywheelError(f"{place}: user_input: no message is the user's. Add the question.")
    return messages


def _decisions(
    messages: list[Message], due: list[PlainCall]
) -> tuple[list[tuple[list[Message], list[PlainCall]]], list[PlainCall]]:
    """Each question with its calls, for as long as the conversation follows the reference, and the calls left over."""
    if not due:
        first_call = next((n for n, message in enumerate(messages) if message.calls), len(messages))
        return [(question_in(messages[:first_call]), [])], []
    decisions: list[tuple[list[Message], list[PlainCall]]] = []
    for position, message in enumerate(messages):
        if not (made := calls_made(message)) or not due:
            continue
        now, asked = due[: len(made)], question_in(messages[:position])
        if sorted(name for name, _ in made) != sorted(name for name, _ in now):
            # With one call in all, and one due, the other was made in its place.
            is_swap = len(due) == 1 and sum(len(each.calls) for each in messages[position:]) == 1
            return ([*decisions, (asked, due)], []) if is_swap else (decisions, due)
        decisions.append((asked, now))
        due = due[len(made) :]
        if any(call not in now for call in made):
            return decisions, due
    return [*decisions, *([(question_in(messages), due)] if due else [])], []


def _calls(calls: list[PlainCall]) -> list[Json]:
    return [{"name": name, "args": arguments} for name, arguments in calls]


def _conversation(case: Case) -> list[Json]:
    items: list[Json] = []
    for message in (message for message in case.messages if message.role in _TYPES):
        item = {"type": _TYPES[message.role], "content": message.shown_text}
        before = as_dict(items[-1] if items else None)
        if message.role == "tool" and before.get("type") != "tool" and not calls_of(before):
            item["type"] = "human"  # Ragas refuses a result that does not follow its call
        items.append(with_calls(item, _calls(calls_made(message))))
    return items or [{"type": "human", "content": ""}]


class _Samples:
    suffix = ".jsonl"

    def row(self, case: Case) -> tuple[Json, Iterable[str]]:
        first, *rest = _conversation(case)
        # Its metrics compare all of a conversation's calls with the reference.
        calls = [call for message in case.messages for call in calls_made(message)] + answer_in(case)
        row = {"user_input": [first | {"metadata": whole(case)}, *rest], "reference_tool_calls": _calls(calls)}
        losses = ["tools on offer: they are in the first message's metadata.flywheel.tools"]
        if any(message.is_instruction for message in case.messages):
            losses.append("the system prompt: it is in the first message's metadata.flywheel.messages")
        if any(message.calls for message in case.messages):
            losses.append("which calls are judged: the reference begins with the history's, right or wrong")
        return row, [*losses, *lost_as_text(case), *lost_of_answer(case)]


WRITER = _Samples()
