"""Anthropic's Messages API."""

from flywheel.core.json_values import Json
from flywheel.core.messages import Call, Message, Tool
from flywheel.models.finish_reasons import finish_reason_of
from flywheel.models.llm import REASONING, ModelSettings, Reply, Request, rejected_call

from .http import Endpoint, usage_of
from .root_schema import with_plain_root
from .wire import safe_request

_MAX_TOKENS = 4096  # the API has no default
_INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class AnthropicModel:
    def __init__(self, settings: ModelSettings) -> None:
        self._model = settings.model
        self._endpoint = Endpoint(settings, "ANTHROPIC", "https://api.anthropic.com", "/v1/messages", _auth_headers)

    def complete(self, request: Request) -> Reply:
        messages, tools, names = safe_request(request)
        body = {"model": self._model, "max_tokens": _MAX_TOKENS, "messages": _turns(messages), **request.parameters}
        if system := "\n\n".join(message.text for message in messages if message.is_instruction):
            body["system"] = system
        if request.tools:
            body["tools"] = [_tool(with_plain_root(tool)) for tool in tools]
        raw = self._endpoint.post(body)
        if rejected := rejected_call(raw):
            return rejected
        try:
            text = "".join(block["text"] for block in raw["content"] if block["type"] == "text")
            uses = [block for block in raw["content"] if block["type"] == "tool_use"]
            calls = tuple(Call.of(names.original(str(use["name"])), use.get("input")) for use in uses)
            thinking = [block for block in raw["content"] if block["type"] in ("thinking", "redacted_thinking")]
        except (KeyError, TypeError):
            raise self._endpoint.unreadable("no readable content", raw) from None
        usage = usage_of(raw, _INPUT_TOKENS, "output_tokens")
        return Reply(
            text or None, calls, usage, str(raw.get("model") or "") or None, raw, thinking, finish_reason_of(raw)
        )

    def close(self) -> None:
        self._endpoint.close()


def _auth_headers(key: str) -> dict[str, str]:
    return {"x-api-key": key, "anthropic-version": "2023-06-01"}


def _tool(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": {"type": "object"} | tool.parameters}


def _turns(messages: list[Message]) -> list[Json]:
    """Roles alternate, results are the user's, and no text block is blank."""
    turns: list[Json] = []
    for message in messages:
        if not message.is_instruction and (blocks := _blocks(message)):
            role = "assistant" if message.role == "assistant" else "user"
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            turns[-1]["content"] += blocks
    if not turns or turns[0]["role"] != "user":  # as when the agent greets first
        turns.insert(0, {"role": "user", "content": [{"type": "text", "text": "(The conversation starts.)"}]})
    if turns[-1]["role"] != "user":  # the API would take it for the start of the reply, which newer models refuse
        turns.append({"role": "user", "content": [{"type": "text", "text": "(Continue.)"}]})
    return turns


def _blocks(message: Message) -> list[Json]:
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}]
    blocks: list[Json] = list(message.json.get(REASONING, ()))
    blocks += [{"type": "text", "text": message.text}] if message.text.strip() else []
    for call in message.calls:
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.parsed_arguments() or {}})
    return blocks
