"""The text of `model_call` and `tool` spans, which stays off the span that the application's other exporters get."""

import os
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Status, StatusCode

from flywheel.core.identity import CONVERSATION_KEYS, first_id
from flywheel.sdk.bounded_map import BoundedMap
from flywheel.sdk.items import attributes_of, events_of
from flywheel.sdk.scope import Scope, as_id, stated_scope

_CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@dataclass(slots=True)
class Content:
    attributes: dict[str, str] = field(default_factory=dict)
    exception: dict[str, str] | None = None
    status: Status | None = None

    def add_exception(self, error: Exception) -> None:
        kind = type(error)
        self.status = Status(StatusCode.ERROR, f"{kind.__name__}: {error}")
        self.exception = {
            "exception.type": f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins."),
            "exception.message": str(error),
            "exception.stacktrace": "".join(traceback.format_exception(error)),
        }

    def write_to(self, span: Any) -> None:
        span.set_attributes(self.attributes)
        if self.exception:
            span.add_event("exception", self.exception)
            self.exception = None

    def copy_of(self, span: ReadableSpan) -> ReadableSpan:
        """The SDK's own copy of an ended span, with the text."""
        events = list(events_of(span))
        if self.exception:
            events.append(Event("exception", self.exception, span.end_time or time.time_ns()))
        return ReadableSpan(
            span.name,
            span.context,
            span.parent,
            span.resource,
            attributes_of(span) | self.attributes,
            events,
            kind=span.kind,
            status=self.status or span.status,
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=span.instrumentation_scope,
        )


content_of_span: dict[int, Content] = {}  # by span id, while the span ends


def is_capture_on() -> bool:
    """Whether the user has asked for text on spans, in the way of OpenTelemetry's GenAI instrumentation."""
    return os.environ.get(_CAPTURE_VARIABLE, "").strip().lower() in ("true", "span_only", "span_and_event")


class Consents:
    """What the application's threads know of consent. Other exporters cannot wait for the sampler to work it out."""

    def __init__(self) -> None:
        self.open_spans: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._is_withheld = BoundedMap[bool]()  # by trace id and by conversation id

    def note(self, scope: Scope, trace_id: int) -> None:
        if scope.consent is False:
            for key in filter(None, (trace_id, scope.conversation_id)):
                self._is_withheld.put(key, True)
        elif scope.consent:
            self._is_withheld.pop(scope.conversation_id, None)

    def allow(self, span: Any, scope: Scope, *, require_consent: bool) -> bool:
        conversations = {scope.conversation_id}
        for values in self._ancestors_attributes(span):
            scope = stated_scope(values, scope)
            conversations |= {scope.conversation_id, as_id(first_id(values, CONVERSATION_KEYS))}
            if scope.consent is False:
                return False
        if scope.consent is False or self._is_withheld.get(span.get_span_context().trace_id):
            return False
        return scope.consent or not (require_consent or any(map(self._is_withheld.get, conversations)))

    def _ancestors_attributes(self, span: Any) -> Iterator[dict[str, Any]]:
        while span:
            yield attributes_of(span).copy()
            span = span.parent and self.open_spans.get(span.parent.span_id)


consents = Consents()
