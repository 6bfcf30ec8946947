"""Reading saved predictions, with what was expected of them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from flywheel.core.errors import FlywheelError
from flywheel.core.files import json_records
from flywheel.core.json_values import as_list
from flywheel.core.messages import Call, Message, Tool, function_of
from flywheel.core.section import validated
from flywheel.records import Step
from flywheel.scoring.bfcl import expectation_of
from flywheel.scoring.expectation import Expectation, answer_of


@dataclass(frozen=True, slots=True)
class Prediction:
    id: Any  # the row's own, or else its number
    expect: Expectation
    calls: tuple[Call, ...]
    text: str | None = None
    tools: list[Tool] | None = None
    messages: list[Message] | None = None


class _Expecting(BaseModel):
    expect: Expectation


def read_predictions(path: Path) -> Iterator[Prediction]:
    for number, (place, row) in enumerate(json_records(path), start=1):
        if isinstance(row, dict) and "gold_tools" in row and "predict_tools" in row:
            answer = answer_of(_calls(row, "gold_tools", place))
            if answer is None:
                raise FlywheelError(f"{place}: the arguments in gold_tools are not a JSON object. Mend them.")
            yield Prediction(row.get("id", number), Expectation([answer]), _calls(row, "predict_tools", place))
        elif is_graded_chat_row(row):
            if not ends_with_reply(row):
                raise FlywheelError(f"{place}: messages does not end with the assistant's reply. Add the prediction.")
            step, expect = last_step(row, place), expectation_in(row, place)
            yield Prediction(row.get("id", number), expect, step.calls, step.text, step.tools, step.messages)
        else:
            raise FlywheelError(
                f"{place}: not a prediction. Write {{gold_tools, predict_tools}}, or a chat row with ground_truth."
            )


def is_graded_chat_row(row: Any) -> bool:
    return isinstance(row, dict) and "messages" in row and ("ground_truth" in row or "expect" in row)


def ends_with_reply(row: dict[str, Any]) -> bool:
    roles = [message.get("role") for message in as_list(row["messages"]) if isinstance(message, dict)]
    return [role for role in roles if role != "tool"][-1:] == ["assistant"]


def last_step(row: dict[str, Any], place: str) -> Step:
    from flywheel.spans.chat_rows import steps_of_row

    return steps_of_row({"id": "row", "messages": row["messages"], "tools": row.get("tools")}, place)[-1]


def expectation_in(row: dict[str, Any], place: str) -> Expectation:
    if "expect" in row:
        return validated(_Expecting, row, place).expect
    return expectation_of(row["ground_truth"], place)


def _calls(row: dict[str, Any], field: str, place: str) -> tuple[Call, ...]:
    try:
        items = (json.loads(row[field]) if isinstance(row[field], str) else row[field]) or []
        functions = [function_of(item) for item in ([items] if isinstance(items, dict) else items)]
        return tuple(Call.of(str(f["name"]), f.get("arguments", f.get("parameters"))) for f in functions)
    except (ValueError, RecursionError, AttributeError, KeyError, TypeError):
        raise FlywheelError(f"{place}: {field} is not a list of {{name, arguments}}. Write [] for no call.") from None
