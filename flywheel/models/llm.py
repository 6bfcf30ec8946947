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
from flywheel.models.finish_reasons import REJECTION_CODES, early_end_of, finish_reason_of
from flywheel.records import Usage

REASONING = "own_reasoning"


class ModelSettings(Section):
    """Which model to ask, where, and how fast."""

    model: str
    """The model's name, or "module:function" for the python provider."""
    provider: str = "openai"
    """openai (any compatible server), openai_responses, anthropic, python, or an installed connector."""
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
        if reserved := {"model", "messages", "input", "tools", "stream"} & self.parameters.keys():
            raise ValueError(f"remove {', '.join(sorted(reserved))} from parameters, since Flywheel decides that")
        return self

    @property
    def server_url(self) -> str | None:
        """`base_url`, or else a variable such as OPENAI_BASE_URL. None means the provider's own server."""
        company = self.provider.removesuffix("_responses")
        return self.base_url or os.environ.get(f"{company.upper()}_BASE_URL") or None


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
        """Why the reply is not whole, as `finish_reasons` names it, or None if it is."""
        return early_end_of(self.finish_reason)


def rejected_call(body: Any) -> Reply | None:
    """The reply that an error's body stands for, if it says that the model wrote a bad call."""
    reason = finish_reason_of(body)
    return Reply(raw=body, finish_reason=reason) if reason in REJECTION_CODES else None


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
