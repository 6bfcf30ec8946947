"""Simulated traffic and reviewers, through the product's own draw, estimator and verdict.

    python benchmarks/rate_simulation.py [--runs 1000] [--only coverage|labels|hard]

Everything is seeded and nothing is timed, so the figures are the same on any machine.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np
from scipy.special import betaincinv

from flywheel.core.progress import progress
from flywheel.statistics.design import Hints, choose
from flywheel.statistics.intervals import Rate, conversation_rate
from flywheel.statistics.population import Draw, Floats, Mask, Outcome, Population, unpicked
from flywheel.statistics.settings import RateSettings
from flywheel.statistics.verdict import Verdict, judge_window
from flywheel.statistics.weights import weigh

TARGET = 0.01
RATES = (0.002, 0.005, 0.012, 0.05)
RECALL, PRECISION = 0.6, 0.5


@dataclass(frozen=True)
class Scenario:
    rate: float
    labeller: str = "good"  # or "useless", or "refitted"
    days: int = 4  # of new traffic; later draws look at the same traffic again
    looks: int = 4
    budget: int = 300
    steps_a_day: int = 20_000
    sample_rate: float = 0.1
    window_days: int = 30
    small_talk: float = 0.2  # the share of steps that rightly make no call
    unanswered: tuple[float, float] = (0, 0)  # of the picks that the labeller passed, and of those that it flagged
    cannot_tell: float = 0
    imported: int = 0  # labels a day on steps that were never drawn, all of them faults
    looks_early: bool = False  # at a random moment before the day's draw is all answered, half the time before any
    per_conversation: bool = False  # give that rate, for one day's traffic, in place of the rate per step


@dataclass(frozen=True)
class Traffic:
    stored: Population
    is_fault: Mask  # of each stored step
    is_whole: Mask  # the hash kept its conversation
    conversation_rate: float
    faults: Floats  # each day's, stored or not
    denominators: Floats


@dataclass(frozen=True)
class Look:
    truth: float
    rate: Rate
    verdict: Verdict
    labels: int
    faults_found: int


def simulate_traffic(scenario: Scenario, random: np.random.Generator) -> Traffic:
    """Conversations of one to seven steps. One that goes wrong does so in about half of its steps."""
    size = scenario.days * scenario.steps_a_day
    lengths = random.integers(1, 8, size // 3)
    conversation = np.repeat(np.arange(len(lengths)), lengths)[:size]
    day = np.arange(size) // scenario.steps_a_day
    counted = random.random(size) >= scenario.small_talk
    denominators = np.bincount(day, counted)
    faults = np.ceil(denominators * scenario.rate)

    trouble = random.random(len(lengths))[conversation] + (random.random(size) < 0.5) + 2 * ~counted
    is_fault = np.zeros(size, dtype=bool)
    for number, (troubles, wanted) in enumerate(zip(np.split(trouble, scenario.days), faults.astype(int), strict=True)):
        is_fault[number * scenario.steps_a_day + np.argpartition(troubles, wanted)[:wanted]] = True

    # A keep rule saves a fifth of the faults and a few good steps, one trace at a time.
    saved = random.random(size) < np.where(is_fault, 0.2, 0.005)
    is_whole = (random.random(len(lengths)) < scenario.sample_rate)[conversation]
    kept = saved | is_whole
    faulty_share = len(np.unique(conversation[is_fault])) / np.count_nonzero(np.bincount(conversation, counted))
    is_fault = is_fault[kept]
    missed_call = is_fault & (random.random(len(is_fault)) < 0.1)
    stored = Population(
        weight=np.where(saved[kept], 1, 1 / scenario.sample_rate),
        conversation=conversation[kept],
        made_call=counted[kept] & ~missed_call,
        time=day[kept],
        stored_at=day[kept],
        outcome=np.zeros(len(is_fault), dtype=np.int64),
        by_rule=np.zeros(len(is_fault), dtype=bool),
        draws_before_label=np.zeros(len(is_fault), dtype=np.int64),
    )
    return Traffic(stored, is_fault, is_whole[kept], faulty_share, faults, denominators)


def simulate_flags(scenario: Scenario, is_fault: Mask, random: np.random.Generator) -> Mask:
    rate = scenario.rate * (1 - scenario.small_talk)
    if scenario.labeller == "useless":
        return random.random(len(is_fault)) < rate * RECALL / PRECISION
    false_alarms = rate * RECALL * (1 / PRECISION - 1) / (1 - rate)
    return random.random(len(is_fault)) < np.where(is_fault, RECALL, false_alarms)


def run(scenario: Scenario, seed: int) -> Iterator[Look]:
    """A draw a day, each followed by its answers and a look at the report."""
    random = np.random.default_rng([seed, round(scenario.rate * 1e6)])
    traffic = simulate_traffic(scenario, random)
    everything, draws = traffic.stored, list[Draw]()
    truths = np.where(traffic.is_fault, Outcome.FAULT, Outcome.OK)
    flagged = simulate_flags(scenario, traffic.is_fault, random)
    codes = random.integers(1, 30, (2, len(flagged)))
    for today in count():
        arrived = slice(np.searchsorted(everything.time, today, side="right"))
        population = Population(**{name: getattr(everything, name)[arrived] for name in Population.__slots__})
        since = max(0, min(today, scenario.days - 1) - scenario.window_days + 1)
        if scenario.labeller == "refitted" and draws:
            # It starts afresh each day, and also flags the conversations in which reviewers have found a fault.
            known = everything.conversation[everything.outcome == Outcome.FAULT]
            flagged = simulate_flags(scenario, traffic.is_fault, random) | np.isin(everything.conversation, known)
        hints = Hints(
            p_error=np.where(flagged, PRECISION, scenario.rate * (1 - RECALL))[arrived],
            cluster=(codes[0] * flagged)[arrived],
            tool=codes[1][arrived],
            duplicate=np.zeros(len(population.weight), dtype=np.int64),
        )
        share = RateSettings().audit_share
        draw = choose(population, draws, hints, budget=scenario.budget, since=since, audit_share=share, random=random)
        if draw is None:
            return
        draws.append(draw)
        skipped = np.where(flagged[draw.steps], scenario.unanswered[1], scenario.unanswered[0])
        answered = draw.steps[random.random(len(draw.steps)) >= skipped]
        unsure = random.random(len(answered)) < scenario.cannot_tell
        answers = np.where(unsure, Outcome.CANNOT_TELL, truths[answered])
        done = max(0, random.integers(-len(answered), len(answered))) if scenario.looks_early and today else None
        population.outcome[answered[:done]] = answers[:done]
        if scenario.imported:
            complaints = np.flatnonzero(unpicked(population, draws) & traffic.is_fault[arrived])
            chosen = random.permutation(complaints)[: scenario.imported]
            population.outcome[chosen], population.draws_before_label[chosen] = Outcome.FAULT, len(draws)

        steps, weights = np.flatnonzero(population.time >= since), weigh(population, draws)
        covered, rate, verdict = judge_window(population, weights, steps, TARGET)
        days = slice(since, population.time[covered].max() + 1)
        truth = traffic.faults[days].sum() / traffic.denominators[days].sum()
        if scenario.per_conversation:
            whole = np.flatnonzero(traffic.is_whole)
            rate = conversation_rate(population, weights, whole, np.full(len(whole), 1 / scenario.sample_rate))
            truth = traffic.conversation_rate
        yield Look(
            truth=truth,
            rate=rate,
            verdict=verdict,
            labels=int(np.count_nonzero(population.outcome)),
            faults_found=int((population.outcome == Outcome.FAULT).sum()),
        )
        population.outcome[answered] = answers


@dataclass(frozen=True)
class Summary:
    coverage: float  # at the look where it is worst
    certified: float  # at any look
    condemned: float
    certified_last: float
    bias: float  # the rest are at the last look; this one is relative to the truth
    width: float
    faults_found: float


def summarise(scenario: Scenario, runs: int) -> Summary:
    results = [
        list(islice(run(scenario, seed), scenario.looks)) for seed in progress("Simulating", "runs", range(runs))
    ]
    held = [[look.rate.low <= look.truth <= look.rate.high for look in looks] for looks in results]
    last = [looks[-1] for looks in results]
    return Summary(
        coverage=np.mean(held, axis=0).min(),
        certified=np.mean([any(look.verdict == "meets_target" for look in looks) for looks in results]),
        condemned=np.mean([any(look.verdict == "misses_target" for look in looks) for looks in results]),
        certified_last=np.mean([look.verdict == "meets_target" for look in last]),
        bias=np.mean([look.rate.estimate / look.truth for look in last]) - 1,
        width=np.mean([look.rate.high - look.rate.low for look in last]),
        faults_found=np.mean([look.faults_found for look in last]),
    )


def plain_sample(scenario: Scenario, looks: int, runs: int) -> tuple[Floats, Floats]:
    """[run, look]: the faults and the denominator so far, in a simple random sample of all the traffic."""
    random = np.random.default_rng(0)
    counted = random.binomial(scenario.budget, 1 - scenario.small_talk, (runs, looks))
    return random.binomial(counted, scenario.rate).cumsum(axis=1), counted.cumsum(axis=1)


def plain_width(scenario: Scenario) -> float:
    """Of the Clopper-Pearson interval from as many labels."""
    faults, size = (values[:, -1] for values in plain_sample(scenario, scenario.looks, 20_000))
    low = np.where(faults > 0, betaincinv(np.maximum(faults, 1), size - faults + 1, 0.025), 0)
    return float(np.mean(betaincinv(faults + 1, size - faults, 0.975) - low))


def plain_labels_needed(scenario: Scenario) -> float:
    """The median, when a simple random sample is judged by the same bets after each batch."""
    faults, size = (values[..., None] for values in plain_sample(scenario, scenario.looks, 1000))
    bets = -np.sqrt(np.linspace(0.025, 0.975, 20)) if scenario.rate < TARGET else np.geomspace(0.1, 10, 20)
    wealth = np.logaddexp.reduce(faults * np.log1p(bets) - size * np.log1p(bets * TARGET), axis=2) - np.log(len(bets))
    settled = wealth >= np.log(20)
    return float(np.median(np.where(settled.any(axis=1), (settled.argmax(axis=1) + 1) * scenario.budget, np.inf)))


def labels_needed(scenario: Scenario, runs: int) -> float:
    right = "meets_target" if scenario.rate < TARGET else "misses_target"
    needed = [
        next((look.labels for look in islice(run(scenario, seed), scenario.looks) if look.verdict == right), np.inf)
        for seed in progress("Simulating", "runs", range(runs))
    ]
    return float(np.median(needed))


def coverage_table(runs: int) -> list[str]:
    print(f"\n{runs:,} runs a row: four days of traffic, with a draw of 300 and a look on each")
    print("true rate  labeller  coverage  certified  condemned    bias   width   plain  faults found  plain")
    misses = []
    for scenario in (Scenario(rate, labeller) for rate in RATES for labeller in ("good", "useless")):
        got, plain = summarise(scenario, runs), plain_width(scenario)
        plain_faults = scenario.looks * scenario.budget * (1 - scenario.small_talk) * scenario.rate
        print(
            f"{scenario.rate:9.1%}  {scenario.labeller:8}  {got.coverage:8.1%}  {got.certified:9.1%}  "
            f"{got.condemned:9.1%}  {got.bias:+6.1%}  {got.width:6.2%}  {plain:6.2%}  {got.faults_found:12.1f}  "
            f"{plain_faults:5.1f}",
            flush=True,
        )
        misses += _misses(f"{scenario.rate:.1%} with a {scenario.labeller} labeller", scenario, got)
        if scenario.labeller == "good" and scenario.rate >= 0.005 and got.width >= plain:
            misses.append(f"{scenario.rate:.1%}: no narrower than plain random sampling")
    return misses


def labels_table(runs: int) -> list[str]:
    runs = max(runs // 40, 5)
    print(f"\nLabels until the right verdict, with a look after each batch: the median of {runs} runs")
    print("true rate  batch     good  useless    plain")
    for rate, batch, looks in zip(RATES, (100, 250, 2500, 25), (40, 40, 8, 40), strict=True):
        scenario = Scenario(rate, days=1, looks=looks, budget=batch, steps_a_day=200_000)
        needed = [labels_needed(replace(scenario, labeller=labeller), runs) for labeller in ("good", "useless")]
        needed.append(plain_labels_needed(scenario))
        cells = [f"{labels:,.0f}" if labels < np.inf else f">{looks * batch:,}" for labels in needed]
        print(f"{rate:9.1%}  {batch:5,}  {'  '.join(cell.rjust(7) for cell in cells)}", flush=True)
    return []


_DAILY = {"days": 20, "looks": 20, "budget": 100, "steps_a_day": 10_000, "looks_early": True}
HARD_CASES = {
    "a labeller refitted on the answers": Scenario(0.012, "refitted"),
    "10% of plain and 50% of flagged picks unanswered": Scenario(0.012, unanswered=(0.1, 0.5)),
    "50% of plain and 10% of flagged picks unanswered": Scenario(0.012, unanswered=(0.5, 0.1)),
    '3% of answers "cannot tell"': Scenario(0.012, cannot_tell=0.03),
    "10 undrawn faults imported a day": Scenario(0.012, imported=10),
    "1% of traffic stored, most of it reviewed": Scenario(0.012, sample_rate=0.01),
    "the rate per conversation": Scenario(0.012, days=1, steps_a_day=80_000, per_conversation=True),
    "the same with a useless labeller": Scenario(0.012, "useless", days=1, steps_a_day=80_000, per_conversation=True),
    "100 picks a day for 20 days, looks before the answers": Scenario(0.002, **_DAILY),
    "the same, exactly at the target": Scenario(0.01, **_DAILY),
    "exactly at the target, 20 looks, all traffic stored": Scenario(
        0.01, days=1, looks=20, budget=150, steps_a_day=10_000, sample_rate=1
    ),
    "exactly at the target, 20 days, all stored reviewed": Scenario(0.01, days=20, looks=20, steps_a_day=2500),
    "exactly at the target, a 5-day window for 20 days": Scenario(
        0.01, days=20, looks=20, budget=200, steps_a_day=5000, window_days=5
    ),
    "1,000 steps, 150 picks, 15% unanswered": Scenario(
        0.04, days=1, looks=1, budget=150, steps_a_day=1000, sample_rate=1, unanswered=(0.15, 0.15)
    ),
}


def hard_table(runs: int) -> list[str]:
    runs = max(runs // 5, 5)
    print(f"\n{runs:,} runs a row")
    print(f"{'':54}  true rate  coverage  certified  at the last look    bias   width")
    misses = []
    for name, scenario in HARD_CASES.items():
        got = summarise(scenario, runs)
        print(
            f"{name:54}  {scenario.rate:9.1%}  {got.coverage:8.1%}  {got.certified:9.1%}  "
            f"{got.certified_last:16.1%}  {got.bias:+6.1%}  {got.width:6.2%}",
            flush=True,
        )
        misses += _misses(name, scenario, got)
    return misses


def _misses(name: str, scenario: Scenario, got: Summary) -> list[str]:
    wrong = got.certified if scenario.rate >= TARGET else got.condemned
    missed = {"coverage under 94%": got.coverage < 0.94, "a wrong verdict in over 5% of runs": wrong > 0.05}
    return [f"{name}: {what}" for what, is_missed in missed.items() if is_missed]


def main() -> int:
    tables = {"coverage": coverage_table, "labels": labels_table, "hard": hard_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--only", choices=tables)
    options = parser.parse_args()
    misses = [miss for name, table in tables.items() if options.only in (None, name) for miss in table(options.runs)]
    print(
        "\nTargets: coverage of 94% or more; a wrong verdict in at most 5% of runs; with the good labeller, narrower "
        "than plain random sampling from 0.5% upward."
    )
    print("\n".join(f"MISSED {miss}" for miss in misses) or "All met.")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
