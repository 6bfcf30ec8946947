"""Choosing steps for review: a targeted part that finds faults, and a random audit that bounds the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flywheel.statistics.population import Draw, Floats, Integers, Mask, Population, cohorts_of, ratio, unpicked

# A step's targeted chance, as a multiple of its chance in a plain random draw. Above the most, labels would only
# measure again what the labeller already shows; the least keeps every chance above zero.
_MOST_LIFT = 25
_LEAST_LIFT = 0.01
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
) -> Draw | None:
    """Pick `budget` steps in a random order, or all that are left. None if none is."""
    free = unpicked(population, draws)
    frame = np.flatnonzero(free & (population.time >= since))
    if not len(frame):
        return None
    if budget >= len(frame):
        level, audit, targeted = 1.0, np.ones(len(frame)), np.zeros(len(frame))
    else:
        targeted = _targeted_chances(population.weight[frame], hints, frame, free, budget, audit_share)
        level, audit = _audit_chances(population, draws, frame, targeted, budget)
    probability = audit + targeted * (1 - audit)

    # Neighbours in this order compete for one pick, which spreads the draw over clusters, tools and conversations.
    kind = hints.cluster[frame] * (hints.tool.max() + 1) + hints.tool[frame]
    order = np.argsort(kind * (hints.duplicate.max() + 1) + hints.duplicate[frame], kind="stable")
    picked = random.permutation(order[pivotal_sample(probability[order], random)])
    return Draw(
        audit_level=level,
        since=since,
        stored_by=int(population.stored_at.max()),
        steps=frame[picked],
        probability=probability[picked],
        audit_probability=audit[picked],
        is_audit=random.random(len(picked)) * probability[picked] < audit[picked],
        p_error=hints.p_error[frame[picked]],
    )


def _targeted_chances(
    weight: Floats, hints: Hints, frame: Integers, free: Mask, budget: int, audit_share: float
) -> Floats:
    """Chances that grow with how far a step's p_error stands above the average. They may leave budget unspent."""
    p_error = hints.p_error[frame]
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


def _audit_chances(
    population: Population, draws: Sequence[Draw], frame: Integers, targeted: Floats, budget: int
) -> tuple[float, Floats]:
    """Spend the rest on raising the least audited cohorts to one level, since the thinnest sets the upper bound."""
    cohorts = cohorts_of(population, draws)
    before, cohort = cohorts.audited[-1], cohorts.of_step[frame]
    untargeted = np.bincount(cohort, 1 - targeted, minlength=len(before))

    def chances(level: float) -> Floats:
        return ratio(np.clip(level * cohorts.size, before, 1) - before, 1 - before)

    # The cost is linear in the level between the points at which a cohort starts to rise or is used up.
    levels = np.unique(np.concatenate([before / cohorts.size, 1 / cohorts.size]))
    costs = [untargeted @ chances(level) for level in levels]
    level = float(np.interp(budget - targeted.sum(), costs, levels))
    return level, chances(level)[cohort]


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
