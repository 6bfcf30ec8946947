"""Asking a language model: the settings that name one, requests, replies, and the connector's protocol."""

import os
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Protocol, Self

from pydantic import Field, StringConstraints, model_validator

from flywheel.core.json_values import Json
from flywheel.core.messages import Call
from flywheel.core.plugins import load_named
from flywheel.core.section import Section
from flywheel.records import Usage

REASONING = "own_reasoning"

# Why a reply is not whole.
CUT_OFF = "cut_off"
CONTEXT_FULL = "context_full"
FILTERED = "filtered"
# A finish reason is known by a part of it, since gateways add words, as in "content_filter: RECITATION".
_EARLY_ENDS = {
    CONTEXT_FULL: ("context_window", "model_length"),
    CUT_OFF: ("length", "max_tokens", "max_output_tokens", "incomplete", "pause_turn"),
    FILTERED: ("content_filter", "refusal", "safety", "recitation", "blocklist", "prohibited", "spii", "guardrail"),
}


class ModelSettings(Section):
    """Which model to ask, where, and how fast."""

    model: str
    """The model's name, or "module:function" for the python provider."""
    provider: str = "openai"
    """openai (any compatible server), anthropic, python, or an installed connector."""
    base_url: Annotated[str, StringConstraints(pattern=r"^https?://")] | None = Field(
        default=None, examples=["http://127.0.0.1:8000/v1"]
    )
    """The server, if it is not the provider's own."""
    api_key_env: Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")] | None = Field(
        default=None, examples=["MY_API_KEY"]
    )
    """The environment variable that holds the key. The provider's usual one is never sent to a base_url."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    """Sent with each request, such as temperature. Nothing else is."""
    concurrency: int = Field(default=8, ge=1, le=256)
    """Requests in flight at one time."""
    requests_per_minute: float | None = Field(default=None, gt=0, examples=[500])
    """The most requests to start in a minute."""
    timeout_seconds: float = Field(default=120, gt=0)
    retries: int = Field(default=3, ge=0)
    """Further tries after a timeout, a rate limit or a server's error."""

    @model_validator(mode="after")
    def _has_no_reserved_parameter(self) -> Self:
        if reserved := {"model", "messages", "tools", "stream"} & self.parameters.keys():
            raise ValueError(f"remove {', '.join(sorted(reserved))} from parameters, since Flywheel decides that")
        return self

    @property
    def server_url(self) -> str | None:
        """`base_url`, or else a variable such as OPENAI_BASE_URL. None means the provider's own server."""
        return self.base_url or os.environ.get(f"{self.provider.upper()}_BASE_URL") or None


@dataclass(frozen=True, slots=True)
class Request:
    messages: list[Json]  # in OpenAI's chat format, as the tools are
    tools: list[Json]
    parameters: dict[str, Any]
    clock: datetime | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    text: str | None = None
    calls: tuple[Call, ...] = ()
    usage: Usage | None = None
    model: str | None = None  # as the server names it, often with a date
    raw: Any = None
    # What the server wants back with this reply in a whole task. Its message then holds it under REASONING.
    reasoning: Any = None
    finish_reason: str | None = None  # in the provider's own words

    @property
    def early_end(self) -> str | None:
        """CUT_OFF, CONTEXT_FULL or FILTERED. Such a reply does not show what the model would have done."""
        reason = (self.finish_reason or "").lower()
        return next((end for end, words in _EARLY_ENDS.items() if any(word in reason for word in words)), None)


class ProviderError(Exception):
    """The server gave no answer, which is not the model's mistake. The reason never quotes the request or the body."""

    def __init__(
        self,
        reason: str,
        *,
        is_transient: bool = False,
        is_fatal: bool = False,
        retry_after: float | None = None,
        raw: str | None = None,
    ) -> None:
        super().__init__(reason)
        self.is_transient = is_transient  # the same request may work later
        self.is_fatal = is_fatal  # no request will work, as with a wrong key
        self.retry_after = retry_after
        self.raw = raw


class Model(Protocol):
    """A connector registers such a class under the entry point group `flywheel.models`."""

    def __init__(self, settings: ModelSettings) -> None: ...

    def complete(self, request: Request) -> Reply:
        """Ask once, or raise ProviderError. Many threads call this at a time, and the caller does the retries."""

    def close(self) -> None: ...


def open_connector(settings: ModelSettings) -> Model:
    model: Model = load_named("models", settings.provider)(settings)
    return model
