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

NO_CALL = "no call"
_ONE_LINE_CHARACTERS = 160
_FORMAT = f'Write {{"name": "...", "arguments": {{...}}}}, a list of those, or {NO_CALL}.'


def format_calls(calls: Sequence[Call]) -> str:
    """Malformed arguments are shown as they were, so that mending them gives a valid correction."""
    texts = [_format_call(call) for call in calls]
    if len(texts) > 1:
        return "[\n" + ",\n".join(texts) + "\n]"
    return texts[0] if texts else NO_CALL


def parse_calls(text: str) -> tuple[Call, ...]:
    """The calls in a typed correction. The error says what is wrong without quoting it."""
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
    """Why the calls could not have been made in this step. The reasons quote the calls."""
    problems = []
    for call in calls:
        if tool := find_tool(step.tools, call.name):
            problems += [f"{call.name}: {found.reason}" for found in violations(tool, call.parsed_arguments() or {})]
        elif step.tools is not None and Gap.TOOLS not in step.gaps:
            problems.append(f"{call.name} is not among the tools that were offered")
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
        place = f"line {error.lineno}, column {error.colno}"
        raise FlywheelError(f"Not valid JSON at {place} ({error.msg.lower()}). {_FORMAT}") from None
    except (ValueError, RecursionError):
        raise FlywheelError(f"It has a number that JSON cannot hold, or is nested too deeply. {_FORMAT}") from None
    if nesting_exceeds(value, MAX_NESTING):
        raise FlywheelError(f"It is nested deeper than the limit of {MAX_NESTING} levels. {_FORMAT}")
    return value


def _call(value: Any) -> Call:
    value = function_of(as_dict(value))
    if not (isinstance(value.get("name"), str) and value["name"]):
        raise FlywheelError(f"A call has no name. {_FORMAT}")
    if value.keys() - {"name", "arguments", "id", "type", "result"}:
        raise FlywheelError(f"A call has a field other than its name and arguments. {_FORMAT}")
    arguments = value.get("arguments", {})
    if isinstance(arguments, str):
        arguments = _parse_json(arguments.strip() or "{}")
    if not isinstance(arguments, dict):
        raise FlywheelError(f"A call's arguments are not a JSON object. {_FORMAT}")
    return Call(value["name"], json.dumps(arguments, ensure_ascii=False))
