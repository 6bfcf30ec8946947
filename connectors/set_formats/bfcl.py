"""The Berkeley Function Calling Leaderboard's single-turn files, with the possible answers that lie beside them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from flywheel.errors import FlywheelError
from flywheel.files import json_records
from flywheel.regression.cases import Case, Provenance
from flywheel.scoring.bfcl import expectation_of
from flywheel.scoring.expectation import Expectation
from flywheel.section import validated

_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}
_UNSUPPORTED = {
    "multi_turn|memory|web_search": "needs BFCL's own simulated services",
    "exec|rest": "is judged by running real functions",
    "(simple_)?(java|javascript)|sql": "has arguments that are source code, not JSON",
}


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str


class _Function(BaseModel):
    name: str
    description: str | None = None
    parameters: dict[str, Any] = Field(default_factory=dict)


class _Question(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    question: list[list[_Message]] = Field(min_length=1, max_length=1)
    function: list[_Function]


class _Answer(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    ground_truth: Any


class Bfcl:
    title = "BFCL questions, with their possible_answer folder beside them"

    def recognises(self, path: Path, first: Any) -> bool:
        return isinstance(first, dict) and isinstance(first.get("question"), list) and "id" in first

    def read(self, path: Path) -> Iterator[tuple[str, Case]]:
        answers_path = path.parent / "possible_answer" / path.name
        answers = {}
        for place, record in json_records(answers_path) if answers_path.exists() else ():
            answer = validated(_Answer, record, place)
            answers[answer.id] = answer.ground_truth, place
        for place, record in json_records(path):
            _refuse_unsupported(record, place)
            row = validated(_Question, record, place)
            if row.id in answers:
                expect = expectation_of(*answers[row.id])
            elif "relevance" in row.id:
                expect = Expectation([[]]) if "irrelevance" in row.id else Expectation(forbidden=[[]])
            else:
                raise FlywheelError(f"{place}: {answers_path} has no answer with this id. Put BFCL's answers there.")
            functions = [
                f.model_dump(exclude_none=True) | {"parameters": _json_schema(f.parameters)} for f in row.function
            ]
            case = Case(
                id=row.id,
                conversation_id=row.id,
                provenance=Provenance(origin="bfcl", source_id=row.id),
                expect=expect,
                messages=[message.model_dump() for message in row.question[0]],
                tools=[{"type": "function", "function": function} for function in functions],
            )
            yield place, case


def _refuse_unsupported(record: Any, place: str) -> None:
    for pattern, reason in _UNSUPPORTED.items():
        if isinstance(record, dict) and (found := re.match(f"({pattern})_", str(record.get("id")))):
            raise FlywheelError(
                f"{place}: BFCL's category {found[1]} {reason}, and is not supported. Use a single-turn Python file."
            )


def _json_schema(schema: Any) -> Any:
    """BFCL writes Python's names for some types."""
    if not isinstance(schema, dict):
        return schema
    converted = {key: value for key, value in schema.items() if (key, value) != ("type", "any")}
    if isinstance(kind := converted.get("type"), str):
        converted["type"] = _JSON_TYPES.get(kind, kind)
    if isinstance(schema.get("properties"), dict):
        converted["properties"] = {name: _json_schema(part) for name, part in schema["properties"].items()}
    if "items" in schema:
        converted["items"] = _json_schema(schema["items"])
    return converted
