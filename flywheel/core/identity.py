"""Whose conversation a span belongs to, read without parsing its messages. The SDK reads it the same way."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from flywheel.core import attributes as names

# Each in order of precedence.
CONVERSATION_KEYS = (
    names.CONVERSATION_ID,
    "gen_ai.conversation.id",
    "session.id",
    "ai.telemetry.metadata.sessionId",
    "ai.settings.context.sessionId",
    "traceloop.association.properties.conversation_id",
    "traceloop.association.properties.session_id",
    "traceloop.association.properties.thread_id",
    "gcp.vertex.agent.session_id",
    "langfuse.session.id",
)
USER_KEYS = (
    names.USER_ID,
    "user.id",
    "enduser.id",
    "ai.telemetry.metadata.userId",
    "ai.settings.context.userId",
    "traceloop.association.properties.user_id",
    "langfuse.user.id",
)
_ANSWERS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


class Attributed(Protocol):
    """A span or a log record."""

    @property
    def attributes(self) -> Mapping[str, Any]: ...
    @property
    def resource(self) -> Mapping[str, Any]: ...


class Identity(NamedTuple):
    conversation_id: str | None
    user_id: str | None
    consent: bool | None  # None: the user was not asked, or the answer is not understood


def identity_of(span: Attributed) -> Identity:
    own, resource = span.attributes, span.resource
    return Identity(
        first_id(own, CONVERSATION_KEYS) or first_id(resource, CONVERSATION_KEYS),
        first_id(own, USER_KEYS) or first_id(resource, USER_KEYS),
        as_consent(own.get(names.CONSENT, resource.get(names.CONSENT))),
    )


def first_id(attributes: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    for key in keys:
        if key in attributes and attributes[key] not in (None, ""):
            return str(attributes[key])
    return None


def as_consent(value: object) -> bool | None:
    """None for anything but a clear yes or no. Baggage and environment variables can only carry text."""
    return None if value is None else _ANSWERS.get(str(value).strip().lower())
