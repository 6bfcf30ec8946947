"""What a model connector provides. It registers a class under the entry point group `flywheel.models`."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol, runtime_checkable

from flywheel.core.json_values import Json
from flywheel.core.messages import Call
from flywheel.records import Usage
from flywheel.settings.regression import Candidate

REASONING = "own_reasoning"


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
    def __init__(self, candidate: Candidate) -> None: ...

    def complete(self, request: Request) -> Reply:
        """Ask once, or raise ProviderError. Many threads call this at a time, and the runner does the retries."""

    def close(self) -> None: ...


@runtime_checkable
class ReadsFiles(Protocol):
    """A model that is made of local files also says which, so that a run goes stale when one of them changes."""

    def files(self) -> dict[str, str | None]:
        """Each file loaded so far, with its `fingerprints.file_digest` as it was then."""
