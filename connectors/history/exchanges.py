"""A recorded input and output, in whatever shape the application logged them, as OpenInference's attributes."""

from typing import Any

from flywheel.core.json_values import Json, as_dict, as_list, as_text, first, to_json
from flywheel.core.messages import calls_of, with_calls
from flywheel.spans.records import Attributes

from .fields import filled, unpacked

_REQUEST_KEYS = ("system", "instructions", "config", "toolConfig", "previous_response_id", "conversation", "prompt")
_MESSAGE_KEYS = ("role", "lc", "type")
# Text that starts so is JSON that was cut, or stands for what was cut or hidden.
_NOT_WORDS = ("{", "[", '"{', '"[', "<truncated", "<fully masked", "<not serializable")


def model_attributes(given: Any, answer: Any, tools: Any, model: Any, tokens: tuple[Any, Any]) -> Attributes:
    """What is not recognised is left out, and so becomes a gap."""
    request, response = _request(unpacked(given), tools), _response(unpacked(answer))
    return filled(
        {
            "openinference.span.kind": "LLM",
            "input.value": to_json(request),
            "output.value": to_json(response),
            "llm.model_name": model,
            "llm.token_count.prompt": tokens[0] or None,
            "llm.token_count.completion": tokens[1] or None,
        }
    )


def with_instructions(given: Any, instructions: Any) -> Any:
    """OpenTelemetry records them apart from the messages, and only some versions of a tool put them back."""
    messages = as_list(unpacked(given)) if instructions else []
    if not messages or as_dict(messages[0]).get("role") == "system":
        return given
    parts = as_list(unpacked(instructions)) or [{"type": "text", "content": instructions}]
    return [{"role": "system", "parts": parts}, *messages]


def tool_attributes(name: str, given: Any, result: Any, call_id: Any) -> Attributes:
    given = unpacked(given)
    if as_dict(given).keys() == {"args", "kwargs"}:  # of a decorated function; positions have no names
        given = None if given["args"] else given["kwargs"]
    texts = {
        key: as_text(value) for key, value in (("input.value", given), ("output.value", result)) if value is not None
    }
    return filled({"openinference.span.kind": "TOOL", "tool.name": name, "tool.id": call_id}) | texts


def _request(given: Any, tools: Any) -> Json:
    """It names no model, since a request with a model and no tools is taken to have offered none."""
    if as_dict(given).keys() == {"args", "kwargs"}:
        given = {"messages": next(iter(as_list(given["args"])), None)} | as_dict(given["kwargs"])
    fields = as_dict(given)
    items = unpacked(first(fields, "messages", "input", "contents")) if fields else given
    if isinstance(items, str) and not items.startswith(_NOT_WORDS):
        items = [{"role": "user", "content": items}]
    items = as_list(items)
    if len(items) == 1 and isinstance(items[0], list):  # LangChain's batch of one
        items = items[0]
    listed = [item["content"] for item in items if _is_definition(item)]
    request = {key: fields[key] for key in _REQUEST_KEYS if key in fields}
    request["messages"] = [_message(item) for item in items if not _is_definition(item)]
    return request | {"tools": unpacked(first(fields, "tools", "functions")) or listed or tools}


def _is_definition(item: Any) -> bool:
    """Langfuse's handler for LangChain adds each tool to the messages."""
    message = as_dict(item)
    is_bare = message.keys() == {"role", "content"} and message["role"] == "tool"
    return is_bare and not as_dict(message["content"]).keys().isdisjoint(("function", "input_schema", "parameters"))


def _message(item: Any) -> Any:
    message = as_dict(item)
    # The provider's own calls have the arguments as the model wrote them.
    if "role" in message and (calls := as_list(calls_of(as_dict(message.get("additional_kwargs"))))):
        return with_calls(message | {"invalid_tool_calls": []}, calls)
    return with_calls(message, as_list(unpacked(calls_of(message)))) if message else item


def _response(answer: Any) -> Json:
    fields = as_dict(answer)
    if len(fields) == 1 and (inner := first(fields, "output", "message")) is not None:
        return _response(unpacked(inner))
    if any(isinstance(item, dict) for item in as_list(fields.get("generations"))):
        return fields | {"generations": [fields["generations"]]}
    if not fields.keys().isdisjoint(("choices", "candidates", "generations", "output")):
        return fields
    if not fields.keys().isdisjoint(_MESSAGE_KEYS):
        return fields | {"output": [_message(fields)]}
    if "tool_calls" in fields:
        return {"output": [_message({"role": "assistant"} | fields)]}
    if isinstance(answer, str) and not answer.startswith(_NOT_WORDS):
        return {"output": [{"role": "assistant", "content": answer}]}
    items = list(map(as_dict, as_list(fields.get("messages", answer))))
    if items and all("role" not in item and ("toolName" in item or "function" in item) for item in items):
        return {"output": [with_calls({"role": "assistant"}, items)]}
    if items and all(item.get("type") in ("text", "tool_use", "thinking") for item in items):
        return {"content": items}
    is_reply = all(item.get("role", "assistant") in ("assistant", "model") for item in items)
    return {"output": list(map(_message, items))} if is_reply else {}
