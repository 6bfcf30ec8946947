"""Two versions in live traffic: their rates, the change in each, and whether it calls for a rollback."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np
import pyarrow

from flywheel.insights.view import View
from flywheel.review.report import DAY, Row, group_rows
from flywheel.review.traffic import Traffic
from flywheel.rollout.evidence import Sample, difference, drift_between, reviewed_share, weighted_share
from flywheel.rollout.pairing import Footing, Pair
from flywheel.statistics.condensed import Cells
from flywheel.statistics.intervals import Rate
from flywheel.statistics.population import Floats, Integers, Mask, ratio
from flywheel.store.draws import Window, time_at
from flywheel.store.exposures import Versioned
from flywheel.store.live_versions import has_gone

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


def counts_of(pair: Pair) -> Counts:
    table = pair.exposures
    return {
        "flagged": (table.flagged, table.decisions),
        "retries": (table.was_retried, table.is_prelabelled),
        "hand_overs": (table.handed_over, np.ones(len(table.start), bool)),
    }


def compare(view: View, pair: Pair) -> Comparison:
    """Side by side where that decides. Before and after, where a replacement left too little overlap to show a rise."""
    found = _compare(view, pair)
    if pair.footing != "side_by_side" or found.verdict != "insufficient_evidence" or not pair.is_replacement:
        return found
    over_time = _compare(view, pair.before_and_after())
    is_worse = any(
        measure.verdict == "past_threshold" and not _is_refuted(measure, found.measures[name])
        for name, measure in deciding(over_time.measures).items()
    )
    return over_time if is_worse else found


def has_ended(view: View, pair: Pair) -> bool:
    """Whether the new version no longer serves, so that nothing is left to roll back."""
    with view.workspace.store.reading() as connection:
        return pair.footing != "undated" and has_gone(connection, pair.dimension, pair.service, pair.new)


def _is_refuted(over_time: Measure, side_by_side: Measure) -> bool:
    """Whether the overlap rules out so large a rise, or shows that the old version got worse too."""
    bounds = (side_by_side.change.high, over_time.change.low), (over_time.old.high, side_by_side.old.low)
    return any(high is not None and low is not None and high < low for high, low in bounds)


def _compare(view: View, pair: Pair) -> Comparison:
    table, settings = pair.exposures, view.workspace.settings.rollout
    whole = [rows[table.weight[rows] > 0] for rows in pair.compared]
    weights, first_day = _weights(pair, whole), table.start[0] // DAY
    samples, drifts = {}, {}
    for name, (hits, totals) in counts_of(pair).items():
        observed = [
            (hits[rows].astype(float), totals[rows].astype(float), weight, table.start[rows] // DAY - first_day)
            for rows, weight in zip(whole, weights, strict=True)
        ]
        samples[name] = [weighted_share(*each[:3]) for each in observed]
        drifts[name] = drift_between(*observed) if pair.footing == "one_after_the_other" else 0.0
    drifts["error_rate"] = drifts["flagged"]  # too few steps are reviewed in a day to show their own
    reviewed = _reviewed(view, pair)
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


def _reviewed(view: View, pair: Pair) -> list[Row]:
    """The error rate of each version in the compared conversations, to their ends."""
    table, rows = pair.exposures, np.concatenate(pair.compared)
    versions = pyarrow.array([pair.old, pair.new]).take(table.is_new[rows].astype(np.int8))
    among = pair.dimension, pyarrow.table({"conversation": table.conversation[rows], "name": versions})
    window = Window(time_at(table.start[rows].min() // DAY * DAY), view.span.until, is_latest=True)
    names = {"service": pair.service} | ({"agent": view.filters.agent} if view.filters.agent else {})
    traffic = Traffic(view.workspace, view.extent, window, names, among=among)
    groups = [(name, traffic.groups(pair.dimension).get(name, Cells.joined([]))) for name in (pair.old, pair.new)]
    return group_rows(traffic, groups, view.totals.heaviest)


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
