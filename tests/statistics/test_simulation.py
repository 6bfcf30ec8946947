"""The benchmark's simulation with few runs. One scenario's runs say little of coverage, so they are also pooled."""

from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np
import pytest

from benchmarks.rate_simulation import HARD_CASES, RATES, TARGET, Scenario, plain_width, run, summarise

PLAIN = {f"{r} {kind}": Scenario(r, kind, steps_a_day=15_000) for r in RATES for kind in ("good", "useless")}
SCENARIOS = PLAIN | {name: replace(case, looks=min(case.looks, 7)) for name, case in HARD_CASES.items()}


@cache
def runs_of(name):
    scenario, first_seed = SCENARIOS[name], 100 * list(SCENARIOS).index(name)
    seeds = range(first_seed, first_seed + (30 if name in PLAIN else 12))
    return [list(islice(run(scenario, seed), scenario.looks)) for seed in seeds]


def coverage(names, scale=1.0):
    """The share of looks whose interval holds the truth, with each bound's distance from the estimate scaled."""
    looks = [look for name in names for looks in runs_of(name) for look in looks]
    truth, estimate, low, high = np.array([(k.truth, k.rate.estimate, k.rate.low, k.rate.high) for k in looks], float).T
    error = truth - estimate
    return np.mean((scale * (low - estimate) <= error + 1e-12) & (error - 1e-12 <= scale * (high - estimate)))


@pytest.mark.parametrize("names", [PLAIN, HARD_CASES], ids=["plain", "hard"])
def test_the_interval_holds_the_truth_95_times_in_100_and_a_narrower_one_does_not(names):
    assert coverage(names) >= 0.95
    assert coverage(names, scale=1.28 / 1.96) < 0.95  # as wide as an 80% interval


@pytest.mark.parametrize("name", SCENARIOS)
def test_no_scenario_hides_in_the_pool_and_the_verdict_is_seldom_wrong(name):
    wrong = "meets_target" if SCENARIOS[name].rate >= TARGET else "misses_target"
    assert coverage([name]) >= 0.9
    assert sum(any(look.verdict == wrong for look in looks) for looks in runs_of(name)) <= 1


@pytest.mark.parametrize("rate", RATES)
def test_a_good_labeller_finds_more_faults_and_costs_no_width(rate):
    last = [looks[-1] for looks in runs_of(f"{rate} good")]
    assert np.mean([look.rate.high - look.rate.low for look in last]) < 1.1 * plain_width(PLAIN[f"{rate} good"])
    assert np.mean([look.faults_found for look in last]) > 4 * 960 * rate


def test_a_healthy_team_that_reviews_daily_shows_it_at_any_time_of_day():
    daily = Scenario(0.002, days=20, looks=20, budget=100, steps_a_day=5000, looks_early=True)
    assert summarise(daily, 8).certified_last > 0.7
