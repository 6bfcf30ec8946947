"""What a case expects. An argument's expected value is plain JSON, in which an object with a `$` word is a matcher."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, with_config

from flywheel.core.messages import Call

ONE_OF = "$one_of"
NEAR = "$near"
WITHIN = "$within"
MEANS = "$means"
ANY = "$any"
LITERAL = "$literal"
OPTIONAL = "$optional"
_WORDS = frozenset({ONE_OF, NEAR, WITHIN, MEANS, ANY, LITERAL, OPTIONAL})


def is_matcher(value: Any) -> bool:
    return type(value) is dict and not _WORDS.isdisjoint(value)


def is_optional(value: Any) -> bool:
    return type(value) is dict and value.get(OPTIONAL) is True


def literal(value: Any) -> Any:
    """An expected value that matches just this one, even if it looks like a matcher."""
    if is_matcher(value):
        return {LITERAL: value}
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    return [literal(item) for item in value] if isinstance(value, list) else value


def example_of(value: Any) -> Any:
    """A value that an expected value accepts. Parts that have no one example are left out."""
    if is_matcher(value):
        if value.get(ONE_OF):
            return example_of(value[ONE_OF][0])
        return next((value[word] for word in (NEAR, MEANS, LITERAL) if word in value), None)
    if isinstance(value, dict):
        examples = {key: example_of(item) for key, item in value.items()}
        return {key: item for key, item in examples.items() if item is not None or not is_matcher(value[key])}
    return [example_of(item) for item in value] if isinstance(value, list) else value


def _well_formed(value: Any) -> Any:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    if is_matcher(value):
        types = {word: type(item) for word, item in value.items() if word != OPTIONAL}
        is_near = types.keys() == {NEAR, WITHIN} and set(types.values()) <= {int, float}
        if not (is_near or types in ({ONE_OF: list}, {MEANS: str}, {ANY: bool}) or types.keys() == {LITERAL}):
            raise ValueError(
                "a matcher holds one of $one_of (a list), $near with $within (numbers), $means (text), $any (true) "
                "or $literal, and perhaps $optional"
            )
        children = value.get(ONE_OF, [])
    for child in children:
        _well_formed(child)
    return value


Arguments = dict[str, Annotated[Any, AfterValidator(_well_formed)]]


@with_config(ConfigDict(extra="forbid"))
@dataclass(slots=True)
class ExpectedCall:
    name: str
    # None: any arguments will do.
    arguments: Arguments | None = None
    # Calls of a lower step must come first. Calls of the same step may come in any order.
    step: int = 0


Answer = list[ExpectedCall]  # empty: no call is due


@with_config(ConfigDict(extra="forbid"))
@dataclass(slots=True)
class Expectation:
    # Any one of them passes. With none, any valid reply passes unless it is forbidden.
    answers: list[Answer] = field(default_factory=list)
    forbidden: list[Answer] = field(default_factory=list)
    # The error class of giving a forbidden answer again.
    forbidden_class: str | None = None
    allow_extra_calls: bool = False
    # The texts of replies with no call that are known to be right, and texts known to be wrong. Only runs read them.
    said: list[str] = field(default_factory=list)
    not_said: list[str] = field(default_factory=list)


def answer_of(calls: Iterable[Call]) -> Answer | None:
    """The answer that expects just these calls, or None if one is malformed."""
    answer = []
    for call in calls:
        arguments = call.parsed_arguments()
        if arguments is None:
            return None
        answer.append(ExpectedCall(call.name, {name: literal(value) for name, value in arguments.items()}))
    return answer
