"""Summing rows of the fault table by any code, such as a class's or a cluster's."""

from dataclasses import dataclass

import numpy as np

from flywheel.insights.fault_table import SOURCES
from flywheel.insights.view import View
from flywheel.labelling.cluster_report import WEEK, Trend, trend_of
from flywheel.statistics.population import Integers


@dataclass(frozen=True, slots=True)
class Tally:
    """The first three count stored steps."""

    by_people: int
    by_rule: int
    suspected: int  # by the labeller, with no label that settles it
    expected_faults: float  # in the real traffic, with each suspect counted by its p_error

    @property
    def steps(self) -> int:
        return self.by_people + self.by_rule + self.suspected


def tallies_of(view: View, rows: Integers, codes: Integers) -> dict[int, Tally]:
    """For each code, with the most expected faults first."""
    table = view.index.faults
    expected = np.bincount(codes, view.index.weight[table.step[rows]] * table.p_error[rows])
    counts = np.bincount(codes * len(SOURCES) + table.source[rows], minlength=len(expected) * len(SOURCES))
    counts = counts.reshape(-1, len(SOURCES))
    present = np.flatnonzero(counts.any(axis=1))
    present = present[np.argsort(-expected[present], kind="stable")]
    columns = present.tolist(), *counts[present].T.tolist(), expected[present].tolist()
    return {code: Tally(*figures) for code, *figures in zip(*columns, strict=True)}


def trends_and_series(view: View, rows: Integers, codes: Integers) -> tuple[list[Trend | None], list[list[float]]]:
    """For each code, its trend, and its expected faults in each period."""
    if not len(rows):
        return [], []
    index, size, periods = view.index, codes.max() + 1, len(view.periods)
    steps = index.faults.step[rows]
    weight, period = index.weight[steps], view.period_at(index.time[steps])
    series = np.bincount(codes * periods + period, weight * index.faults.p_error[rows], size * periods)
    last_week, this_week = view.last_two(WEEK)
    traffic = float(index.weight[this_week].sum()), float(index.weight[last_week].sum())
    is_recent, is_newest = (steps >= part[:1].min(initial=index.size) for part in (last_week, this_week))
    sums = (
        np.bincount(codes, part, size).tolist()
        for part in (weight * is_newest, weight * is_recent, weight**2 * is_recent)
    )
    trends = [trend_of(newest, recent, squares, *traffic) for newest, recent, squares in zip(*sums, strict=True)]
    return trends, series.astype(float).reshape(size, periods).tolist()
