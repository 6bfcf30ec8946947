"""How often the gate fails an equal candidate, and how often it catches a worse one. Needs no data and no timing."""

import argparse
import random
import statistics
import sys
from collections import Counter

from flywheel.regression.decision import decide
from flywheel.regression.pairs import Pair, Tries
from flywheel.settings.regression import GateSettings

FLIP_RATE = 0.10  # of cases on which two equally good models disagree
PASS_RATE = 0.80
TOOLS = [f"tool_{number}" for number in range(50)]
TOOL_WEIGHTS = [1 / (number + 1) for number in range(50)]
CLASSES = {"wrong_value": 30, "unneeded_call": 20, "wrong_tool": 15, "missing_call": 15, "missing_arg": 10, "other": 10}
SHOWN = ("worse", "unknown", "no worse", "better")
# Cases, cases a conversation, the flip rate, and the true drop.
SCENARIOS = [
    *((100, 1, 0.02, drop) for drop in (0, 0.05, 0.1, -0.07)),
    *((200, 1, 0.02, drop) for drop in (0, 0.05)),
    *((300, 1, 0.1, drop) for drop in (0, 0.05, -0.05)),
    *((300, 5, 0.1, drop) for drop in (0, 0.05, 0.2)),
]
PASSED = Tries([frozenset()])
FAILED = [Tries([frozenset({name})]) for name in CLASSES]


def simulated_pairs(rng, cases, drop, conversation_size, flip_rate=FLIP_RATE):
    """Half of the flips break a case and half fix one. A true drop breaks more, and a negative one fixes more.

    The cases of one conversation share their fate, which is the worst case for a test that ignores clusters.
    """
    broken, fixed = flip_rate / 2 + max(drop, 0), flip_rate / 2 + max(-drop, 0)
    chances = [broken, fixed, PASS_RATE - broken, 1 - PASS_RATE - fixed]
    pairs = []
    for conversation in range(cases // conversation_size):
        old, new = rng.choices(FAILED, list(CLASSES.values()), k=2)
        [fate] = rng.choices([(PASSED, new), (old, PASSED), (PASSED, PASSED), (old, new)], chances)
        tools = rng.choices(TOOLS, TOOL_WEIGHTS, k=conversation_size)
        pairs += [Pair(str(conversation), [tool], *fate) for tool in tools]
    return pairs


def shown_shares(runs, cases, drop, conversation_size=1, flip_rate=FLIP_RATE, seed=0):
    rng, settings = random.Random(seed), GateSettings()
    decisions = [decide(simulated_pairs(rng, cases, drop, conversation_size, flip_rate), settings) for _ in range(runs)]
    shown = Counter(decision.shown for decision in decisions)
    power = statistics.median(decision.detectable_drop for decision in decisions)
    return {name: shown[name] / runs for name in SHOWN} | {"detectable": power}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    runs = parser.parse_args().runs
    is_met = True
    print("| Cases | Cases a conversation | Flips | True drop | Worse | Unknown | No worse | Better | Stated power |")
    print("| --- " * 9 + "|")
    for seed, (cases, size, flips, drop) in enumerate(SCENARIOS):
        shares = shown_shares(runs, cases, drop, size, flips, seed)
        errors = [shares["worse"], shares["better"]] if drop == 0 else [shares["no worse"] + shares["better"]]
        holds = drop < 0 or max(errors) <= 0.05 + 2 * (0.05 * 0.95 / runs) ** 0.5
        is_met &= holds
        cells = [cases, size, f"{flips:.0%}", f"{100 * drop:.0f}", *(f"{shares[name]:.1%}" for name in SHOWN)]
        print("|", " | ".join(map(str, cells)), f"| {100 * shares['detectable']:.0f} |{'' if holds else ' MISSED'}")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
