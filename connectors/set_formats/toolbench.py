"""ToolBench's answer files. Each call on the path that reached an answer is a case."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from flywheel.core.json_values import as_text
from flywheel.core.messages import Call, Message
from flywheel.core.section import validated
from flywheel.core.yaml_records import records
from flywheel.regression.cases import Case, Provenance
from flywheel.regression.written_tools import tools_in
from flywheel.scoring.expectation import ANY, Expectation, answer_of

from .rows import Row, has_fields, question_in, stem

_FINISH = "Finish"
_INVENTED = "invalid_hallucination_function_name"


class _Function(Row):
    name: str
    arguments: Any = ""


class _ToolCall(Row):
    function: _Function


class _Message(Row):
    role: Literal["system", "user", "assistant", "function", "tool"]
    content: str | None = None
    function_call: _Function | None = None
    tool_calls: list[_ToolCall] | None = None  # StableToolBench

    @property
    def calls(self) -> list[Call]:
        functions = [self.function_call] if self.function_call else [call.function for call in self.tool_calls or ()]
        return [Call(function.name, as_text(function.arguments)) for function in functions]


class _Generation(Row):
    valid_data: bool
    finish_type: str = "give_answer"
    function: Any
    # For each step, the messages that the model saw, and then its reply.
    train_messages: list[list[_Message]] = Field(default_factory=list)


class _Search(Row):
    answer_generation: _Generation


class ToolBench:
    title = "ToolBench answer files"

    def recognises(self, path: Path, first: Any) -> bool:
        return has_fields(first, "answer_generation")

    def read(self, path: Path) -> Iterator[tuple[str, Case | str]]:
        for number, (place, record) in enumerate(records(path), start=1):
            search = validated(_Search, record, place).answer_generation
            if not search.valid_data or search.finish_type != "give_answer":
                yield place, "ToolBench's search ended without an answer, so none of its calls is known to be right"
            else:
                yield from _cases(search, stem(path) + (f"-{number}" if number > 1 else ""), place)


def _cases(search: _Generation, name: str, place: str) -> Iterator[tuple[str, Case | str]]:
    tools = tools_in(search.function, f"{place}: answer_generation.function")
    for number, step in enumerate(search.train_messages, start=1):
        here = f"{place}, step {number}"
        if len(step) < 2 or not step[-1].calls:
            continue  # a thought, whose call is the next step
        answer = answer_of(step[-1].calls)
        if answer is None or any(call.name == _INVENTED for call in answer):
            yield here, "left out, since its call is not JSON, or ToolBench marks its tool as invented"
            continue
        for call in answer:
            if call.name == _FINISH and call.arguments and "final_answer" in call.arguments:
                call.arguments["final_answer"] = {ANY: True}
        case = Case(
            id=f"{name}#{number}",
            conversation_id=name,
            provenance=Provenance(origin="toolbench", source_id=name),
            expect=Expectation([answer]),
            messages=question_in(_chat(step[:-1])),
            tools=tools,
        )
        yield here, case


def _chat(written: list[_Message]) -> list[Message]:
    messages: list[Message] = []
    waiting: list[str] = []
    for message in written:
        if calls := message.calls:
            waiting = [f"call_{len(messages)}_{number}" for number in range(len(calls))]
            named = [replace(call, id=id) for call, id in zip(calls, waiting, strict=True)]
            messages.append(Message.of("assistant", message.content, named))
        elif message.role in ("function", "tool"):
            id = waiting.pop(0) if waiting else ""
            messages.append(Message.of_result(id, message.content or ""))
        else:
            messages.append(Message.of(message.role, message.content or ""))
    return messages
