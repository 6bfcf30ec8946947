"""A simulated judge reads a sample of conversations and steers the product's own draws."""

from functools import cache

import numpy as np
import pytest
from scipy.stats import binomtest

from flywheel.statistics.intervals import Rate
from flywheel.statistics.population import Outcome
from flywheel.statistics.precision_recall import audit_sample, quality
from tests.statistics.arrays import answer, draw, look, population

SIZE, RUNS = 6000, 60
# The chance of a mark on a fault that other checks doubt, on any other fault, and on a sound step.
JUDGES = {"good": (0.95, 0.6, 0.02), "useless": (0.1, 0.1, 0.1), "inverted": (0, 0, 0.9), "marks all": (1, 1, 1)}


def simulated(judge, seed):
    """The true and the measured precision, recall and error rate, after three draws from the same steps."""
    random = np.random.default_rng([seed, list(JUDGES).index(judge)])
    conversation = np.arange(SIZE) // 4

    def by_conversation():
        return random.random(SIZE // 4)[conversation]

    is_fault = (by_conversation() < 0.12) & (random.random(SIZE) < 0.5)
    is_doubtful = by_conversation() < np.where(np.bincount(conversation, is_fault), 0.5, 0.1)[conversation]
    on_doubted, on_other, on_sound = JUDGES[judge]
    is_marked = by_conversation() < np.where(is_fault, np.where(is_doubtful, on_doubted, on_other), on_sound)
    chance = np.where(is_doubtful, 1, 0.4)
    is_read = by_conversation() < chance
    steps, draws = population(SIZE, conversation=conversation), []
    p_error = np.where(is_read, np.where(is_marked, 0.95, 0.004), 0.03)
    for _ in range(3):
        answer(steps, draw(steps, draws, 400, seed, p_error=p_error).steps, is_fault)
    sample = audit_sample(steps, draws)
    found = quality(sample, is_marked[sample.steps], (chance * is_read)[sample.steps])
    truths = is_fault[is_marked].mean(), is_marked[is_fault].mean(), is_fault.mean()
    rates = found.precision, found.recall, look(steps, draws)[0]
    return [(truth, rate.estimate, rate.low, rate.high) for truth, rate in zip(truths, rates, strict=True)]


@cache
def runs_of(judge):
    return np.array([simulated(judge, seed) for seed in range(RUNS)], float).transpose(2, 1, 0)


@pytest.mark.parametrize("judge", JUDGES)
def test_the_judge_is_measured_without_bias_and_cannot_bend_the_rate(judge):
    truth, estimate, low, high = runs_of(judge)
    assert ((low <= truth) & (truth <= high)).mean(axis=1).min() >= 0.93
    precision_bias, recall_bias, rate_bias = (estimate - truth).mean(axis=1)
    assert max(abs(precision_bias), abs(recall_bias)) < 0.03
    assert abs(rate_bias) < 0.003


def test_the_intervals_tell_a_good_judge_from_a_useless_one():
    lows, highs = runs_of("good")[2], runs_of("useless")[3]
    assert (np.median(lows[:2], axis=1) > np.median(highs[:2], axis=1)).all()


def audited(outcomes):
    steps, draws = population(len(outcomes)), []
    draw(steps, draws, len(outcomes))
    steps.outcome[:] = outcomes
    return audit_sample(steps, draws)


def test_equal_weights_give_the_exact_binomial_interval():
    found = quality(audited([Outcome.FAULT] * 10 + [Outcome.OK] * 10), np.isin(np.arange(20), [*range(7), 10, 11]))
    for rate, trials in ((found.precision, 9), (found.recall, 10)):
        assert (rate.estimate, rate.low, rate.high) == pytest.approx(
            (7 / trials, *binomtest(7, trials).proportion_ci())
        )


def test_a_figure_with_nothing_to_rest_on_is_undefined():
    sample = audited([Outcome.OK] * 5)
    silent, noisy = quality(sample, np.zeros(5, bool)), quality(sample, np.ones(5, bool))
    assert silent.precision == silent.recall == noisy.recall == Rate()
    assert noisy.precision.estimate == 0
    assert quality(sample, np.ones(5, bool), np.zeros(5)).precision == Rate()
    assert quality(audit_sample(population(5), []), np.zeros(0, bool)).audited == 0


def test_cannot_tell_counts_against_each_bound():
    decided = [Outcome.FAULT] * 8 + [Outcome.OK] * 8
    sure = quality(audited(decided), np.ones(16, bool)).precision
    unsure = quality(audited(decided + [Outcome.CANNOT_TELL] * 8), np.ones(24, bool)).precision
    assert unsure.low < sure.low < sure.estimate == unsure.estimate < sure.high < unsure.high


def test_reviewers_who_accept_every_suggestion_do_not_flatter_a_detector():
    steps, draws, is_flagged = population(4000), [], np.arange(4000) % 20 == 0
    picks = draw(steps, draws, 600, p_error=np.where(is_flagged, 0.9, 0.01))
    answer(steps, picks.steps[picks.is_audit])
    answer(steps, picks.steps[~picks.is_audit], is_flagged)
    sample = audit_sample(steps, draws)
    assert quality(sample, is_flagged[sample.steps]).precision.estimate == 0
