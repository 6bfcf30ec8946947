"""Which version each new one is compared with, and on which of their conversations."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Literal

import numpy as np

from flywheel.insights.exposures import VERSIONED, Exposures, Versioned
from flywheel.insights.view import View
from flywheel.review.report import DAY
from flywheel.statistics.population import Integers, ratio
from flywheel.store.bulk_reads import NONE
from flywheel.store.draws import microseconds

Footing = Literal["side_by_side", "one_after_the_other", "undated", "same_conversations"]

MOST_PAIRS = 12  # for each of models, prompts and agents
RELEASED: tuple[Versioned, ...] = ("prompt_version", "model")  # agents stand side by side only for a reader who asks
_MOST_RIVALS = 5
_STRAGGLERS = 0.02  # a rival with less than this share of the new version's traffic was not really live
# Two versions that share more of their conversations than this work as a team, such as a router and a worker.
_MOST_SHARED = 0.2
# A version has replaced another if that had less than this share of the two's traffic on the new one's days.
_REPLACED_BELOW = 0.25


@dataclass(frozen=True, slots=True)
class Pair:
    dimension: Versioned
    service: str
    old: str
    new: str
    footing: Footing
    is_live: bool  # the new version served in the last day of traffic
    exposures: Exposures
    selected: tuple[Integers, Integers]  # the rows of the old and of the new version that the view selects
    compared: tuple[Integers, Integers]
    all_traffic: tuple[Integers, Integers]  # `selected`, and the old version's last window before the new one came
    can_alert: bool

    @property
    def is_replacement(self) -> bool:
        """Whether the old version served so little beside the new one that their overlap may never decide."""
        days = [self.exposures.start[rows] // DAY for rows in self.compared]
        first, last = min(day[0] for day in days), max(day[-1] for day in days)
        old, new = (np.bincount(day - first, minlength=last - first + 1).astype(float) for day in days)
        return bool(new @ ratio(old, old + new) < _REPLACED_BELOW * len(self.selected[1]))

    def before_and_after(self) -> "Pair":
        return replace(self, footing="one_after_the_other", compared=self.all_traffic)

    def with_all_traffic(self) -> "Pair":
        """For a reader who asks. Alerts prefer the time when both were live."""
        return replace(self.before_and_after(), can_alert=False) if self.footing == "side_by_side" else self


@dataclass(frozen=True, slots=True)
class Release:
    """A version in one service. Listing these is cheap, and pairing one is not."""

    dimension: Versioned
    service: str
    name: str
    number: int
    others: dict[str, int]  # the numbers of the service's other versions, oldest first
    rows: Integers  # of all versions, that the view's filters select, up to the end of its window

    def rivals(self, old: str | None) -> list[int]:
        return [number for name, number in self.others.items() if (name == old if old else number < self.number)]


def find_pairs(
    view: View, old: str | None = None, new: str | None = None, *, by: Versioned | None = None
) -> list[Pair]:
    """Each recent version beside the one that it challenges, newest first. Either may be named."""
    dimensions = (by,) if by else VERSIONED if old or new else RELEASED
    return [pair_of(view, release, old) for release in find_releases(view, old, new, dimensions)]


def find_releases(
    view: View, old: str | None = None, new: str | None = None, dimensions: Collection[Versioned] = VERSIONED
) -> list[Release]:
    """Those that have a rival, newest first, and agents last."""
    tables, found = {name: table for name, table in view.index.exposures.items() if name in dimensions}, []
    for dimension, table in tables.items():
        rows = _selected(view, table)
        in_window = set(np.flatnonzero(np.bincount(table.release[_in_window(view, table, rows)])).tolist())
        by_service: dict[str, dict[str, int]] = defaultdict(dict)
        present = np.flatnonzero(np.bincount(table.release[rows])).tolist()
        named = [(*table.releases[number], number) for number in present if table.releases[number][1] != NONE]
        for service, name, number in named:
            by_service[service][name] = number
        releases = (
            Release(dimension, service, name, number, {k: n for k, n in by_service[service].items() if k != name}, rows)
            for service, name, number in reversed(named)
            if new in (None, name) and number in in_window
        )
        found += list(islice((release for release in releases if release.rivals(old)), MOST_PAIRS))
    return sorted(
        found, key=lambda one: (one.dimension not in RELEASED, -tables[one.dimension].first_start[one.number])
    )


def pair_of(view: View, release: Release, old: str | None = None) -> Pair:
    table, rows = view.index.exposures[release.dimension], release.rows
    releases = table.release[rows]
    own = _in_window(view, table, rows[releases == release.number])
    first, last = np.searchsorted(rows, [own[0], own[-1] + 1])
    eve = np.searchsorted(table.start[rows], table.start[rows[max(first - 1, 0)]] - DAY)
    meanwhile, just_before = (
        np.bincount(releases[part], minlength=len(table.releases)) for part in (slice(first, last), slice(eve, first))
    )
    meanwhile[meanwhile < _STRAGGLERS * len(own)] = 0
    rivals = sorted(
        release.rivals(old),
        key=lambda other: (meanwhile[other], just_before[other], table.last_start[other]),
        reverse=True,
    )
    tried = (_pair(view, release.dimension, table, rows[releases == other], own) for other in rivals[:_MOST_RIVALS])
    busiest = next(tried)
    return next((pair for pair in chain([busiest], tried) if pair.footing != "same_conversations"), busiest)


def _selected(view: View, table: Exposures) -> Integers:
    """From before the window too, since a version that was replaced soon leaves it."""
    filters = view.filters
    rows = np.arange(np.searchsorted(table.start, microseconds(view.window.until) + 1))
    if filters.has_names:
        since = min(view.index.span.since, view.window.since).date()
        steps = view.under(replace(filters, since=since), view.as_of).steps
        return rows[np.bincount(table.of_step[steps], minlength=len(table.start))[rows] > 0]
    return rows


def _in_window(view: View, table: Exposures, rows: Integers) -> Integers:
    return rows[table.start[rows] >= microseconds(view.window.since)]


def _since_its_last_window(view: View, table: Exposures, old: Integers, new: Integers) -> Integers:
    """The old version's rows, from a window's length before the last one that came ahead of the new version."""
    since, until = microseconds(view.window.since), microseconds(view.window.until)
    starts = table.start[old]
    last = starts[max(int(np.searchsorted(starts, table.start[new[0]])) - 1, 0)]
    return old[starts >= min(since, last - (until - since))]


def _pair(view: View, dimension: Versioned, table: Exposures, old: Integers, new: Integers) -> Pair:
    selected, old = _in_window(view, table, old), _since_its_last_window(view, table, old, new)
    is_served_by_old = np.zeros(view.index.conversations, bool)
    is_served_by_old[table.conversation[old]] = True
    shared = np.count_nonzero(is_served_by_old[table.conversation[new]])
    dated = [rows[table.is_dated[rows]] for rows in (old, new)]
    together = _while_both_were_live(table, *dated) if all(map(len, dated)) else None
    footing: Footing = "side_by_side" if together else "one_after_the_other" if all(map(len, dated)) else "undated"
    # Long conversations that go on across a switch do not make the two versions a team.
    if shared > _MOST_SHARED * len(new) and footing != "one_after_the_other":
        footing = "same_conversations"
    service, name = table.releases[table.release[new[0]]]
    return Pair(
        dimension=dimension,
        service=service,
        old=table.releases[table.release[old[0]]][1],
        new=name,
        footing=footing,
        is_live=bool(table.last_start[table.release[new[0]]] > microseconds(view.index.span.until) - DAY),
        exposures=table,
        selected=(selected, new),
        compared=together or (old, new),
        all_traffic=(old, new),
        can_alert=dimension in RELEASED and footing in ("side_by_side", "one_after_the_other"),
    )


def _while_both_were_live(table: Exposures, old: Integers, new: Integers) -> tuple[Integers, Integers] | None:
    """From the later of their first conversations to the earlier of their last, on the days that both served."""
    starts = table.start[old], table.start[new]
    since, until = max(start[0] for start in starts), min(start[-1] for start in starts)
    parts = [slice(*np.searchsorted(start, [since, until + 1])) for start in starts]
    old, new = old[parts[0]], new[parts[1]]
    days = starts[0][parts[0]] // DAY, starts[1][parts[1]] // DAY
    old, new = old[np.isin(*days, kind="table")], new[np.isin(*days[::-1], kind="table")]
    return (old, new) if len(old) else None
