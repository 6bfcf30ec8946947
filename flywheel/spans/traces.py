"""Reading one trace: what the dialects find in each span, and what each span inherits from those above it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from flywheel.core import attributes as names
from flywheel.core.identity import CONVERSATION_KEYS, USER_KEYS, first_id
from flywheel.spans.agents import AGENT_KEYS, agent_named_by, only_marks_hand_off
from flywheel.spans.dialect import AgentRun, Dialect, ModelCall, Reading, ToolRun, merge_calls, merge_runs
from flywheel.spans.folding import unfolded
from flywheel.spans.memo import Memo
from flywheel.spans.owners import owners_of, parents_first, serves_several
from flywheel.spans.records import Attributes, LogRecord, Span
from flywheel.spans.settling import only_paused, settled

PROMPT_VERSION_KEYS = (names.PROMPT_VERSION, "gen_ai.prompt.version", "llm.prompt_template.version")
# Not the probabilities: a trace may pass through services, or serve conversations, that were sampled differently.
_INHERITED = frozenset((*CONVERSATION_KEYS, *USER_KEYS, *PROMPT_VERSION_KEYS))


@dataclass(slots=True, eq=False)
class ModelSpan:
    span: Span
    call: ModelCall
    context: Attributes
    parent: "ModelSpan | None"  # the nearest model span above, unless a tool or an agent lies between
    agent: str | None = None

    @property
    def has_error(self) -> bool:
        return self.span.is_error or self.call.has_failed or "error.type" in self.span.attributes


@dataclass(slots=True, eq=False)
class ToolSpan:
    span: Span
    run: ToolRun
    context: Attributes
    agent: str | None = None
    is_nested: bool = False  # run by another tool, and not by an agent


@dataclass(frozen=True, slots=True)
class _Above:
    context: Attributes
    agent: str | None
    run: AgentRun | None = None
    model: ModelSpan | None = None
    tool: ToolSpan | None = None


@dataclass(slots=True)
class Trace:
    spans: list[Span]  # by start time
    context: Attributes = field(init=False)  # for spans that inherit nothing better
    feedback: float | None = field(init=False)

    def __post_init__(self) -> None:
        self.context = _inheritable(self.spans[0].resource)
        said = [own for span in reversed(self.spans) if (own := _inheritable(span.attributes))]
        if any(own != said[0] for own in said) and serves_several(owners_of(self.spans).values()):
            # In a batch job, one customer's ids say nothing about the spans beside theirs.
            varied = [key for key in CONVERSATION_KEYS if len({str(own[key]) for own in said if key in own}) > 1]
            said = [{key: own[key] for key in own.keys() - {*varied, *USER_KEYS}} for own in said]
        for own in said:
            self.context |= own
        scores = [as_number(span.attributes.get(names.FEEDBACK)) for span in self.spans]
        self.feedback = min((score for score in scores if score is not None), default=None)

    def read(
        self, logs: Mapping[tuple[str, str], Sequence[LogRecord]], dialects: Sequence[Dialect], memo: Memo
    ) -> Iterator[ModelSpan | ToolSpan]:
        passed_down: dict[str, _Above] = {}
        top = _Above(self.context, first_id(self.spans[0].resource, AGENT_KEYS))
        for span in parents_first(self.spans):
            above = passed_down.get(span.parent_id, top)
            own = _inheritable(span.attributes)
            context = above.context | own if own else above.context
            whole, own_logs = unfolded(span), logs.get((span.trace_id, span.span_id), ())
            agent = agent_named_by(whole) or above.agent
            reading = _reading(whole, [unfolded(log) for log in own_logs], dialects, memo)
            if isinstance(reading, ModelCall):
                reading = settled(reading, whole, above.run)
                if reading.history and (span.bulk or any(log.bulk for log in own_logs)):
                    reading.history.value = memo.shared(reading.history.value)
                model = ModelSpan(span, reading, context, above.model, agent)
                passed_down[span.span_id] = _Above(context, agent, above.run, model=model)
                yield model
            elif isinstance(reading, ToolRun) and not only_marks_hand_off(span):
                if above.tool and _is_same_run(above.tool, span, reading):
                    tool = above.tool
                    tool.run = merge_runs([tool.run, reading])
                else:
                    yield (tool := ToolSpan(span, reading, context, agent, is_nested=above.tool is not None))
                tool.run.has_failed |= span.is_error or "error.type" in span.attributes
                passed_down[span.span_id] = _Above(context, agent, tool=tool)
            elif isinstance(reading, AgentRun):
                passed_down[span.span_id] = _Above(context, agent, reading)
            else:
                passed_down[span.span_id] = _Above(context, agent, above.run, above.model, above.tool)


def conversation_id_in(context: Attributes) -> str | None:
    return first_id(context, CONVERSATION_KEYS)


def as_number(value: Any) -> float | None:
    try:
        number = float(value) if value is not None else math.nan
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None


def _inheritable(attributes: Attributes) -> Attributes:
    return {key: attributes[key] for key in attributes.keys() & _INHERITED if attributes[key] not in (None, "")}


def _is_same_run(outer: ToolSpan, span: Span, run: ToolRun) -> bool:
    return outer.run.name == run.name and outer.span.scope != span.scope


def _reading(span: Span, logs: Sequence[LogRecord], dialects: Sequence[Dialect], memo: Memo) -> Reading | None:
    readings = [reading for dialect in dialects if (reading := dialect(span, logs, memo))]
    if runs := [reading for reading in readings if isinstance(reading, ToolRun)]:
        return None if only_paused(run := merge_runs(runs), span) else run
    if agents := [reading for reading in readings if isinstance(reading, AgentRun)]:
        return max(agents, key=lambda agent: agent.tools is not None)
    calls = [reading for reading in readings if isinstance(reading, ModelCall)]
    return merge_calls(calls) if calls else None
