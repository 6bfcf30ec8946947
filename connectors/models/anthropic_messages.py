"""Anthropic's Messages API."""

from typing import Any

import anthropic

from flywheel.proxies import exempt_loopback
from flywheel.records import Call, Message, Tool, Usage
from flywheel.regression.models import REASONING, Reply, Request
from flywheel.regression.prompts import SYSTEM_ROLES, text_of
from flywheel.regression.settings import Candidate
from flywheel.scoring.text_calls import arguments_text

from .http import api_key, post, token_count, unreadable, withheld_headers
from .wire import ToolNames, safe_messages, safe_tools

_MAX_TOKENS = 4096  # the API has no default
_INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class AnthropicModel:
    def __init__(self, candidate: Candidate) -> None:
        exempt_loopback(candidate.base_url)
        self._model = candidate.model
        self._client = anthropic.Anthropic(
            api_key=api_key(candidate, "ANTHROPIC_API_KEY"),
            base_url=candidate.base_url,
            timeout=candidate.timeout_seconds,
            max_retries=0,
            default_headers=withheld_headers(anthropic, candidate, "ANTHROPIC"),
            open_telemetry=False,
        )

    def complete(self, request: Request) -> Reply:
        names = ToolNames(request)
        messages = safe_messages(request, names)
        body = {"model": self._model, "max_tokens": _MAX_TOKENS, "messages": _turns(messages), **request.parameters}
        if system := "\n\n".join(text_of(m["content"]) for m in messages if m["role"] in SYSTEM_ROLES):
            body["system"] = system
        if request.tools:
            body["tools"] = [_tool(function) for function in safe_tools(request, names)]
        raw = post(anthropic, self._client, "/v1/messages", body)
        try:
            text = "".join(block["text"] for block in raw["content"] if block["type"] == "text")
            uses = [block for block in raw["content"] if block["type"] == "tool_use"]
            calls = tuple(Call(names.inward(str(use["name"])), arguments_text(use.get("input"))) for use in uses)
            thinking = [block for block in raw["content"] if block["type"] in ("thinking", "redacted_thinking")]
        except (KeyError, TypeError):
            raise unreadable("no readable content", raw) from None
        tokens = token_count(raw.get("usage"), *_INPUT_TOKENS), token_count(raw.get("usage"), "output_tokens")
        usage = Usage(*tokens) if any(tokens) else None
        return Reply(text or None, calls, usage, str(raw.get("model") or "") or None, raw, thinking)

    def close(self) -> None:
        self._client.close()


def _tool(function: Tool) -> Tool:
    schema = {"type": "object"} | (function.get("parameters") or {})
    return {"name": function["name"], "description": function.get("description") or "", "input_schema": schema}


def _turns(messages: list[Message]) -> list[Message]:
    """Roles alternate, results are the user's, and no text block is blank."""
    turns: list[Message] = []
    for message in messages:
        if message["role"] not in SYSTEM_ROLES and (blocks := _blocks(message)):
            role = "assistant" if message["role"] == "assistant" else "user"
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            turns[-1]["content"] += blocks
    if not turns or turns[0]["role"] != "user":  # as when the agent greets first
        turns.insert(0, {"role": "user", "content": [{"type": "text", "text": "(The conversation starts.)"}]})
    return turns


def _blocks(message: Message) -> list[dict[str, Any]]:
    text = text_of(message["content"])
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text}]
    blocks: list[dict[str, Any]] = list(message.get(REASONING, ()))
    blocks += [{"type": "text", "text": text}] if text.strip() else []
    for item in message.get("tool_calls", ()):
        call = Call(**item["function"])
        blocks.append({"type": "tool_use", "id": item["id"], "name": call.name, "input": call.parsed_arguments() or {}})
    return blocks
