"""What OpenTelemetry calls. Nothing here raises, waits for the network or changes a span."""

from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from flywheel.sdk.evidence import event_name
from flywheel.sdk.holding import Item, size_of
from flywheel.sdk.scope import current_scope

if TYPE_CHECKING:
    from flywheel.sdk.instrumentation import Instrumentation

_LOG_RECORD_BYTES = 1500
_MAX_FLUSH_SECONDS = 5


class _Processor:
    def __init__(self, owner: "Instrumentation") -> None:
        self._owner = owner

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        # A provider skips its other exporters if we use up its time, and older ones also if we return False.
        self._owner.flush(min(timeout_millis / 2000, _MAX_FLUSH_SECONDS))
        return True


class SpanTap(_Processor, SpanProcessor):
    def on_start(self, span: Span, parent_context: object = None) -> None:
        if pipeline := self._owner._pipeline:
            try:
                ids = span.get_span_context()
                if ids.trace_flags.sampled:
                    pipeline.holding.start(ids.trace_id, ids.span_id, span.parent)
            except Exception as error:
                pipeline.counts.add_error(error)

    def on_end(self, span: ReadableSpan) -> None:
        if pipeline := self._owner._pipeline:
            try:
                ids = span.get_span_context()
                if ids and ids.trace_flags.sampled:
                    pipeline.holding.end(span, ids.trace_id, ids.span_id)
            except Exception as error:
                pipeline.counts.add_error(error)

    def shutdown(self, *_: object, **__: object) -> None:
        self._owner.shutdown()


class LogTap(_Processor):
    """Takes GenAI events, and none of the application's own logs.

    It has no base class, because OpenTelemetry has moved and renamed that between the versions we support.
    """

    def on_emit(self, log: Any) -> None:
        if pipeline := self._owner._pipeline:
            try:
                record = log.log_record
                is_sampled = record.trace_id and record.trace_flags and record.trace_flags.sampled
                if is_sampled and event_name(record).startswith("gen_ai."):
                    attributes = dict(record.attributes or {})
                    size = _LOG_RECORD_BYTES + size_of(attributes) + size_of(record.body)
                    scope = current_scope.get()
                    pipeline.holding.add(Item(log, attributes, scope, size, record.trace_id, record.span_id, True))
            except Exception as error:
                pipeline.counts.add_error(error)

    emit = on_emit  # its name in older versions

    def enabled(self, *_: object, **__: object) -> bool:
        return True

    def shutdown(self, *_: object, **__: object) -> None:
        """Log records wait for their spans, so the tracer provider's shutdown sends them."""
