"""What is doubtful in a case that is imported all the same."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator

from flywheel.core.schemas import format_path, violations
from flywheel.regression.cases import Case
from flywheel.scoring.expectation import ONE_OF, ExpectedCall, example_of, is_matcher

_OPTIONS_CHECKED = 20
_META_SCHEMA = Draft202012Validator(Draft202012Validator.META_SCHEMA)


def problems_of(case: Case) -> list[str]:
    tools = case.situation.tools or {}
    problems = [
        f"the parameters of {name!r} are not valid JSON Schema (at {fault!r}), so a server may refuse them"
        for name, tool in tools.items()
        if (fault := _schema_fault(json.dumps(tool.parameters))) is not None
    ]
    for call in (call for answer in case.expect.answers for call in answer):
        try:
            json.dumps(call.arguments, allow_nan=False)
        except ValueError:
            problems.append(f"the expected answer holds NaN or Infinity in {call.name!r}, which JSON cannot express")
        if call.name not in tools:
            problems.append(f"the expected answer calls {call.name!r}, which is not offered")
            continue
        problems += [
            f"the expected answer breaks its schema ({found.error_class} at {found.path!r}) in {call.name!r}"
            for arguments in _examples(call)
            for found in violations(tools[call.name], arguments)
            # An argument that may have any value has no example.
            if found.error_class != "missing_arg" or found.path not in (call.arguments or ())
        ]
    return list(dict.fromkeys(problems))


def _examples(call: ExpectedCall) -> Iterator[dict[str, Any]]:
    if call.arguments is None:
        return
    yield (example := example_of(call.arguments))
    for name, value in call.arguments.items():
        for option in value.get(ONE_OF, [])[1:_OPTIONS_CHECKED] if is_matcher(value) else ():
            if option is not None:
                yield example | {name: example_of(option)}


@lru_cache(maxsize=16384)
def _schema_fault(schema: str) -> str | None:
    try:
        fault = next(_META_SCHEMA.iter_errors(json.loads(schema)), None)
    except RecursionError:
        return ""
    return None if fault is None else format_path(fault.absolute_path)
