"""Calls that the provider ran itself, as each API and framework marks them within a message."""

from typing import Any

from flywheel.core.json_values import Json, as_name, as_text, first, to_json
from flywheel.core.markers import NOT_RECORDED, PROVIDERS_ID

CALLS = frozenset(
    ("server_tool_call", "server_tool_use", "mcp_tool_use", "executable_code", "executableCode", "toolCall")
)
RESULTS = frozenset(
    """server_tool_call_response server_tool_result code_execution_result codeExecutionResult tool_response
    toolResponse""".split()
)
# OpenAI's items that hold their own result, if any. Some instrumentors record the item's type as a function's name.
ITEMS = frozenset(
    f"{kind}_call" for kind in ("web_search", "file_search", "code_interpreter", "image_generation", "mcp", "x_search")
) | {"mcp_approval_request"}

_ID_KEYS = ("call_id", "tool_use_id", "toolUseId", "tool_call_id", "toolCallId", "id")
_RESULT_KEYS = ("server_tool_call_response", "response", "result", "results", "output", "outputs", "content", "error")


def is_marked(call: Json) -> bool:
    """Whether a call in the form of the application's own is the provider's."""
    return (
        call.get("builtin") is True
        or call.get("providerExecuted") is True
        or call.get("type") == "server_tool_use"
        or "tool_type" in call
        or bool(PROVIDERS_ID.match(id_of(call)))
        or as_name(call.get("name")) in ITEMS
    )


def id_of(part: Json) -> str:
    return as_name(first(part, *_ID_KEYS))


def name_of(kind: str, part: Json) -> str:
    name = as_name(first(part, "name", "toolName", "tool_name", "tool_type", "toolType"))
    return name or ("code_execution" if "xecut" in kind else kind).removesuffix("_tool_result").removesuffix("_call")


def arguments_of(part: Json) -> Any:
    given = first(part, "server_tool_call", "arguments", "input", "args", "action")
    return given or {key: part[key] for key in ("queries", "code") if part.get(key)}


def result_of(kind: str, part: Json) -> str | None:
    """None if it was not recorded."""
    if kind == "mcp_approval_request":
        return "[waits for approval]"
    if kind == "image_generation_call":
        return "[image]"
    if (value := first(part, *_RESULT_KEYS)) is None:
        return None
    readable = _readable(value)
    return as_text(value) if readable == value else f"{to_json(readable)}\n{NOT_RECORDED}"


def _readable(value: Any) -> Any:
    """Without what only the provider can read, such as the pages that Anthropic's search found."""
    if isinstance(value, list):
        return list(map(_readable, value))
    if not isinstance(value, dict) or value.get("type") == "base64":
        return "" if isinstance(value, dict) else value
    return {key: _readable(item) for key, item in value.items() if not key.startswith("encrypted")}
