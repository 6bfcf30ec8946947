"""How many more labels would settle the verdict, found by simulating draws with the answers that are expected."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from flywheel.statistics.design import Hints, choose
from flywheel.statistics.population import Draw, Floats, Integers, Mask, Outcome, Population, Unit, starts_of, unpicked
from flywheel.statistics.settings import RateSettings
from flywheel.statistics.verdict import Verdict, clean_audits_needed, judge_window
from flywheel.statistics.weights import SUSPECT_P_ERROR, Weights, weigh

_FIRST_BUDGET = 25
_HALVINGS = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    verdict: Verdict
    expected_verdict: Verdict
    labels_needed: int | None  # the sum of the next three; None if no amount of review is expected to be enough
    unanswered: int = 0
    cannot_tell: int = 0
    budget: int = 0  # of a new draw, which the next three describe
    audit: int = 0
    targeted: int = 0
    from_not_reached: int = 0
    assumes_clean_audits: bool = False  # no audit has shown a fault yet
    trusts_labeller: bool = False  # no suspect has been answered yet, so they are taken to be as faulty as p_error says
    conversations: int | None = None  # of a draw of conversations that would do in place of `budget`
    labels_to_meet: int | None = None  # to show the target if no further fault is found; None if these steps cannot
    clean_audits_to_meet: int | None = None  # the least that would show the target in much more traffic


def plan(
    population: Population,
    draws: Sequence[Draw],
    hints: Hints,
    since: int,
    settings: RateSettings,
    among: Mask | bool = True,
) -> Plan:
    """Every step that `among` leaves out must be a pick, so that no simulated draw can take it."""
    steps = np.flatnonzero((population.time >= since) & among)

    def verdict_of(state: Population, weights: Weights) -> Verdict:
        return judge_window(state, weights, steps, settings.target).verdict

    weights = weigh(population, draws)
    verdict = verdict_of(population, weights)
    if verdict != "insufficient_evidence" or not len(steps):
        return Plan(verdict=verdict, expected_verdict=verdict, labels_needed=0 if len(steps) else None)

    expected, is_trusted = _fault_chances(population, weights, hints)
    free, outcome = unpicked(population, draws)[steps], population.outcome[steps]
    unanswered, cannot_tell = steps[(outcome == Outcome.NONE) & ~free], steps[outcome == Outcome.CANNOT_TELL]
    waiting = np.concatenate([unanswered, cannot_tell])

    @cache
    def simulate(budget: int, unit: Unit, is_clean: bool) -> tuple[Verdict, Draw | None]:
        chances = np.zeros(len(expected)) if is_clean else expected
        state, draw = _answered(population, waiting, chances), None
        if budget:
            share, random = settings.audit_share, np.random.default_rng(0)
            draw = choose(state, draws, hints, budget=budget, since=since, audit_share=share, random=random, unit=unit)
        if draw:
            state = _answered(state, draw.steps, chances)
        return verdict_of(state, weigh(state, [*draws, draw] if draw else draws)), draw

    most, is_clean = int(free.sum()), not expected[steps].any()
    budget = _least(lambda budget: simulate(budget, "steps", is_clean)[0] != verdict, most)
    to_meet = _least(lambda budget: simulate(budget, "steps", True)[0] == "meets_target", most)
    unsettled = Plan(
        verdict=verdict,
        expected_verdict=verdict,
        labels_needed=None,
        labels_to_meet=None if to_meet is None else len(waiting) + to_meet,
        clean_audits_to_meet=clean_audits_needed(settings.target),
    )
    if budget is None:
        return unsettled
    expected_verdict, draw = simulate(budget, "steps", is_clean)
    picked, audit = (draw.steps, int(draw.is_audit.sum())) if draw else (steps[:0], 0)
    conversations = _least(
        lambda budget: simulate(budget, "conversations", is_clean)[0] == expected_verdict,
        len(starts_of(population.conversation[steps[free]])),
    )
    return replace(
        unsettled,
        expected_verdict=expected_verdict,
        labels_needed=len(waiting) + len(picked),
        unanswered=len(unanswered),
        cannot_tell=len(cannot_tell),
        budget=len(picked),
        audit=audit,
        targeted=len(picked) - audit,
        from_not_reached=int((weights.audited[picked] == 0).sum()),
        assumes_clean_audits=not expected[~(hints.p_error >= SUSPECT_P_ERROR)].any(),
        trusts_labeller=is_trusted and bool((hints.p_error[np.append(waiting, picked)] >= SUSPECT_P_ERROR).any()),
        conversations=conversations,
    )


def _fault_chances(population: Population, weights: Weights, hints: Hints) -> tuple[Floats, bool]:
    """Suspects and other steps each go on as their answers have gone. Until then only suspects are doubted.

    Also says whether no suspect has an answer yet.
    """
    suspect = hints.p_error >= SUSPECT_P_ERROR
    is_fault = population.outcome == Outcome.FAULT
    decided = (is_fault | (population.outcome == Outcome.OK)) & ~population.by_rule
    stood_for = population.weight * weights.expansion * decided
    chances = np.where(suspect, hints.p_error, 0)
    for kind in (suspect, ~suspect):
        if total := stood_for @ kind:
            chances[kind] = stood_for @ (kind & is_fault) / total
    return chances, not stood_for @ suspect


def _answered(population: Population, steps: Integers, chances: Floats) -> Population:
    """With the expected number of faults among `steps`, evenly spaced, so that a plan does not hang on luck."""
    steps = steps[np.lexsort((population.weight[steps], chances[steps]))]
    faults_so_far = np.floor(np.cumsum(chances[steps]) + 0.5)
    outcome = population.outcome.copy()
    outcome[steps] = np.where(np.diff(faults_so_far, prepend=0) > 0, Outcome.FAULT, Outcome.OK)
    return replace(population, outcome=outcome)


def _least(is_enough: Callable[[int], bool], most: int) -> int | None:
    """The least budget that is enough, to within an eighth."""
    too_few, enough = 0, 0
    while not is_enough(enough):
        if enough == most:
            return None
        too_few, enough = enough, min(most, max(_FIRST_BUDGET, 2 * enough))
    for _ in range(_HALVINGS):
        middle = (too_few + enough + 1) // 2
        too_few, enough = (too_few, middle) if is_enough(middle) else (middle, enough)
    return enough
