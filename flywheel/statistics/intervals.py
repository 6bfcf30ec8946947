"""The error rate of any set of steps, with a 95% interval."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaincinv

from flywheel.statistics.population import (
    ClusterEffect,
    Floats,
    Integers,
    Mask,
    Outcome,
    Population,
    cluster_effect_of,
    ratio,
)
from flywheel.statistics.weights import Weights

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
class _Units:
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


def step_rate(
    population: Population, weights: Weights, steps: Integers, *, caution: float = 1, dropped_weight: float = 1
) -> Rate:
    """The rate among `steps`, in ascending order. `caution` multiplies the variance from traffic sampling.

    A small group may hold only steps that keep rules saved, so `dropped_weight` tells it that others were sampled.
    """
    units = _steps(population, weights, steps, dropped_weight)
    return _rate(units, units.is_fault, caution)


def class_rates(population: Population, weights: Weights, steps: Integers, classes: Sequence[Integers]) -> list[Rate]:
    """For each set of faults, the rate among `steps` of those faults alone."""
    units = _steps(population, weights, steps)
    return [_rate(units, np.isin(steps, faults)) for faults in classes]


def conversation_rate(population: Population, weights: Weights, steps: Integers, weight: Floats) -> Rate:
    """The share of conversations with a fault. `weight` gives each of `steps` the weight of its conversation.

    The upper bound counts a conversation as much as the likeliest of its faults that was found, which is too much on
    average if it has others. The lower bound counts each fault's share of its conversation's steps, which is never
    too much. The estimate counts each fault's share of the faults that its conversation is expected to have.
    """
    if not len(steps):
        return Rate()
    units = _steps(population, weights, steps)
    starts = _starts(units.conversation)

    def any_of(values: Mask) -> Mask:
        return np.logical_or.reduceat(values, starts)

    def least(among: Mask) -> Floats:
        found = np.minimum.reduceat(np.where(among, units.expansion, np.inf), starts)
        return np.where(np.isfinite(found), found, 0)

    is_fault, may_be_fault = any_of(units.is_fault), any_of(units.may_be_fault)
    is_open = any_of(units.is_open) & ~is_fault
    lengths = np.diff(starts, append=len(steps))
    expansion = np.where(is_fault, least(units.is_fault), least(units.may_be_fault))
    shares = np.add.reduceat(units.expansion * units.is_fault, starts) / lengths
    conversations = _Units(
        weight=weight[starts],
        mass=weight[starts],
        cluster_effect=cluster_effect_of(weight[starts], any_of(units.made_call), np.arange(len(starts))),
        conversation=np.arange(len(starts)),
        made_call=any_of(units.made_call),
        is_reached=any_of(units.is_reached),
        is_open=is_open,
        answered=any_of(units.answered),
        is_fault=is_fault,
        may_be_fault=may_be_fault,
        expansion=expansion,
        sure_expansion=np.minimum(expansion, shares),
        unrepresented=np.maximum.reduceat(units.unrepresented, starts) * ~may_be_fault,
        guess=np.maximum.reduceat(units.guess * (units.may_be_fault | (units.unrepresented > 0)), starts),
        if_found=np.maximum.reduceat(units.if_found, starts),
        dropped_weight=float(weight.max()),
    )
    rate = _rate(_with_thin_ones_given_up(conversations), is_fault)
    if rate.estimate is None or not units.is_open.any():
        return rate
    likely = np.where(is_fault, _shares_of_faults(units, starts), expansion)
    estimate = _estimate(replace(conversations, expansion=likely), is_fault)
    return replace(rate, estimate=float(np.clip(estimate or 0, rate.low, rate.high)))


def _shares_of_faults(units: _Units, starts: Integers) -> Floats:
    """For each conversation, the expansions of its faults, each divided by the number of faults that it has.

    Its unlabelled steps are taken to be faulty as often as the reviewed neighbours of faults show them to be.
    """

    def total(values: Floats | Mask) -> Floats:
        return np.add.reduceat(values.astype(float), starts)

    found, others = units.expansion * units.is_fault, np.maximum(units.expansion - 1, 0) * ~units.is_open
    own = found @ others
    neighbours = total(found) @ total(others) - own
    chance = (total(found) @ total(others * units.is_fault) - own) / neighbours if neighbours > 1e-6 else 0
    # The reciprocal of the mean of 1 / (1 + B), where B is the binomial number of faults among the open steps.
    trials = total(units.is_open) + 1
    with_hidden = ratio(trials * chance, 1 - (1 - np.clip(chance, 0, 1)) ** trials, 1)
    return ratio(total(found), total(units.is_fault) - 1 + with_hidden)


def _with_thin_ones_given_up(units: _Units) -> _Units:
    """Audits seldom take a step that a keep rule saved, so one more fault there would weigh a great deal.

    If its conversation is one of few, it costs the upper bound less to count them all as faulty.
    """
    usual = np.median(units.if_found)
    thin = units.if_found > 2 * usual
    given_up = thin & units.is_open & ~units.may_be_fault
    if units.weight @ given_up >= 3 * (units.weight * (units.if_found - usual)).max():
        return units
    unrepresented, if_found = np.maximum(units.unrepresented, given_up), np.where(thin, usual, units.if_found)
    return replace(units, unrepresented=unrepresented, if_found=if_found)


def _steps(population: Population, weights: Weights, steps: Integers, dropped_weight: float = 1) -> _Units:
    outcome, weight, expansion = population.outcome[steps], population.weight[steps], weights.expansion[steps]
    unlabelled, is_fault = outcome == Outcome.NONE, outcome == Outcome.FAULT
    cannot_tell = outcome == Outcome.CANNOT_TELL
    audited, suspect = weights.audited[steps], weights.suspect[steps]
    if not unlabelled.any():
        expansion = np.ones(len(steps))
    answered = ~unlabelled & ~cannot_tell & ~population.by_rule[steps]
    stood_for = weight * expansion * answered
    faults, total = (np.bincount(suspect, part, minlength=2) for part in (stood_for * is_fault, stood_for))
    guesses = ratio(faults.astype(float), total.astype(float), faults.sum() / total.sum() if total.any() else 0)
    return _Units(
        weight=weight,
        mass=population.mass(steps),
        cluster_effect=population.cluster_effect(steps),
        conversation=population.conversation[steps],
        made_call=population.made_call[steps],
        is_reached=audited > 0,
        is_open=unlabelled | cannot_tell,
        answered=answered,
        is_fault=is_fault,
        may_be_fault=is_fault | cannot_tell,
        expansion=expansion,
        sure_expansion=expansion,
        unrepresented=weights.unrepresented[steps],
        guess=np.where(suspect, guesses[1], guesses[0]),
        if_found=np.where(unlabelled, ratio(np.ones(1), audited, 1), expansion),
        dropped_weight=float(weight.max(initial=dropped_weight)),
    )


def _rate(units: _Units, counted: Mask, caution: float = 1) -> Rate:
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
    estimate = _estimate(units, counted) if undecided else known / least
    high = max(low, high)
    return Rate(None if estimate is None else float(np.clip(estimate, low, high)), float(low), float(high))


def _denominator(units: _Units, faults: float) -> float:
    """The denominator if there are this many faults, and as large a part of them made no call as of those found."""
    found = units.weight * np.maximum(units.expansion, 1) * units.is_fault
    silent_part = found @ ~units.made_call / found.sum() if found.any() else 0
    return float(units.mass @ units.made_call + faults * silent_part)


def _most_calls(units: _Units, likely: float) -> float:
    """An upper bound on the denominator, which allows for one more sampled call than was seen."""
    extra = units.dropped_weight - 1
    dropped = float(units.mass * (1 - 1 / units.weight) @ units.made_call)
    variance = units.cluster_effect.call_variance + extra**2
    return float(likely - dropped + _gamma_quantile(dropped + extra, variance, 1 - TAIL))


def _estimate(units: _Units, counted: Mask) -> float | None:
    """The rate among the steps that audits reached. Picks with no verdict count as like picks turned out."""
    if not (units.answered & units.is_reached).any():
        return None
    weight = units.mass * units.is_reached
    found = weight * units.expansion * units.is_fault
    no_verdict = units.expansion * (units.may_be_fault & ~units.is_fault) + units.unrepresented
    guessed = weight * no_verdict * units.guess
    faults = found @ counted * (1 + guessed.sum() / found.sum()) if found.any() else 0
    denominator = weight @ units.made_call + (found + guessed) @ ~units.made_call
    return float(faults / denominator) if denominator else None


def _fewest_faults(units: _Units, faults: Mask, denominator_noise: float, caution: float) -> float:
    unseen, from_review, from_traffic = _unseen_faults(units, faults, units.sure_expansion, denominator_noise)
    return int(faults.sum()) + _gamma_quantile(unseen, from_review + caution * from_traffic, TAIL)


def _most_faults(units: _Units, faults: Mask, denominator_noise: float, caution: float) -> float:
    """As in the exact Poisson bound, allow for one more than was seen: a fault, or a conversation full of them."""
    unseen, from_review, from_traffic = _unseen_faults(units, faults, units.expansion, denominator_noise)
    dropped = units.weight - 1  # the steps of the traffic that each stands for besides itself
    seen_together = np.add.reduceat(dropped * faults, _starts(units.conversation)).max()
    supposed_together = min(dropped.max() * _FAULTS_TOGETHER, units.cluster_effect.most_dropped)
    together = float(max(seen_together, supposed_together))
    heaviest = max(float((units.weight * units.if_found).max()), together, units.dropped_weight)
    extra = heaviest if heaviest > 1 else 0
    variance = from_review + caution * from_traffic + extra**2 + (caution - 1) * together**2
    bound = _gamma_quantile(max(unseen, 0) + extra, variance, 1 - TAIL)
    return int(faults.sum()) + bound + float(units.mass @ units.unrepresented)


def _unseen_faults(
    units: _Units, faults: Mask, expansion: Floats, denominator_noise: float
) -> tuple[float, float, float]:
    """The traffic's faults beyond those in hand, and that estimate's variance from review and from traffic sampling."""
    weight, conversation, expansion = units.weight[faults], units.conversation[faults], expansion[faults]
    if not len(weight):
        return 0, 0, 0
    stands_for = weight * expansion
    from_review = (weight * stands_for) @ np.maximum(expansion - 1, 0)
    # Reviews pick steps one by one, but traffic sampling keeps a conversation's faults together.
    pairs = _traffic_variance(stands_for, weight, conversation) - stands_for**2 @ (1 - 1 / weight)
    from_traffic = stands_for @ (weight - 1) + pairs + denominator_noise * stands_for.sum() ** 2
    return float(stands_for.sum() - len(weight)), float(from_review), float(from_traffic)


def _traffic_variance(amount: Floats, weight: Floats, conversation: Integers) -> float:
    """Of the sum of `amount`, if a conversation's steps were kept or dropped as closely together as they can be."""
    return float(np.square(np.add.reduceat(amount * np.sqrt(1 - 1 / weight), _starts(conversation))).sum())


def _starts(conversation: Integers) -> Integers:
    return np.flatnonzero(np.concatenate([[True], conversation[1:] != conversation[:-1]]))


def _gamma_quantile(mean: float, variance: float, level: float) -> float:
    if mean <= 0 or variance <= 0:
        return max(mean, 0)
    return float(gammaincinv(mean**2 / variance, level) * variance / mean)
