"""Paired statistics on cases that cluster in conversations."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

# Sums of pass rates are put on a grid for the exact test. It is exact for up to six repeats, and close beyond.
_GRID = 60
_POWER = 0.8


@dataclass(frozen=True)
class Drop:
    """How much worse the candidate is. Each conversation has the sum of its cases' drops, and their number."""

    sums: Sequence[float]
    sizes: Sequence[int]

    @classmethod
    def of(cls, drops: Sequence[tuple[str, float]]) -> "Drop":
        """From each case's conversation, and its baseline pass rate less its candidate pass rate."""
        sums: dict[str, float] = {}
        for conversation, drop in drops:
            sums[conversation] = sums.get(conversation, 0) + drop
        return cls(list(sums.values()), list(Counter(conversation for conversation, _ in drops).values()))

    @cached_property
    def cases(self) -> int:
        return sum(self.sizes)

    @cached_property
    def estimate(self) -> float:
        return round(sum(self.sums) / self.cases, 12)  # so that 2 of 100 is not past a margin of 0.02

    @property
    def smallest_p_value(self) -> float:
        return 0.5 ** sum(round(total * _GRID) != 0 for total in self.sums if total)

    def p_value(self) -> float:
        """The one-sided sign-flip test over conversations. With one case each, it is McNemar's exact test."""
        steps = [step for total in self.sums if total and (step := round(total * _GRID))]
        unit = math.gcd(*steps) or 1
        chances = np.ones(1)  # of each sum of the steps that come out positive
        for step in steps:
            padding = np.zeros(abs(step) // unit)
            chances = (np.concatenate([chances, padding]) + np.concatenate([padding, chances])) / 2
        return float(chances[sum(step for step in steps if step > 0) // unit :].sum())

    def upper_bound(self, alpha: float) -> float:
        """A one-sided score bound. Like Wilson's, it takes the variance at the bound, so no change is not certainty.

        For x more broken cases than were seen, in conversations of the typical size m, it solves
        x² = z² (spread + m x).
        """
        z2 = NormalDist().inv_cdf(1 - alpha) ** 2
        m = self._typical_size
        more = (z2 * m + math.sqrt((z2 * m) ** 2 + 4 * z2 * self._spread)) / 2
        return min(self.estimate + more / self.cases, 1.0)

    def cases_needed(self, margin: float, bound_alpha: float, test_alpha: float) -> int | None:
        """How many cases like these would decide. None if the estimate is on the margin, where no number would."""
        quantile = NormalDist().inv_cdf
        if (room := margin - self.estimate) > 0:
            needed = quantile(1 - bound_alpha) ** 2 * (self._spread / self.cases + self._typical_size * room) / room**2
        elif room < 0:
            squares = sum(total**2 for total in self.sums) / self.cases
            needed = (quantile(1 - test_alpha) + quantile(_POWER)) ** 2 * squares / self.estimate**2
        else:
            return None
        return max(math.ceil(needed), self.cases + 1)

    def reversed(self) -> "Drop":
        return Drop([-total for total in self.sums], self.sizes)

    def detectable(self, alpha: float) -> float:
        """The drop that the test catches four times in five, if a conversation's cases break together.

        With the noise that was seen, it solves d² = z² (spread / n + m d) / n.
        """
        quantile = NormalDist().inv_cdf
        z2, m = (quantile(1 - alpha) + quantile(_POWER)) ** 2, self._typical_size
        return min((z2 * m + math.sqrt((z2 * m) ** 2 + 4 * z2 * self._spread)) / 2 / self.cases, 1.0)

    @property
    def _spread(self) -> float:
        return sum((total - size * self.estimate) ** 2 for total, size in zip(self.sums, self.sizes, strict=True))

    @property
    def _typical_size(self) -> float:
        return sum(size**2 for size in self.sizes) / self.cases


def level_for_each(drops: Sequence[Drop], alpha: float) -> float:
    """Bonferroni's level, shared only among tests with enough changes to reach it (Tarone, Biometrics, 1990)."""
    smallest = [drop.smallest_p_value for drop in drops]
    tests = 1
    while sum(p <= alpha / tests for p in smallest) > tests:
        tests += 1
    return alpha / tests
