"""The error rate's interval beside that of ppi-python, on the same simulated traffic, predictor and number of records.

    pip install ppi-python
    python -m benchmarks.rate_against_ppi [--runs 300]

ppi-python gets a simple random sample, and tunes its weight as in PPI++. Of a conversation it gets the number of
faults. Every step makes a call, so that both estimate the same mean. Everything is seeded.
"""

import argparse
from dataclasses import replace

import numpy as np
from ppi_py import ppi_mean_ci

from benchmarks.rate_simulation import summarise
from benchmarks.rate_traffic import Scenario, simulate_p_error, simulate_traffic

ONE_DRAW = Scenario(0, days=1, looks=1, budget=500, steps_a_day=20_000, sample_rate=1, small_talk=0)


def with_ppi(scenario, seed):
    """Whether its interval holds the truth, and its width."""
    random = np.random.default_rng([seed, round(scenario.rate * 1e6)])
    traffic = simulate_traffic(scenario, random)
    p_error = simulate_p_error(scenario, traffic.is_fault, traffic.conversation, random)
    steps = len(p_error)
    record = traffic.conversation if scenario.units == ("conversations",) else np.arange(steps)
    faults, predicted = np.bincount(record, traffic.is_fault), np.bincount(record, p_error)
    labelled, rest = np.split(random.permutation(len(faults)), [scenario.budget])
    bounds = ppi_mean_ci(faults[labelled], predicted[labelled], predicted[rest], alpha=0.05)
    low, high = np.clip(np.ravel(bounds) * len(faults) / steps, 0, 1)
    return low <= traffic.is_fault.mean() <= high, high - low


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=300)
    runs = parser.parse_args().runs
    print("500 of         true rate  predictor  Flywheel: held, width  ppi-python: held, width")
    for unit in ("steps", "conversations"):
        for rate in (0.002, 0.012, 0.05):
            for labeller in ("judge", "useless"):
                scenario = replace(ONE_DRAW, rate=rate, labeller=labeller, units=(unit,))
                ours = summarise(scenario, runs)
                held, width = np.mean([with_ppi(scenario, seed) for seed in range(runs)], axis=0)
                figures = f"{ours.coverage:14.1%} {ours.width:6.2%}  {held:16.1%} {width:6.2%}"
                print(f"{unit:14} {rate:9.1%}  {labeller:9}  {figures}", flush=True)


if __name__ == "__main__":
    main()
