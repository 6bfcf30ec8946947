"""Whose work the running code is doing."""

from contextvars import ContextVar
from typing import NamedTuple


class Scope(NamedTuple):
    conversation_id: str | None = None
    user_id: str | None = None
    consent: bool | None = None
    prompt_version: str | None = None

    def over(self, outer: "Scope") -> "Scope":
        """This scope, with what it leaves unsaid taken from another."""
        return Scope._make(theirs if ours is None else ours for ours, theirs in zip(self, outer, strict=True))


NO_SCOPE = Scope()

# Not OpenTelemetry's baggage, which would carry user ids to every service that the agent calls.
current_scope: ContextVar[Scope] = ContextVar("flywheel_scope", default=NO_SCOPE)


def as_id(value: object) -> str | None:
    """Ids may be numbers or UUIDs. Protobuf cannot carry a lone surrogate."""
    if value is None:
        return None
    return str(value).encode(errors="replace").decode() or None
