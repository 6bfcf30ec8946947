"""Tells the receiver who refused, so that a refusal holds for what is stored and for other senders' spans."""

import secrets
import time
from collections.abc import Callable
from typing import Any

from opentelemetry.trace import SpanContext

from flywheel.core import attributes
from flywheel.sdk.bounded_map import BoundedMap
from flywheel.sdk.encoding import Kind, Payload
from flywheel.sdk.items import own_span
from flywheel.sdk.scope import Objection, Scope
from flywheel.sdk.span_encoder import encode_spans
from flywheel.sdk.trace_buffer import Segment


class Refusals:
    """Used by one thread only. Sends one span with no text for each trace and refusing conversation."""

    def __init__(self, resource: Any, send: Callable[[Payload], None]) -> None:
        self._resource = resource
        self._send = send
        self._reported = BoundedMap[bool]()

    def report(self, trace_id: int, scope: Scope, at_ns: int) -> None:
        key = trace_id, scope.conversation_id, None if scope.conversation_id else scope.user_id
        if key in self._reported:
            return
        self._reported.put(key, True)
        values: dict[str, Any] = {
            attributes.CONSENT: False,
            attributes.CONVERSATION_ID: scope.conversation_id,
            attributes.USER_ID: scope.user_id,
        }
        ids = SpanContext(trace_id, secrets.randbits(64), is_remote=False)
        span = own_span(attributes.REFUSAL_SPAN, ids, None, self._resource, values, at_ns)
        self._send(Payload(encode_spans([span])[0].SerializeToString(), 1, Kind.REFUSALS))


def refusing_scopes(segment: Segment, scopes: set[Scope]) -> list[Scope]:
    """Those who said no themselves, each under the fullest ids that are surely theirs."""
    refusing = [scope for scope in scopes if scope.objection is Objection.REFUSED]
    if not refusing:
        return []
    named = [scope for scope in refusing if scope.conversation_id]
    conversations = {scope.conversation_id for scope in scopes} - {None}
    users = {scope.user_id for scope in scopes} - {None}
    # An id on the spans is the whole trace's. An id in a context beside the refusing one may be another customer's.
    is_named_by_a_context = any(scope.conversation_id for scope in segment.scopes)
    if not named and len(conversations) == 1 and len(users) <= 1 and not is_named_by_a_context:
        return [Scope(conversations.pop(), max(scope.user_id or "" for scope in refusing) or None)]
    covered = {None, *(scope.user_id for scope in named)}
    found = named + [scope for scope in refusing if scope.user_id not in covered]
    return sorted(found, key=lambda scope: scope.user_id is None) or refusing[:1]


def began_ns(segment: Segment) -> int:
    return min([item.source.start_time for item in segment.items if not item.is_log], default=time.time_ns())
