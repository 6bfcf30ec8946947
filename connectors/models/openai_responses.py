"""OpenAI's Responses API. Each request holds its whole history, and the server is asked to store nothing."""

from typing import Any

from flywheel.core.json_values import Json, as_dict, as_name
from flywheel.core.messages import Call, Message, Tool, text_of
from flywheel.models.finish_reasons import finish_reason_of
from flywheel.models.llm import REASONING, ModelSettings, Reply, Request, rejected_call

from .http import usage_of
from .openai_compatible import openai_endpoint
from .root_schema import with_plain_root
from .wire import safe_request


class ResponsesModel:
    def __init__(self, settings: ModelSettings) -> None:
        self._model = settings.model
        self._endpoint = openai_endpoint(settings, "/responses")

    def complete(self, request: Request) -> Reply:
        messages, tools, names = safe_request(request)
        items = [item for message in messages for item in _items(message)]
        body = {"model": self._model, "store": False, **request.parameters, "input": items}
        if request.tools:
            body["tools"] = [_tool(with_plain_root(tool)) for tool in tools]
        raw = self._endpoint.post(body)
        if rejected := rejected_call(raw):
            return rejected
        if raw.get("status") not in (None, "completed", "incomplete"):
            raise self._endpoint.unreadable("a response that did not finish", raw)
        try:
            output = raw["output"]
            text = "\n".join(text_of(item) for item in output if item["type"] == "message")
            made = [item for item in output if item["type"] == "function_call"]
            calls = tuple(Call.of(names.original(str(item["name"])), item.get("arguments")) for item in made)
        except (KeyError, TypeError):
            raise self._endpoint.unreadable("no readable output", raw) from None
        # Reasoning that has only an id cannot be sent back, since the server has not stored it.
        thoughts = (item for item in output if item["type"] == "reasoning")
        own_items = output if all(item.get("encrypted_content") or item.get("content") for item in thoughts) else None
        usage = usage_of(raw, ["input_tokens"], "output_tokens")
        model = as_name(raw.get("model")) or None
        return Reply(text or None, calls, usage, model, raw, own_items, finish_reason_of(raw))

    def close(self) -> None:
        self._endpoint.close()


def _tool(tool: Tool) -> Json:
    # Without `strict`, this API makes a schema strict where it can, and the model fills in every optional parameter.
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": {"type": "object", "properties": {}} | tool.parameters,
        "strict": tool.definition.get("strict") is True,
    }


def _items(message: Message) -> list[Json]:
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.call_id, "output": message.text}]
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        for call in message.calls
    ]
    if own_items := message.json.get(REASONING):  # in their order, with their reasoning and each message's phase
        safe = iter(calls)
        return [item | next(safe, {}) if item["type"] == "function_call" else item for item in own_items]
    content: Any = message.text
    if message.role == "user" and message.media:
        content = [converted for part in message.content if (converted := _part(part))] or message.shown_text
    return [{"role": message.role, "content": content}, *calls] if content or not calls else calls


def _part(part: Any) -> Json | None:
    fields = as_dict(part)
    if url := as_dict(fields.get("image_url")).get("url"):
        return {"type": "input_image", "image_url": url, "detail": fields["image_url"].get("detail", "auto")}
    if file := as_dict(fields.get("file")):
        return {"type": "input_file", **file}
    return {"type": "input_text", "text": text} if (text := text_of({"content": [part]})) else None
