"""Whose work the running code is doing."""

from collections.abc import Mapping
from contextvars import ContextVar
from enum import IntEnum
from typing import Any, NamedTuple

from flywheel.core import attributes
from flywheel.core.identity import as_consent
from flywheel.sdk.bounded_map import BoundedMap

# In the order of `scope_of`'s parameters.
STATED_KEYS = (
    attributes.CONVERSATION_ID,
    attributes.USER_ID,
    attributes.CONSENT,
    attributes.PROMPT_VERSION,
    attributes.AGENT,
)


class Objection(IntEnum):
    """What the application said that made `consent` False. Without one, spans are withheld only out of doubt."""

    REFUSED = 1  # the only one that may erase what is stored
    NOT_UNDERSTOOD = 2


class Scope(NamedTuple):
    conversation_id: str | None = None
    user_id: str | None = None
    consent: bool | None = None
    prompt_version: str | None = None
    agent: str | None = None
    objection: Objection | None = None

    @property
    def says_nothing_of_people(self) -> bool:
        return self.conversation_id is None and self.user_id is None and self.consent is None

    def over(self, outer: "Scope") -> "Scope":
        """This scope, with what it leaves unsaid taken from another. One person never refuses for another."""
        consent, objection = self.consent, self.objection
        if consent is None:
            consent = outer.consent
            objection = outer.objection if outer.objection and not self._names_another(outer) else None
        # The outer conversation is somebody else's if it names another user, or agreed without naming this one.
        is_another_user = (
            self.consent is False and self.user_id not in (None, outer.user_id) and (outer.user_id or outer.consent)
        )
        return Scope(
            self.conversation_id or (None if is_another_user else outer.conversation_id),
            self.user_id or outer.user_id,
            consent,
            self.prompt_version or outer.prompt_version,
            self.agent or outer.agent,
            objection,
        )

    def _names_another(self, other: "Scope") -> bool:
        return any(ours and theirs and ours != theirs for ours, theirs in zip(self[:2], other[:2], strict=True))


NO_SCOPE = Scope()

# Not OpenTelemetry's baggage, which would carry user ids to every service that the agent calls.
current_scope: ContextVar[Scope] = ContextVar("flywheel_scope", default=NO_SCOPE)

_SEVERAL_USERS = ""
_user_inside = BoundedMap[str]()  # by conversation, where only inner contexts name users


def nested(inner: Scope, outer: Scope) -> Scope:
    """The scope of a context inside another. A conversation id that has covered several users is a batch job's."""
    scope = inner.over(outer)
    if inner.user_id and outer.conversation_id and not (inner.conversation_id or outer.user_id):
        is_alone = _user_inside.get(outer.conversation_id) in (None, inner.user_id)
        _user_inside.put(outer.conversation_id, inner.user_id if is_alone else _SEVERAL_USERS)
        if inner.consent is False and not is_alone:
            return scope._replace(conversation_id=None)
    return scope


def scope_of(conversation_id: object, user_id: object, consent: object, prompt_version: object, agent: object) -> Scope:
    """A scope from the application's own values."""
    objection = None
    answer = None if consent is None else as_consent(consent)
    if consent is not None and not answer:
        answer, objection = False, Objection.NOT_UNDERSTOOD if answer is None else Objection.REFUSED
    return Scope(as_id(conversation_id), as_id(user_id), answer, as_id(prompt_version), as_id(agent), objection)


def stated_scope(values: Mapping[str, Any], outer: Scope) -> Scope:
    """What a span's own attributes add to its context. They cannot overrule its lack of consent."""
    stated = scope_of(*map(values.get, STATED_KEYS))
    if stated.consent and outer.consent is False:
        stated = stated._replace(consent=None)
    return stated.over(outer)


def as_id(value: object) -> str | None:
    """Ids may be numbers or UUIDs. Protobuf cannot carry a lone surrogate."""
    if value is None:
        return None
    text = str(value)
    return (text if text.isascii() else text.encode(errors="replace").decode()) or None
