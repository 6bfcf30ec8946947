"""The share of conversations with a fault."""

from dataclasses import replace

import numpy as np

from flywheel.statistics.condensed import Cells
from flywheel.statistics.intervals import Rate, Units, estimate_of, guesses, rate_of, spread_of
from flywheel.statistics.population import Floats, Integers, Mask, Outcome, Population, cluster_effect_of, ratio
from flywheel.statistics.weights import Weights

# Single steps cannot show how many faults share a conversation, unless nearly all steps are reviewed. So there is an
# estimate only if most conversations were measured in a way that can.
_NEARLY_ALL, _MOST = 0.9, 0.75


def conversation_rate(population: Population, weights: Weights, steps: Integers, weight: Floats) -> Rate:
    """`weight` gives each of `steps` the weight of its conversation."""
    ones = np.ones(len(steps))
    return share_with_faults(population, weights, Cells(steps, population.conversation[steps], ones, ones, weight))


def share_with_faults(population: Population, weights: Weights, cells: Cells) -> Rate:
    """Of the conversations that these cells make up.

    Where draws of conversations did the auditing, a conversation counts as much as the first of its faults to be found.
    Where draws of steps did, that is too much on average if it has other faults, and gives only the upper bound.
    The lower bound then counts each fault's share of its conversation's steps, which is never too much.
    """
    steps, weight = cells.element, cells.conversation_weight
    if not len(steps):
        return Rate()
    conversation, alike = cells.conversations()
    lengths = np.bincount(conversation, cells.steps)

    def total(values: Floats | Mask) -> Floats:
        return np.bincount(conversation, values.take(steps) * cells.steps).astype(float)

    def greatest(values: Floats, among: Integers) -> Floats:
        result = np.zeros(len(lengths))
        np.maximum.at(result, conversation[among], values)
        return result

    outcome, whole = weights.outcome, weights.whole
    is_settled = (outcome == Outcome.OK) | (outcome == Outcome.FAULT)
    audited, audited_whole, still_open = total(weights.audited), total(whole.audited), total(~is_settled)
    is_whole = (audited_whole > 0) & (total((weights.audited > 0) & (whole.audited == 0)) == 0)

    # Few steps have a label or lack one that they should have, so the rest of the work is on those alone.
    notable = np.flatnonzero(((outcome != Outcome.NONE) | (weights.unrepresented > 0) | (weights.left_at > 0))[steps])
    step, owner = steps[notable], conversation[notable]
    expansion = np.where(is_whole[owner], whole.expansion[step], weights.expansion[step])
    unrepresented = greatest(np.where(is_whole[owner], whole.unrepresented[step], weights.unrepresented[step]), notable)
    is_faulty_step, answered = outcome[step] == Outcome.FAULT, is_settled[step] & ~population.by_rule[step]
    doubtful = np.flatnonzero(is_faulty_step | (outcome[step] == Outcome.CANNOT_TELL))
    found_at = np.where(is_whole[owner], np.where(population.by_rule[step], -1, weights.left_at[step]), expansion)
    keys = (population.stored_at[step], found_at, ~is_faulty_step, owner)
    doubtful = doubtful[np.lexsort([key[doubtful] for key in keys])]
    first = doubtful[np.unique(owner[doubtful], return_index=True)[1]]

    def of_notable(values: Floats | Mask) -> Floats:
        return np.bincount(owner, values * cells.steps[notable], len(lengths)).astype(float)

    def of_first(values: Floats | Integers, otherwise: int = 0) -> Floats:
        result = np.full(len(lengths), otherwise, values.dtype)
        result[owner[first]] = values[first]
        return result  # type: ignore[return-value]

    faults, found = of_notable(is_faulty_step), of_notable(expansion * is_faulty_step)
    is_fault, may_be_fault, made_call = faults > 0, np.zeros(len(lengths), bool), total(population.made_call) > 0
    may_be_fault[owner[first]] = True
    own_weight, own_expansion = np.zeros(len(lengths)), of_first(expansion)
    own_weight[conversation] = weight
    if_found = ratio(np.ones(1), np.maximum(audited_whole, total(weights.audited_if_short) / lengths).clip(max=1), 1)
    if not is_whole.all():
        by_step = np.flatnonzero(~is_whole[conversation])
        if_found = np.where(is_whole, if_found, greatest(weights.if_found[steps[by_step]], by_step))
    if not still_open.any():
        own_expansion, found, if_found = is_fault.astype(float), faults * lengths, np.ones(len(lengths))
    picks = np.flatnonzero((weights.record[step] >= 0) & is_whole[owner])
    predicted = spread_of(population.weight[step], expansion) * weights.p_error[step]
    guess = guesses(weights.suspect[step], population.weight[step] * expansion * answered, is_faulty_step)
    units = Units(
        weight=own_weight,
        mass=own_weight * alike,
        cluster_effect=cluster_effect_of(own_weight, made_call, np.arange(len(lengths)), alike=alike),
        conversation=np.arange(len(lengths)),
        made_call=made_call,
        is_reached=audited > 0,
        is_open=(still_open > 0) & ~is_fault,
        answered=of_notable(answered) > 0,
        is_fault=is_fault,
        may_be_fault=may_be_fault,
        expansion=own_expansion,
        sure_expansion=np.where(is_whole, own_expansion, np.minimum(own_expansion, found / lengths)),
        unrepresented=unrepresented * ~may_be_fault,
        guess=np.minimum(1, of_notable(guess * ~is_settled[step])),
        if_found=if_found,
        dropped_weight=float(weight.max()),
        record=np.where(is_whole, of_first(weights.record[step], -1), -1).astype(np.int64),
        predictions=weights.predictions.scaled_to(weights.record[step[picks]], predicted[picks]),
    )
    rate = rate_of(_with_thin_ones_given_up(units, alike), is_fault)
    is_measured = units.is_reached & (is_whole | (lengths == 1) | (audited >= _NEARLY_ALL * lengths))
    if rate.estimate is None or not still_open.any():
        return rate
    estimate = None
    if units.mass @ is_measured >= _MOST * (units.mass @ units.is_reached):
        estimate = estimate_of(replace(units, is_reached=is_measured), is_fault)
    return replace(rate, estimate=None if estimate is None else float(np.clip(estimate, rate.low, rate.high)))


def _with_thin_ones_given_up(units: Units, alike: Floats) -> Units:
    """Audits seldom take a step that a keep rule saved, so one more fault there would weigh a great deal.

    If there are few such conversations, it costs the upper bound less to count them all as faulty.
    """
    usual = np.median(np.repeat(units.if_found, alike.astype(np.int64)))
    thin = units.if_found > 2 * usual
    given_up = thin & units.is_open & ~units.may_be_fault
    if units.mass @ given_up >= 3 * (units.weight * (units.if_found - usual)).max():
        return units
    unrepresented, if_found = np.maximum(units.unrepresented, given_up), np.where(thin, usual, units.if_found)
    return replace(units, unrepresented=unrepresented, if_found=if_found)
