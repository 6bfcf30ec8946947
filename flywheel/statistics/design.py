"""Choosing what to review: a targeted part that finds faults, and a random audit that bounds the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from flywheel.statistics.population import (
    LEAST_LENGTH,
    Cohorts,
    Draw,
    Floats,
    Integers,
    Mask,
    Population,
    Unit,
    cohorts_of,
    part_played,
    ratio,
    starts_of,
    unpicked,
)

# A step's targeted chance, as a multiple of its chance in a plain random draw. Above the most, labels would only
# measure again what the labeller already shows; the least keeps every chance above zero.
_MOST_LIFT = 25
_LEAST_LIFT = 0.01
# An audited conversation stands for at most this many times the calls of a usual one.
_MOST_CALLS = 1.25
_TINY = 1e-12


@dataclass(frozen=True, slots=True, kw_only=True)
class Hints:
    """What the labeller thinks, one element per step. Hints change the chances, and so cannot bias the rate."""

    p_error: Floats  # NaN if the step has no pre-label
    cluster: Integers  # this and the rest are small codes, equal where steps are alike
    tool: Integers
    duplicate: Integers  # 0 for a step that is like no other


def choose(
    population: Population,
    draws: Sequence[Draw],
    hints: Hints,
    *,
    budget: int,
    since: int,
    audit_share: float,
    random: np.random.Generator,
    unit: Unit = "steps",
) -> Draw | None:
    """Pick `budget` steps or conversations in a random order, or all that are left. None if none is."""
    free = unpicked(population, draws)
    frame = np.flatnonzero(free & (population.time >= since))
    if not len(frame):
        return None
    starts = starts_of(population.conversation[frame]) if unit == "conversations" else np.arange(len(frame))
    lengths = np.diff(starts, append=len(frame))
    cohorts, weight, p_error = (
        cohorts_of(population, draws),
        population.weight[frame],
        np.nan_to_num(hints.p_error[frame]),
    )
    # A conversation is taken to be like its most suspect step.
    leads = frame[_greatest_of_each(p_error, starts)]
    if budget >= len(starts):
        level, audit, targeted = 1.0, np.ones(len(starts)), np.zeros(len(starts))
    else:
        mass = np.add.reduceat(weight, starts)
        mean_p_error = np.where(
            np.isnan(hints.p_error[leads]), np.nan, np.add.reduceat(weight * p_error, starts) / mass
        )
        targeted = _targeted_chances(mass, mean_p_error, hints, leads, free, budget, audit_share)
        raised = _raised(weight, population.made_call[frame], starts)
        level, audit = _audit_chances(cohorts, frame, starts, raised, targeted, budget)
    probability = audit + targeted * (1 - audit)
    part = part_played(cohorts.audited[-1], cohorts.chances(level))[cohorts.of_step[frame]]
    predicted = np.add.reduceat(weight * p_error * part, starts)

    # Neighbours in this order compete for one pick, which stratifies the draw.
    if unit == "conversations":
        order = np.argsort(predicted / probability, kind="stable")
    else:
        kind = hints.cluster[frame] * (hints.tool.max() + 1) + hints.tool[frame]
        order = np.argsort(kind * (hints.duplicate.max() + 1) + hints.duplicate[frame], kind="stable")
    picked = random.permutation(order[pivotal_sample(probability[order], random)])
    is_audit = random.random(len(picked)) * probability[picked] < audit[picked]
    owner = np.repeat(picked, lengths[picked])
    steps = frame[starts[owner] + np.arange(len(owner)) - np.repeat(starts_of(owner), lengths[picked])]
    return Draw(
        audit_level=level,
        since=since,
        stored_by=int(population.stored_at.max()),
        steps=steps,
        probability=probability[owner],
        audit_probability=audit[owner],
        is_audit=np.repeat(is_audit, lengths[picked]),
        p_error=hints.p_error[steps],
        unit=unit,
        steps_per_unit=float(lengths.mean()),
        prediction_gap=float(predicted.sum() - predicted[picked] @ (1 / probability[picked])),
    )


def _greatest_of_each(values: Floats, starts: Integers) -> Integers:
    """The place of the first greatest value in each run."""
    greatest = np.repeat(np.maximum.reduceat(values, starts), np.diff(starts, append=len(values)))
    return np.minimum.reduceat(np.where(values == greatest, np.arange(len(values)), len(values)), starts)


def _targeted_chances(
    weight: Floats, p_error: Floats, hints: Hints, frame: Integers, free: Mask, budget: int, audit_share: float
) -> Floats:
    """Chances that grow with how far a step's p_error stands above the average. They may leave budget unspent."""
    scored = ~np.isnan(p_error)
    average = np.average(p_error[scored], weights=weight[scored]) if scored.any() else 0
    lift = np.square(np.fmax(p_error / max(average, _TINY) - 1, 0))

    # Near-duplicates share one step's chance, and have none once one of them has been taken.
    duplicate = hints.duplicate[frame]
    share = ratio(np.ones(1), np.bincount(hints.duplicate).astype(float))
    share[hints.duplicate[~free]] = 0
    share[0] = 1
    plain = weight * (budget / weight.sum())
    wanted: Floats = np.maximum(
        np.minimum(1, plain * np.minimum(lift, _MOST_LIFT)) * share[duplicate], plain.clip(max=1) * _LEAST_LIFT
    )
    allowed = budget * (1 - audit_share)
    if wanted.sum() <= allowed:
        return wanted

    # There is not enough for all, so a crowded cluster or tool gives way to a rare one.
    crowd = [np.bincount(codes, wanted)[codes] for codes in (hints.cluster[frame], hints.tool[frame])]
    priority = plain * np.maximum(lift * share[duplicate], _LEAST_LIFT) / np.sqrt(1 + np.sqrt(crowd[0] * crowd[1]))
    return _scaled_to_sum(priority, wanted, allowed)


def _scaled_to_sum(priority: Floats, ceiling: Floats, total: float) -> Floats:
    """min(ceiling, k * priority), for the k at which it sums to `total`."""
    capped = np.zeros(len(priority), dtype=bool)
    while True:
        scaled: Floats = priority * ((total - ceiling[capped].sum()) / priority[~capped].sum())
        if not ((scaled > ceiling) & ~capped).any():
            return np.minimum(scaled, ceiling)
        capped |= scaled > ceiling


def _raised(weight: Floats, made_call: Mask, starts: Integers) -> Floats:
    """By how much to multiply each conversation's chance of audit, so that none stands for far more than the others.

    The upper bound allows for a usual conversation full of faults. An agent that loops makes a call in every step, and
    could hide more faults than that.
    """
    if len(starts) == len(weight):
        return np.ones(len(starts))
    lengths = np.diff(starts, append=len(weight))
    mass, calls = np.add.reduceat(weight, starts), np.add.reduceat(weight * made_call, starts)
    by_calls = ratio(calls, mass * (_MOST_CALLS * calls.sum() / mass.sum()))
    return np.asarray(np.maximum(LEAST_LENGTH * lengths.mean() / lengths, by_calls).clip(min=1))


def _audit_chances(
    cohorts: Cohorts, frame: Integers, starts: Integers, raised: Floats, targeted: Floats, budget: int
) -> tuple[float, Floats]:
    """Spend the rest on raising the least audited cohorts to one level, since the thinnest sets the upper bound.

    A conversation's chance is the sum of its steps' chances, so a long one stands for no more steps than a short one.
    """
    before, cohort = cohorts.audited[-1], cohorts.of_step[frame]

    def chances(level: float) -> Floats:
        return np.asarray(np.minimum(1, np.add.reduceat(cohorts.chances(level)[cohort], starts) * raised))

    left = budget - targeted.sum()
    if len(starts) < len(frame):
        left = min(left, (1 - targeted) @ chances(1))
        level = brentq(lambda level: (1 - targeted) @ chances(level) - left, 0, 1, xtol=1e-18)
    else:
        # The cost is linear in the level between the points at which a cohort starts to rise or is used up.
        untargeted = np.bincount(cohort, 1 - targeted, minlength=len(before))
        levels = np.unique(np.concatenate([before / cohorts.size, 1 / cohorts.size]))
        level = np.interp(left, [untargeted @ cohorts.chances(level) for level in levels], levels)
    return float(level), chances(level)


def pivotal_sample(probability: Floats, random: np.random.Generator) -> Integers:
    """Indices, each taken with exactly its probability, as many as the probabilities sum to.

    Neighbours duel: one takes as much of their joint probability as it can hold, and the other is left the rest.
    No duel changes an expectation, and each makes picks less likely to coincide, which the verdict's proof needs.
    """
    index, chance = np.arange(len(probability)), probability
    taken = []
    while len(index) > 1:
        paired = len(index) - len(index) % 2
        left, right = index[0:paired:2], index[1:paired:2]
        first, second = chance[0:paired:2], chance[1:paired:2]
        joint, coin = first + second, random.random(len(left))
        overflows = joint >= 1
        left_wins = np.where(overflows, coin * (2 - joint) < 1 - second, coin * joint < first) | (first >= 1)
        taken.append(np.where(left_wins, left, right)[overflows])
        index = np.concatenate([np.where(left_wins != overflows, left, right), index[paired:]])
        chance = np.concatenate([joint - overflows, chance[paired:]])
    return np.concatenate([*taken, index[random.random(len(index)) < chance.round(6)]])
