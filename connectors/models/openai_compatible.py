"""OpenAI's chat completions, and any server that speaks them."""

from flywheel.core.json_values import Json, as_name
from flywheel.core.messages import Message, Tool, calls_of, with_calls
from flywheel.models.finish_reasons import early_end_of, finish_reason_of
from flywheel.models.llm import REASONING, ModelSettings, ProviderError, Reply, Request, rejected_call

from .chat_message import text_and_calls
from .http import Endpoint, usage_of
from .root_schema import with_plain_root
from .wire import safe_request

_REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details", "extra_content")

# What some servers demand and others refuse, each named by the words of the 400 that demands it.
_SIGNATURES = "thought_signature"
_REASONING_TEXT = "reasoning_content"
_PLAIN_ROOTS = "at the top level"
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Google's, for foreign calls


class OpenAIModel:
    def __init__(self, settings: ModelSettings) -> None:
        self._model = settings.model
        self._endpoint = openai_endpoint(settings, "/chat/completions")
        self._demands: set[str] = set()

    def complete(self, request: Request) -> Reply:
        messages, tools, names = safe_request(request)
        raw = self._post(messages, tools, request.parameters)
        if rejected := rejected_call(raw):
            return rejected
        if not raw.get("choices"):
            raise self._endpoint.unreadable("no choices", raw)
        reason = finish_reason_of(raw)
        try:
            choice = raw["choices"][0]
            if early_end_of(reason):  # a filter may leave no message at all
                message = choice.get("message") or {}
            # Gateways put an upstream failure here, beside an empty message that would pass for an abstention.
            elif choice.get("error") or reason == "error":
                raise self._endpoint.unreadable("an error in its choice", raw)
            else:
                message = choice["message"]
            # Calls count whatever the reason is: many servers say "stop" though there are some.
            text, calls = text_and_calls(message, names.original)
            own_fields = _own_fields(message)
        except (KeyError, TypeError, AttributeError):
            raise self._endpoint.unreadable("no readable message", raw) from None
        usage = usage_of(raw, ["prompt_tokens"], "completion_tokens")
        return Reply(text, calls, usage, as_name(raw.get("model")) or None, raw, own_fields, reason)

    def _post(self, messages: list[Message], tools: list[Tool], parameters: Json) -> Json:
        """A server's demand is learnt from its first refusal, since a gateway may give any model any name."""
        while True:
            demands = set(self._demands)
            body = {"model": self._model, "messages": self._history(messages, demands), **parameters}
            if tools:
                body["tools"] = [(with_plain_root(t) if _PLAIN_ROOTS in demands else t).to_request() for t in tools]
            try:
                return self._endpoint.post(body)
            except ProviderError as error:
                said = "" if error.is_transient else error.raw or ""
                if "/v1/responses" in said:
                    fix = 'Set provider = "openai_responses"'
                    if "reasoning_effort" in said:
                        fix += ', or test it without reasoning by parameters = {reasoning_effort = "none"}'
                    raise ProviderError(f"{error}. {fix}", is_fatal=True, raw=error.raw) from None
                if not (
                    new := {words for words in (_SIGNATURES, _REASONING_TEXT, _PLAIN_ROOTS) if words in said} - demands
                ):
                    raise
                self._demands |= new

    def _history(self, messages: list[Message], demands: set[str]) -> list[Json]:
        history: list[Json] = []
        ids: dict[str, str] = {}
        for message in messages:
            fields = dict(message.json)
            own, *of_calls = fields.pop(REASONING, None) or [{}]
            added, calls = dict(enumerate(of_calls)), []
            for number, (call, entry) in enumerate(zip(message.calls, calls_of(fields), strict=True)):
                if "kimi" in self._model.lower():  # it reads the tool's name from the id, and copies the ids it sees
                    entry = entry | {"id": f"functions.{call.name}:{len(ids)}"}
                if _SIGNATURES in demands and number == 0:
                    entry = entry | {"extra_content": _NO_SIGNATURE}
                calls.append(entry | added.get(number, {}))
                ids[call.id] = calls[-1]["id"]
            if message.role == "tool":
                fields["tool_call_id"] = ids[message.call_id]
            elif message.role == "assistant" and _REASONING_TEXT in demands:
                fields["reasoning_content"] = " "  # some servers take an empty one for none
            history.append(with_calls(fields | own, calls))
        return history

    def close(self) -> None:
        self._endpoint.close()


def openai_endpoint(settings: ModelSettings, path: str) -> Endpoint:
    return Endpoint(
        settings, "OPENAI", "https://api.openai.com/v1", path, lambda key: {"authorization": f"Bearer {key}"}
    )


def _own_fields(message: Json) -> list[Json] | None:
    """What the server wants back of the message, then of each call: its reasoning, and its ids if they are usable."""
    calls = calls_of(message)
    found = [
        {name: part[name] for name in _REASONING_FIELDS if part.get(name) is not None} for part in (message, *calls)
    ]
    ids = [as_name(call.get("id")) for call in calls]
    if all(ids) and len(set(ids)) == len(ids):
        found[1:] = [fields | {"id": id} for fields, id in zip(found[1:], ids, strict=True)]
    return found if any(found) else None
