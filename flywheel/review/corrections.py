"""Calls as annotators read and type them, and whether a correction fits the tools that were offered."""

import json
import re
from collections.abc import Sequence
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.files import MAX_NESTING, nesting_exceeds
from flywheel.core.json_values import as_dict
from flywheel.core.messages import Call, find_tool, function_of
from flywheel.core.schemas import violations
from flywheel.records import Gap, Step
from flywheel.review import correction_advice as advice

NO_CALL = "no call"
_ONE_LINE_CHARACTERS = 160
_FORMAT = f'Type a call as {{"name": "the_tool", "arguments": {{"its_argument": "a value"}}}}, or {NO_CALL}.'
_TOO_DEEP = f"Use at most {MAX_NESTING} brackets inside each other.\n{_FORMAT}"


def format_calls(calls: Sequence[Call]) -> str:
    """Malformed arguments are shown as they were, so that mending them gives a valid correction."""
    texts = [_format_call(call) for call in calls]
    if len(texts) > 1:
        return "[\n" + ",\n".join(texts) + "\n]"
    return texts[0] if texts else NO_CALL


def parse_calls(text: str) -> tuple[Call, ...]:
    """The calls in a typed correction. The error says what to type instead."""
    # Argilla's copy button takes the code fence along.
    text = re.sub(r"\A\s*`{3,}\w*\s", "", text).rstrip().rstrip("`")
    if text.strip().strip("\"'.").casefold().split() == NO_CALL.split():
        return ()
    value = _parse_json(text)
    return tuple(map(_call, value if isinstance(value, list) else [value]))


def canonical(calls: Sequence[Call]) -> str:
    """The same text for calls that differ only in ids, results, spacing and the order of arguments."""
    parsed = [(call.name, call.parsed_arguments(), call.arguments) for call in calls]
    return json.dumps([(name, raw if value is None else value) for name, value, raw in parsed], sort_keys=True)


def is_same_as(text: str, calls: Sequence[Call]) -> bool:
    """Whether a typed correction changes nothing, even in calls that are malformed."""
    try:
        return canonical(parse_calls(text)) == canonical(calls)
    except FlywheelError:
        return text.split() == format_calls(calls).split()


def problems_of(calls: Sequence[Call], step: Step) -> list[str]:
    """What to change so that the calls could have been made in this step. It quotes the calls."""
    problems = []
    for number, call in enumerate(calls, start=1):
        found = []
        if tool := find_tool(step.tools, call.name):
            found = [advice.for_violation(call.name, one) for one in violations(tool, call.parsed_arguments() or {})]
        elif step.tools is not None and Gap.TOOLS not in step.gaps:
            found = [advice.for_unknown_tool(call.name, [tool.name for tool in step.tools if tool.name])]
        problems += [f"Call {number}: {text}" if len(calls) > 1 else text for text in dict.fromkeys(found)]
    return problems


def _format_call(call: Call) -> str:
    if (arguments := call.parsed_arguments()) is None:
        return f'{{"name": {json.dumps(call.name, ensure_ascii=False)}, "arguments": {call.arguments}}}'
    value = {"name": call.name, "arguments": arguments}
    line = json.dumps(value, ensure_ascii=False)
    return line if len(line) <= _ONE_LINE_CHARACTERS else json.dumps(value, ensure_ascii=False, indent=2)


def _parse_json(text: str) -> Any:
    try:
        try:
            value = json.loads(text, parse_constant=int)  # int refuses NaN and Infinity, which are not JSON
        except json.JSONDecodeError:
            # Browsers and spreadsheets put these in place of the spaces and quotes that were typed.
            value = json.loads(text.translate(str.maketrans("\xa0“”", ' ""')), parse_constant=int)
    except json.JSONDecodeError as error:
        raise FlywheelError(f"{advice.for_syntax(error)}\n{_FORMAT}") from None
    except ValueError:
        raise FlywheelError(f"Put NaN, Infinity or a very long number in double quotes.\n{_FORMAT}") from None
    except RecursionError:
        raise FlywheelError(_TOO_DEEP) from None
    if nesting_exceeds(value, MAX_NESTING):
        raise FlywheelError(_TOO_DEEP)
    return value


def _call(value: Any) -> Call:
    value = function_of(as_dict(value))
    if not (isinstance(value.get("name"), str) and value["name"]):
        raise FlywheelError(
            f'Say which tool to call: put it after "name", and its values after "arguments".\n{_FORMAT}'
        )
    if value.keys() - {"name", "arguments", "id", "type", "result"}:
        raise FlywheelError(f'Keep only "name" and "arguments", and move every value into "arguments".\n{_FORMAT}')
    arguments = value.get("arguments", {})
    if isinstance(arguments, str) and (text := arguments.strip() or "{}").startswith("{"):
        arguments = _parse_json(text)
    if not isinstance(arguments, dict):
        raise FlywheelError(f'After "arguments", type each name and its value inside {{ }}.\n{_FORMAT}')
    return Call(value["name"], json.dumps(arguments, ensure_ascii=False))
