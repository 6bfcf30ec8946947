"""Base rates, refits and the threshold for the model's labels, on simulated scores."""

import numpy as np
import pytest
from scipy.special import expit, logit

from flywheel.labelling.acceptance import Audit, accepted_threshold
from flywheel.labelling.adaptation import Evidence, base_logit, guarded_refit

NONE = np.array([]), np.array([], bool)


def simulated(rate, size):
    """True log likelihood ratios, of two normal distributions three standard deviations apart."""
    random = np.random.default_rng(0)
    is_error = random.random(size) < rate
    return 3 * random.normal(np.where(is_error, 1.5, -1.5)), is_error


def evidence(scores, signal=0, conversations=None, vectors=None):
    random, size = np.random.default_rng(1), len(scores)
    signals = random.normal(size=(size, 20))
    signals[:, 0] += signal
    names = [str(name) for name in (range(size) if conversations is None else conversations)]
    return Evidence.of(names, scores, signals, [()] * size, np.zeros((size, 4)) if vectors is None else vectors)


@pytest.mark.parametrize("rate", [0.01, 0.05, 0.28])
def test_the_base_rate_is_found_without_labels(rate):
    assert expit(base_logit(simulated(rate, 20_000)[0], range(20_000), *NONE)) == pytest.approx(rate, rel=0.2)


def test_one_endless_loop_does_not_raise_the_base_rate():
    scores = np.concatenate([simulated(0.01, 2000)[0], np.full(1000, 6)])
    assert expit(base_logit(scores, [*range(2000), *["loop"] * 1000], *NONE)) < 0.02


def test_labels_picked_by_score_correct_a_misled_base_rate():
    scores, is_error = simulated(0.02, 20_000)
    top = np.argsort(-scores)[:600]
    assert base_logit(scores + 2, range(20_000), scores[top] + 2, is_error[top]) + 2 == pytest.approx(
        logit(0.02), abs=0.35
    )


def test_a_refit_is_used_only_when_it_helps():
    scores, is_error = simulated(0.3, 400)
    assert guarded_refit(evidence(scores), is_error, logit(0.3)) is None
    telling = evidence(np.zeros(400), signal=3 * is_error)
    refit = guarded_refit(telling, is_error, logit(0.3))
    assert ((refit.logits(telling) > 0) == is_error).mean() > 0.8


def test_similar_steps_teach_only_across_conversations():
    kinds = np.repeat(np.arange(40), 10)
    vectors, is_error = np.eye(40)[kinds], kinds % 2 == 0
    assert guarded_refit(evidence(np.zeros(400), vectors=vectors), is_error, 0)
    assert guarded_refit(evidence(np.zeros(400), vectors=vectors, conversations=kinds), is_error, 0) is None


def test_a_threshold_needs_enough_audits_that_bear_it_out():
    right, wrong = Audit(0.995, 1, True), Audit(0.92, 1, False)
    assert accepted_threshold([right] * 30, 0.05) is None
    assert accepted_threshold([right] * 100, 0.05) == 0.9
    assert accepted_threshold([right] * 100 + [wrong] * 10, 0.05) == 0.95
    assert accepted_threshold([right] * 100 + [Audit(0.995, 50, True)], 0.05) is None
    assert accepted_threshold([right] * 100, 0) is None
