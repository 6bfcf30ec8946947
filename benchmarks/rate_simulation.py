"""Coverage, wrong verdicts and width of the error rate, on simulated traffic with simulated reviewers.

    python -m benchmarks.rate_simulation [--runs 300] [--only coverage|width|hard]

Everything is seeded and nothing is timed, so the figures are the same on any machine.
"""

import argparse
import sys
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv

from benchmarks.rate_traffic import TARGET, Scenario, run
from flywheel.core.progress import progress

RATES = (0.002, 0.012, 0.05, 0.1)
LABELLERS = ("good", "useless", "inverted")
STEPS = Scenario(0.012)
# With all traffic stored, the luck of review has no luck of sampling to hide behind.
CONVERSATIONS = Scenario(0.012, units=("conversations",), budget=250, steps_a_day=5000, sample_rate=1)


@dataclass(frozen=True)
class Summary:
    coverage: float  # at the look where it is worst
    certified: float  # at any look
    condemned: float
    certified_last: float  # this and the rest are at the last look
    bias: float  # relative to the truth
    width: float
    faults_found: float
    conversation_coverage: float
    conversation_bias: float  # NaN if most runs give no estimate

    def __str__(self) -> str:
        return (
            f"{self.coverage:8.1%}  {self.certified:9.1%}  {self.bias:+6.1%}  {self.width:6.2%}  "
            f"{self.faults_found:6.1f}  {self.conversation_coverage:22.1%}  {self.conversation_bias:+6.1%}"
        ).replace("+nan%", " none")


_HEADER = "coverage  certified    bias   width  faults  conversations:coverage    bias"


def summarise(scenario: Scenario, runs: int) -> Summary:
    results = [list(run(scenario, seed)) for seed in progress("Simulating", "runs", range(runs))]
    held = [[look.rate.low - 1e-12 <= look.truth <= look.rate.high + 1e-12 for look in looks] for looks in results]
    last = [looks[-1] for looks in results]
    shares = [(look.conversation_rate, look.conversation_truth) for look in last]
    estimates = [rate.estimate / truth for rate, truth in shares if rate.estimate is not None]
    return Summary(
        coverage=np.mean(held, axis=0).min(),
        certified=np.mean([any(look.verdict == "meets_target" for look in looks) for looks in results]),
        condemned=np.mean([any(look.verdict == "misses_target" for look in looks) for looks in results]),
        certified_last=np.mean([look.verdict == "meets_target" for look in last]),
        bias=np.mean([look.rate.estimate / look.truth for look in last]) - 1,
        width=np.mean([look.rate.high - look.rate.low for look in last]),
        faults_found=np.mean([look.faults_found for look in last]),
        conversation_coverage=np.mean([rate.low - 1e-12 <= truth <= rate.high + 1e-12 for rate, truth in shares]),
        conversation_bias=np.mean(estimates) - 1 if 2 * len(estimates) > runs else np.nan,
    )


def plain_width(scenario: Scenario, labels: int) -> float:
    """Of the Clopper-Pearson interval from a simple random sample of all the traffic's steps."""
    random = np.random.default_rng(0)
    size = random.binomial(labels, 1 - scenario.small_talk, 20_000)
    faults = random.binomial(size, scenario.rate)
    low = np.where(faults > 0, betaincinv(np.maximum(faults, 1), size - faults + 1, 0.025), 0)
    return float(np.mean(betaincinv(faults + 1, size - faults, 0.975) - low))


def coverage_table(runs: int) -> list[str]:
    print(f"\n{runs:,} runs a row: four days of traffic, with a draw and a look on each\n{'':32}{_HEADER}")
    cases = [
        replace(base, rate=rate, labeller=kind)
        for base in (CONVERSATIONS, STEPS)
        for rate in RATES
        for kind in LABELLERS
    ]
    return [
        miss for case in cases for miss in _row(f"{case.units[0]:14} {case.rate:5.1%}  {case.labeller:8}", case, runs)
    ]


def width_table(runs: int) -> list[str]:
    runs = max(runs // 4, 5)
    print(f"\nThe mean width of {runs:,} runs, with a predictor as good as the judge and one draw from 50,000 steps")
    print("true rate  1,000 plain  500 steps  500 conversations  100 conversations (500 steps)")
    misses = []
    for rate in (0.002, 0.005, 0.01, 0.02, 0.05, 0.1):
        steps = Scenario(rate, "judge", days=1, looks=1, budget=500, steps_a_day=50_000, sample_rate=1)
        whole = replace(steps, units=("conversations",))
        got = [summarise(case, runs) for case in (steps, whole, replace(whole, budget=100))]
        plain = plain_width(steps, 1000)
        cells = "  ".join(f"{each.width:6.2%} (held {each.coverage:4.0%})" for each in got)
        print(f"{rate:9.1%}  {plain:11.2%}  {cells}", flush=True)
        if rate >= TARGET and max(got[0].width, got[1].width) > plain:
            misses.append(f"{rate:.1%}: 500 labels give a wider interval than 1,000 plain ones")
    return misses


_DAILY = {"days": 20, "looks": 20, "budget": 100, "steps_a_day": 10_000, "looks_early": True}
_AT_TARGET = {"rate": TARGET, "days": 1, "looks": 20, "budget": 150, "steps_a_day": 20_000, "sample_rate": 1}
HARD_CASES = {
    "conversations: one that goes wrong does so in every call": replace(CONVERSATIONS, labeller="useless", together=1),
    "conversations: faults come alone": replace(CONVERSATIONS, together=0),
    "conversations: a predictor that hides 30% of faults": replace(CONVERSATIONS, rate=0.05, labeller="hostile"),
    "conversations: 1% have 200 steps": replace(CONVERSATIONS, long_ones=0.01),
    "conversations: half of each comes a day late": replace(CONVERSATIONS, rate=0.05, grows=True),
    "conversations: a third are erased": replace(CONVERSATIONS, rate=0.05, erased=1 / 3),
    "conversations: 50% of audits and 10% of others unanswered": replace(
        CONVERSATIONS, rate=0.05, unanswered=(0.5, 0.1)
    ),
    "conversations: half are left at their first fault": replace(CONVERSATIONS, left_halfway=0.5),
    "conversations: 10% of traffic stored": replace(STEPS, units=("conversations",), budget=100),
    "conversations: exactly at the target, 20 looks": replace(CONVERSATIONS, together=1, **_AT_TARGET),
    "both in turn, with a labeller refitted on the answers": replace(
        CONVERSATIONS, labeller="refitted", units=("steps", "conversations"), days=2
    ),
    "steps: 10% of plain and 50% of flagged picks unanswered": replace(STEPS, unanswered=(0.1, 0.5)),
    'steps: 3% of answers "cannot tell"': replace(STEPS, cannot_tell=0.03),
    "steps: 10 undrawn faults imported a day": replace(STEPS, imported=10),
    "steps: 1% of traffic stored, most of it reviewed": replace(STEPS, sample_rate=0.01),
    "steps: at the target, 20 days, looks before the answers": Scenario(TARGET, **_DAILY),
    "steps: at the target, a 5-day window for 20 days": Scenario(
        TARGET, days=20, looks=20, budget=200, steps_a_day=5000, window_days=5
    ),
}


def hard_table(runs: int) -> list[str]:
    runs = max(runs // 2, 5)
    print(f"\n{runs:,} runs a row, and half as many with 20 looks\n{'':67}{_HEADER}")
    return [
        miss
        for name, case in HARD_CASES.items()
        for miss in _row(f"{name:58} {case.rate:6.1%}", case, runs // 2 if case.looks == 20 else runs)
    ]


def _row(name: str, scenario: Scenario, runs: int) -> list[str]:
    """Prints it, and gives what it misses."""
    got = summarise(scenario, runs)
    print(f"{name}  {got}", flush=True)
    wrong = got.certified if scenario.rate >= TARGET else got.condemned
    missed = {
        "coverage under 94%": min(got.coverage, got.conversation_coverage) < 0.94,
        "a wrong verdict in over 5% of runs": wrong > 0.05,
    }
    return [f"{' '.join(name.split())}: {what}" for what, is_missed in missed.items() if is_missed]


def main() -> int:
    tables = {"coverage": coverage_table, "width": width_table, "hard": hard_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--only", choices=tables)
    options = parser.parse_args()
    misses = [miss for name, table in tables.items() if options.only in (None, name) for miss in table(options.runs)]
    print(
        "\nTargets: coverage of 94% or more; a wrong verdict in at most 5% of runs; with the judge, 500 labels as "
        "good as 1,000 plain ones from 1% upward."
    )
    print("\n".join(f"MISSED {miss}" for miss in misses) or "All met.")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
