"""Two versions in live traffic: their rates, the change in each, and whether it calls for a rollback."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np

from flywheel.core.policy import load_policy
from flywheel.insights.exposures import Versioned
from flywheel.insights.rates import rows_of
from flywheel.insights.view import View
from flywheel.review.report import DAY
from flywheel.rollout.evidence import Sample, difference, drift_between, reviewed_share, weighted_share
from flywheel.rollout.pairing import Footing, Pair
from flywheel.statistics.intervals import Rate
from flywheel.statistics.population import Floats, Integers, Mask, ratio
from flywheel.store.bulk_reads import NONE
from flywheel.store.draws import time_at

Verdict = Literal["past_threshold", "within_threshold", "insufficient_evidence"]
# By measure: each exposure's hits, and what they are out of.
Counts = dict[str, tuple[Integers | Mask, Integers | Mask]]


@dataclass(frozen=True, slots=True)
class Version:
    name: str
    conversations: int  # stored
    whole_conversations: int  # which all but the error rate rest on
    steps: int
    reviewed: int


@dataclass(frozen=True, slots=True)
class Measure:
    old: Rate
    new: Rate
    change: Rate  # its bounds hold for all looks and all measures together
    threshold: float
    verdict: Verdict


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """What `flywheel rollout --json` prints for each pair. docs/rollout.md describes each field."""

    dimension: Versioned
    service: str
    old: Version
    new: Version
    footing: Footing
    can_alert: bool
    since: datetime
    until: datetime
    verdict: Verdict
    rests_on_prelabels: bool
    measures: dict[str, Measure]


def counts_of(view: View, pair: Pair) -> Counts:
    table, tools, policy = pair.exposures, view.index.names["tool"], load_policy(view.workspace.home)
    agents = set(view.index.names["agent"].names) - {NONE}
    to_people = {name for name in tools.names if policy.hands_over(name, agents)}
    hands_over = np.array([not to_people.isdisjoint(names) for names in tools.values], bool)
    return {
        "flagged": table.flagged_among(_of_agent(view)) if view.filters.agent else (table.flagged, table.decisions),
        "retries": (table.was_retried, table.is_prelabelled),
        "hand_overs": (table.count(hands_over.take(tools.codes)) > 0, np.ones(len(table.start), bool)),
    }


def _of_agent(view: View) -> Mask:
    """Another agent's faults in the same conversations are not this one's."""
    return view.index.names["agent"].has(view.filters.agent or NONE, slice(None))


def compare(view: View, pair: Pair, counts: Counts | None = None) -> Comparison:
    """Side by side where that decides. Before and after, where a replacement left too little overlap to show a rise."""
    counts = counts or counts_of(view, pair)
    found = _compare(view, pair, counts)
    if pair.footing != "side_by_side" or found.verdict != "insufficient_evidence" or not pair.is_replacement:
        return found
    over_time = _compare(view, pair.before_and_after(), counts)
    is_worse = any(
        measure.verdict == "past_threshold" and not _is_refuted(measure, found.measures[name])
        for name, measure in deciding(over_time.measures).items()
    )
    return over_time if is_worse else found


def _is_refuted(over_time: Measure, side_by_side: Measure) -> bool:
    """Whether the overlap rules out so large a rise, or shows that the old version got worse too."""
    bounds = (side_by_side.change.high, over_time.change.low), (over_time.old.high, side_by_side.old.low)
    return any(high is not None and low is not None and high < low for high, low in bounds)


def _compare(view: View, pair: Pair, counts: Counts) -> Comparison:
    table, settings = pair.exposures, view.workspace.settings.rollout
    whole = [rows[table.weight[rows] > 0] for rows in pair.compared]
    weights, first_day = _weights(pair, whole), table.start[0] // DAY
    samples, drifts = {}, {}
    for name, (hits, totals) in counts.items():
        observed = [
            (hits[rows].astype(float), totals[rows].astype(float), weight, table.start[rows] // DAY - first_day)
            for rows, weight in zip(whole, weights, strict=True)
        ]
        samples[name] = [weighted_share(*each[:3]) for each in observed]
        drifts[name] = drift_between(*observed) if pair.footing == "one_after_the_other" else 0.0
    drifts["error_rate"] = drifts["flagged"]  # too few steps are reviewed in a day to show their own
    side = np.zeros(len(table.start), np.int8)
    side[pair.compared[0]], side[pair.compared[1]] = 1, 2
    side_of_step = side.take(table.of_step)
    if view.filters.agent:
        side_of_step *= _of_agent(view)
    reviewed = rows_of(
        view, [(pair.old, np.flatnonzero(side_of_step == 1)), (pair.new, np.flatnonzero(side_of_step == 2))]
    )
    samples["error_rate"] = [
        reviewed_share(Rate(row["estimate"], row["low"], row["high"]), flagged.trials_below)
        for row, flagged in zip(reviewed, samples["flagged"], strict=True)
    ]
    thresholds = {
        "error_rate": settings.error_threshold,
        "flagged": settings.error_threshold,
        "retries": settings.retry_threshold,
        "hand_overs": settings.hand_over_threshold,
    }
    alpha = settings.false_alarm_rate / len(thresholds)
    measures = {name: _judge(samples[name], threshold, alpha, drifts[name]) for name, threshold in thresholds.items()}
    verdict, rests_on_prelabels = _overall(measures)
    old, new = (
        Version(row["name"], len(rows), len(kept), row["steps"], row["reviewed"])
        for row, rows, kept in zip(reviewed, pair.compared, whole, strict=True)
    )
    return Comparison(
        dimension=pair.dimension,
        service=pair.service,
        old=old,
        new=new,
        footing=pair.footing,
        can_alert=pair.can_alert,
        since=time_at(table.start[min(rows[0] for rows in pair.compared)]),
        until=time_at(table.start[max(rows[-1] for rows in pair.compared)]),
        verdict=verdict,
        rests_on_prelabels=rests_on_prelabels,
        measures=measures,
    )


def _judge(samples: list[Sample], threshold: float, alpha: float, drift: float) -> Measure:
    old, new = samples
    change = difference(old, new, alpha, drift)
    verdict: Verdict = "insufficient_evidence"
    if change.low is not None and change.low > threshold:
        verdict = "past_threshold"
    elif change.high is not None and change.high <= threshold:
        verdict = "within_threshold"
    return Measure(old.rate, new.rate, change, threshold, verdict)


def deciding(measures: dict[str, Measure]) -> dict[str, Measure]:
    """Pre-labels stand in for the error rate only until people's labels settle it."""
    left_out = "error_rate" if measures["error_rate"].verdict == "insufficient_evidence" else "flagged"
    return {name: measure for name, measure in measures.items() if name != left_out}


def _overall(measures: dict[str, Measure]) -> tuple[Verdict, bool]:
    verdicts = {name: measure.verdict for name, measure in deciding(measures).items()}
    if "past_threshold" in verdicts.values():
        return "past_threshold", verdicts.get("flagged") == "past_threshold"
    if set(verdicts.values()) == {"within_threshold"}:
        return "within_threshold", "flagged" in verdicts
    return "insufficient_evidence", False


def _weights(pair: Pair, whole: list[Integers]) -> list[Floats]:
    """Sampling weights, scaled so that both versions have the same mix of days, as Mantel and Haenszel's do.

    Otherwise a bad day would be blamed on whichever version then had more of the traffic.
    """
    table = pair.exposures
    weights = [table.weight[rows] for rows in whole]
    if pair.footing != "side_by_side":
        return weights
    first, last = (table.start[pair.compared[0][end]] // DAY for end in (0, -1))
    days = [table.start[rows] // DAY - first for rows in whole]
    old, new = (
        np.bincount(day, weight, last - first + 1).astype(float) for day, weight in zip(days, weights, strict=True)
    )
    return [weight * ratio(other, old + new)[day] for weight, day, other in zip(weights, days, (new, old), strict=True)]
