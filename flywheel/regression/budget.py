"""What a run spends, and its cap."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.models.llm import Reply, Request
from flywheel.records import Usage
from flywheel.settings.regression import Candidate
from flywheel.store.contents import encode

_BYTES_PER_TOKEN = 4


class Budget:
    def __init__(self, name: str, candidate: Candidate) -> None:
        self.spent = 0.0
        self._name, self._candidate = name, candidate
        self._state = threading.Condition()
        self._reserved = 0.0
        self._in_flight = 0
        self._longest_output: int | None = None

    @contextmanager
    def reserved(self, request: Request) -> Iterator[None]:
        """Set aside what the request may cost. The first goes alone, to learn how long replies are."""
        cap = self._candidate.max_cost
        cost = 0.0 if cap is None else self._reserve(_tokens([request.messages, request.tools]), cap)
        try:
            yield
        finally:
            if cap is not None:
                with self._state:
                    self._reserved -= cost
                    self._in_flight -= 1
                    self._state.notify_all()

    def _reserve(self, input_tokens: int, cap: float) -> float:
        with self._state:
            while True:
                cost = self._price(Usage(input_tokens, self._longest_output))
                is_alone = not self._in_flight
                if self.spent + self._reserved + cost <= cap and (is_alone or self._longest_output is not None):
                    self._reserved += cost
                    self._in_flight += 1
                    return cost
                if is_alone:
                    raise FlywheelError(
                        f"The candidate {self._name} stopped at {self.spent:.4g} of its max_cost of {cap:g}. "
                        "The replies so far are kept: raise max_cost, and the same command resumes."
                    )
                self._state.wait()

    def pay(self, request: Request, reply: Reply) -> float | None:
        """The reply's cost, if the candidate has prices."""
        if self._candidate.input_price is None:
            return None
        usage = _usage_or_guess(request, reply)
        with self._state:
            self.spent += (cost := self._price(usage))
            self._longest_output = max(self._longest_output or 0, usage.output_tokens or 0)
        return cost

    def _price(self, usage: Usage) -> float:
        prices = self._candidate.input_price or 0, self._candidate.output_price or 0
        return ((usage.input_tokens or 0) * prices[0] + (usage.output_tokens or 0) * prices[1]) / 1e6


def _usage_or_guess(request: Request, reply: Reply) -> Usage:
    """A server that reports no tokens must not slip under the cap."""
    if reply.usage and reply.usage.input_tokens:
        return reply.usage
    output = [reply.text, [[call.name, call.arguments] for call in reply.calls]]
    return Usage(_tokens([request.messages, request.tools]), _tokens(output))


def _tokens(value: Any) -> int:
    return len(encode(value)) // _BYTES_PER_TOKEN
