"""Rows of `{query, answers, tools}`: APIGen's, with JSON text and Python's types, and the Web3 benchmark's."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from flywheel.core.messages import Message, Tool
from flywheel.core.schemas import violations
from flywheel.core.section import validated
from flywheel.core.yaml_records import records
from flywheel.regression.cases import Case, Provenance
from flywheel.regression.written_tools import tools_in
from flywheel.scoring.expectation import Expectation, ExpectedCall, literal

from .rows import Embedded, Row, Text, has_fields


class _Call(Row):
    name: Text
    arguments: Annotated[dict[str, Any] | None, Embedded]


class _Row(Row):
    id: Text | None = None
    query: Text
    answers: Annotated[list[Annotated[_Call, Embedded]], Embedded]
    tools: Any


class ApiGen:
    title = "APIGen or Web3 rows of {query, answers, tools}"

    def recognises(self, path: Path, first: Any) -> bool:
        return has_fields(first) and len(first.keys() & {"query", "answers", "tools"}) > 1 and "expected" not in first

    def read(self, path: Path) -> Iterator[tuple[str, Case | str]]:
        for number, (place, record) in enumerate(records(path), start=1):
            row = validated(_Row, record, place)
            listed = tools_in(row.tools, f"{place}: tools")
            tools = _one_of_each_name(listed, row.answers)
            if any(tool not in tools for tool in listed):
                yield place, "two tools have one name, so only the one that fits the answer best is offered"
            answer = [
                ExpectedCall(call.name, {name: literal(value) for name, value in (call.arguments or {}).items()})
                for call in row.answers
            ]
            id = row.id or str(number)
            case = Case(
                id=id,
                conversation_id=id,
                provenance=Provenance(origin="apigen", source_id=id),
                expect=Expectation([answer]),
                messages=[Message.of("user", row.query)],
                tools=tools,
            )
            yield place, case


def _one_of_each_name(tools: list[Tool], calls: list[_Call]) -> list[Tool]:
    """APIGen drew its tools from many APIs, whose names clash. A call could not tell them apart."""

    def faults(tool: Tool) -> int:
        return sum(len(violations(tool, call.arguments or {})) for call in calls if call.name == tool.name)

    chosen: dict[str, Tool] = {}
    for tool in tools:
        if tool.name not in chosen or faults(tool) < faults(chosen[tool.name]):
            chosen[tool.name] = tool
    return list(chosen.values())
