import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flywheel.statistics.design import pivotal_sample
from tests.statistics.arrays import answer, draw, first, population


def test_pivotal_sampling_keeps_each_probability_and_makes_no_pair_likelier_than_chance():
    probability = np.array([0.9, 0.05, 1, 0.3, 0.6, 0.15, 0.7, 0.3, 0])
    random = np.random.default_rng(0)
    taken = np.array([np.bincount(pivotal_sample(probability, random), minlength=9) for _ in range(4000)])
    assert set(taken.sum(axis=1)) == {4}
    assert taken.mean(axis=0) == pytest.approx(probability, abs=0.025)
    assert np.triu(np.cov(taken.T), 1).max() < 0.01


@given(
    steps=st.lists(
        st.tuples(st.sampled_from([1, 1.3, 10, 1000]), st.floats(0, 1) | st.just(np.nan), st.integers(0, 3)),
        min_size=1,
        max_size=60,
    ),
    budgets=st.lists(st.integers(1, 30), min_size=1, max_size=4),
    audit_share=st.sampled_from([0.1, 0.6, 1]),
)
def test_draws_spend_exactly_their_budget_and_never_repeat_a_step(steps, budgets, audit_share):
    weight, p_error, codes = map(np.array, zip(*steps, strict=True))
    steps, draws, taken = population(len(steps), weight=weight.astype(float)), [], []
    for budget in budgets:
        drawn = draw(steps, draws, budget, audit_share=audit_share, p_error=p_error, cluster=codes, duplicate=codes)
        if len(taken) == len(weight):
            assert drawn is None
            break
        assert len(drawn.steps) == min(budget, len(weight) - len(taken))
        assert ((drawn.probability > 0) & (drawn.probability <= 1)).all()
        taken += drawn.steps.tolist()
    assert len(set(taken)) == len(taken)


def test_a_step_that_the_labeller_clears_keeps_a_real_chance():
    p_error = np.where(np.arange(1000) < 300, 1.0, 0.0)
    drawn = draw(population(1000), [], 100, p_error=p_error)
    cleared = drawn.steps >= 300
    assert cleared.sum() >= 30
    assert drawn.probability[cleared].min() >= 0.05


def test_suspects_are_taken_and_the_budget_that_they_leave_goes_to_the_audit():
    p_error = np.where(np.arange(2000) < 20, 0.6, 0.005)
    drawn = draw(population(2000), [], 200, p_error=p_error)
    assert set(range(20)) <= set(drawn.steps)
    assert drawn.is_audit.sum() >= 175


def test_near_duplicates_share_one_pick_and_get_none_later():
    number = np.arange(5000)
    hints = {"p_error": np.where(number < 60, 0.9, 0.001), "duplicate": (number < 40).astype(int)}
    steps, draws = population(5000), []
    drawn = draw(steps, draws, 200, **hints)
    assert set(range(40, 60)) <= set(drawn.steps)
    assert 1 <= (drawn.steps < 40).sum() <= 3
    again = draw(steps, draws, 200, **hints)
    assert again.is_audit[again.steps < 40].all()


@pytest.mark.parametrize("kind", ["cluster", "tool"])
def test_a_crowded_cause_does_not_drown_the_rare_ones(kind):
    number = np.arange(20_000)
    codes = np.where(number < 500, 1, np.where(number < 550, 2 + number % 10, 0))
    drawn = draw(population(20_000), [], 200, p_error=np.where(number < 550, 0.8, 0.001), **{kind: codes})
    assert set(codes[drawn.steps]) == set(range(12))
    assert drawn.probability[codes[drawn.steps] > 1].min() > 1.3 * drawn.probability[codes[drawn.steps] == 1].max()


def test_the_audit_follows_the_traffic_and_not_the_store():
    weight = np.where(np.arange(2000) < 1000, 1.0, 10.0)
    drawn = draw(population(2000, weight=weight), [], 220)
    assert (drawn.steps < 1000).sum() == pytest.approx(20, abs=1)


def test_the_audit_first_brings_new_traffic_up_to_the_old():
    steps, draws = population(2000, stored_at=np.arange(2000) // 1000), []
    answer(steps, draw(first(steps, 1000), draws, 100).steps)
    drawn = draw(steps, draws, 200)
    assert (drawn.steps >= 1000).sum() == pytest.approx(150, abs=2)
