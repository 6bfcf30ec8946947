"""Prediction-powered inference: what p_error, as it stood at each draw, explains of the luck of that draw.

A draw knows how many faults were predicted in all that it could pick, and how many its picks make of that. The
difference has mean zero whatever the predictor is, so any multiple of it can be added to the estimate. The multiple is
fitted, as in PPI++, and is zero for a predictor that is useless or inverted.
"""

from dataclasses import dataclass, field
from functools import cached_property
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


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """One element for each answered record: a picked step, or the picks of one conversation.

    Amounts are multiplied by the root of the chance of not being picked, so that their squares sum to a variance.
    """

    draw: Integers
    count: Floats  # the records of its draw that it stands for. Their sum is fixed, which takes variance away too
    predicted: Floats  # the faults that it was predicted to stand for
    gap: Floats  # of each draw: the faults predicted in all that it could pick, less its answered records' estimate

    def scaled_to(self, record: Integers, predicted: Floats) -> "GroupPredictions":
        """For a group of steps, in which each draw has only a share. The arguments are of its answered picks."""
        return GroupPredictions(self, ratio(self.by_draw(predicted, self.draw[record]), self._predicted_by_draw))

    def centred(self, values: Floats) -> Floats:
        mean = self.by_draw(values * self.count, self.draw) * self._per_square
        return np.asarray(values - mean[self.draw] * self.count)

    def by_draw(self, values: Floats, draw: Integers) -> Floats:
        return np.bincount(draw, values, len(self.gap)).astype(float)

    # Every group of a breakdown needs these.

    @cached_property
    def centred_predicted(self) -> Floats:
        return self.centred(self.predicted)

    @cached_property
    def bessel(self) -> Floats:
        sizes = np.bincount(self.draw)[self.draw]
        return np.asarray(sizes / np.maximum(sizes - 1, 1))

    @cached_property
    def _predicted_by_draw(self) -> Floats:
        return self.by_draw(self.predicted, self.draw)

    @cached_property
    def _per_square(self) -> Floats:
        has_company = self.by_draw((self.count > 0).astype(float), self.draw) > 1
        return ratio(has_company.astype(float), self.by_draw(self.count**2, self.draw))


@dataclass(frozen=True, slots=True)
class GroupPredictions:
    whole: Predictions
    share: Floats  # of each draw's predicted faults
    # The estimate and its two bounds mostly ask about the same faults.
    _known: dict[bytes, Fit] = field(default_factory=dict)

    def fit(self, record: Integers, faults: Floats) -> Fit:
        """`faults` is what each fault in hand stands for, on the scale of `predicted`."""
        if (key := record.tobytes() + faults.tobytes()) not in self._known:
            self._known[key] = self._fit(np.bincount(record, faults, len(self.whole.draw)).astype(float))
        return self._known[key]

    def _fit(self, found: Floats) -> Fit:
        whole, plain = self.whole, Fit(0, float(found @ found), 0)
        if np.count_nonzero(found) < _FEWEST_TO_FIT:
            return plain
        y, x = whole.centred(found), whole.centred_predicted * self.share[whole.draw]
        xx, xy = x @ x, x @ y
        slope = np.clip(xy / xx, 0, _STEEPEST) if xx > 1e-9 else 0
        # Each record is judged by the slope of the others, so that none explains itself.
        others = xx - x * x
        residuals = y - x * ratio(xy - x * y, others * (others > 1e-9)).clip(0, _STEEPEST)
        variance = float(residuals**2 @ whole.bessel)
        if variance >= plain.variance:
            return plain
        expected = np.maximum(0, found - y + slope * x)
        correction = float(slope * (whole.gap @ self.share))
        return Fit(correction, variance, float(expected @ expected / max(expected.sum(), 1e-9)))
