"""API-Bank's dialogues, one to a file, and its level 3 tasks. Each API call is a case."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from flywheel.core.json_values import to_json
from flywheel.core.messages import Call, Message, Tool
from flywheel.core.section import validated
from flywheel.core.yaml_records import records
from flywheel.regression.cases import Case, Provenance
from flywheel.scoring.expectation import Expectation, ExpectedCall, literal

from .api_bank_tools import SEARCHER, ApiCall, Outcome, defined_near, found_by, inferred, typed_arguments
from .rows import GivenTools, Row, Text, has_fields, question_in, stem

# The benchmark tells its models so, and its dialogues name days without a year.
_SYSTEM = "The year is 2023. Help the user by calling the tools."
_SEARCH_FIRST = f" If no tool that you have does the job, look for one with {SEARCHER}."


class _Speech(Row):
    role: Literal["User", "AI"]
    text: str


class _TaskCall(Row):
    api_name: Text
    input: dict[str, Any]
    output: Outcome


class _Task(Row):
    requirement: Text
    apis: list[_TaskCall] = Field(min_length=1)


Turns = list[tuple[str, _Speech | ApiCall]]  # each with its place


class ApiBank(GivenTools):
    title = "API-Bank dialogues"

    def recognises(self, path: Path, first: Any) -> bool:
        is_turn = has_fields(first, "role") and first["role"] in ("User", "AI", "API")
        return is_turn or has_fields(first, "requirement", "apis")

    def read(self, path: Path) -> Iterator[tuple[str, Case | str]]:
        known = defined_near(path) | {tool.name: tool for tool in self.given_tools}
        turns: Turns = []
        for number, (place, record) in enumerate(records(path), start=1):
            if has_fields(record, "requirement"):
                yield from _cases(_turns_of(validated(_Task, record, place), place), f"{stem(path)}-{number}", known)
            elif has_fields(record, "role") and record["role"] == "API":
                turns.append((place, validated(ApiCall, record, place)))
            else:
                turns.append((place, validated(_Speech, record, place)))
        if turns and all(isinstance(turn, _Speech) for _, turn in turns):
            yield str(path), "the dialogue makes no API call, and names no tool to offer"
        yield from _cases(turns, stem(path), known)


def _turns_of(task: _Task, place: str) -> Turns:
    calls = [ApiCall(api_name=api.api_name, param_dict=api.input, result=api.output) for api in task.apis]
    request = _Speech(role="User", text=task.requirement.strip())
    return [(place, request), *((f"{place}, call {number}", call) for number, call in enumerate(calls, start=1))]


def _cases(turns: Turns, name: str, known: dict[str, Tool]) -> Iterator[tuple[str, Case | str]]:
    calls = [(place, turn) for place, turn in turns if isinstance(turn, ApiCall)]
    tools = {tool.name: tool for place, call in calls for tool in found_by(call, place)} | known
    # As in the benchmark, the dialogue's tools are offered, but those that a search finds only from then on.
    offered: dict[str, None] = {}
    hidden: set[str] = set()
    for place, call in calls:
        if call.api_name not in tools:
            tools[call.api_name] = inferred([other for _, other in calls if other.api_name == call.api_name])
            yield place, "no definition of its API was found, so one was inferred from the calls. Give --tools"
        if call.api_name not in hidden:
            offered[call.api_name] = None
        hidden.update(tool.name for tool in found_by(call, place))
    messages = [Message.of("system", _SYSTEM + _SEARCH_FIRST * (SEARCHER in offered))]
    number = 0
    for place, turn in turns:
        if isinstance(turn, _Speech):
            messages.append(Message.of("user" if turn.role == "User" else "assistant", turn.text))
            continue
        number += 1
        question, arguments = question_in(messages), typed_arguments(turn, tools[turn.api_name])
        case = Case(
            id=f"{name}#{number}",
            conversation_id=name,
            provenance=Provenance(origin="api-bank", source_id=name),
            expect=Expectation([[ExpectedCall(turn.api_name, {key: literal(v) for key, v in arguments.items()})]]),
            messages=question,
            tools=[tools[name] for name in sorted(offered)],  # the order of the calls would give the answer away
        )
        yield place, case if len(question) > 1 else "left out, since the call comes before the user has spoken"
        said = "\n".join(message.text for message in messages[len(question) :]) or None
        result = {"error": turn.result.exception} if turn.result.exception else turn.result.output
        messages = [
            *question,
            Message.of("assistant", said, [Call.of(turn.api_name, arguments, f"call_{number}")]),
            Message.of_result(f"call_{number}", to_json(result)),
        ]
        offered |= dict.fromkeys(tool.name for tool in found_by(turn, place))
