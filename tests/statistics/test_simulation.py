"""The benchmark's simulation with few runs. Its bounds leave room for the noise of so few."""

from dataclasses import replace

import pytest

from benchmarks.rate_simulation import HARD_CASES, RATES, Scenario, plain_width, summarise


@pytest.mark.parametrize("labeller", ["good", "useless"])
@pytest.mark.parametrize("rate", RATES)
def test_the_interval_holds_the_truth_and_the_verdict_is_seldom_wrong(rate, labeller):
    scenario = Scenario(rate, labeller, steps_a_day=15_000)
    got = summarise(scenario, 30)
    assert got.coverage >= 0.86
    assert (got.certified if rate > 0.01 else got.condemned) <= 0.05
    if labeller == "good":
        assert got.width < 1.1 * plain_width(scenario)
        assert got.faults_found > 4 * 960 * rate


@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_cases(name):
    scenario = HARD_CASES[name]
    got = summarise(replace(scenario, looks=min(scenario.looks, 7)), 12)
    assert got.coverage >= 0.8
    assert (got.certified if scenario.rate >= 0.01 else got.condemned) < 0.1


def test_a_healthy_team_that_reviews_daily_shows_it_at_any_time_of_day():
    daily = Scenario(0.002, days=20, looks=20, budget=100, steps_a_day=5000, looks_early=True)
    assert summarise(daily, 8).certified_last > 0.7
