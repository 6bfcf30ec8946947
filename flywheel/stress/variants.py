"""What the constructions share: reading and rewriting a case's text, and refusing a doubtful variant."""

import re
from collections.abc import Callable, Sequence
from functools import reduce
from random import Random
from typing import Any, TypeVar

from flywheel.core.json_values import leaves
from flywheel.core.messages import INSTRUCTION_ROLES, Message, Tool
from flywheel.core.schemas import child_schema
from flywheel.core.text import name_words
from flywheel.regression.cases import Case
from flywheel.scoring.expectation import ExpectedCall, is_matcher

Item = TypeVar("Item")

SYSTEM, USER, SPOKEN, TALK = INSTRUCTION_ROLES, ("user",), ("user", "assistant"), ("user", "assistant", "tool")
ID_WORDS = ("id", "ids", "number", "no", "code", "ref", "reference")

_IDENTIFIER = re.compile(r"#?(?=[\w.@+-]*\d{3})\w[\w.@+-]*\w|(?=\w*\d)(?=\w*[A-Z])[A-Z\d]{6,}|[\w.+-]+@[\w.-]+\w")
_NOT_IDENTIFIER = re.compile(r"\d{4}-\d\d(-\d\d.*)?|\d{1,4}|\d+\.\d+|(\d\d?[.-]){2}\d{4}|\d{4}-\d{4}|\d+[a-z]{1,3}")


class Unsound(Exception):
    """The right answer would not be known. Its argument is the reason, with no trace text."""


def changed(case: Case, **fields: Any) -> Case:
    """Not `model_copy`, which would keep the digest of the old question."""
    return Case.model_validate({**dict(case), "question": "", **fields})


def first_sound(items: Sequence[Item], rng: Random, make: Callable[[Item], Case], none: str) -> Case:
    refusal = Unsound(none)
    for item in rng.sample(items, len(items)):
        try:
            return make(item)
        except Unsound as error:
            refusal = error
    raise refusal


def only_call(case: Case) -> ExpectedCall:
    if len(case.expect.answers) != 1 or len(case.expect.answers[0]) != 1:
        raise Unsound("the case expects several calls, or has several answers")
    return case.expect.answers[0][0]


def needs_id(tool: Tool) -> bool:
    return any({*ID_WORDS, "email", "phone"}.intersection(name_words(name)) for name in tool.required)


def is_identifier(value: Any) -> bool:
    """An id, a phone number or an email address: a value that is only ever copied."""
    return isinstance(value, str) and bool(_IDENTIFIER.fullmatch(value[:200])) and not _NOT_IDENTIFIER.fullmatch(value)


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def expected_values(case: Case, name: str | None = None) -> list[tuple[Any, dict[str, Any]]]:
    """Each plain value with its schema, of one tool's calls or of all. A matcher counts as one value."""
    tools = case.situation.tools or {}
    calls = [call for answer in case.expect.answers for call in answer if name in (None, call.name)]
    return [
        (value, reduce(child_schema, path, tools[call.name].parameters))
        for call in calls
        for path, value in leaves(call.arguments or {}, lambda _, value: is_matcher(value))
        if value not in ([], {})
    ]


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: mapped(item, change) for key, item in value.items()}
    return [mapped(item, change) for item in value] if isinstance(value, list) else change(value)


def text_in(messages: Sequence[Message], roles: Sequence[str]) -> str:
    """With the arguments of their calls."""
    chosen = (message for message in messages if message.role in roles)
    return "\n".join(text for message in chosen for text in (message.text, *(c.arguments for c in message.calls)))


def has_results(case: Case) -> bool:
    return any(message.role == "tool" for message in case.messages)


def rewritten(messages: Sequence[Message], edit: Callable[[str], str], *, data_too: bool = False) -> list[Message]:
    """What the user and the assistant said is edited. With `data_too`, so are calls and their results."""

    def text(value: Any) -> Any:
        return edit(value) if isinstance(value, str) else value

    edited = []
    for message in messages:
        if message.role in (TALK if data_too else SPOKEN):
            message = message.with_fields(content=mapped(message.content, text))
        edited.append(message.with_arguments(lambda value: mapped(value, text)) if data_too else message)
    return edited


def alone(value: Any) -> str:
    """A pattern for the value where it stands by itself, so that 5 is not found in 15, 5.2, A-5 or 5:30."""
    if not is_number(value):
        return rf"(?<!\w)(?<!\w[-.@]){re.escape(value)}(?![-.@]?\w)"
    written = re.escape(str(value).removesuffix(".0")) + (r"0*" if value % 1 else r"(?:\.0+)?")
    return rf"(?<![\w#/^-])(?<!\d[.,:]){written}(?![.,:]\d|[-/^]?\w)"


def traces_of(value: str, text: str) -> bool:
    """Whether an identifier is still there in another spelling or in part, as in "the card ending in 4242"."""
    bare, squeezed = (re.sub(r"[\W_]", "", item.casefold()) for item in (value, text))
    ending = re.findall(r"\d{3,}", value)[-1:]
    return bare in squeezed or any(re.search(rf"(?<!\d)({run}|{run[-4:]})(?!\d)", text) for run in ending)
