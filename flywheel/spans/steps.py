"""A step from all that is known about one decision."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from flywheel.core import attributes as names
from flywheel.core.identity import USER_KEYS, first_id
from flywheel.core.json_text import parse, parse_loosely
from flywheel.core.json_values import Json, as_name
from flywheel.core.messages import Call, Tool, ToolResult, find_tool, text_of
from flywheel.core.outcomes import reports_failure
from flywheel.records import Gap, Step
from flywheel.spans.copies import Decision
from flywheel.spans.dialect import Recorded
from flywheel.spans.memo import Sharing
from flywheel.spans.pairing import OpenCall, Turn
from flywheel.spans.records import Attributes, Span
from flywheel.spans.traces import PROMPT_VERSION_KEYS, ModelSpan, as_number, conversation_id_in

MAX_ERROR_CHARACTERS = 4000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_THRESHOLD = re.compile(r"(?:^|,)\s*ot=(?:[^,;]*;)*?th:([0-9a-fA-F]{1,14})\s*(?:[;,]|$)")


def step_of(
    turn: Turn,
    *,
    conversation_id: str,
    index: int,
    is_last: bool,
    tools: Recorded[list[Json]] | None,
    feedback: float | None,
    provider_errors: int,
    sharing: Sharing,
) -> Step:
    decision = turn.decision
    span, context = decision.copies[0].span, context_of(decision.copies)
    offered = sharing.tools(tools.value) if tools and (tools.value or tools.is_whole) else None
    arguments = [_arguments(call, offered if tools and tools.is_whole else None) for call in turn.calls]
    results = [_result(call) for call in turn.calls]
    missing = {
        Gap.HISTORY: not turn.history.is_whole,
        Gap.TOOLS: tools is None or not tools.is_whole,
        Gap.OUTPUT: not turn.reply.is_whole,
        Gap.ARGUMENTS: None in arguments,
        # The calls of the last step may simply not have run yet.
        Gap.RESULTS: any(_lacks_result(call) and (call.tool or not is_last) for call in turn.calls),
    }
    gaps = tuple(gap for gap, is_missing in missing.items() if is_missing)
    metadata = {
        "finish_reason": decision.call.finish_reason,
        "tool_errors": [_error(number, call) for number, call in enumerate(turn.calls) if _has_failed_span(call)],
        "provider_errors": provider_errors,
        # For `flywheel doctor`, which explains gaps by them.
        "no_conversation_id": conversation_id_in(context) is None,
        **(_limits_met(decision) if gaps else {}),
    }
    probability, conversation_probability = max(map(_probabilities, decision.copies), key=lambda pair: pair[0])
    step = Step(
        id=decision.id,
        conversation_id=conversation_id,
        index=index,
        model=decision.call.model,
        messages=sharing.messages(turn.history.value),
        tools=offered,
        text=text_of(turn.reply.value) or None,
        calls=tuple(
            Call(call.name, text or "{}", call.id, result)
            for call, text, result in zip(turn.calls, arguments, results, strict=True)
        ),
        usage=decision.call.whole_usage,
        gaps=gaps,
        started_at=_EPOCH + timedelta(microseconds=span.start_ns // 1000) if span.start_ns else None,
        duration_ms=(span.end_ns - span.start_ns) / 1e6 if 0 < span.start_ns <= span.end_ns else None,
        trace_id=span.trace_id,
        producer=next((copy.span for copy in decision.copies if copy.call.history), span).scope or None,
        service=service_of(span),
        prompt_version=first_id(context, PROMPT_VERSION_KEYS),
        agent=decision.agent,
        user_id=first_id(context, USER_KEYS),
        feedback=feedback,
        metadata={key: value for key, value in metadata.items() if value},
        probability=probability,
        conversation_probability=conversation_probability,
    )
    return decision.call.rejection.marked(step) if decision.call.rejection else step


def service_of(span: Span) -> str | None:
    return as_name(span.resource.get("service.name")) or None


def _limits_met(decision: Decision) -> dict[str, int | None]:
    return {
        "length_limit": decision.call.length_limit,
        "dropped_attributes": max(copy.span.dropped_attributes for copy in decision.copies),
        "dropped_events": max(copy.span.dropped_events for copy in decision.copies),
    }


def context_of(copies: list[ModelSpan]) -> Attributes:
    """What the copies inherit, where the outermost wins."""
    return {key: value for copy in reversed(copies) for key, value in copy.context.items()}


def upstream_probability(trace_state: str) -> float | None:
    """From OpenTelemetry's rejection threshold, `ot=th:`, whose trailing zeros are left out. None if there is none."""
    found = _THRESHOLD.search(trace_state[:1024])
    return (2**56 - int(found[1].ljust(14, "0"), 16)) / 2**56 if found else None


def _probabilities(model: ModelSpan) -> tuple[float, float | None]:
    upstream = upstream_probability(model.span.trace_state) or 1.0
    own = _probability(model.span.attributes.get(names.PROBABILITY))
    whole = 1.0 if own is None else _probability(model.span.attributes.get(names.CONVERSATION_PROBABILITY))
    # Upstream samplers choose traces, so a conversation of several may have lost some.
    if whole is None or (upstream < 1 and conversation_id_in(model.context) is not None):
        return (own or 1.0) * upstream, None
    return (own or 1.0) * upstream, whole * upstream


def _probability(value: Any) -> float | None:
    number = as_number(value)
    return number if number is not None and 2**-56 <= number <= 1 else None


def _arguments(call: OpenCall, tools: list[Tool] | None) -> str | None:
    if call.arguments is not None:
        return call.arguments
    ran_with = call.tool.run.arguments if call.tool else None
    if ran_with is not None and isinstance(parse(ran_with), dict):
        return ran_with
    # Producers leave out the arguments of a tool that takes none.
    tool = find_tool(tools, call.name)
    return "{}" if tool and tool.parameters.get("properties") == {} else None


def _lacks_result(call: OpenCall) -> bool:
    return call.answer is None and (call.tool is None or call.tool.run.result is None) and not _has_failed_span(call)


def _has_failed_span(call: OpenCall) -> bool:
    return call.tool is not None and call.tool.run.has_failed


def _result(call: OpenCall) -> ToolResult | None:
    if call.tool is None or _lacks_result(call):
        return call.answer
    run, answer = call.tool.run, call.answer
    content = run.result
    # The history has what the model saw, where a span may have wrapped, cut or masked it.
    if answer and (content is None or (answer.content and not _is_repr_of(answer.content, content))):
        content = answer.content
    if content is None:
        content = _exception(call.tool.span)["message"]
    is_flagged = run.has_failed or bool(answer and answer.is_error)
    return ToolResult(content, is_flagged or reports_failure(content, in_prose=False))


def _is_repr_of(shown: str, recorded: str) -> bool:
    return shown.startswith(("{'", "[{'", "['")) and parse_loosely(shown) == (parse(recorded) or recorded)


def _error(number: int, call: OpenCall) -> dict[str, Any]:
    details = _exception(call.tool.span) if call.tool else {}
    return {"call": number} | {key: text for key, text in details.items() if text}


def _exception(span: Span) -> dict[str, str]:
    event = next((event.attributes for event in reversed(span.events) if event.name == "exception"), {})
    message, stack = as_name(event.get("exception.message")), as_name(event.get("exception.stacktrace"))
    return {
        "type": as_name(event.get("exception.type") or span.attributes.get("error.type")),
        "message": _shortened(message or span.status_message),
        "stacktrace": _shortened(stack),
    }


def _shortened(text: str) -> str:
    """Both ends, since languages differ in where they put the cause. Cut at spaces, so that no value is halved."""
    half = MAX_ERROR_CHARACTERS // 2
    if len(text) <= MAX_ERROR_CHARACTERS:
        return text
    return f"{text[:half].rpartition(' ')[0]} … {text[-half:].partition(' ')[2]}"
