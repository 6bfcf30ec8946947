"""One entry of a message list, in any known shape, as the OpenAI messages that it stands for."""

from itertools import groupby
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import Json, as_dict, as_list, as_name, as_text, first
from flywheel.core.messages import calls_of
from flywheel.spans.messages import joined, tool_call, tool_message

from .parts import Content, read_call, read_parts, result_text, results_in

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "function": "tool",
    "ipython": "tool",
}
_OPENAI_PARTS = ("text", "image_url", "input_audio", "file", "refusal")


def read_message(item: Any) -> list[Json]:
    """A message that is already in OpenAI's chat format is returned as it is."""
    if not isinstance(item, dict):
        raise FlywheelError("a message must be an object with a role and content")
    if _is_openai(item):
        return [item]
    if "role" not in item:
        item = _without_langchain_wrapper(item)
    if "role" not in item and isinstance(item.get("type"), str):
        return _responses_item(item)
    role = _ROLES.get(as_name(item.get("role")).strip().lower())
    if role is None:
        raise FlywheelError("the role must be system, developer, user, assistant or tool")
    body = first(item, "parts", "content")
    if role == "tool":
        return _tool_messages(item, body)
    content = read_parts(body) if isinstance(body, list) else Content([] if body is None else [as_text(body)], [], [])
    message: Json = {"role": role, "content": "\n".join(content.texts) if content.texts else None}
    if name := as_name(item.get("name")):
        message["name"] = name
    if role != "assistant":
        return content.results + ([message] if content.texts or not content.results else [])
    # Some producers give the calls both beside the content and in it.
    if calls := _calls_beside(item) or content.calls:
        message |= {"content": message["content"] or None, "tool_calls": calls}
    return [message, *content.results]


def join_replies(messages: list[Json]) -> list[Json]:
    """The Responses API gives a reply's text and each of its calls as separate items."""
    result = []
    for is_assistant, group in groupby(messages, key=lambda message: message["role"] == "assistant"):
        run = list(group)
        result += [joined(run)] if is_assistant and len(run) > 1 and any(map(calls_of, run)) else run
    return result


def _is_openai(item: Json) -> bool:
    role, content, calls = item.get("role"), item.get("content"), item.get("tool_calls")
    if "parts" in item or "type" in item or item.get("function_call") or _ROLES.get(as_name(role), 0) != role:
        return False
    if role == "tool" and (not isinstance(item.get("tool_call_id"), str) or "status" in item or "isError" in item):
        return False
    if isinstance(content, list):
        is_plain = all(isinstance(part, dict) and part.get("type") in _OPENAI_PARTS for part in content)
        if not is_plain or not all(part["type"] in part for part in content):
            return False
    elif content is not None and not isinstance(content, str):
        return False
    return calls is None or (isinstance(calls, list) and all(map(_is_openai_call, calls)))


def _is_openai_call(call: Any) -> bool:
    function = as_dict(as_dict(call).get("function"))
    return all(
        isinstance(value, str) for value in (as_dict(call).get("id"), function.get("name"), function.get("arguments"))
    )


def _calls_beside(item: Json) -> list[Json]:
    calls = first(item, "tool_calls", "toolCalls") or []
    if not isinstance(calls, list):
        raise FlywheelError("tool_calls must be a list")
    legacy = [item["function_call"]] if item.get("function_call") and not calls else []
    return [read_call(call) for call in calls + as_list(item.get("invalid_tool_calls")) + legacy]


def _tool_messages(item: Json, body: Any) -> list[Json]:
    if results := results_in(as_list(body)):
        return results
    is_error = item.get("is_error") is True or item.get("isError") is True or item.get("status") == "error"
    content = None if body is None else result_text(body)
    return [tool_message(first(item, "tool_call_id", "id"), content, name=item.get("name"), is_error=is_error)]


def _without_langchain_wrapper(item: Json) -> Json:
    fields = as_dict(first(item, "kwargs", "data")) or item
    path = as_list(item.get("id"))
    kind = as_name(path[-1]) if path and "lc" in item else as_name(item.get("type"))
    role = kind.removesuffix("Chunk").removesuffix("Message").lower()
    if role not in _ROLES:
        return item
    # The provider's own calls have the arguments as the model wrote them.
    original = as_list(as_dict(fields.get("additional_kwargs")).get("tool_calls"))
    calls = {"tool_calls": original, "invalid_tool_calls": []} if original else {}
    return fields | {"role": role, "id": None} | calls


def _responses_item(item: Json) -> list[Json]:
    kind = item["type"]
    if kind == "function_call":
        return [{"role": "assistant", "content": None, "tool_calls": [read_call(item)]}]
    if kind == "custom_tool_call":
        call = tool_call(item.get("call_id"), item.get("name"), {"input": item.get("input")})
        return [{"role": "assistant", "content": None, "tool_calls": [call]}]
    if kind in ("function_call_output", "custom_tool_call_output"):
        return [tool_message(item.get("call_id"), result_text(item.get("output", "")))]
    if kind in ("reasoning", "item_reference", "compaction") or kind.endswith(("_call", "_output")) or "mcp" in kind:
        return []  # the model's own notes, and tools that the provider runs
    raise FlywheelError("a message has no role. Give it one: system, developer, user, assistant or tool")
