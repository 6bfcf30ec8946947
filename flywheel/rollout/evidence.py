"""Two rates and their difference, with bounds that hold however often they are read. See docs/statistics.md."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, betaln, ndtri

from flywheel.statistics.intervals import TAIL, Rate
from flywheel.statistics.population import Floats, Integers

_PRIOR = 0.5, 2  # decides only where the bounds are tightest, which is at low rates
_DRIFT_DEVIATIONS = 4  # wide, since drift is estimated from a few days, is skewed, and is met at every look
_EDGE = 1e-12

Observed = tuple[Floats, Floats, Floats, Integers]  # each conversation's hits, total, weight and day from 0


@dataclass(frozen=True, slots=True)
class Sample:
    """A rate, and how many independent trials its evidence is worth on either side."""

    rate: Rate
    trials_below: float
    trials_above: float


def weighted_share(hits: Floats, totals: Floats, weight: Floats) -> Sample:
    """The ratio of two weighted sums over conversations, with the interval of Korn and Graubard (1998)."""
    total = float(weight @ totals)
    if not total:
        return Sample(Rate(), 0, 0)
    share = min(1.0, float(weight @ hits) / total)
    sizes, variance = (weight * totals) ** 2, share * (1 - share)
    # With no hit, or nothing else, nothing shows how alike a conversation's steps are. Each conversation counts once.
    trials = cautious = total**2 / float(sizes.sum())
    if variance:
        spread = max(float(weight**2 @ (hits - share * totals) ** 2), variance * float(weight**2 @ totals))
        # A few conversations tell little of the spread, so the test allows for one more that is all hits.
        trials, cautious = (variance * total**2 / (spread + more) for more in (0, float(sizes[sizes > 0].mean())))
    found, missed = share * trials, (1 - share) * trials
    low = float(betaincinv(found, missed + 1, TAIL)) if found else 0.0
    high = float(betaincinv(found + 1, missed, 1 - TAIL)) if missed else 1.0
    return Sample(Rate(share, low, high), cautious, cautious)


def reviewed_share(rate: Rate, most_trials: float) -> Sample:
    """A rate from review, worth as many trials as give Wilson's interval the same bounds.

    Its interval describes only the traffic so far, and shrinks to a point once that is all reviewed. A version is
    judged on the traffic to come as well, so the evidence is never worth more than `most_trials`.
    """
    if (estimate := rate.estimate) is None:
        return Sample(rate, 0, 0)

    def trials(bound: float | None) -> float:
        if bound is None or bound == estimate:
            return most_trials
        return min(most_trials, float(ndtri(TAIL)) ** 2 * bound * (1 - bound) / (bound - estimate) ** 2)

    return Sample(rate, trials(rate.low), trials(rate.high))


def _drift(hits: Floats, totals: Floats, weight: Floats, days: Integers) -> float:
    """The variance of a rate from day to day beyond chance, as DerSimonian and Laird (1986) estimate it."""
    whole = weighted_share(hits, totals, weight)
    day_hits, day_totals = (np.bincount(days, weight * column) for column in (hits, totals))
    served = day_totals > 0
    if (rate := whole.rate.estimate) is None or served.sum() < 2:
        return 0.0
    shares = day_totals[served] / day_totals.sum()
    spread = shares @ (day_hits[served] / day_totals[served] - rate) ** 2
    by_chance = (len(shares) - 1) * rate * (1 - rate) / whole.trials_below
    return max(0.0, float((spread - by_chance) / (1 - shares @ shares)))


def drift_between(old: Observed, new: Observed) -> float:
    """The variance that different days add to the difference of two rates, if days differ as the old version's did."""
    day_totals = [np.bincount(days, weight * totals) for _, totals, weight, days in (old, new)]
    return _drift(*old) * sum(float(each @ each / each.sum() ** 2) for each in day_totals if each.sum())


def difference(old: Sample, new: Sample, alpha: float, drift: float = 0) -> Rate:
    """The new rate less the old. Their bounds and the drift's are joined by square and add (Newcombe, 1998)."""
    before, after = old.rate.estimate, new.rate.estimate
    if before is None or after is None:
        return Rate()
    days = _DRIFT_DEVIATIONS * math.sqrt(drift)
    below = math.hypot(_reach(after, new.trials_below, 0, alpha), _reach(before, old.trials_above, 1, alpha), days)
    above = math.hypot(_reach(after, new.trials_above, 1, alpha), _reach(before, old.trials_below, 0, alpha), days)
    return Rate(after - before, max(-1.0, after - before - below), min(1.0, after - before + above))


def _reach(share: float, trials: float, end: int, alpha: float) -> float:
    """How far towards `end` the beta-binomial confidence sequence of Robbins (1970) reaches."""
    found, missed = share * trials, (1 - share) * trials
    mixture = betaln(_PRIOR[0] + found, _PRIOR[1] + missed) - betaln(*_PRIOR)

    def surplus(rate: float) -> float:
        return float(mixture - found * math.log(rate) - missed * math.log1p(-rate) + math.log(alpha))

    start, edge = (min(max(value, _EDGE), 1 - _EDGE) for value in (share, end))
    return abs((brentq(surplus, start, edge) if surplus(edge) > 0 else end) - share)
