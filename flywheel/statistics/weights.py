"""How many stored steps each label stands for, after any number of draws. docs/statistics.md derives the formulas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flywheel.statistics.population import Draw, Floats, Integers, Mask, Outcome, Population, cohorts_of, ratio

SUSPECT_P_ERROR = 0.3


@dataclass(frozen=True, slots=True, kw_only=True)
class Weights:
    """One element per step."""

    audited: Floats  # its chance of having been audited and answered; 0 if no answered audit has reached it
    round: Integers  # how many draws came before it was stored
    expansion: Floats  # the stored steps that its label stands for; 0 without a label
    unrepresented: Floats  # the stored steps that it would stand for, if it has no label and no label speaks for it
    suspect: Mask  # it was picked while the labeller suspected it
    stake: Floats  # for the sequential test: how much of a bet on the audit is lost if this step is a fault
    credit: Floats  # and how much that bet had won while the step lay unpicked


def weigh(population: Population, draws: Sequence[Draw]) -> Weights:
    labelled = population.outcome != Outcome.NONE
    cohorts = cohorts_of(population, draws)
    # A rule may label a step after it was drawn, which says nothing of how far the reviewers have got.
    draws = [draw.only(~population.by_rule[draw.steps]) for draw in draws]
    audits_answered = np.array([_share_of_audit_answered(draw, labelled[draw.steps]) for draw in draws])
    gained = np.diff(cohorts.audited, axis=0) * audits_answered[:, None]
    answered = np.vstack([cohorts.audited[:1], np.cumsum(gained, axis=0)])
    final = answered[-1]
    # What audits after the first t draws would have made of a step that those draws left. A step that leaves the
    # pool for any other reason than an audit is owed exactly this.
    owed = ratio(final - answered, (1 - cohorts.audited) * final)

    audited = final[cohorts.of_step]
    expansion, unrepresented, stake, credit = np.zeros((4, len(labelled)))
    suspect = np.zeros(len(labelled), dtype=bool)
    known = np.flatnonzero(labelled)
    left_at = population.draws_before_label[known], cohorts.of_step[known]
    expansion[known], credit[known] = owed[left_at], answered[left_at]

    for number, draw in enumerate(draws):
        steps, cohort = draw.steps, cohorts.of_step[draw.steps]
        own_chance = draw.audit_probability
        if draw.unit == "conversations":
            own_chance = ratio(cohorts.audited[number + 1] - cohorts.audited[number], 1 - cohorts.audited[number])[
                cohort
            ]
        by_audit = own_chance / draw.probability
        worth = by_audit * ratio(audits_answered[number], final[cohort]) + (1 - by_audit) * owed[number + 1, cohort]
        response = _response_rates(draw, labelled[steps])
        stands_in = ratio(labelled[steps].astype(float), response)
        expansion[steps] = worth * stands_in
        unrepresented[steps] = worth * (response == 0)
        suspect[steps] = draw.p_error >= SUSPECT_P_ERROR
        stake[steps] = np.minimum(1, gained[number, cohort] / draw.probability * stands_in)
        forgone = (1 - by_audit) * (final[cohort] - answered[number + 1, cohort])
        credit[steps] = answered[number + 1, cohort] - (stands_in - 1) * forgone

    # Rules see every step, and a label on a step that no audit reached can speak only for itself.
    for_itself = np.flatnonzero(labelled & (population.by_rule | (audited == 0)))
    expansion[for_itself], stake[for_itself], credit[for_itself] = 1, 0, 0
    unrepresented[~labelled & (audited == 0)] = 1
    return Weights(
        audited=audited,
        round=cohorts.round[cohorts.of_step],
        expansion=expansion,
        unrepresented=unrepresented,
        suspect=suspect,
        stake=stake,
        credit=credit,
    )


def _mostly_audit(draw: Draw) -> Mask:
    return draw.audit_probability >= draw.probability / 2


def _share_of_audit_answered(draw: Draw, answered: Mask) -> float:
    audits = answered[_mostly_audit(draw)]
    judged_by = audits if len(audits) else answered
    return float(judged_by.mean()) if len(judged_by) else 0.0


def _response_rates(draw: Draw, answered: Mask) -> Floats:
    """The share answered among picks of the same kind, since reviewers may favour, or shun, the suspicious ones."""
    kind: Integers = np.where(draw.p_error >= SUSPECT_P_ERROR, 2, _mostly_audit(draw))
    return ratio(np.bincount(kind, answered).astype(float), np.bincount(kind).astype(float))[kind]
