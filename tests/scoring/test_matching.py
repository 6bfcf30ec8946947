import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from flywheel.scoring.matching import cheapest_assignment


def test_the_assignment_is_as_cheap_as_scipys():
    chance = np.random.default_rng(0)
    for _ in range(500):
        shape = chance.integers(1, 9, 2)
        costs = chance.choice([0, -1e8, -1e8 + 1e5], shape) + chance.choice([0, 1e-3, 1e-2, 1, 3], shape)
        rows, columns = zip(*cheapest_assignment(costs.tolist()), strict=True)
        assert len(set(rows)) == len(set(columns)) == min(shape)
        assert costs[rows, columns].sum() == pytest.approx(costs[linear_sum_assignment(costs)].sum(), abs=1e-5)
