"""Spans and log records, in any order and with repeats, made into conversations of steps."""

from collections import defaultdict
from collections.abc import Iterable

from flywheel.core.plugins import load_all
from flywheel.records import Step
from flywheel.spans.conversation import Conversation
from flywheel.spans.copies import decisions_from, former_ids, has_failed
from flywheel.spans.memo import Memo, Sharing
from flywheel.spans.merging import own_attributes
from flywheel.spans.records import Attributes, LogRecord, Span
from flywheel.spans.steps import context_of
from flywheel.spans.traces import ModelSpan, ToolSpan, Trace, conversation_id_in


def assemble(spans: Iterable[Span], logs: Iterable[LogRecord] = ()) -> list[list[Step]]:
    """Raw conversations with raw ids, by start time. Consent and sampling are the caller's to apply.

    A log record whose span is not here makes no step, since that span may have been refused or sampled out.
    """
    traces = _traces(spans)
    found = _read(traces, logs)
    models = [model for model in found if isinstance(model, ModelSpan)]
    failed = {model for model in models if has_failed(model)}

    conversations: dict[str, Conversation] = {}
    of_trace: dict[str, dict[str, Conversation]] = defaultdict(dict)
    for decision in decisions_from([model for model in models if model not in failed]):
        name = conversation_id_in(context_of(decision.copies)) or decision.copies[0].span.trace_id
        conversation = conversations.get(name) or conversations.setdefault(name, Conversation(name))
        conversation.decisions.append(decision)
        for copy in decision.copies:
            of_trace[copy.span.trace_id][name] = conversation

    def home(trace_id: str, context: Attributes) -> Conversation | None:
        """The conversation that a span names, unless the steps of its trace are all in others."""
        name, nearby = conversation_id_in(context) or trace_id, of_trace.get(trace_id)
        return (nearby.get(name) or next(iter(nearby.values()))) if nearby else conversations.get(name)

    for other in found:
        if isinstance(other, ToolSpan) and (owner := home(other.span.trace_id, other.context)):
            owner.tools.append(other)
        elif isinstance(other, ModelSpan) and other in failed and (owner := home(other.span.trace_id, other.context)):
            owner.failed_calls.append(other)
    for trace in traces:
        if trace.feedback is not None and (owner := home(trace.spans[0].trace_id, trace.context)):
            owner.feedback_traces.append(trace)
    sharing = Sharing()
    return [conversation.steps(sharing) for conversation in conversations.values()]


def failed_calls(spans: Iterable[Span], logs: Iterable[LogRecord] = ()) -> list[Span]:
    """The model calls that the provider failed, each once however many nested spans recorded it."""
    failed = [model for model in _read(_traces(spans), logs) if isinstance(model, ModelSpan) and has_failed(model)]
    return [model.span for model in failed if not (model.parent and model.parent.has_error)]


def former_step_ids(spans: Iterable[Span], logs: Iterable[LogRecord]) -> dict[str, set[str]]:
    """By each step's id, those under which a part of its spans may have been stored."""
    models = [model for model in _read(_traces(spans), logs) if isinstance(model, ModelSpan) and not has_failed(model)]
    return {decision.id: former_ids(decision) for decision in decisions_from(models)}


def _read(traces: list[Trace], logs: Iterable[LogRecord]) -> list[ModelSpan | ToolSpan]:
    logs_by_span, dialects, memo = _logs_by_span(logs), load_all("dialects"), Memo()
    return [reading for trace in traces for reading in trace.read(logs_by_span, dialects, memo)]


def _traces(spans: Iterable[Span]) -> list[Trace]:
    """Those of one conversation together and in order, so that each history follows the one that it extends."""
    grouped: dict[str, dict[str, Span]] = defaultdict(dict)
    for span in spans:
        grouped[span.trace_id][span.span_id] = span
    traces = [
        Trace(sorted(group.values(), key=lambda span: (span.start_ns, span.span_id))) for group in grouped.values()
    ]
    return sorted(traces, key=lambda trace: (conversation_id_in(trace.context) or "", trace.spans[0].start_ns))


def _logs_by_span(logs: Iterable[LogRecord]) -> dict[tuple[str, str], list[LogRecord]]:
    """Records have no id, so a resent one is known by its time and content."""
    distinct: dict[tuple[str, str], dict[tuple[object, ...], LogRecord]] = defaultdict(dict)
    for log in logs:
        distinct[log.trace_id, log.span_id].setdefault(
            (log.time_ns, log.event_name, repr(log.body), log.bulk, *own_attributes(log)), log
        )
    return {span: sorted(records.values(), key=lambda log: log.time_ns) for span, records in distinct.items()}
