"""One conversation's decisions and tool spans, made into steps."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from flywheel.core.attributes import FEEDBACK_NOT_BEFORE
from flywheel.core.json_values import Json
from flywheel.core.messages import INSTRUCTION_ROLES, Tool, calls_of, text_of
from flywheel.records import Step
from flywheel.spans.copies import Decision
from flywheel.spans.dialect import ModelCall, Recorded
from flywheel.spans.memo import Sharing
from flywheel.spans.messages import calls_made
from flywheel.spans.pairing import OpenCall, Turn, pair_with_histories, pair_with_tool_spans
from flywheel.spans.replies import mend_replies
from flywheel.spans.steps import step_of
from flywheel.spans.tools import has_schema
from flywheel.spans.traces import ModelSpan, ToolSpan, Trace, as_number

# A history that the provider holds is rebuilt up to this length, since every step gets a list of its own.
MAX_REBUILT_MESSAGES = 5000

_ENDED_FOR_CALLS = frozenset(("tool_calls", "tool_call", "tool-calls", "tool_use", "function_call"))


@dataclass(slots=True)
class Conversation:
    id: str
    decisions: list[Decision] = field(default_factory=list)  # by start time
    tools: list[ToolSpan] = field(default_factory=list)
    failed_calls: list[ModelSpan] = field(default_factory=list)
    feedback_traces: list[Trace] = field(default_factory=list)

    def steps(self, sharing: Sharing) -> list[Step]:
        turns = _turns(self.decisions)
        starts = [decision.copies[0].span.start_ns for decision in self.decisions]
        _read_calls(turns, self.tools)
        # A request that the provider refused is no decision, but its history still holds results.
        failed = [(bisect_right(starts, model.span.start_ns), model) for model in self.failed_calls]
        histories = [(before, _history(model.call)) for before, model in failed]
        histories += [(before, turn.history) for before, turn in enumerate(turns)]
        pair_with_histories(turns, sorted(histories, key=lambda entry: entry[0]))

        definitions = {tool.run.name: tool.run.definition for tool in self.tools if tool.run.definition}
        provider_errors = Counter(
            min(before, len(turns) - 1) for before, model in failed if not (model.parent and model.parent.has_error)
        )
        feedback = self._feedback_by_trace(starts)
        ran = {agent: self._tools_run_by(agent) for agent in {decision.agent for decision in self.decisions}}
        return [
            step_of(
                turn,
                conversation_id=self.id,
                index=index,
                is_last=index == len(turns) - 1,
                tools=_offered(turn, definitions) or ran[turn.decision.agent],
                feedback=feedback.get(turn.decision.copies[0].span.trace_id),
                provider_errors=provider_errors[index],
                sharing=sharing,
            )
            for index, turn in enumerate(turns)
        ]

    def _tools_run_by(self, agent: str | None) -> Recorded[list[Json]] | None:
        """Some of those that it was offered. Another agent's say nothing about that."""
        own = (tool.run for tool in self.tools if tool.agent == agent or None in (tool.agent, agent))
        definitions = {run.name: run.definition for run in own if run.definition}
        return Recorded(list(definitions.values()), is_whole=False) if definitions else None

    def _feedback_by_trace(self, starts: list[int]) -> dict[str, float | None]:
        """Feedback is about its own trace or, if that has no step, about the trace of the last step before it."""
        trace_ids = [decision.copies[0].span.trace_id for decision in self.decisions]
        with_steps = set(trace_ids)
        feedback = {}
        for trace in sorted(self.feedback_traces, key=lambda trace: trace.spans[0].start_ns):
            first = trace.spans[0]
            latest = max(bisect_right(starts, first.start_ns) - 1, 0)
            not_before = max(as_number(span.attributes.get(FEEDBACK_NOT_BEFORE)) or 0 for span in trace.spans)
            if first.trace_id in with_steps:
                feedback[first.trace_id] = trace.feedback
            elif starts[latest] >= not_before:  # or else its turn was sampled out
                feedback[trace_ids[latest]] = trace.feedback
        return feedback


def _read_calls(turns: list[Turn], tools: list[ToolSpan]) -> None:
    """Give each turn its calls, and each call its tool span."""
    scopes = list(_tools_after(turns, tools))
    ran_after: dict[Turn, list[ToolSpan]] = defaultdict(list)
    for nearby, tools_after in scopes:
        for turn, ran in zip(nearby, tools_after, strict=True):
            ran_after[turn] += ran
    mend_replies(turns, ran_after)
    for turn in turns:
        turn.calls = [OpenCall(turn, *call) for call in calls_made(turn.reply.value)]
    for nearby, tools_after in scopes:
        pair_with_tool_spans(nearby, tools_after)


def _tools_after(turns: list[Turn], tools: list[ToolSpan]) -> Iterator[tuple[list[Turn], list[list[ToolSpan]]]]:
    """Within each trace, since traces may run side by side. A trace of tools alone may answer any turn."""
    turns_of: dict[str | None, list[Turn]] = defaultdict(list, {None: turns})
    for turn in turns:
        for trace_id in {copy.span.trace_id for copy in turn.decision.copies}:
            turns_of[trace_id].append(turn)
    tools_of: dict[str | None, list[ToolSpan]] = defaultdict(list)
    for tool in sorted(tools, key=lambda tool: tool.span.start_ns):
        tools_of[tool.span.trace_id if tool.span.trace_id in turns_of else None].append(tool)
    for scope in sorted(tools_of, key=lambda scope: scope is None):
        nearby = turns_of[scope]
        starts = [turn.decision.copies[0].span.start_ns for turn in nearby]
        tools_after: list[list[ToolSpan]] = [[] for _ in nearby]
        for tool in tools_of[scope]:
            if before := _turns_before(tool, nearby, starts):
                tools_after[before - 1].append(tool)
        yield nearby, tools_after


def _turns_before(tool: ToolSpan, turns: list[Turn], starts: list[int]) -> int:
    """On a coarse clock a quick tool starts in the same tick as the model call that follows it."""
    earlier, up_to = bisect_left(starts, tool.span.start_ns), bisect_right(starts, tool.span.start_ns)
    is_instant = up_to > earlier and turns[up_to - 1].decision.copies[0].span.end_ns <= tool.span.start_ns
    return up_to if is_instant or not earlier else earlier


def _turns(decisions: list[Decision]) -> list[Turn]:
    turns = []
    by_response: dict[str | None, Turn] = {}
    for decision in decisions:
        call = decision.call
        history = _history(call)
        if call.previous_response_id:
            history = _continued(by_response.get(call.previous_response_id), call.history or history)
        turns.append(Turn(decision, history, _reply(call, history)))
        by_response[call.response_id] = turns[-1]
    return turns


def _history(call: ModelCall) -> Recorded[list[Json]]:
    if call.history is None:
        return Recorded([], is_whole=False)
    messages = call.history.value
    opening = next((message for message in messages if message["role"] not in INSTRUCTION_ROLES), None)
    starts_midway = opening is not None and opening["role"] == "tool"
    is_hollow = any(message.get("content") is None and message["role"] in ("user", "system") for message in messages)
    return Recorded(messages, call.history.is_whole and bool(messages) and not starts_midway and not is_hollow)


def _continued(earlier: Turn | None, new: Recorded[list[Json]]) -> Recorded[list[Json]]:
    if earlier is None or len(earlier.history.value) > MAX_REBUILT_MESSAGES:
        return Recorded(new.value, is_whole=False)
    # The provider carries the messages over, but not the instructions.
    instructions = [message for message in new.value if message["role"] in INSTRUCTION_ROLES]
    rest = [*earlier.history.value, earlier.reply.value, *new.value]
    is_whole = earlier.history.is_whole and earlier.reply.is_whole and new.is_whole
    return Recorded(instructions + [message for message in rest if message["role"] not in INSTRUCTION_ROLES], is_whole)


def _reply(call: ModelCall, history: Recorded[list[Json]]) -> Recorded[Json]:
    if call.reply is None:
        return Recorded({"role": "assistant", "content": None}, is_whole=False)
    message = call.reply.value
    if calls_of(message):
        return call.reply
    lacks_calls = (call.finish_reason or "").lower() in _ENDED_FOR_CALLS
    lacks_text = not text_of(message) and not history.is_whole
    return Recorded(message, call.reply.is_whole and not lacks_calls and not lacks_text)


def _offered(turn: Turn, definitions: dict[str, Json]) -> Recorded[list[Json]] | None:
    tools = turn.decision.call.tools
    # A model that calls a tool was shown some, even if the request as recorded lists none.
    if tools is None or (turn.calls and not tools.value):
        return None
    if not tools.value or any(map(has_schema, tools.value)):
        return tools
    # Some producers list only the tools' names, and give each schema on the span of a tool that ran.
    filled = [definitions.get(Tool.from_json(tool).name, tool) for tool in tools.value]
    return Recorded(filled, tools.is_whole and all(map(has_schema, filled)))
