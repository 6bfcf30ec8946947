"""Business rules: what must hold when a tool is called, given the earlier calls and the clock."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StringConstraints, ValidationInfo, field_validator

from flywheel.core.expressions import CannotEvaluate, check_expression, evaluate
from flywheel.core.json_values import as_dict
from flywheel.core.messages import Call
from flywheel.core.rule_facts import Facts, as_time, cel_json
from flywheel.core.section import Section, not_blank
from flywheel.core.text import quote

ERROR_CLASS = "policy_violation"

RuleId = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,79}$")]
Outcome = Literal["kept", "broken", "not_applicable", "unknown"]

_VARIABLES = ("args", "tool", "now", "today")
_HELPERS: dict[str, Callable[..., Any]] = {
    "time": as_time,
    "sum": math.fsum,
    "min": min,
    "max": max,
    "abs": abs,
    "round": lambda number, digits=0: round(float(number), int(digits)),
    "lower": str.lower,
}
_PATH = re.compile(r"""(?<![\w.'"])[A-Za-z]\w*+(?:\.\w++(?!\())*""")
_VALUES_SHOWN = 5
_FUNCTIONS = ("last", "earlier", *_HELPERS)


class BusinessRule(Section):
    tools: tuple[str, ...] = Field(min_length=1)
    sentence: Annotated[str, AfterValidator(not_blank)]
    only_if_stated: bool = False  # it applies only where the system prompt has the sentence
    let: dict[str, str] = Field(default_factory=dict)
    when: str | None = None
    require: str

    @field_validator("tools", mode="before")
    @classmethod
    def _one_or_many(cls, names: object) -> object:
        return [names] if isinstance(names, str) else names

    @field_validator("let")
    @classmethod
    def _defines_names_in_order(cls, definitions: dict[str, str]) -> dict[str, str]:
        known = list(_VARIABLES)
        for name, source in definitions.items():
            if name in known or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
                raise ValueError(f"`{name}` is taken or is no name, so choose another of letters, digits and _")
            try:
                check_expression(source, known, _FUNCTIONS)
            except ValueError as error:
                raise ValueError(f"in `{name}`, {error}") from None
            known.append(name)
        return definitions

    @field_validator("when", "require")
    @classmethod
    def _is_an_expression(cls, source: str | None, info: ValidationInfo) -> str | None:
        if source is not None and "let" in info.data:  # else `let` has been refused, and its names are unknown
            check_expression(source, [*_VARIABLES, *info.data["let"]], _FUNCTIONS)
        return source


@dataclass(frozen=True, slots=True)
class RuleResult:
    rule_id: str
    call_index: int
    outcome: Outcome
    reason: str = ""  # the values that broke it, or why it is unknown


def check_calls(rules: Mapping[str, BusinessRule], calls: Sequence[Call], facts: Facts) -> Iterator[RuleResult]:
    """Each rule on each call of its tools. The calls of one reply count as made in their order."""
    for index, call in enumerate(calls):
        for rule_id, rule in rules.items():
            if call.name in rule.tools:
                try:
                    yield RuleResult(rule_id, index, *_outcome(rule, call, facts))
                except CannotEvaluate as error:
                    yield RuleResult(rule_id, index, "unknown", str(error))
        facts = facts.after(call)


def _outcome(rule: BusinessRule, call: Call, facts: Facts) -> tuple[Outcome, str]:
    if rule.only_if_stated and not facts.states(rule.sentence):
        if not facts.is_whole:
            raise CannotEvaluate("the history is incomplete")
        return "not_applicable", ""
    arguments = cel_json(call.arguments.strip() or "{}")
    if not isinstance(arguments, dict):
        raise CannotEvaluate("the arguments are malformed or too large")
    no_clock = CannotEvaluate("the time is not known")
    now, today = facts.clock
    variables: dict[str, Any] = {"args": arguments, "tool": call.name}
    variables |= {"now": now or no_clock, "today": today or no_clock}
    functions = _HELPERS | {
        "last": lambda tools, match=(): facts.last(_names(tools), _wanted(match, arguments)),
        "earlier": lambda tools, match=(): facts.earlier(_names(tools), _wanted(match, arguments)),
    }
    for name, source in rule.let.items():
        try:
            variables[name] = evaluate(source, variables, functions)
        except CannotEvaluate as error:
            variables[name] = error

    def holds(source: str) -> bool:
        if not isinstance(value := evaluate(source, variables, functions), bool):
            raise CannotEvaluate("it gives neither true nor false")
        return value

    if rule.when is not None and not holds(rule.when):
        return "not_applicable", ""
    if holds(rule.require):
        return "kept", ""
    return "broken", ", ".join(islice(_values_read(rule, variables), _VALUES_SHOWN))


def _values_read(rule: BusinessRule, variables: Mapping[str, Any]) -> Iterator[str]:
    """Such as `order.status is 'shipped'`, for each plain path in the rule."""
    for path in dict.fromkeys(_PATH.findall(f"{rule.require} {rule.when or ''}")):
        value: Any = variables
        for name in path.split("."):
            value = as_dict(value).get(name)
        if isinstance(value, datetime):
            yield f"{path} is {value:%Y-%m-%d %H:%M}"
        elif isinstance(value, float):
            yield f"{path} is {value:.15g}"
        elif all(isinstance(item, str | int | float) for item in (value if isinstance(value, list) else [value])):
            yield f"{path} is {quote(value)}"


def _names(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _wanted(match: str | Sequence[str] | dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """A map of values, or the names of arguments whose values this call gives."""
    if isinstance(match, dict):
        return match
    if any(name not in arguments for name in _names(match)):
        raise CannotEvaluate("the call lacks the argument to match")
    return {name: arguments[name] for name in _names(match)}
