"""What OpenTelemetry calls. Nothing here raises, and a span is changed only by one mark."""

from operator import length_hint
from os import getpid
from types import SimpleNamespace
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from flywheel.core.attributes import SAMPLED_BY_SDK
from flywheel.sdk.content import consents, content_of_span, is_capture_on
from flywheel.sdk.evidence import event_name
from flywheel.sdk.inbox import LOG_EMITTED, SPAN_ENDED, SPAN_STARTED
from flywheel.sdk.items import ITEM_BYTES, attributes_of, events_of, size_of, size_of_events
from flywheel.sdk.lifecycle import Instrumentation
from flywheel.sdk.scope import Scope, current_scope

_MAX_FLUSH_SECONDS = 5
_UNKNOWN_SIBLINGS = SimpleNamespace(_span_processors=(None,))


class _Processor:
    def __init__(self, owner: Instrumentation) -> None:
        self._owner = owner

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        # A provider skips its other exporters if we use up its time, and older ones also if we return False.
        if pipeline := self._owner._own_pipeline():
            pipeline.flush(min(timeout_millis / 2000, _MAX_FLUSH_SECONDS))
        return True


class SamplingSpanProcessor(_Processor, SpanProcessor):
    def __init__(self, owner: Instrumentation) -> None:
        super().__init__(owner)
        # OpenTelemetry has no public list of a provider's processors. This tuple is replaced when one is added.
        siblings: Any = getattr(owner._provider, "_active_span_processor", None)
        self._siblings = siblings if hasattr(siblings, "_span_processors") else _UNKNOWN_SIBLINGS
        self._processors: object = None
        self._has_other_processors = self._is_capturing = False

    def on_start(self, span: Span, parent_context: object = None) -> None:
        owner = self._owner
        if owner._pid != getpid():
            owner._start_in_this_process()
        if pipeline := owner._pipeline:
            scope = current_scope.get()
            if self._siblings._span_processors is not self._processors:
                self._check_other_processors()
            if self._has_other_processors:
                self._prepare_for_other_exporters(span, scope)
            # Not the span itself, which would then outlive its end and weigh on the application's collector.
            pipeline.inbox.put(SPAN_STARTED, (span._context, span._parent, span._attributes), scope, ITEM_BYTES)

    def _on_ending(self, span: Span) -> None:
        # A span with too many attributes drops its oldest, and the mark is among the first.
        if self._has_other_processors and self._owner._pipeline and SAMPLED_BY_SDK not in attributes_of(span):
            span.set_attribute(SAMPLED_BY_SDK, True)

    def on_end(self, span: ReadableSpan) -> None:
        if pipeline := self._owner._pipeline:
            try:
                if content_of_span and (content := content_of_span.get(span.context.span_id)):
                    span = content.copy_of(span)
                # A quick estimate. What waits for longer than a moment is measured properly, in our own thread.
                size = sum(map(length_hint, attributes_of(span).values()), ITEM_BYTES)
                if events_of(span):
                    size += size_of_events(span)
                pipeline.inbox.put(SPAN_ENDED, span, current_scope.get(), size)
                if pipeline.is_synchronous:
                    self._owner._send_now()
            except Exception as error:
                pipeline.counts.add_error(error)

    def _check_other_processors(self) -> None:
        processors = self._siblings._span_processors
        self._has_other_processors = not all(isinstance(processor, SamplingSpanProcessor) for processor in processors)
        self._is_capturing = is_capture_on()
        self._processors = processors

    def _prepare_for_other_exporters(self, span: Span, scope: Scope) -> None:
        span.set_attribute(SAMPLED_BY_SDK, True)  # one of them may lead to the receiver too
        if self._is_capturing:
            consents.open_spans[span.context.span_id] = span
            consents.note(scope, span.context.trace_id)

    def shutdown(self, *_: object, **__: object) -> None:
        self._owner.shutdown()


class SamplingLogProcessor(_Processor):
    """Takes GenAI events, and none of the application's own logs.

    It has no base class, because OpenTelemetry has moved and renamed that between the versions we support.
    """

    def on_emit(self, log: Any) -> None:
        if pipeline := self._owner._pipeline:
            try:
                record = log.log_record
                is_sampled = record.trace_id and record.trace_flags and record.trace_flags.sampled
                if is_sampled and event_name(record).startswith("gen_ai."):
                    size = ITEM_BYTES + size_of(record.attributes) + size_of(record.body)
                    pipeline.inbox.put(LOG_EMITTED, log, current_scope.get(), size)
            except Exception as error:
                pipeline.counts.add_error(error)

    emit = on_emit  # its name in older versions

    def enabled(self, *_: object, **__: object) -> bool:
        return True

    def shutdown(self, *_: object, **__: object) -> None:
        """Log records wait for their spans, so the tracer provider's shutdown sends them."""
