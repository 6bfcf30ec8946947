"""The error rate of any set of steps, with a 95% interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from flywheel.statistics.population import (
    ClusterEffect,
    Floats,
    Integers,
    Mask,
    Outcome,
    Population,
    ratio,
    starts_of,
)
from flywheel.statistics.prediction import Fit, GroupPredictions
from flywheel.statistics.weights import SUSPECT_P_ERROR, Weights

CONFIDENCE = 0.95
TAIL = (1 - CONFIDENCE) / 2
# How many faults to suppose in a conversation that traffic sampling dropped, unless a stored one shows more.
_FAULTS_TOGETHER = 3


@dataclass(frozen=True, slots=True)
class Rate:
    estimate: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Units:
    """Steps, or whole conversations."""

    weight: Floats
    mass: Floats  # the weight of all its copies
    cluster_effect: ClusterEffect
    conversation: Integers
    made_call: Mask
    is_reached: Mask
    is_open: Mask  # it has no label that settles it
    answered: Mask
    is_fault: Mask
    may_be_fault: Mask  # a fault, or a "cannot tell"
    expansion: Floats
    sure_expansion: Floats  # no more than its due, where the expansion may be more
    unrepresented: Floats
    guess: Floats  # the share of faults among like picks, for where there is no verdict
    if_found: Floats  # the expansion that it has, or would have had in an audit
    dropped_weight: float  # the weight that a unit which traffic sampling dropped would have had
    record: Integers  # its place in `predictions`, or -1
    predictions: GroupPredictions
    faulty_conversation: float = 0  # the faults that a reviewed conversation stands for if all its calls are wrong


def step_rate(
    population: Population, weights: Weights, steps: Integers, *, caution: float = 1, dropped_weight: float = 1
) -> Rate:
    """The rate among `steps`, in ascending order. `caution` multiplies the variance from traffic sampling.

    A small group may hold only steps that keep rules saved, so `dropped_weight` tells it that others were sampled.
    """
    units = _steps(population, weights, steps, dropped_weight)
    return rate_of(units, units.is_fault, caution)


def class_rates(population: Population, weights: Weights, steps: Integers, classes: Sequence[Integers]) -> list[Rate]:
    """For each set of faults, the rate among `steps` of those faults alone."""
    units = _steps(population, weights, steps)
    return [rate_of(units, np.isin(steps, faults)) for faults in classes]


def _steps(population: Population, weights: Weights, steps: Integers, dropped_weight: float = 1) -> Units:
    outcome, weight, expansion = weights.outcome[steps], population.weight[steps], weights.expansion[steps]
    unlabelled, is_fault = outcome == Outcome.NONE, outcome == Outcome.FAULT
    cannot_tell, if_found = outcome == Outcome.CANNOT_TELL, weights.if_found[steps]
    if not unlabelled.any():
        expansion = if_found = np.ones(len(steps))
    answered = ~unlabelled & ~cannot_tell & ~population.by_rule[steps]
    record, made_call, p_error = weights.record[steps], population.made_call[steps], weights.p_error[steps]
    picks = np.flatnonzero(record >= 0)
    spread = spread_of(weight[picks], expansion[picks])
    # What each reviewed conversation would have stood for if all its calls had been wrong.
    if_all_wrong = np.bincount(
        record[picks], spread * (made_call | is_fault)[picks] * weights.with_conversation[steps[picks]]
    )
    return Units(
        weight=weight,
        mass=population.mass(steps),
        cluster_effect=population.cluster_effect(steps),
        conversation=population.conversation[steps],
        made_call=made_call,
        is_reached=weights.audited[steps] > 0,
        is_open=unlabelled | cannot_tell,
        answered=answered,
        is_fault=is_fault,
        may_be_fault=is_fault | cannot_tell,
        expansion=expansion,
        sure_expansion=expansion,
        unrepresented=weights.unrepresented[steps],
        guess=guesses(p_error >= SUSPECT_P_ERROR, weight * expansion * answered, is_fault),
        if_found=if_found,
        dropped_weight=float(weight.max(initial=dropped_weight)),
        record=record,
        predictions=weights.predictions.scaled_to(record[picks], spread * p_error[picks]),
        faulty_conversation=float(if_all_wrong @ if_all_wrong / if_all_wrong.sum()) if if_all_wrong.any() else 0,
    )


def guesses(suspect: Mask, stood_for: Floats, is_fault: Mask) -> Floats:
    """For each step, the share of faults among the answered picks that were as suspect as it, or as little."""
    faults, total = (np.bincount(suspect, part, minlength=2) for part in (stood_for * is_fault, stood_for))
    shares = ratio(faults.astype(float), total.astype(float), faults.sum() / total.sum() if total.any() else 0)
    return np.asarray(shares[suspect.astype(int)])


def spread_of(weight: Floats, expansion: Floats) -> Floats:
    """What a fault adds to the standard error from review. Those of one record add up before they are squared."""
    return np.asarray(weight * np.sqrt(expansion * np.maximum(expansion - 1, 0)))


def rate_of(units: Units, counted: Mask, caution: float = 1) -> Rate:
    calls = units.mass * units.made_call
    # A step that made no call joins the denominator only by being a fault.
    silent_faults = units.weight * (units.is_fault & ~units.made_call)
    if not calls.any() and not silent_faults.any():
        return Rate()
    least = calls.sum() + silent_faults.sum()
    likely = max(least, calls.sum() + silent_faults @ units.expansion)
    denominator_noise = units.cluster_effect.call_variance / least**2

    faults = _fewest_faults(units, counted, denominator_noise, caution)
    # Fewer faults mean a smaller denominator too, unless they are of one class and other faults are there anyway.
    is_one_class = counted.sum() < units.is_fault.sum()
    low = faults / max(faults, likely if is_one_class else _denominator(units, faults))
    # Faults that a keep rule saved are certain, but the number of good calls that were dropped beside them is not.
    low = min(low, float(units.weight * np.maximum(units.sure_expansion, 1) @ counted) / _most_calls(units, likely))
    most = _most_faults(units, counted | (units.may_be_fault & ~units.is_fault), denominator_noise, caution)
    high = min(1, most / likely)
    known, undecided = units.weight @ counted, units.mass @ units.is_open
    if units.dropped_weight == 1:
        # No traffic was left out, so the rate lies between "all the rest is right" and "all the rest is wrong".
        open_and_silent = units.mass @ (units.is_open & ~units.made_call)
        ceiling = (known + undecided) / (least + open_and_silent)
        high = min(max(high, known / least), ceiling)
        low = min(low, high) if undecided else high
    estimate = estimate_of(units, counted) if undecided else known / least
    high = max(low, high)
    return Rate(None if estimate is None else float(np.clip(estimate, low, high)), float(low), float(high))


def _denominator(units: Units, faults: float) -> float:
    """The denominator if there are this many faults, and as large a part of them made no call as of those found."""
    found = units.weight * np.maximum(units.expansion, 1) * units.is_fault
    silent_part = found @ ~units.made_call / found.sum() if found.any() else 0
    return float(units.mass @ units.made_call + faults * silent_part)


def _most_calls(units: Units, likely: float) -> float:
    """An upper bound on the denominator, which allows for one more sampled call than was seen."""
    extra = units.dropped_weight - 1
    dropped = float(units.mass * (1 - 1 / units.weight) @ units.made_call)
    variance = units.cluster_effect.call_variance + extra**2
    return float(likely - dropped + _gamma_quantile(dropped + extra, variance, 1 - TAIL))


def estimate_of(units: Units, counted: Mask) -> float | None:
    """The rate among the steps that audits reached. Picks with no verdict count as like picks turned out."""
    if not (units.answered & units.is_reached).any():
        return None
    weight = units.mass * units.is_reached
    found = weight * units.expansion * units.is_fault
    no_verdict = units.expansion * (units.may_be_fault & ~units.is_fault) + units.unrepresented
    guessed = weight * no_verdict * units.guess
    faults = found @ counted * (1 + guessed.sum() / found.sum()) if found.any() else 0
    faults += _unseen(units, counted, units.expansion, 0).fit.correction
    denominator = weight @ units.made_call + (found + guessed) @ ~units.made_call
    return float(faults / denominator) if denominator else None


class _Unseen(NamedTuple):
    """The traffic's faults beyond those in hand."""

    faults: float
    plain_variance: float  # from review, with no use of predictions
    fit: Fit
    traffic_variance: float


def _fewest_faults(units: Units, faults: Mask, denominator_noise: float, caution: float) -> float:
    """With predictions, allow for one more false alarm than was seen, and take no credit for their correction."""
    unseen, plain_variance, fit, from_traffic = _unseen(units, faults, units.sure_expansion, denominator_noise)
    plain = _gamma_quantile(unseen, plain_variance + caution * from_traffic, TAIL)
    fewer = unseen + min(fit.correction, 0) - fit.false_alarm
    fitted = _gamma_quantile(fewer, fit.variance + fit.false_alarm**2 + caution * from_traffic, TAIL)
    # Faults come in whole records, so a bound that leaves room for only a part of one proves none.
    is_sampled = faults & (units.record >= 0) & (units.sure_expansion > 1)
    one_record = np.bincount(units.record[is_sampled]).max(initial=0)
    return int(faults.sum()) + max(0, max(plain, fitted) - float(one_record))


def _most_faults(units: Units, faults: Mask, denominator_noise: float, caution: float) -> float:
    """As in the exact Poisson bound, allow for one more than was seen: a fault, or a conversation full of them."""
    unseen, _, fit, from_traffic = _unseen(units, faults, units.expansion, denominator_noise)
    dropped = units.weight - 1  # the steps of the traffic that each stands for besides itself
    seen_together = np.add.reduceat(dropped * faults, starts_of(units.conversation)).max()
    supposed_together = min(dropped.max() * _FAULTS_TOGETHER, units.cluster_effect.most_dropped)
    together = float(max(seen_together, supposed_together))
    one_step = float((units.weight * units.if_found).max())
    heaviest = max(one_step, units.faulty_conversation, together, units.dropped_weight)
    extra = heaviest if heaviest > 1 else 0
    unseen = max(unseen + max(fit.correction, 0), 0)
    variance = fit.variance + caution * from_traffic + extra**2 + (caution - 1) * together**2
    # However well the faults in hand were predicted, as many may hide as behind an audit that found none.
    bound = max(_gamma_quantile(unseen + extra, variance, 1 - TAIL), unseen - np.log(TAIL) * extra)
    return int(faults.sum()) + float(bound + units.mass @ units.unrepresented)


def _unseen(units: Units, faults: Mask, expansion: Floats, denominator_noise: float) -> _Unseen:
    weight, conversation, expansion = units.weight[faults], units.conversation[faults], expansion[faults]
    if not len(weight):
        return _Unseen(0, 0, Fit(0, 0, 0), 0)
    stands_for, spread, record = weight * expansion, spread_of(weight, expansion), units.record[faults]
    alone = float(spread**2 @ (record < 0))
    record, spread, kept_apart = record[record >= 0], spread[record >= 0], np.sqrt(1 - 1 / weight[record >= 0])

    def by_record(amount: Floats) -> float:
        return float(np.square(np.bincount(record, amount)).sum())

    fit = units.predictions.fit(record, spread)
    # Traffic sampling keeps a conversation's faults together. Review has counted some of those pairs already.
    pairs = _traffic_variance(stands_for, weight, conversation) - stands_for**2 @ (1 - 1 / weight)
    pairs -= by_record(spread * kept_apart) - np.square(spread * kept_apart).sum()
    from_traffic = stands_for @ (weight - 1) + pairs + denominator_noise * stands_for.sum() ** 2
    fit = fit._replace(variance=fit.variance + alone)
    return _Unseen(float(stands_for.sum() - len(weight)), by_record(spread) + alone, fit, float(from_traffic))


def _traffic_variance(amount: Floats, weight: Floats, conversation: Integers) -> float:
    """Of the sum of `amount`, if a conversation's steps were kept or dropped as closely together as they can be."""
    return float(np.square(np.add.reduceat(amount * np.sqrt(1 - 1 / weight), starts_of(conversation))).sum())


def _gamma_quantile(mean: float, variance: float, level: float) -> float:
    if mean <= 0 or variance <= 0:
        return max(mean, 0)
    return float(gammaincinv(mean**2 / variance, level) * variance / mean)
