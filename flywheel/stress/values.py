"""Other values: one that the answer copies from the context is replaced in both."""

import re
import string
from collections.abc import Callable
from dataclasses import replace
from random import Random
from typing import Any

from flywheel.core.dates import stated_days
from flywheel.core.text import NUMBER_WORDS, possible_numbers, words, written_numbers
from flywheel.regression.cases import Case
from flywheel.scoring.expectation import Expectation, example_of
from flywheel.stress.catalogue import ToolCatalogue
from flywheel.stress.variants import (
    SYSTEM,
    TALK,
    USER,
    Unsound,
    alone,
    changed,
    expected_values,
    first_sound,
    has_results,
    is_identifier,
    is_number,
    mapped,
    rewritten,
    text_in,
    traces_of,
)

_ELSEWHERE = "the value also occurs where it cannot be replaced"
_UNSTATED = "the value is not written in the conversation"


def other_values(case: Case, name: str, catalogue: ToolCatalogue, rng: Random) -> Case:
    values = [value for value, schema in expected_values(case, name) if not schema.keys() & {"enum", "const"}]
    return first_sound(
        [value for value in values if is_identifier(value) or is_number(value)],
        rng,
        lambda old: _other_number(case, old, rng) if is_number(old) else _other_identifier(case, old, rng),
        "the answer holds no id or number",
    )


def of_same_shape(old: str, rng: Random) -> str:
    """Only digits change, since letters may carry meaning, as in gift_card_7. An address keeps its domain."""
    local, at, domain = old.partition("@")
    new = re.sub(r"(?<=\d)\d|(?<!\d)[1-9](?!\d)", lambda _: rng.choice(string.digits[1:]), local)
    return (new if new != local or not at else f"{local}{rng.randint(10, 99)}") + at + domain


def _other_identifier(case: Case, old: str, rng: Random) -> Case:
    everything = text_in(case.messages, (*SYSTEM, *TALK))
    # People leave out the # of an order's number.
    pattern = re.compile(alone(old.removeprefix("#")))
    if not pattern.search(text_in(case.messages, TALK)):
        raise Unsound(_UNSTATED)
    news = (of_same_shape(old.removeprefix("#"), rng) for _ in range(20))
    if not (new := next((new for new in news if not traces_of(new, everything)), None)):
        raise Unsound("no other value of its shape is free")

    def edit(value: Any) -> Any:
        return pattern.sub(lambda _: new, value) if isinstance(value, str) else value

    variant = changed(case, messages=rewritten(case.messages, edit, data_too=True), expect=_expecting(case, edit))
    if traces_of(old, text_in(variant.messages, (*SYSTEM, *TALK)) + repr(variant.expect.answers)):
        raise Unsound(_ELSEWHERE)
    return variant


def _other_number(case: Case, old: float, rng: Random) -> Case:
    said = text_in(case.messages, USER)
    check_stands_alone(case, old)
    values = [example_of(value) for value, _ in expected_values(case)]
    if any(is_number(value) and abs(value) not in possible_numbers(said) for value in values):
        raise Unsound("another argument may be computed from the number")
    # Tool results and rules hold balances and limits, past which the right answer would be another.
    if has_results(case) or _has_rules_with_numbers(case):
        raise Unsound("a tool result or a rule may limit the number")
    # It stays between its neighbours, so that a start stays before its end, and it never grows past a limit.
    floor = max([old * 0.6, 1 if old > 1 else 0, *(n for n in written_numbers(said) if n < old)])
    floor = max(floor, old - 4) if 1900 <= old <= 2100 else floor
    places = len(str(old).removesuffix(".0").partition(".")[2])
    news = sorted({round(rng.uniform(floor, old), places) for _ in range(20)} - written_numbers(said))
    if not (news := [new for new in news if floor < new < old]):
        raise Unsound("no other value of its shape is free")
    new = type(old)(rng.choice(news))
    messages = rewritten(case.messages, lambda text: re.sub(alone(old), str(new).removesuffix(".0"), text))
    if old in possible_numbers(text_in(messages, TALK)):
        raise Unsound(_ELSEWHERE)
    expect = _expecting(case, lambda value: new if is_number(value) and value == old else value)
    return changed(case, messages=messages, expect=expect)


def check_stands_alone(case: Case, number: float) -> None:
    """That the one place where the user writes this number is where the answer has it from."""
    said = text_in(case.messages, USER)
    mentions = len(re.findall(alone(number), said)) if 0 < number < 1e15 else 0
    if not mentions:
        raise Unsound(_UNSTATED)
    uses = [value for value, _ in expected_values(case) if number in written_numbers(str(value))]
    in_words = any(NUMBER_WORDS.get(word) == number for word in words(said))
    in_date = any(number in day for day in stated_days(said))
    counts = {len(answer) for answer in case.expect.answers} | {
        len(value)
        for answer in case.expect.answers
        for call in answer
        for value in example_of(call.arguments or {}).values()
        if isinstance(value, list)
    }
    if mentions > 1 or len(uses) > 1 or in_words or in_date or number in counts:
        raise Unsound("the number has more than one use")


def _has_rules_with_numbers(case: Case) -> bool:
    rules = re.sub(r"\d{4}-\d\d-\d\d\S*|\d\d?:\d\d\S*|^\s*\d+\.", "", text_in(case.messages, SYSTEM), flags=re.M)
    return bool(written_numbers(rules))


def _expecting(case: Case, change: Callable[[Any], Any]) -> Expectation:
    answers = [[replace(c, arguments=mapped(c.arguments, change)) for c in answer] for answer in case.expect.answers]
    return replace(case.expect, answers=answers)
