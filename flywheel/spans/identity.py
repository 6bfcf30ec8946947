"""Whose conversation a span belongs to, read without parsing its messages."""

from typing import Any, NamedTuple

from flywheel import attributes as names
from flywheel.spans.records import Attributes, LogRecord, Span

# In order of precedence.
CONVERSATION_KEYS = (
    names.CONVERSATION_ID,
    "gen_ai.conversation.id",
    "session.id",
    "ai.telemetry.metadata.sessionId",
    "traceloop.association.properties.session_id",
)
USER_KEYS = (names.USER_ID, "user.id", "enduser.id", "ai.telemetry.metadata.userId")


class Identity(NamedTuple):
    conversation_id: str | None
    user_id: str | None
    consent: bool | None  # None: the user was not asked


def identity_of(span: Span | LogRecord) -> Identity:
    attributes = span.attributes
    return Identity(
        _first_id(attributes, CONVERSATION_KEYS),
        _first_id(attributes, USER_KEYS),
        _consent(attributes.get(names.CONSENT)),
    )


def _first_id(attributes: Attributes, keys: tuple[str, ...]) -> str | None:
    return next((str(value) for key in keys if (value := attributes.get(key)) not in (None, "")), None)


def _consent(value: Any) -> bool | None:
    """Baggage and environment variables can only carry text. Any answer but a clear yes is a refusal."""
    if value is None or value == "":
        return None
    return str(value).strip().lower() in ("true", "1", "yes")
