"""Finds calls, tool schemas and failed results in the JSON shapes that producers use."""

from collections import deque
from collections.abc import Mapping
from typing import Any

from flywheel.core.json_values import decoded
from flywheel.core.outcomes import may_hold_failure, reports_failure

MODEL_ROLES = ("assistant", "model")
_CALL_TYPES = ("tool_call", "tool-call", "tool_use", "function_call")
_RESULT_TYPES = ("tool_call_response", "tool-result", "tool_result", "function_call_output")
_CALL_HOLDERS = ("parts", "tool_calls", "content", "choices", "message", "output")
_RESULT_HOLDERS = ("content", "text", "response", "result", "output", "value", "data", "toolResult")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
_LISTS = (list, tuple)  # `list | tuple` is built anew at each use

# Agents send the same few tool lists with every call. Comparing long strings is far cheaper than hashing them.
_recent_tool_lists: deque[tuple[str, dict[str, Any]]] = deque(maxlen=8)


def calls_in(reply: Any) -> list[tuple[str, Any]]:
    """The name and arguments of each call in a model's reply."""
    if isinstance(reply, str) and "tool" not in reply and "function" not in reply:
        return []
    return _calls_under(decoded(reply))


def _calls_under(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, _LISTS):
        return [call for part in value for call in _calls_under(part)]
    if not _is_mapping(value):
        return []
    call = value.get("function") or value.get("toolUse")
    if call is None and (value.get("type") in _CALL_TYPES or "toolName" in value):
        call = value
    if call is not None:
        arguments = call.get("arguments", call.get("input", call.get("args")))
        return [(str(call.get("name") or call.get("toolName")), arguments)]
    return [call for key in _CALL_HOLDERS if key in value for call in _calls_under(value[key])]


def schemas_in(definitions: Any) -> dict[str, Any]:
    """Each tool's schema by its name; empty if the list was cut."""
    if not isinstance(definitions, str):
        return _schemas_by_name(definitions)
    for text, schemas in tuple(_recent_tool_lists):
        if text == definitions:
            return schemas
    schemas = _schemas_by_name(decoded(definitions))
    _recent_tool_lists.append((definitions, schemas))
    return schemas


def _schemas_by_name(definitions: Any) -> dict[str, Any]:
    schemas = {}
    for definition in map(decoded, definitions if isinstance(definitions, _LISTS) else ()):
        if not _is_mapping(definition):
            return {}
        tool = definition.get("function") or definition
        schemas[tool.get("name")] = next((tool[key] for key in _SCHEMA_KEYS if key in tool), None)
    return schemas


def newest_results_fail(history: Any) -> bool:
    """Whether a tool result since the model last spoke is a failure. Older ones belong to earlier steps."""
    if isinstance(history, str):
        # Nearly always, a glance at the end saves parsing the whole history.
        newest = history[history.rfind('"assistant"') + 1 :]
        if not ('"tool' in newest or '"function_call_output"' in newest) or not may_hold_failure(newest):
            return False
        history = decoded(history)
    if _is_mapping(history):
        history = history.get("messages") or history.get("input")
    for message in reversed(history if isinstance(history, _LISTS) else ()):
        if not _is_mapping(message):
            continue
        if message.get("role") in MODEL_ROLES or message.get("type") in _CALL_TYPES:
            break
        parts = message.get("parts") or message.get("content")
        for part in (message, *(parts if isinstance(parts, _LISTS) else ())):
            is_result = _is_mapping(part) and (message.get("role") == "tool" or part.get("type") in _RESULT_TYPES)
            if is_result and holds_failure(part):
                return True
    return False


def holds_failure(value: Any) -> bool:
    """Whether a tool's result reports a failure, inside whatever its producer wrapped it in."""
    if isinstance(value, str):
        if not may_hold_failure(value):
            return False
        if (parsed := decoded(value)) is not value:
            return holds_failure(parsed)
        return not value.lstrip().startswith("{") and reports_failure(value)  # or it would be parsed again
    if isinstance(value, _LISTS):
        return any(map(holds_failure, value))
    return _is_mapping(value) and (
        reports_failure(value)
        or value.get("type") in ("error-text", "error-json")
        or any(holds_failure(value[key]) for key in _RESULT_HOLDERS if key in value)
    )


def _is_mapping(value: Any) -> bool:
    return type(value) is dict or (type(value) is not str and isinstance(value, Mapping))
