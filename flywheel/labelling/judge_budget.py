"""What the judge may still spend today."""

from dataclasses import dataclass
from datetime import date
from math import inf

from flywheel.core.clock import now
from flywheel.records import Usage
from flywheel.settings.judge import JudgeSettings
from flywheel.store import judge_requests
from flywheel.store.database import Connection

_FIRST_OUTPUT_TOKENS = 1500  # until answers show how long they are


@dataclass
class Budget:
    """A request is charged its estimate before it leaves, so a crash cannot hide what it cost."""

    settings: JudgeSettings
    max_tokens: float
    max_cost: float
    day: date  # a run that passes midnight keeps to the day on which it began
    tokens: int
    cost: float
    output_tokens: int  # what to set aside for an answer

    @classmethod
    def of(cls, connection: Connection, settings: JudgeSettings, version: str, max_tokens: int | None) -> "Budget":
        if max_tokens is None and (settings.max_cost is None or "daily_tokens" in settings.model_fields_set):
            max_tokens = settings.daily_tokens
        day = now().date()
        tokens, cost = judge_requests.spending_on(connection, day)
        output = judge_requests.usual_output_tokens(connection, version) or _FIRST_OUTPUT_TOKENS
        return cls(
            settings, inf if max_tokens is None else max_tokens, settings.max_cost or inf, day, tokens, cost, output
        )

    def price(self, usage: Usage) -> float:
        prices = self.settings.input_price or 0, self.settings.output_price or 0
        return ((usage.input_tokens or 0) * prices[0] + (usage.output_tokens or 0) * prices[1]) / 1e6

    def affords(self, usage: Usage) -> float:
        """How many times what is left would pay for this."""
        tokens, cost = total_tokens(usage), self.price(usage)
        by_tokens = (self.max_tokens - self.tokens) / tokens if tokens else inf
        return max(min(by_tokens, (self.max_cost - self.cost) / cost if cost else inf), 0)

    def charge(self, usage: Usage, instead_of: Usage | None = None) -> None:
        refund = instead_of or Usage()
        self.tokens += total_tokens(usage) - total_tokens(refund)
        self.cost += self.price(usage) - self.price(refund)

    def save(self, connection: Connection) -> None:
        judge_requests.set_spending(connection, self.day, self.tokens, self.cost)


def total_tokens(usage: Usage) -> int:
    return (usage.input_tokens or 0) + (usage.output_tokens or 0)
