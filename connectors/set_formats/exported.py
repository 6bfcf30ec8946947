"""What other tools' formats share: one plain answer, and the whole case beside it for the way back."""

from collections.abc import Iterator
from typing import Any

from flywheel.core.json_text import parse_loosely
from flywheel.core.json_values import Json, as_dict, leaves
from flywheel.core.messages import Message
from flywheel.core.section import validated
from flywheel.regression.cases import Case
from flywheel.scoring.expectation import LITERAL, example_of, is_matcher

PlainCall = tuple[str, Json]


def answer_in(case: Case) -> list[PlainCall]:
    calls = sorted(case.expect.answers[0], key=lambda call: call.step)
    return [(call.name, _example(call.arguments or {})) for call in calls]


def _example(arguments: Json) -> Json:
    examples = {name: example_of(value) for name, value in arguments.items()}
    return {name: value for name, value in examples.items() if value is not None or not is_matcher(arguments[name])}


def calls_made(message: Message) -> list[PlainCall]:
    return [(call.name, call.parsed_arguments() or {}) for call in message.calls]


def whole(case: Case) -> Json:
    return {"flywheel": case.model_dump(exclude={"question"}) | {"clock": case.clock and case.clock.isoformat()}}


def case_in(metadata: Any, place: str) -> Case | None:
    record = as_dict(parse_loosely(metadata)).get("flywheel")
    return None if record is None else validated(Case, record, f"{place}: flywheel")


def lost_of_answer(case: Case) -> Iterator[str]:
    expect = case.expect
    answer = expect.answers[0]
    values = (value for call in answer for _, value in leaves(call.arguments, lambda _, item: is_matcher(item)))
    if len(expect.answers) > 1 or expect.allow_extra_calls:
        yield "other right answers than the first"
    if any(call.arguments is None for call in answer) or any(is_matcher(v) and LITERAL not in v for v in values):
        yield "arguments that may have several values: each has one example, or is left out"
    if expect.forbidden or expect.not_said:
        yield "answers that are known to be wrong"
    if len({call.step for call in answer}) > 1:
        yield "which calls must come before others"
    if case.critical or case.clock:
        yield "whether a case is critical, and its clock"


def lost_as_text(case: Case) -> Iterator[str]:
    """Where messages are text, and calls have parsed arguments."""
    if any(message.media for message in case.messages):
        yield "pictures, sound and files"
    if any(call.parsed_arguments() is None for message in case.messages for call in message.calls):
        yield "earlier calls' arguments that are not JSON"
