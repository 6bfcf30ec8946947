"""Turning the SDK on, and telling it whose conversation this is."""

import math
import os
import re
import secrets
import sys
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from opentelemetry import trace
from opentelemetry.context import get_current
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from flywheel.core.attributes import FEEDBACK
from flywheel.core.errors import FlywheelError
from flywheel.core.sampling import SamplingPolicy, check_rate
from flywheel.sdk import replay
from flywheel.sdk.content import consents
from flywheel.sdk.counts import logger
from flywheel.sdk.inbox import CONTEXT_ENTERED, FEEDBACK_GIVEN
from flywheel.sdk.items import ITEM_BYTES, own_span
from flywheel.sdk.lifecycle import Instrumentation, running
from flywheel.sdk.otel_logs import get_logger_provider
from flywheel.sdk.owners import Owners
from flywheel.sdk.pipeline import Options
from flywheel.sdk.processors import SamplingLogProcessor, SamplingSpanProcessor
from flywheel.sdk.scope import NO_SCOPE, Objection, Scope, as_id, current_scope, nested, scope_of
from flywheel.sdk.transport import Transport
from flywheel.sdk.turns import Rules

_DEFAULT_ENDPOINT = "http://127.0.0.1:4318"
_MIN_MEMORY_BYTES = 2**20


def instrument(
    tracer_provider: trace.TracerProvider | None = None,
    *,
    endpoint: str | None = None,
    token: str | None = None,
    allow_plain_http: bool | None = None,
    sample_rate: float = 1.0,
    tool_rates: Mapping[str, float] | None = None,
    require_consent: bool = False,
    logger_provider: Any = None,
    upstream_rate: float | None = None,
    feedback_wait_seconds: float = 60,
    max_wait_seconds: float = 300,
    max_memory_bytes: int = 128 * 2**20,
) -> Instrumentation:
    """Send a sample of this application's agent traces to Flywheel, beside any exporters that it has.

    Calling it again for the same provider replaces the settings. It raises FlywheelError for a bad argument; after
    that, the SDK never raises.

    Args:
        tracer_provider: By default the global one, which is set up if there is none.
        endpoint: The receiver. By default FLYWHEEL_ENDPOINT, or http://127.0.0.1:4318.
        token: The receiver's bearer token. By default FLYWHEEL_TOKEN.
        allow_plain_http: Accept an http endpoint on another machine. By default FLYWHEEL_ALLOW_PLAIN_HTTP.
        sample_rate: The share of conversations to keep. Faulty traces are always kept.
        tool_rates: Other rates for the traces that call these tools.
        require_consent: Send only what `context(consent=True)` covers.
        logger_provider: For instrumentation that puts messages in log records. By default the global one.
        upstream_rate: The share of traces that a sampler before us keeps. By default the provider's own ratio.
        feedback_wait_seconds: Below a rate of 1, how long a turn waits for negative feedback that would keep it.
        max_wait_seconds: How long spans wait for the rest of their trace.
        max_memory_bytes: The most that waiting spans may take.
    """
    policy = SamplingPolicy(sample_rate, dict(tool_rates or {}))
    if allow_plain_http is None:
        allow_plain_http = os.environ.get("FLYWHEEL_ALLOW_PLAIN_HTTP", "").strip().lower() in ("true", "1")
    transport = Transport(
        endpoint or os.environ.get("FLYWHEEL_ENDPOINT") or _DEFAULT_ENDPOINT,
        token or os.environ.get("FLYWHEEL_TOKEN"),
        allow_plain_http=allow_plain_http is True,
    )
    _check_at_least("feedback_wait_seconds", feedback_wait_seconds, 0)
    _check_at_least("max_wait_seconds", max_wait_seconds, 0)
    _check_at_least("max_memory_bytes", max_memory_bytes, _MIN_MEMORY_BYTES)
    provider: Any = tracer_provider or _global_provider()
    if not hasattr(provider, "add_span_processor"):
        raise FlywheelError("this tracer provider takes no exporters; pass an opentelemetry.sdk.trace.TracerProvider")
    upstream_rate = _ratio_of(provider) if upstream_rate is None else upstream_rate
    check_rate("upstream_rate", upstream_rate)

    owners = Owners()
    for earlier in running.copy():
        if earlier._provider is provider:
            earlier.shutdown()
            owners = earlier._owners  # new settings must not forget who refused
    rules = Rules(policy, require_consent, max_wait_seconds, feedback_wait_seconds)
    if replay.IS_ON:  # every span goes to the run at once, and none to the receiver
        transport, rules = replay.ReplayTransport(), Rules(SamplingPolicy(1.0, {}), False, -1, 0)
    resource = getattr(provider, "resource", None) or Resource.get_empty()
    options = Options(transport, resource, rules, upstream_rate, int(max_memory_bytes))
    instrumentation = Instrumentation(provider, options, owners)
    provider.add_span_processor(SamplingSpanProcessor(instrumentation))
    if replay.IS_ON:
        provider.add_span_processor(replay.SendEachSpan(instrumentation))
    logger_provider = logger_provider or get_logger_provider()
    if hasattr(logger_provider, "add_log_record_processor"):
        logger_provider.add_log_record_processor(SamplingLogProcessor(instrumentation))
    return instrumentation


def context(
    *,
    conversation_id: object = None,
    user_id: object = None,
    consent: bool | None = None,
    prompt_version: object = None,
    agent: object = None,
) -> AbstractContextManager[None]:
    """Say whose work this is, for every span that starts inside and for the trace that is already running.

    An inner context takes from the outer one whatever it leaves out. With `consent=False`, no text is sent, and the
    receiver is told to erase the conversation. A value that is neither True nor False only withholds.
    """
    return _Context(scope_of(conversation_id, user_id, consent, prompt_version, agent))


class _Context:
    # Not made with @contextmanager: that could decorate an async function, and would silently not cover its body.
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def __enter__(self) -> None:
        outer = current_scope.get()
        scope = self._scope if outer is NO_SCOPE else nested(self._scope, outer)
        if scope.consent is not None:
            consents.note(scope, 0 if scope.consent else _current_trace_id())
        for instrumentation in running.copy():
            if scope.consent is not False:
                if pipeline := instrumentation._pipeline:  # before the first span of a process, this tells nothing
                    pipeline.inbox.put(CONTEXT_ENTERED, get_current(), scope, ITEM_BYTES)
            elif pipeline := instrumentation._started_pipeline():
                if scope.objection is Objection.REFUSED:
                    pipeline.inbox.put_refusal(_current_trace_id(), scope, time.time_ns())
                else:
                    pipeline.inbox.put(CONTEXT_ENTERED, get_current(), scope, ITEM_BYTES)
                if pipeline.is_synchronous:
                    instrumentation._send_now()
        self._token = current_scope.set(scope)

    def __exit__(self, *_: object) -> None:
        try:
            current_scope.reset(self._token)
        except (ValueError, RuntimeError):  # a generator may be closed in another task than it began in
            return


def feedback(score: float, *, conversation_id: object = None) -> None:
    """Record what the user thought of the current conversation, or of the one named. Below zero is negative.

    Negative feedback keeps a turn that is running, or that ended within `feedback_wait_seconds`.
    Later, it is stored but keeps nothing.
    """
    if not isinstance(score, int | float) or not abs(score) <= sys.float_info.max:
        logger.warning("Flywheel ignored feedback that is not a number; give one such as 1 or -1")
        return
    scope, parent = current_scope.get(), trace.get_current_span().get_span_context()
    if (named := as_id(conversation_id)) not in (None, scope.conversation_id):
        if scope.conversation_id is not None:  # about another conversation than the running one
            scope, parent = Scope(consent=False if scope.consent is False else None), trace.INVALID_SPAN_CONTEXT
        scope = scope._replace(conversation_id=named, objection=None)  # feedback refuses for nobody
    if scope.conversation_id is None and not parent.is_valid:
        logger.warning("Flywheel ignored feedback that is about nothing; give it a conversation_id")
        return
    ids = trace.SpanContext(parent.trace_id or secrets.randbits(128), secrets.randbits(64), is_remote=False)
    values, now = {FEEDBACK: -1.0 if score is False else float(score)}, time.time_ns()
    for instrumentation in running.copy():
        resource = instrumentation._options.resource
        span = own_span("feedback", ids, parent if parent.is_valid else None, resource, values, now)
        if pipeline := instrumentation._started_pipeline():
            pipeline.inbox.put(FEEDBACK_GIVEN, span, scope, ITEM_BYTES)
            if pipeline.is_synchronous:
                instrumentation._send_now()


def _current_trace_id() -> int:
    return trace.get_current_span().get_span_context().trace_id


def _global_provider() -> trace.TracerProvider:
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(TracerProvider())
    return trace.get_tracer_provider()


def _ratio_of(provider: Any) -> float:
    """Python's ratio sampler does not write its rate into the trace state, but it does describe itself."""
    description = provider.sampler.get_description() if hasattr(provider, "sampler") else ""
    found = re.match(r"(?:ParentBased\{root:)?TraceIdRatioBased\{([\d.e-]+)\}", description)
    return (found and float(found[1])) or 1.0


def _check_at_least(name: str, value: object, least: int) -> None:
    if not isinstance(value, int | float) or not least <= value < math.inf:
        raise FlywheelError(f"{name} is {value!r}; give a number that is at least {least}")
