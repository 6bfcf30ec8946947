"""Finding the spans that record one and the same model call, and naming that call."""

import re
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from flywheel.core.messages import text_of
from flywheel.records import Step
from flywheel.spans.dialect import ModelCall, merge_calls
from flywheel.spans.messages import calls_made
from flywheel.spans.traces import ModelSpan, conversation_id_in

_CLOCK_SKEW_NS = 2_000_000  # some SDKs round start times to a millisecond
_ID_PERIOD_NS = 10 * 10**9
_COPY_LAG_NS = 250_000_000  # between the ends of two instrumentors' spans of one call
_BY_RESPONSE = "response:"
# These keep the search linear when a server repeats itself.
_CANDIDATES = 16  # calls in flight that share a key
_MOST_COPIES = 6
_RANDOM_PART = re.compile("[A-Za-z0-9]{12,}")


@dataclass(slots=True, eq=False)
class Decision:
    """One model call, with every span that recorded it, outermost first."""

    id: str
    copies: list[ModelSpan]
    call: ModelCall

    @property
    def agent(self) -> str | None:
        return next(filter(None, (copy.agent for copy in self.copies)), None)


def decisions_from(models: list[ModelSpan]) -> list[Decision]:
    """In order of start time. In `models`, parents come before their children."""
    decisions, taken = [], set()
    for copies in _groups(_in_order(models)):
        # The innermost span is nearest to what the provider saw. It also ends first, and so arrives first.
        inner_first = sorted(copies, key=lambda copy: -copy.span.end_ns)[::-1]
        name = next(filter(None, map(_response_name, inner_first)), None)
        if name is None or name in taken:
            name = f"span:{_place(inner_first[0])}"
        taken.add(name)
        decisions.append(Decision(name, copies, merge_calls([copy.call for copy in inner_first])))
    return decisions


def has_shared_id(step: Step) -> bool:
    """Whether a copy of this step in another trace would get the same id."""
    return step.id.startswith(_BY_RESPONSE)


def possible_ids(step: Step) -> set[str]:
    """The step's id, and the one that a copy assembled alone gets if it ended just across the edge of a period."""
    if not has_shared_id(step) or step.started_at is None:
        return {step.id}
    end_ns = int(step.started_at.timestamp() * 1e9 + (step.duration_ms or 0) * 1e6)
    periods = ((end_ns + lag) // _ID_PERIOD_NS for lag in (-_COPY_LAG_NS, _COPY_LAG_NS))
    return {step.id, *(f"{step.id.rpartition(':')[0]}:{period}" for period in periods)}


def former_ids(decision: Decision) -> set[str]:
    """The ids that it may have had while some of its copies, or their token counts, had not arrived."""
    names = {f"span:{_place(copy)}" for copy in decision.copies}
    for name in filter(None, map(_response_name, decision.copies)):
        response, _, period = name.rsplit(":", 2)
        names |= {name, f"{response}:0:{period}"}
    return names


def has_failed(model: ModelSpan) -> bool:
    """A provider's error, or a reply cut off by one. An error after a finished reply is the application's.

    A call that the provider rejected is the model's decision, though a bad one.
    """
    call = model.call
    is_finished = call.finish_reason not in (None, "error") and _reply_key(call) is not None
    return not call.rejection and (call.finish_reason == "error" or (model.has_error and not is_finished))


def _in_order(models: list[ModelSpan]) -> list[ModelSpan]:
    """By start time, but never a child before its parent, whatever their clocks say."""
    starts: dict[ModelSpan, int] = {}
    for model in models:
        starts[model] = max(model.span.start_ns, starts.get(model.parent, 0) if model.parent else 0)
    return sorted(models, key=lambda model: (starts[model], model.span.trace_id))


def _place(model: ModelSpan) -> str:
    return f"{model.span.trace_id}:{model.span.span_id}"


def _response_name(model: ModelSpan) -> str | None:
    """A name that another instrumentor's copy gets too, even when it is assembled at another time.

    Test servers count their ids or repeat one, and caches replay real ones. So the id must look random, and the size
    of the reply and the time at which it ended are part of the name.
    """
    response_id = model.call.response_id or ""
    if not any(len(set(part)) > 4 for part in _RANDOM_PART.findall(response_id)):
        return None
    return f"{_BY_RESPONSE}{response_id}:{_output_tokens(model.call)}:{model.span.end_ns // _ID_PERIOD_NS}"


def _groups(models: list[ModelSpan]) -> list[list[ModelSpan]]:
    children = defaultdict(list)
    for model in models:
        if model.parent:
            children[model.parent].append(model)
    groups: list[list[ModelSpan]] = []
    group_of: dict[ModelSpan, list[ModelSpan]] = {}
    recent: dict[Hashable, deque[list[ModelSpan]]] = defaultdict(lambda: deque(maxlen=_CANDIDATES))
    has_several_producers = len({model.span.scope for model in models}) > 1
    for model in models:
        if _is_wrapper(model, children.get(model, [])):
            continue
        keys = _keys(model.call) if has_several_producers else []
        group = _parents_group(model, group_of, children) or _closest(
            model, (group for key in keys for group in recent[key])
        )
        if group is None:
            groups.append(group := [])
        group.append(model)
        group_of[model] = group
        for key in keys:
            recent[key].append(group)
    return groups


def _is_wrapper(model: ModelSpan, children: list[ModelSpan]) -> bool:
    """A span that calls itself a model call, but sums up the several calls beneath it or repeats one of them."""
    if len(children) < 2:
        return False
    response_ids = {child.call.response_id for child in children} - {None}
    if len(response_ids) > 1 and model.call.response_id in response_ids:
        return True
    tokens = [_output_tokens(child.call) for child in children]
    if own := _output_tokens(model.call):
        return own == sum(tokens) > max(tokens)
    return not model.call.response_id


def _parents_group(
    model: ModelSpan, group_of: dict[ModelSpan, list[ModelSpan]], children: dict[ModelSpan, list[ModelSpan]]
) -> list[ModelSpan] | None:
    parent = model.parent
    if parent is None or len(children[parent]) > 1 or not _overlap(parent, model):
        return None
    return None if _differ(parent.call, model.call) else group_of.get(parent)


def _closest(model: ModelSpan, groups: Iterable[list[ModelSpan]]) -> list[ModelSpan] | None:
    distinct = {id(group): group for group in groups if len(group) < _MOST_COPIES}.values()
    nearest_first = sorted(distinct, key=lambda group: abs(group[-1].span.end_ns - model.span.end_ns))
    return next((group for group in nearest_first if all(_may_be_copies(model, other) for other in group)), None)


def _may_be_copies(one: ModelSpan, other: ModelSpan) -> bool:
    if one.span.scope == other.span.scope or not _overlap(one, other) or _differ(one.call, other.call):
        return False
    if one.span.trace_id == other.span.trace_id:
        return True
    if _conflict(conversation_id_in(one.context), conversation_id_in(other.context)):
        return False
    has_same_id = one.call.response_id is not None and one.call.response_id == other.call.response_id
    return has_same_id or one.span.resource == other.span.resource


def _overlap(one: ModelSpan, other: ModelSpan) -> bool:
    return max(one.span.start_ns, other.span.start_ns) <= min(one.span.end_ns, other.span.end_ns) + _CLOCK_SKEW_NS


def _differ(one: ModelCall, other: ModelCall) -> bool:
    has_same_reply = _reply_key(one) is not None and _reply_key(one) == _reply_key(other)
    if _conflict(_output_tokens(one), _output_tokens(other)) and not has_same_reply:
        return True
    if _conflict(_first_call_id(one), _first_call_id(other)):
        return one.response_id is None or one.response_id != other.response_id
    # A gateway may give the response an id of its own, but it passes the call ids on.
    has_same_calls = bool(_first_call_id(one) and _first_call_id(other))
    if one.response_id and other.response_id:
        return one.response_id != other.response_id and not has_same_calls
    return _conflict(_reply_key(one), _reply_key(other))


def _conflict(one: object, other: object) -> bool:
    return bool(one and other and one != other)


def _keys(call: ModelCall) -> list[Hashable]:
    """What two copies are likely to have in common."""
    keys = [call.response_id, _first_call_id(call), _reply_key(call), call.usage]
    return [key for key in keys if key]


def _output_tokens(call: ModelCall) -> int:
    return (call.usage and call.usage.output_tokens) or 0


def _first_call_id(call: ModelCall) -> str | None:
    return next((made.id for made in calls_made(call.reply.value)), None) if call.reply else None


def _reply_key(call: ModelCall) -> Hashable | None:
    if call.reply is None or not call.reply.is_whole:
        return None
    names = tuple(made.name for made in calls_made(call.reply.value))
    return names or text_of(call.reply.value).strip() or None
