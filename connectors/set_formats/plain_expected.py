"""The `expected` of a plain case: a list of calls, or one call with required and optional arguments."""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field

from flywheel.errors import FlywheelError
from flywheel.records import Tool
from flywheel.schemas import parameters_of
from flywheel.scoring.expectation import ANY, ONE_OF, OPTIONAL, Expectation, ExpectedCall, is_matcher
from flywheel.section import Section, validated
from flywheel.spans.json_text import as_dict
from flywheel.yaml_records import resolved

from .rows import Embedded, Text

_NO_CALL = ("no_call", "no_tool_call")
_TYPES = ("tool_call", "no_call", "code_execution", "terminal_execution")


def _by_name(value: Any) -> Any:
    """A list of names asks only that they be there."""
    is_names = isinstance(value, list) and all(isinstance(name, str) for name in value)
    return {str(name): {ANY: True} for name in value} if is_names else value


def _unwrapped(call: Any) -> Any:
    """As OpenAI writes a call."""
    return as_dict(as_dict(call).get("function")) or call


Arguments = Annotated[dict[str, Any], Embedded, BeforeValidator(lambda value: {} if resolved(value) is None else value)]


class _Call(Section):
    function: Text = Field(validation_alias=AliasChoices("function", "name", "tool", "function_name"))
    arguments: Arguments = Field({}, validation_alias=AliasChoices("arguments", "args", "parameters"))


class _Calls(Section):
    expected: list[Annotated[_Call, BeforeValidator(_unwrapped)]]


class _ToolCall(Section):
    type: Literal["tool_call"] = "tool_call"
    function_name: Text
    required_args: Annotated[Arguments, BeforeValidator(_by_name)] = Field(default_factory=dict)
    optional_args_enum: Arguments = Field(default_factory=dict)


class _Typed(Section):
    expected: _ToolCall


class _Checked(Section):
    expected: list[ExpectedCall]


def expectation_of(expected: Any, tools: dict[str, Tool], place: str) -> Expectation:
    fields = as_dict(expected)
    kind = fields.get("type")
    calls: list[tuple[str, dict[str, Any] | None]]
    if kind in _NO_CALL:
        calls = []
    elif kind not in (None, "tool_call", "function"):
        raise FlywheelError(f"{place}: expected.type: {str(kind)!r} is not supported. Use one of: {', '.join(_TYPES)}.")
    elif kind == "tool_call" or fields.keys() & {"required_args", "optional_args_enum"}:
        call = validated(_Typed, {"expected": expected}, place).expected
        calls = [(call.function_name, _arguments(call) if fields.keys() - {"type", "function_name"} else None)]
    else:
        written = validated(_Calls, {"expected": [expected] if fields else expected}, place).expected
        calls = [(call.function, call.arguments if "arguments" in call.model_fields_set else None) for call in written]
    if any(is_matcher(arguments) for _, arguments in calls):
        raise FlywheelError(f"{place}: expected: a matcher stands for one argument's value. Put it under its name.")
    answer = [
        {"name": name, "arguments": resolved(arguments, parameters_of(tools[name]) if name in tools else None)}
        for name, arguments in calls
    ]
    return Expectation([validated(_Checked, {"expected": answer}, place).expected])


def _arguments(call: _ToolCall) -> dict[str, Any]:
    arguments = dict(call.required_args)
    for name, values in call.optional_args_enum.items():
        choice = {ONE_OF: values if isinstance(values, list) else [values]}
        if name not in arguments:
            arguments[name] = choice | {OPTIONAL: True}
        elif arguments[name] == {ANY: True}:
            arguments[name] = choice
    return arguments
