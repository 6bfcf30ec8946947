"""How many stored steps each label stands for, after any number of draws. docs/statistics.md derives the formulas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flywheel.statistics.population import (
    LEAST_LENGTH,
    Cohorts,
    Draw,
    Floats,
    Integers,
    Mask,
    Outcome,
    Population,
    cohorts_of,
    part_played,
    ratio,
    starts_of,
)
from flywheel.statistics.prediction import Predictions

SUSPECT_P_ERROR = 0.3


@dataclass(frozen=True, slots=True, kw_only=True)
class Expansions:
    """One element per step."""

    audited: Floats  # its chance of having been audited and answered; 0 if no answered audit has reached it
    expansion: Floats  # the stored steps that its label stands for; 0 without a label
    unrepresented: Floats  # the stored steps that it would stand for, if it has no label and no label speaks for it


@dataclass(frozen=True, slots=True, kw_only=True)
class Weights(Expansions):
    outcome: Integers  # a step that was passed over in an answered conversation counts as "cannot tell"
    if_found: Floats  # the expansion that an audit of it alone has, or would have had
    round: Integers  # how many draws came before it was stored
    left_at: Integers  # how many draws there had been once it was picked or labelled
    p_error: Floats  # when it was picked, or else 0
    record: Integers  # its place in `predictions` if it is an answered pick, or else -1
    with_conversation: Mask  # it was picked by a draw of conversations
    stake: Floats  # for the sequential test: how much of a bet on the audit is lost if this step is a fault
    credit: Floats  # and how much that bet had won while the step lay unpicked
    predictions: Predictions
    whole: Expansions  # by draws of conversations alone, where they did enough of the auditing
    audited_if_short: Floats  # the least chance that those draws gave its conversation

    @property
    def suspect(self) -> Mask:
        return self.p_error >= SUSPECT_P_ERROR


class _Answers:
    """How far the reviewers have got with a draw. A record is what one of them is handed: a step or a conversation."""

    def __init__(self, population: Population, draw: Draw, blind: bool) -> None:
        # A rule may label a step after it was drawn, which says nothing of how far the reviewers have got.
        self.draw = draw = draw.only(~population.by_rule[draw.steps])
        self.is_whole = draw.unit == "conversations"
        self.starts = starts_of(population.conversation[draw.steps] if self.is_whole else draw.steps)
        self.record = np.repeat(np.arange(len(self.starts)), np.diff(self.starts, append=len(draw.steps)))
        self.is_answered = self.total(population.outcome[draw.steps] != Outcome.NONE) > 0
        self.inverse_chance = draw.is_audit / draw.audit_probability.clip(1e-300) if blind else 1 / draw.probability

        # Reviewers may favour, or shun, the suspicious picks, or the conversations so long that they were sure to come.
        is_audit = draw.is_audit if blind or self.is_whole else draw.audit_probability >= draw.probability / 2
        if self.is_whole:
            is_apart = draw.probability >= 1
        else:
            is_apart = (draw.p_error >= SUSPECT_P_ERROR) & ~(draw.is_audit & blind)
        kind = np.where(is_apart, 2, is_audit)[self.starts]
        self.response = ratio(np.bincount(kind, self.is_answered).astype(float), np.bincount(kind).astype(float))[kind]
        self.stands_in = ratio(self.is_answered.astype(float), self.response)
        audits = self.is_answered[is_audit[self.starts]]
        judged_by = audits if len(audits) else self.is_answered
        self.share_of_audit = float(judged_by.mean()) if len(judged_by) else 0.0

    def total(self, values: Floats | Mask) -> Floats:
        return np.bincount(self.record, values, len(self.starts)).astype(float)


class _Audits:
    """[t, cohort] arrays, from each draw's chance of auditing a step that is still in the pool."""

    def __init__(self, chance: Floats, answers: Sequence[_Answers]) -> None:
        self.chance, self.share = chance, np.array([each.share_of_audit for each in answers])
        start = np.zeros((1, chance.shape[1]))
        missed = np.vstack([start + 1, np.cumprod(1 - chance, axis=0)])
        self.gained = missed[:-1] * chance * self.share[:, None]
        self.answered = np.vstack([start, np.cumsum(self.gained, axis=0)])
        self.final = self.answered[-1]
        # What audits after the first t draws would have made of a step that those draws left. A step that leaves the
        # pool for any other reason than an audit is owed exactly this.
        self.owed = ratio(self.final - self.answered, missed * self.final)

    def expansions(self, population: Population, cohorts: Cohorts, answers: Sequence[_Answers]) -> Expansions:
        labelled, audited = population.outcome != Outcome.NONE, self.final[cohorts.of_step]
        expansion, unrepresented = np.zeros((2, len(labelled)))
        known = np.flatnonzero(labelled)
        expansion[known] = self.owed[population.draws_before_label[known], cohorts.of_step[known]]
        for number, each in enumerate(answers):
            steps, cohort = each.draw.steps, cohorts.of_step[each.draw.steps]
            by_audit = self.chance[number, cohort] * each.inverse_chance
            as_audit = ratio(self.share[number : number + 1], self.final[cohort])
            worth = by_audit * as_audit + (1 - by_audit) * self.owed[number + 1, cohort]
            expansion[steps] = worth * each.stands_in[each.record]
            unrepresented[steps] = worth * (each.response == 0)[each.record]
        # Rules see every step, and a label on a step that no audit reached can speak only for itself.
        expansion[labelled & (population.by_rule | (audited == 0))] = 1
        unrepresented[~labelled & (audited == 0)] = 1
        return Expansions(audited=audited, expansion=expansion, unrepresented=unrepresented)


def weigh(population: Population, draws: Sequence[Draw], *, blind: bool = False) -> Weights:
    """With `blind`, a targeted pick does not share in the audit's weight, and has only what later audits owe it."""
    cohorts, answers = cohorts_of(population, draws), [_Answers(population, draw, blind) for draw in draws]
    chance = ratio(np.diff(cohorts.audited, axis=0), 1 - cohorts.audited[:-1])
    audits = _Audits(chance, answers)
    # Any shares of the draws give an unbiased count. A conversation tells as much as one step if its faults come
    # together, and as much as all its steps if not, so it gets a share between the two.
    length = np.array([draw.steps_per_unit for draw in draws], float)[:, None]
    shares = _Audits(np.where(length > 1, 1 - (1 - chance) ** np.sqrt(length), chance), answers)
    is_whole = np.array([each.is_whole for each in answers], bool)[:, None]
    is_mostly_whole = 3 * (shares.gained * is_whole).sum(axis=0) >= shares.final
    whole = _Audits(chance * is_whole * is_mostly_whole, answers)
    expansions = shares.expansions(population, cohorts, answers)

    outcome, left_at = population.outcome.copy(), population.draws_before_label.copy()
    p_error, record, with_conversation = np.zeros(len(outcome)), np.full(len(outcome), -1), np.zeros(len(outcome), bool)
    records = 0
    for number, each in enumerate(answers):
        steps, is_answered = each.draw.steps, each.is_answered[each.record]
        outcome[steps[is_answered & (outcome[steps] == Outcome.NONE)]] = Outcome.CANNOT_TELL
        left_at[steps], p_error[steps] = number + 1, np.nan_to_num(each.draw.p_error)
        with_conversation[steps] = each.is_whole
        record[steps[is_answered]] = records + (np.cumsum(each.is_answered) - 1)[each.record[is_answered]]
        records += int(each.is_answered.sum())
    stake, credit = _bets(population, cohorts, answers, audits)
    is_picked_alone = (outcome != Outcome.NONE) & ~with_conversation
    return Weights(
        audited=audits.final[cohorts.of_step],
        expansion=expansions.expansion,
        unrepresented=expansions.unrepresented,
        outcome=outcome,
        if_found=np.where(is_picked_alone, expansions.expansion, ratio(np.ones(1), expansions.audited, 1)),
        round=cohorts.round[cohorts.of_step],
        left_at=left_at,
        p_error=p_error,
        record=record,
        with_conversation=with_conversation,
        stake=stake,
        credit=credit,
        predictions=_predictions(population, cohorts, answers, audits),
        whole=whole.expansions(population, cohorts, answers),
        audited_if_short=(whole.gained * length * LEAST_LENGTH).sum(axis=0)[cohorts.of_step],
    )


def _bets(
    population: Population, cohorts: Cohorts, answers: Sequence[_Answers], audits: _Audits
) -> tuple[Floats, Floats]:
    """Each step's stake and credit."""
    stake, credit = np.zeros((2, len(population.outcome)))
    known = np.flatnonzero(population.outcome != Outcome.NONE)
    credit[known] = audits.answered[population.draws_before_label[known], cohorts.of_step[known]]
    for number, each in enumerate(answers):
        steps, cohort, stands_in = each.draw.steps, cohorts.of_step[each.draw.steps], each.stands_in[each.record]
        by_audit, gained = audits.chance[number, cohort] * each.inverse_chance, audits.gained[number, cohort]
        # A conversation so long that it was sure to be picked could otherwise lose more than the bettor has.
        gained = gained / np.maximum(1, each.total(gained * each.inverse_chance))[each.record]
        stake[steps] = gained * each.inverse_chance * stands_in
        forgone = (1 - by_audit) * (audits.final[cohort] - audits.answered[number + 1, cohort])
        credit[steps] = audits.answered[number, cohort] + gained - (stands_in - 1) * forgone
    for_itself = population.by_rule | (audits.final[cohorts.of_step] == 0)
    stake[for_itself], credit[for_itself] = 0, 0
    return stake, credit


def _predictions(population: Population, cohorts: Cohorts, answers: Sequence[_Answers], audits: _Audits) -> Predictions:
    parts, gaps = [np.zeros((3, 0))], np.zeros(len(answers))
    for number, each in enumerate(answers):
        draw, chance = each.draw, each.draw.probability[each.starts]
        part = part_played(cohorts.audited[number], audits.chance[number])[cohorts.of_step[draw.steps]]
        predicted = each.total(population.weight[draw.steps] * np.nan_to_num(draw.p_error) * part) / chance
        if draw.prediction_gap is None:
            predicted *= 0
        else:
            gaps[number] = draw.prediction_gap + predicted @ ((each.response > 0) - each.stands_in)
        count = each.stands_in * np.sqrt(np.maximum(0, 1 - chance * each.response))
        parts.append(np.stack([np.full(len(count), number), count, count * predicted])[:, each.is_answered])
    numbers, count, predicted = np.hstack(parts)
    return Predictions(draw=numbers.astype(np.int64), count=count, predicted=predicted, gap=gaps)
