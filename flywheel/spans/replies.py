"""Replies that were lost or damaged in recording, as streams often are, put right from what followed them.

Applications also repair, drop and rewrite what a model really said. Those replies stay as they were recorded.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from flywheel.core.json_text import parse
from flywheel.core.json_values import Json, leaves
from flywheel.core.messages import text_of, with_calls
from flywheel.spans.dialect import Recorded
from flywheel.spans.messages import CallParts, calls_made, tool_call
from flywheel.spans.pairing import Turn
from flywheel.spans.resent import Requests
from flywheel.spans.traces import ToolSpan

_ENDED_BY_LIMIT = frozenset(("length", "max_tokens", "max_output_tokens"))
_MOST_CALLS = 128  # each is compared with each
_SPACE, _PUNCTUATION = re.compile(r"\s+"), re.compile(r"[\W_]+")
_decode_start = json.JSONDecoder().raw_decode


def mend_replies(turns: Sequence[Turn], ran_after: Mapping[Turn, Sequence[ToolSpan]]) -> None:
    requests = Requests(turns)
    recorded_ids = {call.id for turn in turns for call in calls_made(turn.reply.value)}
    for number, turn in enumerate(turns):
        # Flywheel's SDK is handed the reply itself.
        if turn.reply.is_whole and any(copy.span.scope.startswith("flywheel") for copy in turn.decision.copies):
            continue
        if turn.decision.call.rejection:  # the provider withheld it, so no request can show it
            continue
        own_ids = {call.id for call in calls_made(turn.reply.value)} - {""}
        ran = [
            call
            for call in _calls_that_ran(turn, ran_after.get(turn, ()))
            if not call.id or call.id in own_ids or call.id not in recorded_ids
        ]
        resent = requests.resent_reply(number, own_ids or {call.id for call in ran} - {""})
        turn.reply = _mended(turn, resent, ran)


def _calls_that_ran(turn: Turn, tools: Sequence[ToolSpan]) -> list[CallParts]:
    """Each once, however often it was retried or recorded. What a tool or another agent ran is not this turn's."""
    calls: dict[object, CallParts] = {}
    for tool in tools:
        run, agent = tool.run, turn.decision.agent
        if run.name and not tool.is_nested and (tool.agent == agent or None in (tool.agent, agent)):
            call = CallParts(run.call_id, run.name, run.arguments)
            calls.setdefault((call.id, call.name, repr(_parsed(call))), call)
    return list(calls.values())


def _mended(turn: Turn, resent: Json | None, ran: list[CallParts]) -> Recorded[Json]:
    reply, ended = turn.reply, (turn.decision.call.finish_reason or "").lower()
    made, text = calls_made(reply.value), text_of(reply.value).strip()
    if not reply.is_whole or not (made or text):
        if resent is not None:
            return Recorded(resent)
        # A stream that left no reason for its end was not recorded. Tool spans alone cannot show all that it held.
        return Recorded(reply.value, reply.is_whole and bool(ended) and not ran)
    shown = ran if resent is None else calls_made(resent)
    if not made:
        is_in_text = any(call.name in text for call in shown)  # the application may have parsed it from there
        return Recorded(resent) if resent and shown and text_of(resent).strip() == text and not is_in_text else reply
    if ended in _ENDED_BY_LIMIT or made == shown or max(len(made), len(shown)) > _MOST_CALLS:
        return reply
    calls = _mended_calls(made, shown, is_resent=resent is not None)
    return reply if calls == made else Recorded(with_calls(reply.value, [tool_call(*call) for call in calls]))


def _mended_calls(made: list[CallParts], shown: list[CallParts], *, is_resent: bool) -> list[CallParts]:
    """`shown` are the calls of the next request, or else those that ran, whose arguments may have gained defaults."""
    left = dict(enumerate(made))
    pairs: dict[int, CallParts] = {}
    for is_match in (_has_same_id, _is_same_call, _has_same_name):
        for number, call in enumerate(shown):
            # A gateway may rename ids in a request. A tool span with another id is another call.
            found = (at for at, own in left.items() if is_match(own, call) and (is_resent or _may_share_id(own, call)))
            if number not in pairs and (at := next(found, None)) is not None:
                pairs[number] = left.pop(at)
    damaged = {number for number, own in pairs.items() if _is_damaged(own, shown[number], shown, is_resent)}
    unshown = [own for own in left.values() if not _is_debris(own, shown)]
    is_damaged = bool(damaged) or len(unshown) < len(left)
    lost = {number for number in range(len(shown)) if number not in pairs}
    if unshown:  # the application dropped them, or put its own calls in their place
        lost.clear()
    elif not is_resent:  # applications run tools of their own too, but those have no id from the model
        joined = [value for own in made for value in _values_in(own.arguments)] if is_damaged else []
        known = {"", *(own.id for own in made)}
        lost = {at for at in lost if (made[0].id and shown[at].id not in known) or _parsed(shown[at]) in joined}
    if not (is_damaged or lost):
        return made
    calls = [
        call._replace(id=call.id or pairs[number].id) if number in damaged else pairs.get(number, call)
        for number, call in enumerate(shown)
        if number in pairs or number in lost
    ]
    return calls + unshown or made


def _has_same_id(own: CallParts, call: CallParts) -> bool:
    return bool(own.id) and own.id == call.id


def _is_same_call(own: CallParts, call: CallParts) -> bool:
    return own.name == call.name and _parsed(own) == _parsed(call)


def _has_same_name(own: CallParts, call: CallParts) -> bool:
    return own.name == call.name


def _may_share_id(own: CallParts, call: CallParts) -> bool:
    return own.id == call.id or not (own.id and call.id)


def _is_debris(own: CallParts, shown: list[CallParts]) -> bool:
    """A chunk that was recorded as a call of its own, a call recorded twice, or several recorded as one."""
    if not shown:
        return False
    twins = [call for call in shown if _has_same_id(own, call) and _has_same_name(own, call)]
    is_doubled = any(not isinstance(_parsed(own), dict) or _is_same_call(own, call) for call in twins)
    return not own.name or is_doubled or _joins_names(own, shown)


def _is_damaged(own: CallParts, call: CallParts, shown: list[CallParts], is_resent: bool) -> bool:
    if own.name != call.name:
        return not own.name or _joins_names(own, shown)
    recorded, real = _parsed(own), _parsed(call)
    if own.arguments is None or call.arguments is None or not isinstance(real, dict):
        return False
    if recorded is not None:
        return is_resent and recorded == {} and bool(real)
    if len(values := _values_in(own.arguments)) > 1:
        return real in values and all(value == {} or value in map(_parsed, shown) for value in values)
    return bool(real) and not _is_repair_of(own.arguments, call.arguments)


def _is_repair_of(broken: str, sound: str) -> bool:
    """Whether the application made `sound` of what the model broke: by punctuation, by trimming, or by quoting it."""
    if not broken.strip():
        return False
    if any(isinstance(leaf, str) and broken in leaf for _, leaf in leaves(parse(sound))):
        return True
    if _SPACE.sub("", broken) in _SPACE.sub("", sound):  # the first or last chunks are missing
        return False
    is_accumulated = broken.count("{") > sound.count("{")
    return not is_accumulated and _PUNCTUATION.sub("", sound).lower() in _PUNCTUATION.sub("", broken).lower()


def _joins_names(own: CallParts, shown: list[CallParts]) -> bool:
    names = [call.name for call in shown]
    return own.name not in names and (
        own.name == "".join(names) or any(not own.name.replace(name, "") for name in names)
    )


def _parsed(call: CallParts) -> Any:
    return None if call.arguments is None else parse(call.arguments)


def _values_in(text: str | None) -> list[Any]:
    """The JSON values that it is made of, one after another. Empty if anything else is in it."""
    values: list[Any] = []
    rest = (text or "").strip()
    while rest and len(values) <= _MOST_CALLS:
        try:
            value, end = _decode_start(rest)
        except (ValueError, RecursionError):
            return []
        values.append(value)
        rest = rest[end:].lstrip()
    return [] if rest else values
