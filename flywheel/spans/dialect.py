"""What a dialect is, and what it can find in a span. Dialects register under the entry point `flywheel.dialects`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from flywheel.core.json_values import Json
from flywheel.core.messages import calls_of, text_of
from flywheel.records import Usage
from flywheel.spans.memo import Memo
from flywheel.spans.messages import calls_made
from flywheel.spans.records import LogRecord, Span
from flywheel.spans.rejections import Rejection
from flywheel.spans.tools import has_schema

Value = TypeVar("Value")


@dataclass(slots=True)
class Recorded(Generic[Value]):
    value: Value
    is_whole: bool = True


@dataclass(slots=True, kw_only=True)
class ModelCall:
    """One request to a model. None means that the span does not say."""

    history: Recorded[list[Json]] | None = None
    tools: Recorded[list[Json]] | None = None
    reply: Recorded[Json] | None = None
    model: str | None = None
    usage: Usage | None = None
    finish_reason: str | None = None
    response_id: str | None = None
    previous_response_id: str | None = None  # the provider holds the history up to that response
    length_limit: int | None = None  # at which attribute values were cut
    has_failed: bool = False  # by the response's own account; the span's status is read apart
    rejection: Rejection | None = None  # the provider would not pass on the model's call
    # Where `usage` leaves reasoning out. It is kept apart because a step's id is made from the count in `usage`.
    output_tokens_with_reasoning: int | None = None

    @property
    def whole_usage(self) -> Usage | None:
        usage, whole = self.usage or Usage(), self.output_tokens_with_reasoning
        return Usage(usage.input_tokens, whole) if whole and whole > (usage.output_tokens or 0) else self.usage


@dataclass(slots=True, kw_only=True)
class ToolRun:
    name: str
    call_id: str = ""
    arguments: str | None = None
    result: str | None = None
    has_failed: bool = False
    definition: Json | None = None


@dataclass(slots=True)
class AgentRun:
    """A span whose tools and instructions are those of the model calls beneath it that record none."""

    tools: Recorded[list[Json]] | None = None
    instructions: Json | None = None  # a system message


Reading = ModelCall | ToolRun | AgentRun


class Dialect(Protocol):
    """Every dialect sees every span, with its log records in order, and what several find in one span is merged."""

    def __call__(self, span: Span, logs: Sequence[LogRecord], memo: Memo) -> Reading | None: ...


def merge_calls(copies: Sequence[ModelCall]) -> ModelCall:
    """The best of each part, from several records of one call. The earlier record wins a tie."""
    if len(copies) == 1:
        return copies[0]
    with_history = max(copies, key=lambda copy: _history_rank(copy.history))
    usages = [copy.usage for copy in copies if copy.usage]
    return ModelCall(
        history=with_history.history,
        previous_response_id=with_history.previous_response_id,
        tools=max((copy.tools for copy in copies), key=_tools_rank),
        reply=max((copy.reply for copy in copies), key=_reply_rank),
        usage=max(usages, key=lambda usage: bool(usage.input_tokens) + bool(usage.output_tokens), default=None),
        has_failed=any(copy.has_failed for copy in copies),
        rejection=max((copy.rejection for copy in copies if copy.rejection), key=_has_generation, default=None),
        **{
            name: next(filter(None, (getattr(copy, name) for copy in copies)), None)
            for name in ("model", "finish_reason", "response_id", "length_limit", "output_tokens_with_reasoning")
        },
    )


def merge_runs(copies: Sequence[ToolRun]) -> ToolRun:
    if len(copies) == 1:
        return copies[0]
    return ToolRun(
        name=next((copy.name for copy in copies if copy.name), ""),
        call_id=next((copy.call_id for copy in copies if copy.call_id), ""),
        has_failed=any(copy.has_failed for copy in copies),
        **{
            name: next((value for copy in copies if (value := getattr(copy, name)) is not None), None)
            for name in ("arguments", "result", "definition")
        },
    )


def _has_generation(rejection: Rejection) -> bool:
    return bool(rejection.generation)


def _history_rank(history: Recorded[list[Json]] | None) -> tuple[int, ...]:
    if history is None:
        return ()
    return history.is_whole, sum(bool(message.get("content") or calls_of(message)) for message in history.value)


def _tools_rank(tools: Recorded[list[Json]] | None) -> tuple[int, ...]:
    if tools is None:
        return ()
    return tools.is_whole and bool(tools.value), sum(map(has_schema, tools.value)), tools.is_whole


def _reply_rank(reply: Recorded[Json] | None) -> tuple[int, ...]:
    if reply is None:
        return ()
    calls, has_text = calls_made(reply.value), bool(text_of(reply.value))
    return (
        reply.is_whole and (has_text or bool(calls)),
        len(calls),
        sum(call.arguments is not None for call in calls),
        has_text,
        sum(bool(call.id) for call in calls),
        reply.is_whole,
    )
