"""When two calls ask for the same thing."""

import json
from typing import Any

from flywheel.core.messages import Call
from flywheel.scoring.scorer import arguments_of


def idempotency_key(call: Call) -> Any:
    return next((value for name, value in (arguments_of(call) or {}).items() if _is_key(name)), None)


def compared(arguments: dict[str, Any]) -> dict[str, Any]:
    """Every agent makes up its own idempotency keys, so they are never compared."""
    return {name: value for name, value in arguments.items() if not _is_key(name)}


def canonical(call: Call) -> Call:
    """Equal for calls that ask the same."""
    arguments = arguments_of(call)
    return Call(call.name, call.arguments if arguments is None else json.dumps(compared(arguments), sort_keys=True))


def _is_key(name: str) -> bool:
    return "idempoten" in name.casefold()
