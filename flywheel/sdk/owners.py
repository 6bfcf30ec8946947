"""Works out whose each span is, and whether they consent, from all that its trace has said."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from flywheel import attributes
from flywheel.sdk.holding import Item, Segment
from flywheel.sdk.scope import NO_SCOPE, Scope, as_consent, as_id

_OUR_KEYS = frozenset((attributes.CONVERSATION_ID, attributes.USER_ID, attributes.CONSENT, attributes.PROMPT_VERSION))
_FOREIGN_CONVERSATION_KEYS = (
    "gen_ai.conversation.id",
    "session.id",
    "ai.telemetry.metadata.sessionId",
    "traceloop.association.properties.session_id",
)
_REMEMBERED = 10_000

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """A mapping that forgets what was written longest ago."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, Value] = OrderedDict()

    def get(self, key: Hashable) -> Value | None:
        return self._values.get(key)

    def put(self, key: Hashable, value: Value) -> None:
        self._values[key] = value
        self._values.move_to_end(key)
        if len(self._values) > _REMEMBERED:
            self._values.popitem(last=False)


class Owners:
    def __init__(self) -> None:
        self._of_trace: Recent[Scope] = Recent()
        self._consent_of_conversation: Recent[bool] = Recent()

    def assign(self, segment: Segment) -> dict[Scope, list[Item]]:
        """Group a segment's items by their complete scope."""
        _read_ids_from_attributes(segment)
        scopes = segment.scopes | {item.scope for item in segment.items}
        earlier = self._of_trace.get(segment.trace_id) or NO_SCOPE
        conversations, users, consents, versions = (
            set(values) - {None} for values in zip(NO_SCOPE, *scopes, strict=True)
        )
        if len(conversations) <= 1 and len(users) <= 1:
            shared = Scope(_only(conversations), _only(users), min(consents, default=None), _only(versions))
            shared = _continue(earlier, shared)
            complete = {scope: shared._replace(prompt_version=scope.prompt_version or shared[3]) for scope in scopes}
        else:
            shared = Scope(consent=False if False in (*consents, earlier.consent) else None)
            complete = _keep_apart(scopes, earlier)
        if shared != NO_SCOPE:
            self._of_trace.put(segment.trace_id, shared)
        complete = {scope: self._with_known_consent(whole) for scope, whole in complete.items()}
        groups: dict[Scope, list[Item]] = {}
        for item in segment.items:
            item.scope = complete[item.scope]
            groups.setdefault(item.scope, []).append(item)
        return groups

    def _with_known_consent(self, scope: Scope) -> Scope:
        """A conversation's last answer stands for its later turns and feedback."""
        if scope.conversation_id is None:
            return scope
        if scope.consent is None:
            scope = scope._replace(consent=self._consent_of_conversation.get(scope.conversation_id))
        if scope.consent is not None:
            self._consent_of_conversation.put(scope.conversation_id, scope.consent)
        return scope


def _only(values: set[Value]) -> Value | None:
    return next(iter(values)) if len(values) == 1 else None


def _ids(scope: Scope) -> set[tuple[int, object]]:
    return {(place, value) for place, value in enumerate(scope[:2]) if value is not None}


def _continue(earlier: Scope, scope: Scope) -> Scope:
    """Late spans belong with the rest of their trace, unless they name somebody else."""
    if earlier is NO_SCOPE or not _ids(scope) <= _ids(earlier) | _ids(earlier.over(scope)):
        return scope
    scope = scope.over(earlier)
    return scope._replace(consent=False) if earlier.consent is False and _ids(earlier) else scope


def _keep_apart(scopes: Iterable[Scope], earlier: Scope) -> dict[Scope, Scope]:
    """In a trace that serves several people, a refusal covers every span that is not clearly somebody else's."""
    refusals = [_ids(scope) for scope in scopes if scope.consent is False]
    covers_all = not all(refusals)
    if earlier.consent is False:
        refusals.append(_ids(earlier))
    refused = set().union(*refusals)

    def is_refused(scope: Scope) -> bool:
        return bool(refusals) and (covers_all or not _ids(scope) or not refused.isdisjoint(_ids(scope)))

    return {scope: scope._replace(consent=False) if is_refused(scope) else scope for scope in scopes}


def _read_ids_from_attributes(segment: Segment) -> None:
    for item in segment.items:
        if not _OUR_KEYS.isdisjoint(item.attributes):
            get = item.attributes.get
            stated = Scope(
                as_id(get(attributes.CONVERSATION_ID)),
                as_id(get(attributes.USER_ID)),
                False if item.scope.consent is False else as_consent(get(attributes.CONSENT)),
                as_id(get(attributes.PROMPT_VERSION)),
            )
            item.scope = stated.over(item.scope)
    if any(scope.conversation_id for scope in segment.scopes) or any(item.scope[0] for item in segment.items):
        return
    # The outermost id wins, since some frameworks make one up for each sub-agent. Parents end after their children.
    id_of_span: dict[int, str | None] = {}
    for item in reversed(segment.items):
        parent_id = item.span_id if item.is_log else item.source.parent and item.source.parent.span_id
        found = id_of_span.get(parent_id) or _foreign_id(item)
        if found:
            id_of_span[item.span_id] = found
            item.scope = item.scope._replace(conversation_id=found)


def _foreign_id(item: Item) -> str | None:
    for key in _FOREIGN_CONVERSATION_KEYS:
        if key in item.attributes:
            return as_id(item.attributes[key])
    return None
