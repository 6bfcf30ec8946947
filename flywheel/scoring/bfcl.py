"""BFCL's possible answers, `[{function: {argument: [accepted values]}}]`, as an expectation."""

from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.scoring.expectation import ONE_OF, OPTIONAL, Expectation, ExpectedCall, literal


def expectation_of(ground_truth: Any, place: str) -> Expectation:
    """`[]` means that no call is due, and null that any call is right."""
    if ground_truth is None:
        return Expectation(forbidden=[[]])
    try:
        answer = [
            ExpectedCall(name, _object(arguments)) for call in _a_list(ground_truth) for name, arguments in call.items()
        ]
    except (AttributeError, TypeError):
        raise FlywheelError(
            f"{place}: ground_truth is not a list of {{function: {{argument: [accepted values]}}}}. "
            "Write it so, or as [] if no call is due."
        ) from None
    return Expectation([answer])


def _a_list(value: Any) -> list[Any]:
    if type(value) is not list:
        raise TypeError
    return value


def _object(arguments: dict[str, Any]) -> dict[str, Any]:
    expected = {}
    for name, accepted in arguments.items():
        options = [_option(o) if type(o) in (dict, list) else o for o in _a_list(accepted) if o != ""]
        if len(options) < len(accepted):
            expected[name] = {ONE_OF: options, OPTIONAL: True}
        else:
            expected[name] = options[0] if len(options) == 1 else {ONE_OF: options}
    return expected


def _option(option: Any) -> Any:
    """An object lists accepted values for each of its keys in turn, also as an item of a list."""
    if type(option) is list:
        return [
            _option(item) if type(item) is dict else literal(item) if type(item) is list else item for item in option
        ]
    return _object(option) if all(type(item) is list for item in option.values()) else literal(option)
