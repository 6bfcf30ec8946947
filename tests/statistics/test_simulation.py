"""The benchmark's simulation with few runs. One scenario's runs say little of coverage, so they are also pooled."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks.rate_simulation import CONVERSATIONS, HARD_CASES, LABELLERS, RATES, plain_width, summarise
from benchmarks.rate_traffic import TARGET, Scenario, run

PLAIN = {f"{r} {kind}": Scenario(r, kind, steps_a_day=10_000) for r in RATES for kind in ("good", "useless")}
WHOLE = {
    f"conversations {r} {kind}": replace(CONVERSATIONS, rate=r, labeller=kind, days=2, looks=2)
    for r in RATES
    for kind in LABELLERS
}
SCENARIOS = PLAIN | WHOLE | {name: replace(case, looks=min(case.looks, 6)) for name, case in HARD_CASES.items()}


@cache
def runs_of(name):
    first_seed = 100 * list(SCENARIOS).index(name)
    return [list(run(SCENARIOS[name], first_seed + seed)) for seed in range(8 if name in HARD_CASES else 20)]


def coverage(names, scale=1.0):
    """The share of looks whose interval holds the truth, with each bound's distance from the estimate scaled."""
    looks = [look for name in names for looks in runs_of(name) for look in looks]
    truth, estimate, low, high = np.array([(k.truth, k.rate.estimate, k.rate.low, k.rate.high) for k in looks], float).T
    error = truth - estimate
    return np.mean((scale * (low - estimate) <= error + 1e-12) & (error - 1e-12 <= scale * (high - estimate)))


@pytest.mark.parametrize("names", [PLAIN, WHOLE, HARD_CASES], ids=["steps", "conversations", "hard"])
def test_the_interval_holds_the_truth_95_times_in_100_and_a_narrower_one_does_not(names):
    assert coverage(names) >= 0.95
    assert coverage(names, scale=0.5) < 0.95  # as wide as a 67% interval


def test_the_share_of_conversations_with_a_fault_holds_as_well_and_is_unbiased():
    last = [looks[-1] for name in SCENARIOS for looks in runs_of(name)]
    assert np.mean([k.conversation_rate.low <= k.conversation_truth <= k.conversation_rate.high for k in last]) >= 0.95
    useless = [looks[-1] for name in WHOLE if "useless" in name for looks in runs_of(name)]
    assert sum(k.conversation_rate.estimate for k in useless) == pytest.approx(
        sum(k.conversation_truth for k in useless), rel=0.07
    )


@pytest.mark.parametrize("name", SCENARIOS)
def test_no_scenario_hides_in_the_pool_and_the_verdict_is_seldom_wrong(name):
    wrong = "meets_target" if SCENARIOS[name].rate >= TARGET else "misses_target"
    assert coverage([name]) >= 0.85
    assert sum(any(look.verdict == wrong for look in looks) for looks in runs_of(name)) <= 1


@pytest.mark.parametrize("rate", RATES)
def test_a_good_labeller_finds_more_faults_and_costs_no_width(rate):
    last = [looks[-1] for looks in runs_of(f"{rate} good")]
    assert np.mean([look.rate.high - look.rate.low for look in last]) < 1.3 * plain_width(PLAIN[f"{rate} good"], 1200)
    assert np.mean([look.faults_found for look in last]) > 1.8 * 960 * rate


@pytest.mark.parametrize("unit", ["steps", "conversations"])
def test_with_the_judge_500_labels_do_the_work_of_1000(unit):
    judged = Scenario(0.05, "judge", (unit,), days=1, looks=1, budget=500, steps_a_day=30_000, sample_rate=1)
    assert summarise(judged, 10).width < plain_width(judged, 1000)


def test_a_healthy_team_that_reviews_daily_shows_it_at_any_time_of_day():
    daily = Scenario(0.002, units=("conversations",), days=20, looks=20, budget=100, steps_a_day=7000, looks_early=True)
    assert summarise(daily, 6).certified_last > 0.6
