"""One entry of a message list, in any known shape, as the OpenAI messages that it stands for."""

from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import Json, as_dict, as_list, as_name, as_text, first
from flywheel.core.markers import PROVIDER_CALL
from flywheel.core.messages import INSTRUCTION_ROLES, calls_of, function_of
from flywheel.spans.messages import NOTE, is_by_provider, joined, note, tool_message

from . import provider_runs
from .parts import Content, read_call, read_parts, result_text, results_in
from .responses_items import read_item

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
    """A message that is already in OpenAI's chat format is returned as it is. Pass a list of them to `join_replies`."""
    if not isinstance(item, dict):
        raise FlywheelError("a message must be an object with a role and content")
    if (audio := as_dict(item.get("audio"))) and not item.get("content"):  # a spoken reply
        item = item | {"content": as_name(audio.get("transcript")) or "[audio]"}
    if _is_openai(item):
        return [item]
    if "role" not in item:
        item = _without_langchain_wrapper(item)
    if ("role" not in item and isinstance(item.get("type"), str)) or item.get("type") == "additional_tools":
        return read_item(item)
    role = _ROLES.get(as_name(item.get("role")).strip().lower())
    if role is None:
        raise FlywheelError("the role must be system, developer, user, assistant or tool")
    body = first(item, "parts", "content")
    if role == "tool":
        return _tool_messages(item, body)
    content = read_parts(body) if isinstance(body, list) else Content([] if body is None else [as_text(body)])
    message: Json = {"role": role, "content": "\n".join(content.texts) if content.texts else None}
    if name := as_name(item.get("name")):
        message["name"] = name
    if role != "assistant":
        others = content.before + content.results
        if role in INSTRUCTION_ROLES and isinstance(item.get("tools"), list):
            others.append(note(tools=item["tools"]))
        return others + ([message] if content.texts or not others else [])
    # Some producers give the calls both beside the content and in it.
    if calls := _calls_beside(item, content) or content.calls:
        message |= {"content": message["content"] or None, "tool_calls": calls}
    is_only_providers = content.before and not calls and not message["content"]
    return [*content.before, *([] if is_only_providers else [message]), *content.results]


def join_replies(messages: list[Json], *, is_in_items: bool = True) -> list[Json]:
    """The Responses API gives a reply's text and each of its calls as separate items.

    What the provider did between them goes before the reply, with each result beside its call.
    """
    result: list[Json] = []
    reply: list[Json] = []
    answers: dict[str, int] = {}  # where the result of each of the provider's calls belongs
    for message in messages:
        role = message["role"]
        if role == "assistant" and not is_by_provider(message) and is_in_items:
            reply.append(message)
            continue
        if role == "tool":
            call_id = message["tool_call_id"]
            if answers and (place := answers.pop(PROVIDER_CALL + call_id, None)) is not None:
                result[place] = result[place] | {"content": message.get("content") or result[place]["content"]}
                continue
            if call_id.startswith(PROVIDER_CALL):
                answers[call_id] = len(result)
        if reply and role != NOTE and not is_by_provider(message):
            result += _as_one(reply)
            reply = []
        result.append(message)
    return result + _as_one(reply)


def _as_one(reply: list[Json]) -> list[Json]:
    return [joined(reply)] if len(reply) > 1 and any(map(calls_of, reply)) else reply


def _is_openai(item: Json) -> bool:
    role, content, calls = item.get("role"), item.get("content"), item.get("tool_calls")
    if "parts" in item or "type" in item or item.get("function_call") or _ROLES.get(as_name(role), 0) != role:
        return False
    if role in INSTRUCTION_ROLES and isinstance(item.get("tools"), list):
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
    fields = as_dict(call).get("id"), function.get("name"), function.get("arguments")
    return all(isinstance(value, str) for value in fields) and not provider_runs.is_marked(call)


def _calls_beside(item: Json, content: Content) -> list[Json]:
    calls = first(item, "tool_calls", "toolCalls") or []
    if not isinstance(calls, list):
        raise FlywheelError("tool_calls must be a list")
    legacy = [item["function_call"]] if item.get("function_call") and not calls else []
    own = []
    for call in calls + as_list(item.get("invalid_tool_calls")) + legacy:
        if not provider_runs.is_marked(as_dict(call)):
            own.append(read_call(call))
        elif not content.has_provider_call(provider_runs.id_of(call)):
            content.add_provider_call("", call | function_of(call))
    return own


def _tool_messages(item: Json, body: Any) -> list[Json]:
    if results := results_in(as_list(body)):
        return results
    if as_list(body) and all(as_dict(part).get("type") == "tool-approval-response" for part in body):
        return []  # the result comes once the tool has run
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
