"""Works out whose each span is, and whether they consent, from all that its trace has said."""

from typing import TypeVar

from flywheel.core.identity import CONVERSATION_KEYS, first_id
from flywheel.sdk.bounded_map import BoundedMap
from flywheel.sdk.items import Item
from flywheel.sdk.scope import NO_SCOPE, STATED_KEYS, Scope, as_id, stated_scope
from flywheel.sdk.trace_buffer import Segment

Value = TypeVar("Value")


def read_scopes(segment: Segment) -> set[Scope]:
    """Add the ids in each item's attributes to its scope, and return all that the segment has said."""
    for item in segment.items:
        if not item.attributes.keys().isdisjoint(STATED_KEYS):
            item.scope = stated_scope(item.attributes, item.scope)
    scopes = segment.scopes.union([item.scope for item in segment.items])
    # A trace may be cut short while the span that names its conversation, or refuses, is still open.
    foreign_ids: dict[int, str | None] = {}
    for span_id, (scope, parent, live) in segment.open_spans.items():
        values = live.copy()
        scopes.add(stated_scope(values, scope))
        foreign_ids[span_id] = foreign_ids.get(parent and parent.span_id) or as_id(first_id(values, CONVERSATION_KEYS))
    if not any(scope.conversation_id for scope in scopes):
        _read_foreign_ids(segment.items, foreign_ids)
        scopes.update([item.scope for item in segment.items])
    return scopes


class Owners:
    def __init__(self) -> None:
        self._of_trace: BoundedMap[Scope] = BoundedMap()
        self._trace_has_refusal: BoundedMap[bool] = BoundedMap()
        # Apart, so that the many who agree do not push out the few who refuse.
        self._agreed: BoundedMap[bool] = BoundedMap()
        self._withheld: BoundedMap[bool] = BoundedMap()

    def assign(self, segment: Segment, scopes: set[Scope]) -> dict[Scope, list[Item]]:
        """Group a segment's items by their complete scope. A scope that no span used has an empty group."""
        if len(scopes) == 1 and (scope := next(iter(scopes))).conversation_id and scope.consent is not False:
            # By far the most common case: one context around the whole trace.
            complete = {scope: self._continue_trace(segment.trace_id, scope)}
        else:
            complete = self._complete(segment.trace_id, scopes)
        complete = {scope: self._with_known_consent(whole) for scope, whole in complete.items()}
        groups: dict[Scope, list[Item]] = {whole: [] for whole in complete.values()}
        for item in segment.items:
            item.scope = complete[item.scope]
            groups[item.scope].append(item)
        return groups

    def _complete(self, trace_id: int, scopes: set[Scope]) -> dict[Scope, Scope]:
        conversations, users, consents, versions, *_ = (
            set(values) - {None} for values in zip(NO_SCOPE, *scopes, strict=True)
        )
        # Somebody who refuses without naming the conversation is not one of those who agreed to it.
        agreeing = {scope.user_id for scope in scopes if scope.consent and scope.conversation_id}
        has_another_user = agreeing and any(
            scope.consent is False and not scope.conversation_id and scope.user_id not in {None, *agreeing}
            for scope in scopes
        )
        if len(conversations) <= 1 and len(users) <= 1 and not has_another_user:
            shared = Scope(_only(conversations), _only(users), min(consents, default=None), _only(versions))
            shared = self._continue_trace(trace_id, shared)
            complete = {
                scope: Scope(*shared[:3], scope.prompt_version or shared.prompt_version, scope.agent)
                for scope in scopes
            }
        else:
            complete = _keep_apart(scopes)
        if False in consents:
            self._trace_has_refusal.put(trace_id, True)
        elif self._trace_has_refusal.get(trace_id):
            # Such as a root, which may quote the person who refused.
            complete |= {scope: Scope(consent=False) for scope in complete if scope.says_nothing_of_people}
        return complete

    def _continue_trace(self, trace_id: int, scope: Scope) -> Scope:
        """Late spans belong with the rest of their trace, unless they name somebody else."""
        earlier = self._of_trace.get(trace_id)  # has no agent, since a trace passes from one to another
        if earlier and _ids(scope) <= _ids(earlier.over(scope)):
            scope = scope.over(earlier)
            if earlier.consent is False:
                scope = scope._replace(consent=False)
        if scope != NO_SCOPE:
            self._of_trace.put(trace_id, scope._replace(agent=None) if scope.agent else scope)
        return scope

    def _with_known_consent(self, scope: Scope) -> Scope:
        """A conversation's last answer stands for its later turns and feedback."""
        if (conversation := scope.conversation_id) is None:
            return scope
        consent = scope.consent
        if consent is None:
            consent = False if self._withheld.get(conversation) else self._agreed.get(conversation)
        if consent is None:
            return scope
        (self._withheld if consent else self._agreed).pop(conversation, None)
        (self._agreed if consent else self._withheld).put(conversation, True)
        return scope if consent is scope.consent else scope._replace(consent=consent)


def _only(values: set[Value]) -> Value | None:
    return next(iter(values)) if len(values) == 1 else None


def _ids(scope: Scope) -> set[tuple[str, str]]:
    named = (("conversation", scope.conversation_id), ("user", scope.user_id))
    return {(kind, value) for kind, value in named if value is not None}


def _keep_apart(scopes: set[Scope]) -> dict[Scope, Scope]:
    """In a trace that serves several people, a refusal covers every span that is not clearly somebody else's."""
    refusals = [_ids(scope) for scope in scopes if scope.consent is False]
    covers_all = not all(refusals)
    refused = {one for ids in refusals for one in ids}

    def is_refused(scope: Scope) -> bool:
        return bool(refusals) and (covers_all or not _ids(scope) or not refused.isdisjoint(_ids(scope)))

    return {scope: scope._replace(consent=False) if is_refused(scope) else scope for scope in scopes}


def _read_foreign_ids(items: list[Item], id_of_span: dict[int, str | None]) -> None:
    """The outermost id wins, since some frameworks make one up for each sub-agent. Parents end after their children."""
    for item in reversed(items):
        parent_id = item.span_id if item.is_log else item.source.parent and item.source.parent.span_id
        found = id_of_span.get(parent_id) or as_id(first_id(item.attributes, CONVERSATION_KEYS))
        if found:
            id_of_span[item.span_id] = found
            item.scope = item.scope._replace(conversation_id=found)
