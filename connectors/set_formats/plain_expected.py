"""The `expected` of a plain case: a list of calls, or one call with required and optional arguments."""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field

from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import as_dict
from flywheel.core.messages import Tool, function_of
from flywheel.core.section import Section, validated
from flywheel.core.yaml_records import resolved
from flywheel.scoring.expectation import ANY, ONE_OF, OPTIONAL, ExpectedCall, is_matcher

from .rows import Embedded, Text

_NO_CALL = ("no_call", "no_tool_call")
_TYPES = ("tool_call", "no_call", "code_execution", "terminal_execution")


def _by_name(value: Any) -> Any:
    """In a list, a name alone may have any value. YAML's `- city: Paris` gives one."""
    if not isinstance(value, list) or not all(isinstance(item, str | dict) for item in value):
        return value
    items = [item if isinstance(item, dict) else {str(item): {ANY: True}} for item in value]
    return {name: expected for item in items for name, expected in item.items()}


Arguments = Annotated[dict[str, Any], Embedded, BeforeValidator(lambda value: {} if resolved(value) is None else value)]


class _Call(Section):
    function: Text = Field(validation_alias=AliasChoices("function", "name", "tool", "function_name"))
    arguments: Arguments = Field({}, validation_alias=AliasChoices("arguments", "args", "parameters"))


class _Calls(Section):
    expected: list[Annotated[_Call, BeforeValidator(lambda call: function_of(as_dict(call)) or call)]]


class _ToolCall(Section):
    type: Literal["tool_call"] = "tool_call"
    function_name: Text
    required_args: Annotated[Arguments, BeforeValidator(_by_name)] = Field(default_factory=dict)
    optional_args_enum: Annotated[Arguments, BeforeValidator(_by_name)] = Field(default_factory=dict)


class _Typed(Section):
    expected: _ToolCall


class _Checked(Section):
    expected: list[ExpectedCall]


def _is_tool_call(expected: Any) -> bool:
    fields = as_dict(expected)
    return fields.get("type") == "tool_call" or bool(fields.keys() & {"required_args", "optional_args_enum"})


def calls_in(expected: Any, tools: dict[str, Tool], place: str) -> list[ExpectedCall]:
    fields = as_dict(expected)
    kind = fields.get("type")
    calls: list[tuple[str, dict[str, Any] | None]]
    if kind in _NO_CALL:
        calls = []
    elif kind not in (None, "tool_call", "function"):
        raise FlywheelError(f"{place}: expected.type: {str(kind)!r} is not supported. Use one of: {', '.join(_TYPES)}.")
    elif _is_tool_call(expected):
        call = validated(_Typed, {"expected": expected}, place).expected
        calls = [(call.function_name, _arguments(call) if fields.keys() - {"type", "function_name"} else None)]
    else:
        written = validated(_Calls, {"expected": [expected] if fields else expected}, place).expected
        calls = [(call.function, call.arguments if "arguments" in call.model_fields_set else None) for call in written]
    if any(is_matcher(arguments) for _, arguments in calls):
        raise FlywheelError(f"{place}: expected: a matcher stands for one argument's value. Put it under its name.")
    answer = [
        {"name": name, "arguments": resolved(arguments, tools[name].parameters if name in tools else None)}
        for name, arguments in calls
    ]
    return validated(_Checked, {"expected": answer}, place).expected


def open_required_arguments(expected: Any, calls: list[ExpectedCall], tools: dict[str, Tool]) -> list[str]:
    """`required_args` names what is checked. What else the schema requires is let pass, or no valid call could."""
    if not _is_tool_call(expected) or not calls or (call := calls[0]).arguments is None or call.name not in tools:
        return []
    names = [name for name in tools[call.name].required if name not in call.arguments]
    call.arguments |= {name: {ANY: True, OPTIONAL: True} for name in names}
    return names


def _arguments(call: _ToolCall) -> dict[str, Any]:
    arguments = dict(call.required_args)
    for name, values in call.optional_args_enum.items():
        choice = values if is_matcher(values) else {ONE_OF: values if isinstance(values, list) else [values]}
        if name not in arguments:
            arguments[name] = choice | {OPTIONAL: True}
        elif arguments[name] == {ANY: True}:
            arguments[name] = choice
    return arguments
