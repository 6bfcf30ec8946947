"""How often the rollout's test raises an alert on simulated traffic, when it is looked at again and again."""

import argparse

import numpy as np

from flywheel.rollout.evidence import difference, drift_between, weighted_share
from flywheel.settings.sections import RolloutSettings

SETTINGS = RolloutSettings()
ALPHA = SETTINGS.false_alarm_rate / 4  # as for each of a comparison's four measures
CONVERSATIONS = 20_000
LOOKS = np.unique(np.geomspace(20, CONVERSATIONS, 60).astype(int))

# Title, old rate, new rate, threshold, the new version's share of the traffic, and whether it is a rate per call.
CASES = [
    ("Errors", 0.01, 0.015, SETTINGS.error_threshold, 0.5, True),
    ("Errors", 0.01, 0.015, SETTINGS.error_threshold, 0.05, True),
    ("Errors", 0.01, 0.015, SETTINGS.error_threshold, 0.95, True),
    ("Errors", 0.01, 0.01, SETTINGS.error_threshold, 0.5, True),
    ("Errors", 0.01, 0.03, SETTINGS.error_threshold, 0.5, True),
    ("Errors", 0.01, 0.06, SETTINGS.error_threshold, 0.1, True),
    ("Retries", 0.1, 0.12, SETTINGS.retry_threshold, 0.5, False),
    ("Retries", 0.1, 0.2, SETTINGS.retry_threshold, 0.5, False),
]
# Old rate, new rate, conversations a day, and how much a day's rate differs from the usual, as a share of it.
SWITCHES = [
    (0.01, 0.015, 1000, 0.0),
    (0.01, 0.01, 1000, 0.3),
    (0.01, 0.015, 1000, 0.3),
    (0.05, 0.05, 5000, 0.3),
    (0.05, 0.055, 5000, 0.3),
    (0.01, 0.06, 1000, 0.3),
    (0.0, 0.5, 1000, 0.0),
]
DAYS = 14  # before a switch, and again after it


def first_alerts(old, new, threshold, share, per_call, chance):
    """After how many conversations the test first alerts, and whether a plain 95% interval ever would."""
    is_new = chance.random(CONVERSATIONS) < share
    weight, rate = chance.choice([2.0, 10.0], CONVERSATIONS), np.where(is_new, new, old)
    totals = chance.integers(1, 8, CONVERSATIONS) if per_call else np.ones(CONVERSATIONS, int)
    together = 0.5 if per_call else 1  # a conversation that goes wrong does so in about half of its calls
    hits = chance.binomial(totals, together) * (chance.random(CONVERSATIONS) < rate / together)
    sides, plain = [np.flatnonzero(~is_new), np.flatnonzero(is_new)], False
    for look in LOOKS:
        seen = [rows[: np.searchsorted(rows, look)] for rows in sides]
        before, after = (weighted_share(hits[rows], totals[rows], weight[rows]) for rows in seen)
        if not (before.trials_below and after.trials_below):
            continue
        doubt = np.hypot(after.rate.estimate - after.rate.low, before.rate.high - before.rate.estimate)
        plain |= after.rate.estimate - before.rate.estimate - doubt > threshold
        if difference(before, after, ALPHA).low > threshold:
            return look, plain
    return None, plain


def first_alerts_after_switch(old, new, daily, swing, chance):
    """After how many of the new version's conversations the test first alerts, and whether it would without drift."""
    sides = []
    for rate in (old, new):
        days = np.repeat(np.arange(DAYS), daily)
        rates = rate * chance.lognormal(-(swing**2) / 2, swing, DAYS)[days]
        totals = chance.integers(1, 8, len(days))
        hits = chance.binomial(totals, 0.5) * (chance.random(len(days)) < rates / 0.5)
        sides.append((hits.astype(float), totals.astype(float), chance.choice([2.0, 10.0], len(days)), days))
    before, plain = weighted_share(*sides[0][:3]), False
    for look in np.unique(np.geomspace(5, DAYS * daily, 40).astype(int)):
        seen = tuple(column[:look] for column in sides[1])
        after = weighted_share(*seen[:3])
        if difference(before, after, ALPHA).low > SETTINGS.error_threshold:
            plain = True
            if difference(before, after, ALPHA, drift_between(sides[0], seen)).low > SETTINGS.error_threshold:
                return look, plain
    return None, plain


def outcome(found):
    """A row's last three cells."""
    looks = [look for look, _ in found if look]
    median = f"{np.median(looks):,.0f}" if 2 * len(looks) > len(found) else ""
    return f"{len(looks) / len(found):.1%} | {median} | {sum(alerted for _, alerted in found) / len(found):.1%} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    runs, chance = parser.parse_args().runs, np.random.default_rng(1)
    print("| Measure | Old | New | New share | Alerts | Median conversations until then | 95% intervals |")
    print("| --- " * 7 + "|")
    for title, old, new, threshold, share, per_call in CASES:
        found = [first_alerts(old, new, threshold, share, per_call, chance) for _ in range(runs)]
        print(f"| {title} | {old:.1%} | {new:.1%} | {share:.0%} | {outcome(found)}")
    chance = np.random.default_rng(2)
    print("\n| Old | New | Conversations a day | Daily swing | Alerts | Median until then | Without the allowance |")
    print("| --- " * 7 + "|")
    for old, new, daily, swing in SWITCHES:
        found = [first_alerts_after_switch(old, new, daily, swing, chance) for _ in range(runs)]
        print(f"| {old:.1%} | {new:.1%} | {daily:,} | {swing:.0%} | {outcome(found)}")


if __name__ == "__main__":
    main()
