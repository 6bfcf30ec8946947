"""How often the gate fails an equal candidate, and how often it catches a worse one. Needs no data and no timing."""

import argparse
import random
import sys
from collections import Counter

from flywheel.regression.decision import Pair, Tries, decide
from flywheel.settings.regression import GateSettings

FLIP_RATE = 0.10  # of cases on which two equally good models disagree
PASS_RATE = 0.80
TOOLS = [f"tool_{number}" for number in range(50)]
TOOL_WEIGHTS = [1 / (number + 1) for number in range(50)]
CLASSES = {"wrong_value": 30, "unneeded_call": 20, "wrong_tool": 15, "missing_call": 15, "missing_arg": 10, "other": 10}
PASSED = Tries([frozenset()])
FAILED = [Tries([frozenset({name})]) for name in CLASSES]


def simulated_pairs(rng, cases, drop, conversation_size, flip_rate=FLIP_RATE):
    """Half of the flips break a case and half fix one. A true drop breaks more, on top of those.

    The cases of one conversation share their fate, which is the worst case for a test that ignores clusters.
    """
    broken, fixed = flip_rate / 2 + drop, flip_rate / 2
    chances = [broken, fixed, PASS_RATE - broken, 1 - PASS_RATE - fixed]
    pairs = []
    for conversation in range(cases // conversation_size):
        old, new = rng.choices(FAILED, list(CLASSES.values()), k=2)
        [fate] = rng.choices([(PASSED, new), (old, PASSED), (PASSED, PASSED), (old, new)], chances)
        tools = rng.choices(TOOLS, TOOL_WEIGHTS, k=conversation_size)
        pairs += [Pair(str(conversation), [tool], *fate) for tool in tools]
    return pairs


def verdict_shares(runs, cases, drop, conversation_size=1, flip_rate=FLIP_RATE, seed=0):
    rng, settings = random.Random(seed), GateSettings()
    verdicts = Counter(
        decide(simulated_pairs(rng, cases, drop, conversation_size, flip_rate), settings).verdict for _ in range(runs)
    )
    return {verdict: verdicts[verdict] / runs for verdict in ("fail", "inconclusive", "pass")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs = parser.parse_args().runs
    # Runs, cases, the true drop, cases per conversation, the flip rate, and the least and most share that may fail.
    scenarios = [
        (runs, 500, 0.0, 1, FLIP_RATE, 0, 0.05),
        (runs, 500, 0.05, 1, FLIP_RATE, 0.8, 1),
        (runs, 500, 0.0, 5, FLIP_RATE, 0, 0.05),
        (runs // 4, 500, 0.05, 5, FLIP_RATE, 0, 1),
        (runs // 4, 500, 0.0, 1, 0.01, 0, 0.05),
        (runs // 10, 5000, 0.0, 1, FLIP_RATE, 0, 0.05),
        (runs // 10, 5000, 0.02, 1, FLIP_RATE, 0, 1),  # right on the margin, where a pass must be rare
    ]
    is_met = True
    print(" runs  cases  drop  per conversation  flips    fail  inconclusive    pass  target")
    for count, cases, drop, size, flips, least, most in scenarios:
        shares = verdict_shares(count, cases, drop, size, flips)
        holds = least <= shares["fail"] <= most
        is_met &= holds
        target = f"fail >= {least:.0%}" if least else f"fail <= {most:.0%}" if most < 1 else ""
        print(
            f"{count:5}  {cases:5}  {drop:4.0%}  {size:16}  {flips:5.0%}  {shares['fail']:6.1%}  "
            f"{shares['inconclusive']:12.1%}  {shares['pass']:6.1%}  {target}{'' if holds else ' MISSED'}",
            flush=True,
        )
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
