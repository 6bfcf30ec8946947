"""Faults by class, tool, pair of tools and cluster. Every count says who found them."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from flywheel.core.taxonomy import ErrorClass, Taxonomy
from flywheel.insights.filters import Scope
from flywheel.insights.view import View
from flywheel.labelling.cluster_report import Description, Members, Trend, describe, is_new, priority_of, trend_of
from flywheel.review.report import class_rows
from flywheel.statistics.intervals import Rate
from flywheel.store.faults import Key, Row, read_courses, read_daily, read_tallies
from flywheel.store.summaries import NONE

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
    daily: dict[int, float]  # expected faults on each day since 1970 that has some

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
    taxonomy, (summary, covered) = view.taxonomy, view.summary
    reviewed = {row["name"] or NONE: row for row in class_rows(view, covered)}
    courses = _courses(view, _EVERY_FAULT, "class")
    blamed = sum(course["expected_faults"] for course in courses if taxonomy.blames_model(course["name"]))

    def row(name: str, course: Row) -> ErrorClassRow:
        rate = Rate(*(reviewed[name][part] for part in ("estimate", "low", "high"))) if name in reviewed else Rate()
        whole = summary["error_rate"]["estimate"]
        return ErrorClassRow(
            name=name,
            entry=taxonomy.classes.get(name),
            rate=rate,
            reviewed_share=min(1, rate.estimate / whole) if whole and rate.estimate is not None else None,
            expected_share=course["expected_faults"] / blamed if blamed and taxonomy.blames_model(name) else None,
            tally=_tally(course),
            trend=_trend(view, course),
            series=_series(view, course),
        )

    return [row(course["name"], course) for course in courses]


def matrix(view: View) -> Matrix:
    """A step counts under each tool that it called, or under NONE."""
    with view.reading() as connection:
        rows = read_tallies(connection, view.faults, "tool", "class")
        names = [row["class"] for row in read_tallies(connection, view.faults, "class")]
    by_tool: dict[str, float] = defaultdict(float)
    for row in rows:
        by_tool[row["tool"]] += row["expected_faults"]
    tools = sorted(by_tool, key=lambda tool: (-round(by_tool[tool], 6), tool))
    return Matrix(tools, names, {(row["tool"], row["class"]): _tally(row) for row in rows})


def confusions(view: View) -> list[Confusion]:
    """From people's corrections, and from the labeller's findings on steps that no label has settled."""
    with view.reading() as connection:
        return [Confusion(**row["pair"], tally=_tally(row)) for row in read_tallies(connection, view.faults, "pair")]


def clusters(view: View, scope: Scope = _EVERY_FAULT, *, is_shared: bool = False) -> list[ClusterRow]:
    """The clusters with steps in the scope, counting only those, the most pressing first."""
    found = [
        ClusterRow(
            id=course["name"],
            members=origin.members,
            taxonomy=view.taxonomy,
            is_shared=is_shared,
            error_class=origin.members.error_class,
            tally=_tally(course),
            conversations=course["conversations"],
            estimated_conversations=course["estimated_conversations"],
            first_seen=origin.first_seen,
            is_new=is_new(origin.first_seen, view.span.since, min(view.window.until, view.span.until)),
            trend=_trend(view, course),
            series=_series(view, course),
            daily=course["daily"],
        )
        for course in _courses(view, scope, "cluster")
        if (origin := view.origins.get(course["name"]))
    ]
    return sorted(found, key=lambda row: (-round(row.priority, 6), -row.conversations, row.id))


def _courses(view: View, scope: Scope, key: Key) -> list[Row]:
    with view.reading() as connection:
        courses = read_courses(connection, scope.of(view.faults), key, view.week_starts)
        daily = read_daily(connection, scope.of(view.faults), key)
    by_name: dict[str, dict[int, float]] = defaultdict(dict)
    for name, day, expected in zip(*(column.to_pylist() for column in daily.columns), strict=True):
        by_name[name][day] = expected
    return [course | {"daily": by_name[course["name"]]} for course in courses]


def _tally(row: Row) -> Tally:
    return Tally(row["by_people"], row["by_rule"], row["suspected"], row["expected_faults"])


def _series(view: View, course: Row) -> list[float]:
    """A day that began after the view was made has no period."""
    series = [0.0] * len(view.periods)
    for day, expected in course["daily"].items():
        if 0 <= (period := (day - view.first_day) // view.period_days) < len(series):
            series[period] += expected
    return series


def _trend(view: View, course: Row) -> Trend | None:
    traffic = view.weekly_traffic
    # The judge adds and clears faults where it reads, so only its random picks measure both weeks alike.
    if traffic.by_judge and course["by_people"] + course["suspected"]:
        sums, (this_week, last_week) = course["by_judge"], traffic.by_judge
    else:
        sums, (this_week, last_week) = course["every"], traffic.every
    newest, both, squares = sums
    return trend_of(newest, both, squares, this_week, last_week)
