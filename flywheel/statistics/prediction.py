"""Prediction-powered inference: what p_error, as it stood at each draw, explains of the luck of that draw.

A draw knows how many faults were predicted in all that it could pick, and how many its picks make of that. The
difference has mean zero whatever the predictor is, so any multiple of it can be added to the estimate. The multiple is
fitted, as in PPI++, and is zero for a predictor that is useless or inverted.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from flywheel.statistics.population import Floats, Integers, ratio

# With fewer faulty records than this, a fit would be luck.
_FEWEST_TO_FIT = 5
# Leaves room for a predictor that is too modest. Without a limit, predictions that hardly vary could get any slope.
_STEEPEST = 1.5


class Fit(NamedTuple):
    correction: float  # to add to the estimated number of faults
    variance: float  # of the corrected estimate
    false_alarm: float  # what the estimate would lose if one more record that was predicted to be faulty were sound


@dataclass(frozen=True, slots=True, kw_only=True)
class Predictions:
    """One element for each answered record: a picked step, or the picks of one conversation.

    Amounts are multiplied by the root of the chance of not being picked, so that their squares sum to a variance.
    """

    draw: Integers
    count: Floats  # the records of its draw that it stands for. Their sum is fixed, which takes variance away too
    predicted: Floats  # the faults that it was predicted to stand for
    gap: Floats  # of each draw: the faults predicted in all that it could pick, less its answered records' estimate

    def scaled_to(self, record: Integers, predicted: Floats) -> "Predictions":
        """For a group of steps, in which each draw has only a share. The arguments are of its answered picks."""
        own, whole = self._by_draw(predicted, self.draw[record]), self._by_draw(self.predicted, self.draw)
        share = ratio(own, whole)
        return replace(self, predicted=self.predicted * share[self.draw], gap=self.gap * share)

    def fit(self, record: Integers, faults: Floats) -> Fit:
        """`faults` is what each fault in hand stands for, on the scale of `predicted`."""
        found = np.bincount(record, faults, len(self.draw)).astype(float)
        plain = Fit(0, float(found @ found), 0)
        if np.count_nonzero(found) < _FEWEST_TO_FIT:
            return plain
        y, x = self._centred(found), self._centred(self.predicted)
        slope = np.clip(x @ y / (x @ x), 0, _STEEPEST) if x @ x > 1e-9 else 0
        # Each record is judged by the slope of the others, so that none explains itself.
        others = x @ x - x * x
        residuals = y - x * ratio(x @ y - x * y, others * (others > 1e-9)).clip(0, _STEEPEST)
        sizes = np.bincount(self.draw)[self.draw]
        variance = float(residuals**2 @ (sizes / np.maximum(sizes - 1, 1)))
        if variance >= plain.variance:
            return plain
        expected = np.maximum(0, found - y + slope * x)
        return Fit(float(slope * self.gap.sum()), variance, float(expected @ expected / max(expected.sum(), 1e-9)))

    def _centred(self, values: Floats) -> Floats:
        mean = ratio(self._by_draw(values * self.count, self.draw), self._by_draw(self.count**2, self.draw))
        has_company = self._by_draw((self.count > 0).astype(float), self.draw) > 1
        return np.asarray(values - (mean * has_company)[self.draw] * self.count)

    def _by_draw(self, values: Floats, draw: Integers) -> Floats:
        return np.bincount(draw, values, len(self.gap)).astype(float)
