"""Spans dated by a simulated clock, so that a minute of the demo can stand for weeks of traffic."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, cast

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider


class ClockedProvider(TracerProvider):
    _now_ns = 0

    def set_clock(self, moment: datetime) -> None:
        self._now_ns = int(moment.timestamp() * 1e9)

    def pass_time(self, seconds: float) -> int:
        self._now_ns += int(seconds * 1e9)
        return self._now_ns

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        return cast(trace.Tracer, _Tracer(super().get_tracer(*args, **kwargs), self))


class _Tracer:
    def __init__(self, real: trace.Tracer, clock: ClockedProvider) -> None:
        self._real = real
        self._clock = clock

    @contextmanager
    def start_as_current_span(self, *args: Any, **on_exception: bool) -> Iterator[trace.Span]:
        span = self._real.start_span(*args, start_time=self._clock.pass_time(0.002))  # type: ignore[misc]
        try:
            with trace.use_span(span, **on_exception):
                yield span
        finally:
            span.end(self._clock.pass_time(0.002))
