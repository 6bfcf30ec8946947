"""DeepEval's goldens: an input, and the tools that it is expected to call."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, Field

from flywheel.core.json_values import Json
from flywheel.core.messages import Message
from flywheel.core.section import validated
from flywheel.core.yaml_records import records
from flywheel.regression.cases import Case
from flywheel.scoring.expectation import ExpectedCall

from .exported import answer_in, case_in, lost_as_text, lost_of_answer, whole
from .rows import Embedded, GivenTools, Row, Text, has_fields, without_empty_cells
from .undefined_tools import Draft, expected, with_tools


class _Call(Row):
    name: Text
    arguments: Json | None = Field(None, validation_alias=AliasChoices("inputParameters", "input_parameters"))


class _Golden(Row):
    input: Text
    name: Text | None = None
    calls: Annotated[list[_Call] | None, Embedded] = Field(
        None, validation_alias=AliasChoices("expected_tools", "expectedTools")
    )
    metadata: Any = Field(None, validation_alias=AliasChoices("additional_metadata", "additionalMetadata"))


class DeepEval(GivenTools):
    title = "DeepEval goldens with expected_tools"

    def recognises(self, path: Path, first: Any) -> bool:
        shapes = ("input expected_tools", "input expectedTools", "scenario turns", "input actual_output")
        return any(has_fields(first, *names.split()) for names in shapes) and "expected" not in first

    def read(self, path: Path) -> Iterator[tuple[str, Case | str]]:
        goldens = []
        for place, record in records(path):
            if has_fields(record, "scenario"):
                yield place, "a conversational golden is a scenario for a simulated user, and expects no calls"
            else:
                goldens.append((place, validated(_Golden, without_empty_cells(record), place)))
        names, drafts = Counter(golden.name for _, golden in goldens), []
        for number, (place, golden) in enumerate(goldens, start=1):
            calls = [(call.name, call.arguments or {}) for call in golden.calls or ()]
            original = case_in(golden.metadata, place)
            is_same_question = original is not None and golden.input == _input(original)
            if original and is_same_question and calls == answer_in(original):
                yield place, original
                continue
            if golden.calls is None:  # DeepEval also saves an empty list so
                yield place, "a golden with no expected_tools is left out. Write [] where no call is due"
                continue
            id = golden.name if golden.name and names[golden.name] == 1 else str(number)
            answer = [
                ExpectedCall(call.name) if call.arguments is None else exact
                for call, exact in zip(golden.calls, expected(calls), strict=True)
            ]
            draft = Draft(place, id, id, [Message.of("user", golden.input)], answer)
            if original:
                messages = original.messages if is_same_question else draft.messages
                draft = replace(
                    draft, conversation_id=original.conversation_id, messages=messages, tools=original.tools
                )
            drafts.append(draft)
        yield from with_tools(path, self.given_tools, drafts, "DeepEval")


def _input(case: Case) -> str:
    """What the user last said."""
    said = (message.shown_text for message in reversed(case.messages) if message.role == "user")
    return next(filter(str.strip, said), "(no message)")


class _Goldens:
    suffix = ".json"  # its reader of JSON lines cannot tell "no call" from "nothing expected"

    def row(self, case: Case) -> tuple[Json, Iterable[str]]:
        row = {
            "name": case.id,
            "input": _input(case),
            "expected_output": next(iter(case.expect.said), None),
            "expected_tools": [{"name": name, "input_parameters": arguments} for name, arguments in answer_in(case)],
            "additional_metadata": whole(case),
        }
        losses = ["tools on offer: they are in additional_metadata.flywheel.tools"]
        if len(case.messages) > 1:
            losses.append("any message but the user's last: all are in additional_metadata.flywheel.messages")
        return row, [*losses, *lost_as_text(case), *lost_of_answer(case)]


WRITER = _Goldens()
