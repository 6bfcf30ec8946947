import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from flywheel.statistics.conversations import conversation_rate
from flywheel.statistics.population import Outcome, unpicked
from flywheel.statistics.weights import weigh
from tests.statistics.arrays import answer, draw, first, look, population


def test_each_step_is_counted_once_on_average_whatever_happens_between_draws():
    """New traffic, a labeller that learns from answers, skipped suspects and imports, each hitting its own steps."""
    number, runs = np.arange(600), 500
    kind, is_fault = number % 6, number % 6 < 3
    counted = np.zeros(600)
    for seed in range(runs):
        random = np.random.default_rng(seed)
        steps, draws = population(600, stored_at=number // 300, weight=np.where(kind == 5, 3.0, 1.0)), []
        for size in (300, 600, 600):
            next_to_a_fault = np.roll(steps.outcome == Outcome.FAULT, 1)
            p_error = np.where((kind == 0) | next_to_a_fault, 0.8, 0.02)
            drawn = draw(first(steps, size), draws, 90, seed, p_error=p_error[:size])
            answer(steps, drawn.steps[random.random(90) < np.where(drawn.p_error > 0.5, 0.6, 0.9)], is_fault)
            imported = np.flatnonzero(unpicked(steps, draws) & (kind == 2) & (number < size))[:10]
            answer(steps, imported, is_fault)
            steps.draws_before_label[imported] = len(draws)
        weights = weigh(steps, draws)
        counted += (weights.expansion + weights.unrepresented) / runs
    for group in (kind, number // 300):
        assert np.bincount(group, counted) / np.bincount(group) == pytest.approx(1, abs=0.025)


@pytest.mark.parametrize("faults", [0, 2, 10])
def test_a_plain_audit_of_a_large_store_gives_nearly_the_exact_binomial_interval(faults):
    steps, draws = population(100_000), []
    picked = draw(steps, draws, 1000, audit_share=1).steps
    answer(steps, picked)
    steps.outcome[picked[:faults]] = Outcome.FAULT
    rate, _ = look(steps, draws)
    exact = binomtest(faults, 1000).proportion_ci()
    assert rate.estimate == pytest.approx(faults / 1000)
    assert (rate.low, rate.high) == pytest.approx((exact.low, exact.high), rel=0.06)


def test_reviewing_everything_gives_the_exact_rate_however_many_draws_it_took():
    is_fault = np.arange(200) % 40 == 0
    steps, draws = population(200), []
    for budget in (30, 70, 100):
        answer(steps, draw(steps, draws, budget, p_error=np.linspace(0, 1, 200) ** 4).steps, is_fault)
    rate, verdict = look(steps, draws)
    assert (rate.estimate, rate.low, rate.high, verdict) == (0.025, 0.025, 0.025, "misses_target")


def test_a_wholly_reviewed_sample_of_the_traffic_is_still_uncertain_and_more_so_if_faults_come_together():
    def width(conversation):
        steps = population(3000, weight=np.full(3000, 10.0), conversation=conversation)
        answer(steps, np.arange(3000), np.arange(3000) < 60)
        rate, _ = look(steps, [])
        assert rate.low < rate.estimate == pytest.approx(0.02)
        return rate.high - rate.low

    assert width(np.arange(3000) // 10) > 2.5 * width(np.arange(3000)) > 0.02


def test_small_talk_does_not_flatter_the_rate_and_a_missed_call_joins_the_denominator():
    number = np.arange(1000)
    steps = population(1000, made_call=number < 98)
    answer(steps, number, (number >= 95) & (number < 100))
    assert look(steps, [])[0].estimate == 5 / 100


def test_a_verdict_needs_more_than_one_lucky_look_would():
    def after(labels):
        steps, draws = population(100_000), []
        answer(steps, draw(steps, draws, labels, audit_share=1).steps)
        return look(steps, draws)

    assert after(375)[0].high < 0.01
    assert [after(labels)[1] for labels in (375, 410)] == ["insufficient_evidence", "meets_target"]


def test_an_unanswered_draw_neither_helps_nor_harms():
    steps, draws = population(20_000), []
    answer(steps, draw(steps, draws, 600).steps)
    before = look(steps, draws)
    draw(steps, draws, 600, p_error=np.where(np.arange(20_000) < 100, 0.9, 0.001))
    assert look(steps, draws) == before
    assert before[1] == "meets_target"


def test_suspects_that_nobody_answered_are_not_assumed_clean():
    steps, draws = population(10_000), []
    drawn = draw(steps, draws, 1500, p_error=np.where(np.arange(10_000) < 150, 0.9, 0.001))
    answer(steps, drawn.steps[drawn.steps >= 150])
    rate, verdict = look(steps, draws)
    assert rate.high > 0.015
    assert verdict == "insufficient_evidence"


def test_cannot_tell_widens_the_bounds_and_leaves_the_estimate_with_the_other_answers():
    steps, draws = population(100_000), []
    picked = draw(steps, draws, 1000, audit_share=1).steps
    answer(steps, picked)
    steps.outcome[picked[:4]], steps.outcome[picked[4:204]] = Outcome.FAULT, Outcome.CANNOT_TELL
    rate, verdict = look(steps, draws)
    assert rate.estimate == pytest.approx(4 / 800)
    assert rate.low < 0.004 < 0.204 < rate.high
    assert verdict == "insufficient_evidence"


def test_a_conversation_counts_once_however_many_faults_it_has():
    number = np.arange(400)
    steps = population(400, conversation=number // 4)
    answer(steps, number, np.isin(number, [0, 1, 2, 3, 17]))
    rate = conversation_rate(steps, weigh(steps, []), number, np.ones(400))
    assert (rate.estimate, rate.low, rate.high) == (0.02, 0.02, 0.02)


def test_single_steps_give_bounds_for_the_conversations_with_a_fault_and_no_estimate():
    number = np.arange(8000)
    steps, draws = population(8000, conversation=number // 4), []
    shuffled = np.random.default_rng(0).integers(0, 1000, 8000)
    answer(steps, draw(steps, draws, 2000, cluster=shuffled).steps, number % 40 < 3)
    rate = conversation_rate(steps, weigh(steps, draws), number, np.ones(8000))
    assert rate.estimate is None
    assert 0.05 < rate.low < 0.1 < rate.high


@given(
    rows=st.lists(
        st.tuples(st.sampled_from([1.0, 1.0, 8.0]), st.booleans(), st.sampled_from(Outcome), st.floats(0, 1)),
        min_size=4,
        max_size=40,
    ),
    budget=st.integers(1, 12),
    is_sampled=st.booleans(),
    units=st.lists(st.sampled_from(["steps", "conversations"]), min_size=2, max_size=2),
)
def test_figures_are_ordered_fractions_or_null(rows, budget, is_sampled, units):
    weight, made_call, outcome, p_error = map(np.array, zip(*rows, strict=True))
    number = np.arange(len(rows))
    weight = weight if is_sampled else np.ones(len(rows))
    steps, draws = population(len(rows), weight=weight, made_call=made_call, conversation=number // 3), []
    for unit in units:
        if unpicked(steps, draws).any():
            picked = draw(steps, draws, budget, unit=unit, p_error=p_error).steps
            steps.outcome[picked] = outcome[picked]
    for rate in (look(steps, draws)[0], conversation_rate(steps, weigh(steps, draws), number, weight)):
        figures = [figure for figure in (0, rate.low, rate.estimate, rate.high, 1) if figure is not None]
        assert figures == sorted(figures)
        assert np.isfinite(figures).all()
        assert (rate.low is None) == (not made_call.any() and Outcome.FAULT not in steps.outcome)
