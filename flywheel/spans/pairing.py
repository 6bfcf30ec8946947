"""Giving each call of a conversation its result, from tool spans and from the history that later calls resend."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from flywheel.core.json_text import parse
from flywheel.core.json_values import Json
from flywheel.core.messages import INSTRUCTION_ROLES, ToolResult
from flywheel.spans.copies import Decision
from flywheel.spans.dialect import Recorded, merge_runs
from flywheel.spans.messages import calls_made, pair_results, result_of
from flywheel.spans.traces import ToolSpan


@dataclass(slots=True, eq=False)
class Turn:
    """A decision, with what has been found out about it so far."""

    decision: Decision
    history: Recorded[list[Json]]
    reply: Recorded[Json]
    calls: list["OpenCall"] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class OpenCall:
    turn: Turn
    id: str
    name: str
    arguments: str | None
    tool: ToolSpan | None = None
    answer: ToolResult | None = None  # as a later request shows it to the model
    is_resent: bool = False


class _Waiting:
    """Calls that wait for something, by each key that may find them: the latest turn's first, and those in order."""

    def __init__(self, is_served: Callable[[OpenCall], object]) -> None:
        self._is_served = is_served
        self._stacks: dict[Hashable, list[OpenCall]] = defaultdict(list)

    def add(self, calls: Sequence[OpenCall]) -> None:
        for call in reversed(calls):
            for key in (*_keys(call.id, call.name, call.arguments), ("name", call.name)):
                self._stacks[key].append(call)

    def find(self, keys: Iterable[Hashable]) -> OpenCall | None:
        for key in keys:
            stack = self._stacks.get(key)
            while stack and self._is_served(stack[-1]):
                stack.pop()
            if stack:
                return stack[-1]
        return None


def _keys(call_id: str, name: str, arguments: str | None) -> list[Hashable]:
    """Most telling first."""
    values = None if arguments is None else _comparable(arguments)
    keys: list[Hashable] = [("all", name, call_id, values), ("named id", name, call_id)] if call_id else []
    if values is not None:
        keys.append(("arguments", name, values))
    return [*keys, ("id", call_id)] if call_id else keys


def _comparable(arguments: str) -> str:
    value = parse(arguments)
    if isinstance(value, dict) and len(value) == 1:  # some tool spans give a lone argument without its name
        (value,) = value.values()
    return arguments if value is None else value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def pair_with_histories(turns: Sequence[Turn], histories: Sequence[tuple[int, Recorded[list[Json]]]]) -> None:
    """`histories` are those of all requests, failed ones too, each with the number of turns before it."""
    waiting = _Waiting(attrgetter("is_resent"))
    added = 0
    previous: list[Json] = []
    for turn_count, history in histories:
        for turn in turns[added:turn_count]:
            waiting.add(turn.calls)
        added = turn_count
        messages = history.value
        first = int(bool(previous) and previous[0]["role"] in INSTRUCTION_ROLES)  # which a clock or a hand-off changes
        is_sequel = len(previous) > first and messages[first : len(previous)] == previous[first:]
        _take_answers(waiting, history, len(previous) if is_sequel else 0)
        previous = messages


def _take_answers(waiting: _Waiting, history: Recorded[list[Json]], start: int) -> None:
    messages = history.value
    results = pair_results(messages, start)
    paired = set(results.values())
    for position in range(len(messages) - 1, start - 1, -1):
        message = messages[position]
        if message["role"] == "tool" and position not in paired:
            call = waiting.find([("id", message["tool_call_id"])])
            if call and _is_new_to(call.turn, messages, position):
                _answer(call, message, history)
        for number, (call_id, name, arguments) in enumerate(calls_made(message)):
            call = waiting.find(_keys(call_id, name, arguments)) or waiting.find([("name", name)])
            if call and _agree(call, call_id, name, arguments) and _is_new_to(call.turn, messages, position):
                call.id = call.id or call_id
                call.arguments = arguments if call.arguments is None else call.arguments
                if (position, number) in results:
                    _answer(call, messages[results[position, number]], history)


def _agree(call: OpenCall, call_id: str, name: str, arguments: str | None) -> bool:
    if call.id and call_id:
        return call.id == call_id and call.name == name
    return call.arguments is None or arguments is None or _comparable(call.arguments) == _comparable(arguments)


def _is_new_to(turn: Turn, messages: list[Json], position: int) -> bool:
    """Whether the turn had not seen this message already, in which case it is an earlier call that looks the same."""
    return turn.history.value[position : position + 2] != messages[position : position + 2]


def _answer(call: OpenCall, message: Json, history: Recorded[list[Json]]) -> None:
    call.is_resent = True
    if message.get("content") is not None or history.is_whole or message.get("is_error"):
        call.answer = result_of(message)


def pair_with_tool_spans(turns: Sequence[Turn], tools_after: Sequence[Sequence[ToolSpan]]) -> None:
    """`tools_after[n]` are the tool spans that start after turn n does, and before the next."""
    waiting = _Waiting(attrgetter("tool"))
    for turn, tools in zip(turns, tools_after, strict=True):
        waiting.add(turn.calls)
        unmatched = []
        served: dict[Hashable, OpenCall] = {}
        for tool in tools:
            keys = _keys(tool.run.call_id, tool.run.name, tool.run.arguments)
            if call := waiting.find(keys):
                call.tool = tool
                served |= dict.fromkeys(keys, call)
            elif keys and keys[0] in served:
                _take_repeat(served[keys[0]], tool)
            else:
                unmatched.append(tool)
        for tool in unmatched:
            _pair_by_name(waiting, turn, tool)


def _take_repeat(call: OpenCall, tool: ToolSpan) -> None:
    """A second span of one call is a retry, whose outcome is what counts, or another instrumentor's copy."""
    if call.tool is None or call.tool.span.end_ns <= tool.span.start_ns:
        call.tool = tool
    else:
        call.tool.run = merge_runs([call.tool.run, tool.run])


def _pair_by_name(waiting: _Waiting, turn: Turn, tool: ToolSpan) -> None:
    run = tool.run
    call = waiting.find([("name", run.name)])
    if call and not (call.id and run.call_id) and (call.turn is turn or turn.reply.is_whole):
        call.tool = tool
    elif not turn.reply.is_whole and run.name:
        # The reply was not recorded, and this span is all that is known of the call.
        turn.calls.append(OpenCall(turn, run.call_id, run.name, None, tool))
