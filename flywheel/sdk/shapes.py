"""Finds calls, tool schemas and failed results in the JSON shapes that producers use."""

import ast
import json
import re
from collections import deque
from collections.abc import Mapping
from typing import Any

MODEL_ROLES = ("assistant", "model")
_CALL_TYPES = ("tool_call", "tool-call", "tool_use", "function_call")
_RESULT_TYPES = ("tool_call_response", "tool-result", "tool_result", "function_call_output")
_CALL_HOLDERS = ("parts", "tool_calls", "content", "choices", "message", "output")
_RESULT_HOLDERS = ("content", "text", "response", "result", "output", "value", "data", "toolResult")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
# Looser than the server's reading of a result, so that whatever it would call a failure is kept.
_FAILURE_TEXT = re.compile(
    r"""[\s"\[<]{0,20}
        (?:(?:an|tool|call|execution|mcp|api|http|internal|unexpected|fatal|validation)\ ){0,2}
        (?:[\w.]{0,80}(?:error|exception)|failed|failure|traceback)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_FAILURE_HINTS = ("error", "fail", "exception", "traceback", "success", 'ok"', 'ok\\"', "ok'")
_decode_json = json.JSONDecoder().decode
_LISTS = (list, tuple)  # `list | tuple` is built anew at each use
_MAX_REPR_CHARACTERS = 20_000  # Python's parser is slow and hungry

# Agents send the same few tool lists with every call. Comparing long strings is far cheaper than hashing them.
_recent_tool_lists: deque[tuple[str, dict[str, Any]]] = deque(maxlen=8)


def parse(value: Any) -> Any:
    """What a string of JSON or a Python repr stands for. Anything else comes back as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[", '"')):
        return value
    try:
        return _decode_json(value)
    except ValueError:
        # With a backslash, Python's parser may print a warning in the host's name.
        if "'" not in value[:4] or "\\" in value or len(value) > _MAX_REPR_CHARACTERS:
            return value
    try:
        return ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, MemoryError):
        return value


def calls_in(reply: Any) -> list[tuple[str, Any]]:
    """The name and arguments of each call in a model's reply."""
    if isinstance(reply, str) and "tool" not in reply and "function" not in reply:
        return []
    return _calls_under(parse(reply))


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
    schemas = _schemas_by_name(parse(definitions))
    _recent_tool_lists.append((definitions, schemas))
    return schemas


def _schemas_by_name(definitions: Any) -> dict[str, Any]:
    schemas = {}
    for definition in map(parse, definitions if isinstance(definitions, _LISTS) else ()):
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
        if not ('"tool' in newest or '"function_call_output"' in newest) or not _may_tell_of_failure(newest):
            return False
        history = parse(history)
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
            if is_result and is_failure(part):
                return True
    return False


def is_failure(result: Any) -> bool:
    """Whether a tool's result reports a failure, by a flag or in its first words."""
    if isinstance(result, str):
        if not _may_tell_of_failure(result):
            return False
        if _FAILURE_TEXT.match(result):
            return True
        parsed = parse(result)
        return parsed is not result and is_failure(parsed)
    if isinstance(result, _LISTS):
        return any(map(is_failure, result))
    if not _is_mapping(result):
        return False
    return bool(
        result.get("isError") is True
        or result.get("is_error") is True
        or result.get("success") is False
        or result.get("ok") is False
        or result.get("error")
        or result.get("errors")
        or result.get("status") in ("error", "ERROR")
        or result.get("type") in ("error-text", "error-json")
        or any(is_failure(result[key]) for key in _RESULT_HOLDERS if key in result)
    )


def _may_tell_of_failure(text: str) -> bool:
    text = text.lower()
    return any(map(text.__contains__, _FAILURE_HINTS))


def _is_mapping(value: Any) -> bool:
    return type(value) is dict or (type(value) is not str and isinstance(value, Mapping))
