"""Whose each span of one trace is, by its own ids and its ancestors'. A sibling's ids may be another customer's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from flywheel.core.identity import CONVERSATION_KEYS, USER_KEYS, first_id
from flywheel.spans.records import Attributes, Span

_ID_KEYS = frozenset((*CONVERSATION_KEYS, *USER_KEYS))


class Owner(NamedTuple):
    conversation: str | None
    user: str | None
    conversation_key: str | None  # the attribute that named the conversation
    has_root: bool  # whether all of its ancestors are known


def owners_of(spans: list[Span]) -> dict[str, Owner]:
    """By span id, parents first."""
    owners: dict[str, Owner] = {}
    contexts: dict[str, Attributes] = {}
    for span in parents_first(spans):
        parent = owners.get(span.parent_id)
        context = contexts[span.span_id] = ids_in(span.resource) | contexts.get(span.parent_id, {})
        context |= ids_in(span.attributes)
        owners[span.span_id] = Owner(
            first_id(context, CONVERSATION_KEYS),
            first_id(context, USER_KEYS),
            next((key for key in CONVERSATION_KEYS if key in context), None),
            parent.has_root if parent else not span.parent_id,
        )
    return owners


def serves_several(owners: Iterable[Owner]) -> bool:
    """Ids under different attributes do not count as two, since a framework may make up its own beside the user's."""
    names = defaultdict(set)
    for owner in owners:
        names[owner.conversation_key].add(owner.conversation)
        names["user"].add(owner.user)
    return any(len(values - {None}) > 1 for values in names.values())


def ids_in(attributes: Attributes) -> Attributes:
    return {key: attributes[key] for key in attributes.keys() & _ID_KEYS if attributes[key] not in (None, "")}


def parents_first(spans: list[Span]) -> Iterator[Span]:
    """Depth first, since start times alone may tie or come from different clocks."""
    known = {span.span_id for span in spans}
    children = defaultdict(list)
    for span in reversed(spans):
        children[span.parent_id].append(span)
    # After the roots come all the others, for spans whose parents form a loop.
    stack = spans[::-1] + [span for span in reversed(spans) if span.parent_id not in known]
    while known:
        span = stack.pop()
        if span.span_id in known:
            known.remove(span.span_id)
            stack += children.get(span.span_id, ())
            yield span
