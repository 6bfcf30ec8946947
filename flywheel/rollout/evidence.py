"""Two rates and their difference, with bounds that hold however often they are looked at. See docs/rollout.md."""

import math
from dataclasses import dataclass

from scipy.optimize import brentq
from scipy.special import betaincinv, betaln, ndtri

from flywheel.statistics.intervals import CONFIDENCE, Rate
from flywheel.statistics.population import Floats

_TAIL = (1 - CONFIDENCE) / 2
_PRIOR = 0.5, 2  # decides only where the bounds are tightest, which is at low rates
_EDGE = 1e-12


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
    low = float(betaincinv(found, missed + 1, _TAIL)) if found else 0.0
    high = float(betaincinv(found + 1, missed, 1 - _TAIL)) if missed else 1.0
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
        return min(most_trials, float(ndtri(_TAIL)) ** 2 * bound * (1 - bound) / (bound - estimate) ** 2)

    return Sample(rate, trials(rate.low), trials(rate.high))


def difference(old: Sample, new: Sample, alpha: float) -> Rate:
    """The new rate less the old. Each one's bounds are joined by square and add (Newcombe, 1998)."""
    before, after = old.rate.estimate, new.rate.estimate
    if before is None or after is None:
        return Rate()
    below = math.hypot(_reach(after, new.trials_below, 0, alpha), _reach(before, old.trials_above, 1, alpha))
    above = math.hypot(_reach(after, new.trials_above, 1, alpha), _reach(before, old.trials_below, 0, alpha))
    return Rate(after - before, after - before - below, after - before + above)


def _reach(share: float, trials: float, end: int, alpha: float) -> float:
    """How far towards `end` the beta-binomial confidence sequence of Robbins (1970) reaches."""
    found, missed = share * trials, (1 - share) * trials
    mixture = betaln(_PRIOR[0] + found, _PRIOR[1] + missed) - betaln(*_PRIOR)

    def surplus(rate: float) -> float:
        return float(mixture - found * math.log(rate) - missed * math.log1p(-rate) + math.log(alpha))

    start, edge = (min(max(value, _EDGE), 1 - _EDGE) for value in (share, end))
    return abs((brentq(surplus, start, edge) if surplus(edge) > 0 else end) - share)
