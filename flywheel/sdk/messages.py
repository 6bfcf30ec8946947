"""From OpenAI's chat format to the JSON of OpenTelemetry's GenAI conventions."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from flywheel.core.messages import calls_of, function_of


def plain(value: Any) -> Any:
    """A client library's object as a dict. Anything else comes back as it is."""
    return value.model_dump(exclude_none=True) if hasattr(value, "model_dump") else value


def to_json(value: Any) -> str:
    return to_text(_ENCODER.encode(value))


def to_text(value: Any) -> str:
    if not isinstance(value, str):
        return to_json(value)
    return value if value.isascii() else value.encode(errors="replace").decode()  # protobuf refuses lone surrogates


def to_message(message: Any) -> dict[str, Any]:
    message = plain(message)
    role, content = message.get("role", "assistant"), message.get("content")
    if role == "tool":
        part = {"type": "tool_call_response", "id": message.get("tool_call_id"), "response": content}
        return {"role": role, "parts": [part]}
    content = content or message.get("refusal") or []
    parts = [_to_part(plain(part)) for part in (content if isinstance(content, list | tuple) else [content])]
    for call in map(plain, calls_of(message)):
        function = function_of(call)
        # The arguments stay as the model wrote them, since malformed ones are a finding.
        name, arguments = function.get("name"), function.get("arguments")
        parts.append({"type": "tool_call", "id": call.get("id"), "name": name, "arguments": arguments})
    return {"role": role, "parts": parts}


def to_definition(tool: Any) -> dict[str, Any]:
    return {"type": "function", **function_of(plain(tool))}


def _to_part(part: Any) -> Mapping[str, Any]:
    if not isinstance(part, Mapping):
        return {"type": "text", "content": str(part)}
    if part.get("type") == "text":
        return {"type": "text", "content": part.get("text")}
    return {"type": part.get("type")}  # images, audio and files are large, and cannot be scrubbed


def _serializable(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return list(value)
    return plain(value) if hasattr(value, "model_dump") else str(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_serializable)
