"""The verdict against the target, by a test that holds however often people look. docs/statistics.md has the proof."""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import bdtrc

from flywheel.statistics.intervals import CONFIDENCE, Rate, step_rate
from flywheel.statistics.population import Floats, Integers, Outcome, Population
from flywheel.statistics.weights import Weights

Verdict = Literal["meets_target", "misses_target", "insufficient_evidence"]

_NEEDED = -np.log(1 - CONFIDENCE)
# The best bet is bold when the rate is far from the target and timid when it is near, so wealth is split among many.
_BETS_ON_FEW = np.sqrt(np.linspace(0.025, 0.975, 20))
_BETS_ON_MANY = np.geomspace(0.1, 10, 20)
# Twice the variance moves a bound from 2 standard errors to 2.8, which is about what the bets ask of the reviews.
_CAUTION = 2
# Review always runs behind live traffic. Past this share, a verdict on the rest would no longer describe the window.
MOST_LEFT_OUT = 0.2
_HANDFUL = 30


class Judged(NamedTuple):
    steps: Integers  # those that the rate and the verdict are about
    rate: Rate
    verdict: Verdict


def judge_window(population: Population, weights: Weights, steps: Integers, target: float) -> Judged:
    """The headline. It leaves out the newest steps while they await audit, unless there is a verdict with them."""

    def judged(among: Integers) -> Judged:
        rate = step_rate(population, weights, among)
        return Judged(among, rate, judge(population, weights, among, rate, target))

    whole, audited = judged(steps), without_newest(population, weights, steps)
    return whole if whole.verdict != "insufficient_evidence" or len(audited) == len(steps) else judged(audited)


def without_newest(population: Population, weights: Weights, steps: Integers) -> Integers:
    """`steps` up to the last draw whose audit is at least half as far along as is usual, if those are most of them."""
    weight, mass = population.weight[steps], population.mass(steps)
    audited, rounds = weights.audited[steps], weights.round[steps]
    if not audited.any():
        return steps
    usual = np.quantile(audited / weight, 0.5, weights=mass, method="inverted_cdf")
    is_audited = (audited > 0) & (audited >= np.minimum(1, usual * weight) / 2)
    kept = rounds <= rounds[is_audited].max()
    return steps[kept] if mass @ ~kept <= MOST_LEFT_OUT * mass.sum() else steps


def judge(population: Population, weights: Weights, steps: Integers, rate: Rate, target: float) -> Verdict:
    """`rate` is that of `steps`. The bets cover the stored steps; the interval adds the luck of which were stored."""
    if _side(rate, target) == "insufficient_evidence" or _are_too_few(population, steps, target):
        return "insufficient_evidence"
    is_sampled = (population.weight[steps] > 1).any()
    side = _side(step_rate(population, weights, steps, caution=_CAUTION) if is_sampled else rate, target)
    evidence = _evidence_of_few if side == "meets_target" else _evidence_of_many
    return side if evidence(population, weights, steps, target) >= _NEEDED else "insufficient_evidence"


def fewest_calls(target: float) -> int:
    """Among fewer, an agent at the target is expected to make not even one fault."""
    return max(_HANDFUL, math.ceil(1 / target - 1e-9))


def clean_audits_needed(target: float) -> int:
    """How many audited calls with no fault show the target, in traffic of which they are a small part."""
    won = np.linspace(_NEEDED, 2 * _NEEDED, 500)
    wealth = [_log_mean_exp(_BETS_ON_FEW * each) for each in won]
    return math.ceil(float(np.interp(_NEEDED, wealth, won)) / target)


def _are_too_few(population: Population, steps: Integers, target: float) -> bool:
    """A handful of steps says nothing of the agent, unless it has more faults than bad luck explains."""
    calls = round(float(population.copies(steps) @ population.made_call[steps]))
    if calls >= fewest_calls(target):
        return False
    faults = steps[population.outcome[steps] == Outcome.FAULT]
    missed_calls = int((~population.made_call[faults]).sum())
    return len(faults) < 2 or bool(bdtrc(len(faults) - 1, calls + missed_calls, target) >= 1 - CONFIDENCE)


def _side(rate: Rate, target: float) -> Verdict:
    if rate.high is not None and rate.high < target:
        return "meets_target"
    return "misses_target" if rate.low is not None and rate.low > target else "insufficient_evidence"


def _evidence_of_few(population: Population, weights: Weights, steps: Integers, target: float) -> float:
    """The log of the least wealth that a bettor on clean audits has, if the rate is at the target or above."""
    outcome = weights.outcome[steps]
    found = steps[(outcome == Outcome.FAULT) | (outcome == Outcome.CANNOT_TELL)]
    hidden = steps[outcome == Outcome.NONE]
    weight, audited = population.mass(hidden), weights.audited[hidden] * population.copies(hidden)
    needed = _room(population, steps, found, target)
    if needed > weight.sum():
        return np.inf
    needed -= weight @ (weights.unrepresented[hidden] * (audited > 0))
    escaped = _audit_chance_of(needed, weight, audited, np.argsort(audited / weight, kind="stable"))
    lost = np.log1p(-np.outer(_BETS_ON_FEW, _stakes(weights, found))).sum(axis=1)
    return _log_mean_exp(_BETS_ON_FEW * (escaped + weights.credit[found].sum()) + lost)


def _evidence_of_many(population: Population, weights: Weights, steps: Integers, target: float) -> float:
    """The log of the least wealth that a bettor on faulty audits has, if the rate is at the target or below."""
    outcome = weights.outcome[steps]
    found = steps[outcome == Outcome.FAULT]
    hidden = steps[(outcome == Outcome.NONE) | (outcome == Outcome.CANNOT_TELL)]
    weight, audited = population.mass(hidden), weights.audited[hidden] * population.copies(hidden)
    allowed = _room(population, steps, found, target) / (1 - target)
    if allowed < 0:
        return np.inf
    escaped = _audit_chance_of(allowed, weight, audited, np.argsort(-audited / weight, kind="stable"))
    won = np.log1p(np.outer(_BETS_ON_MANY, _stakes(weights, found))).sum(axis=1)
    return _log_mean_exp(won - _BETS_ON_MANY * (escaped + weights.credit[found].sum()))


def _stakes(weights: Weights, found: Integers) -> Floats:
    """The faults of one record were picked together, so they are one bet."""
    picked = found[weights.record[found] >= 0]
    stakes = np.bincount(weights.record[picked], weights.stake[picked])
    return np.minimum(1.0, stakes[stakes > 0])


def _room(population: Population, steps: Integers, found: Integers, target: float) -> float:
    """The weight of faults that would have to be hidden for the rate to reach the target."""
    weight, made_call = population.weight, population.made_call
    denominator = population.mass(steps) @ made_call[steps] + weight[found] @ ~made_call[found]
    return float(target * denominator - weight[found].sum())


def _audit_chance_of(amount: float, weight: Floats, audited: Floats, order: Integers) -> float:
    """The summed chance of audit of the first steps in `order` that weigh `amount` together."""
    weights, chances = (np.concatenate([[0], np.cumsum(values[order])]) for values in (weight, audited))
    return float(np.interp(amount, weights, chances))


def _log_mean_exp(values: Floats) -> float:
    return float(np.logaddexp.reduce(values) - np.log(len(values)))
