"""The Berkeley Function Calling Leaderboard's single-turn files, with the possible answers that lie beside them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator

from flywheel.core.errors import FlywheelError
from flywheel.core.files import json_records
from flywheel.core.messages import Message
from flywheel.core.section import validated
from flywheel.regression.cases import Case, Provenance
from flywheel.regression.importing import NoCasesError
from flywheel.regression.written_tools import tools_in
from flywheel.scoring.bfcl import expectation_of
from flywheel.scoring.expectation import ONE_OF, Expectation

from .rows import Row, has_fields

_UNSUPPORTED = {
    "multi_turn|memory|web_search": "needs BFCL's own simulated services",
    "chatable": "is judged on prose, with no tools",
    "exec|executable|rest": "is judged by running real functions",
    "(simple_)?(java|javascript)|sql": "has arguments that are source code, not JSON",
}


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str


class _Question(Row):
    id: str
    question: list[list[_Message]] = Field(min_length=1, max_length=1)
    function: Any

    @field_validator("question", mode="before")
    @classmethod
    def _as_turns(cls, question: Any) -> Any:
        """Earlier releases have the text alone, or the messages of the one turn."""
        if isinstance(question, str):
            return [[{"role": "user", "content": question}]]
        return [question] if isinstance(question, list) and question and isinstance(question[0], dict) else question


class _Answer(Row):
    id: str
    ground_truth: Any


class Bfcl:
    title = "BFCL questions, with their possible_answer folder beside them"

    def recognises(self, path: Path, first: Any) -> bool:
        return has_fields(first, "id", "question") and (isinstance(first["question"], list) or "function" in first)

    def read(self, path: Path) -> Iterator[tuple[str, Case | str]]:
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
            if any({ONE_OF: []} in (call.arguments or {}).values() for answer in expect.answers for call in answer):
                yield place, "its possible answer accepts no value for an argument, so no reply can pass"
            case = Case(
                id=row.id,
                conversation_id=row.id,
                provenance=Provenance(origin="bfcl", source_id=row.id),
                expect=expect,
                messages=[Message.of(message.role, message.content) for message in row.question[0]],
                tools=tools_in(row.function, f"{place}: function"),
            )
            yield place, case


def _refuse_unsupported(record: Any, place: str) -> None:
    for pattern, reason in _UNSUPPORTED.items():
        if isinstance(record, dict) and (found := re.match(f"({pattern})_", str(record.get("id")))):
            raise NoCasesError(
                f"{place}: BFCL's category {found[1]} {reason}, and is not supported. Use a single-turn Python file."
            )
