"""The judge's weight in p_error, on simulated audits."""

import numpy as np
import pytest
from scipy.special import expit, logit

from flywheel.labelling.judge_weight import audited_weight, full_shifts

NONE = np.zeros(0), np.zeros(0), np.zeros(0, bool)


@pytest.mark.parametrize("own", [1e-5, 0.02, 0.6])
def test_without_audits_a_confident_mark_flags_confidence_ranks_and_silence_lowers(own):
    logits = np.full(5, logit(own))
    unmarked, *marked = expit(logits + audited_weight(*NONE) * full_shifts(logits, np.array([0, 0.2, 0.5, 0.8, 1])))
    assert unmarked < own < marked[0] < marked[1] < marked[2] < marked[3] < 1
    assert marked[1] >= 0.5


def weights(on_faults, on_sound, audits):
    """Of 40 judges that mark these shares of faults and of sound steps, where one step in twenty is a fault."""
    random, found = np.random.default_rng(0), []
    for _ in range(40):
        is_error = random.random(audits) < 0.05
        is_marked = random.random(audits) < np.where(is_error, on_faults, on_sound)
        found.append(audited_weight(np.full(audits, logit(0.05)), 0.9 * is_marked, is_error))
    return np.array(found)


@pytest.mark.parametrize(
    ("on_faults", "on_sound", "audits"),
    [(0, 1, 20), (1, 1, 20), (0.3, 0.3, 100), (0.05, 0.05, 200), (0, 0, 200)],
    ids=["inverted", "marks all", "noisy", "random", "silent"],
)
def test_a_poor_judge_loses_its_weight(on_faults, on_sound, audits):
    found = weights(on_faults, on_sound, audits)
    assert np.mean(found == 0) >= 0.8


@pytest.mark.parametrize("audits", [20, 200, 2000])
def test_a_strong_judge_keeps_its_weight(audits):
    found = weights(0.85, 0.01, audits)
    assert np.median(found) >= 0.9
    assert np.mean(found >= 0.5) >= 0.95
