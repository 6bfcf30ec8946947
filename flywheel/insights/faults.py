"""Faults by class, tool, pair of tools and cluster. Every count says who found them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np

from flywheel.core.taxonomy import ErrorClass, Taxonomy
from flywheel.insights.fault_table import SOURCES, pair_of
from flywheel.insights.filters import Scope
from flywheel.insights.view import View
from flywheel.labelling.cluster_report import WEEK, Description, Members, Trend, describe, is_new, priority_of, trend_of
from flywheel.review.report import class_rows
from flywheel.statistics.intervals import Rate
from flywheel.statistics.population import Floats, Integers
from flywheel.store.bulk_reads import NONE
from flywheel.store.draws import time_at

_EVERY_FAULT = Scope()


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


@dataclass(frozen=True, slots=True, kw_only=True)
class ErrorClassRow:
    name: str
    entry: ErrorClass | None
    rate: Rate  # as in the report's by_class
    reviewed_share: float | None  # of the error rate. A fault may have two classes, so shares can sum to over 1
    expected_share: float | None  # of the expected faults. None for a class that does not blame the model
    tally: Tally
    trend: Trend | None  # of all its steps, suspects too: the last week's share of the traffic against the one before
    series: list[float]  # expected faults in each of the view's periods


@dataclass(frozen=True, slots=True)
class Matrix:
    tools: list[str]
    classes: list[str]
    cells: dict[tuple[str, str], Tally]


@dataclass(frozen=True, slots=True)
class Confusion:
    called: str
    due: str
    tally: Tally


@dataclass(frozen=True, kw_only=True)
class ClusterRow:
    id: str
    members: Members
    taxonomy: Taxonomy
    is_shared: bool
    error_class: str
    tally: Tally
    conversations: int  # stored
    estimated_conversations: float  # in the real traffic, each counted once, by the p_error of its surest step
    first_seen: datetime  # this and `about` ignore the filters
    is_new: bool  # at the end of the window
    trend: Trend | None
    series: list[float]

    @property
    def entry(self) -> ErrorClass | None:
        return self.taxonomy.classes.get(self.error_class)

    @property
    def priority(self) -> float:
        return priority_of(self.estimated_conversations, self.entry)

    @cached_property
    def about(self) -> Description:
        return describe(self.members, self.taxonomy, self.is_shared)


def classes(view: View) -> list[ErrorClassRow]:
    """Those with the most expected faults first."""
    table, taxonomy, (summary, covered) = view.index.faults, view.taxonomy, view.summary
    reviewed = {row["name"] or NONE: row for row in class_rows(view.snapshot, view.index.weights, covered, taxonomy)}
    rows, codes = table.classes.spread(view.fault_rows)
    names, tallies = table.classes.names, _tallies(view, rows, codes)
    trends, series = _trends_and_series(view, rows, codes)
    blamed = sum(tally.expected_faults for code, tally in tallies.items() if taxonomy.blames_model(names[code]))

    def row(code: int, name: str) -> ErrorClassRow:
        rate = Rate(*(reviewed[name][part] for part in ("estimate", "low", "high"))) if name in reviewed else Rate()
        whole = summary["error_rate"]["estimate"]
        return ErrorClassRow(
            name=name,
            entry=taxonomy.classes.get(name),
            rate=rate,
            reviewed_share=min(1, rate.estimate / whole) if whole and rate.estimate is not None else None,
            expected_share=tallies[code].expected_faults / blamed if blamed and taxonomy.blames_model(name) else None,
            tally=tallies[code],
            trend=trends[code],
            series=series[code],
        )

    return [row(code, names[code]) for code in tallies]


def matrix(view: View) -> Matrix:
    """A step counts under each tool that it called, or under NONE."""
    table, tools = view.index.faults, view.index.names["tool"]
    rows, class_codes = table.classes.spread(view.fault_rows)
    repeats, tool_codes = tools.spread(table.step[rows], np.arange(len(rows)))
    width = len(table.classes.names)
    cells = _tallies(view, rows[repeats], tool_codes * width + class_codes[repeats])
    return Matrix(
        [tools.names[code] for code in _tallies(view, rows[repeats], tool_codes)],
        [table.classes.names[code] for code in _tallies(view, rows, class_codes)],
        {(tools.names[code // width], table.classes.names[code % width]): tally for code, tally in cells.items()},
    )


def confusions(view: View) -> list[Confusion]:
    """From people's corrections, and from the labeller's findings on steps that no label has settled."""
    pairs = view.index.faults.pairs
    tallies = _tallies(view, *pairs.spread(view.fault_rows))
    return [
        Confusion(*pair_of(pairs.names[code]), tally) for code, tally in tallies.items() if pairs.names[code] != NONE
    ]


def clusters(view: View, scope: Scope = _EVERY_FAULT, *, is_shared: bool = False) -> list[ClusterRow]:
    """The clusters with steps in the scope, counting only those, the most pressing first."""
    index, table = view.index, view.index.faults
    rows, codes = table.clusters.spread(table.within(scope, view.fault_rows))
    trends, series = _trends_and_series(view, rows, codes)
    code_of_pair, pair = _by_conversation(view, rows, codes)
    surest: Floats = np.zeros(len(code_of_pair))
    np.maximum.at(surest, pair, index.weight[table.step[rows]] * table.p_error[rows])
    conversations, estimated = np.bincount(code_of_pair).tolist(), np.bincount(code_of_pair, surest).tolist()
    found = []
    for code, tally in _tallies(view, rows, codes).items():
        if members := table.members.get(table.clusters.names[code]):
            first_seen = time_at(index.time[table.first_of_cluster[code]])
            found.append(
                ClusterRow(
                    id=table.clusters.names[code],
                    members=members,
                    taxonomy=view.taxonomy,
                    is_shared=is_shared,
                    error_class=members.error_class,
                    tally=tally,
                    conversations=conversations[code],
                    estimated_conversations=estimated[code],
                    first_seen=first_seen,
                    is_new=is_new(first_seen, index.span.since, min(view.window.until, index.span.until)),
                    trend=trends[code],
                    series=series[code],
                )
            )
    return sorted(found, key=lambda row: (-row.priority, -row.conversations, row.id))


def _by_conversation(view: View, rows: Integers, codes: Integers) -> tuple[Integers, Integers]:
    """The code of each distinct pair of a code and a conversation, and each row's pair."""
    width = max(view.index.conversations, 1)
    pairs, pair = np.unique(codes * width + view.index.conversation[view.index.faults.step[rows]], return_inverse=True)
    return pairs // width, pair


def _tallies(view: View, rows: Integers, codes: Integers) -> dict[int, Tally]:
    """Rows of the fault table summed by a code, such as a class's, with the most expected faults first."""
    table = view.index.faults
    expected = np.bincount(codes, view.index.weight[table.step[rows]] * table.p_error[rows])
    counts = np.bincount(codes * len(SOURCES) + table.source[rows], minlength=len(expected) * len(SOURCES))
    counts = counts.reshape(-1, len(SOURCES))
    present = np.flatnonzero(counts.any(axis=1))
    present = present[np.argsort(-expected[present], kind="stable")]
    columns = present.tolist(), *counts[present].T.tolist(), expected[present].tolist()
    return {code: Tally(*figures) for code, *figures in zip(*columns, strict=True)}


def _trends_and_series(view: View, rows: Integers, codes: Integers) -> tuple[list[Trend | None], list[list[float]]]:
    """For each code, its trend, and its expected faults in each period."""
    if not len(rows):
        return [], []
    index, size, periods = view.index, codes.max() + 1, len(view.periods)
    steps = index.faults.step[rows]
    weight, period = index.weight[steps], view.period_at(index.time[steps])
    series = np.bincount(codes * periods + period, weight * index.faults.p_error[rows], size * periods)
    weeks = view.last_two(WEEK)
    trends = _trends(view, rows, codes, weeks, lambda some: index.weight[some])
    if any(np.isfinite(index.judge_chance[week]).any() for week in weeks):
        # The judge adds and clears faults where it reads, so only its random picks measure both weeks alike.
        def picked_weight(some: Integers) -> Floats:
            chance = index.judge_chance[some]
            return index.weight[some] / np.where(chance > 0, chance, np.inf)

        is_open = np.bincount(codes, index.faults.source[rows] != SOURCES.index("rule")) > 0
        picked = _trends(view, rows, codes, weeks, picked_weight)
        trends = [picked[code] if is_open[code] else trend for code, trend in enumerate(trends)]
    return trends, series.astype(float).reshape(size, periods).tolist()


def _trends(
    view: View, rows: Integers, codes: Integers, weeks: Sequence[Integers], weight_of: Callable[[Integers], Floats]
) -> list[Trend | None]:
    steps, (last_week, this_week) = view.index.faults.step[rows], weeks
    weight, traffic = weight_of(steps), (float(weight_of(this_week).sum()), float(weight_of(last_week).sum()))
    is_recent, is_newest = (steps >= part[:1].min(initial=view.index.size) for part in weeks)
    # A conversation's steps come and go together, so one that loops is no trend.
    code_of_pair, pair = _by_conversation(view, rows, codes)
    sums = (
        np.bincount(codes, weight * is_newest).tolist(),
        np.bincount(codes, weight * is_recent).tolist(),
        np.bincount(code_of_pair, np.bincount(pair, weight * is_recent) ** 2).tolist(),
    )
    return [trend_of(newest, recent, squares, *traffic) for newest, recent, squares in zip(*sums, strict=True)]
