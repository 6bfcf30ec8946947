"""OpenAI's chat completions, and any server that speaks them."""

from flywheel.core.json_values import Json
from flywheel.core.messages import Message, calls_of, with_calls
from flywheel.models.llm import REASONING, ModelSettings, Reply, Request

from .chat_message import text_and_calls
from .http import Endpoint, unreadable, usage_of
from .wire import safe_request

_REASONING_FIELDS = ("reasoning_content", "reasoning_details", "extra_content")


class OpenAIModel:
    def __init__(self, settings: ModelSettings) -> None:
        self._model = settings.model
        self._endpoint = Endpoint(settings, "OPENAI", "https://api.openai.com/v1", "/chat/completions", _auth_headers)

    def complete(self, request: Request) -> Reply:
        messages, tools, names = safe_request(request)
        body = {"model": self._model, "messages": list(map(_with_reasoning, messages)), **request.parameters}
        if request.tools:
            body["tools"] = [tool.to_request() for tool in tools]
        raw = self._endpoint.post(body)
        if not raw.get("choices"):
            raise unreadable("no choices", raw)
        try:
            choice = raw["choices"][0]
            # Gateways put an upstream failure here, beside an empty message that would pass for an abstention.
            if choice.get("error") or choice.get("finish_reason") == "error":
                raise unreadable("an error in its choice", raw)
            # No other finish_reason is consulted: many servers say "stop" though there are calls.
            text, calls = text_and_calls(choice["message"], names.original)
            reasoning = _reasoning(choice["message"])
        except (KeyError, TypeError, AttributeError):
            raise unreadable("no readable message", raw) from None
        usage = usage_of(raw, ["prompt_tokens"], "completion_tokens")
        return Reply(
            text, calls, usage, str(raw.get("model") or "") or None, raw, reasoning, choice.get("finish_reason")
        )

    def close(self) -> None:
        self._endpoint.close()


def _auth_headers(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


def _reasoning(message: Json) -> list[Json] | None:
    """The reasoning fields of the message, then of each call. A thinking model's server requires them back."""
    parts = [message, *calls_of(message)]
    found = [{name: part[name] for name in _REASONING_FIELDS if part.get(name) is not None} for part in parts]
    return found if any(found) else None


def _with_reasoning(message: Message) -> Json:
    fields = dict(message.json)
    own, *of_calls = fields.pop(REASONING, None) or [{}]
    added = dict(enumerate(of_calls))
    calls = [call | added.get(number, {}) for number, call in enumerate(calls_of(fields))]
    return with_calls(fields | own, calls)
