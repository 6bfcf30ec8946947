"""Which version each new one is compared with, and on which of their conversations."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Literal

import numpy as np

from flywheel.core.policy import load_policy
from flywheel.insights.view import View
from flywheel.review.report import DAY
from flywheel.statistics.population import Integers, ratio
from flywheel.store.draws import microseconds
from flywheel.store.exposures import VERSIONED, Exposures, Served, Versioned, read_exposures, read_rivals, read_served
from flywheel.store.summaries import NONE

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
    number: int  # among the dimension's releases, oldest first
    others: dict[str, int]  # the numbers of the service's other versions
    served: Sequence[Served]  # by number

    def rivals(self, old: str | None) -> list[int]:
        return [number for name, number in self.others.items() if (name == old if old else number < self.number)]

    def is_live(self, view: View) -> bool:
        """Whether it served in the last day of traffic."""
        return self.served[self.number].last_start > microseconds(view.span.until) - DAY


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
    found = []
    for dimension in VERSIONED:
        if dimension not in dimensions or len(set(view.choices[dimension]) - {NONE}) < 2:
            continue
        with view.reading() as connection:
            served = read_served(connection, view.selection, dimension)
        # From before the window too, since a version that was replaced soon leaves it.
        by_service: dict[str, dict[str, int]] = defaultdict(dict)
        for number, one in enumerate(served):
            if one.is_selected:
                by_service[one.service][one.name] = number
        releases = (
            Release(dimension, one.service, one.name, number, _without(by_service[one.service], one.name), served)
            for number, one in reversed(list(enumerate(served)))
            if new in (None, one.name) and one.in_window
        )
        found += list(islice((release for release in releases if release.rivals(old)), MOST_PAIRS))
    return sorted(found, key=lambda one: (one.dimension not in RELEASED, -one.served[one.number].first_start))


def _without(numbers: dict[str, int], name: str) -> dict[str, int]:
    return {other: number for other, number in numbers.items() if other != name}


def pair_of(view: View, release: Release, old: str | None = None) -> Pair:
    own, rivals = release.served[release.number], [release.served[number] for number in release.rivals(old)]
    if len(rivals) > 1:
        with view.reading() as connection:
            counts = read_rivals(connection, view.selection, release.dimension, own)

        def standing(rival: Served) -> tuple[int, int, int]:
            meanwhile, just_before = counts.get(rival.name, (0, 0))
            return meanwhile * (meanwhile >= _STRAGGLERS * own.in_window), just_before, rival.last_start

        rivals.sort(key=standing, reverse=True)
    tried = (_pair(view, release, rival.name) for rival in rivals[:_MOST_RIVALS])
    busiest = next(tried)
    return next((pair for pair in chain([busiest], tried) if pair.footing != "same_conversations"), busiest)


def _exposures(view: View, release: Release, old: str) -> Exposures:
    policy, agents = load_policy(view.workspace.home), set(view.choices["agent"]) - {NONE}
    to_people = [name for name in view.choices["tool"] if policy.hands_over(name, agents)]
    with view.reading() as connection:
        versions = old, release.name
        return read_exposures(connection, view.selection, release.dimension, release.service, versions, to_people)


def _in_window(view: View, table: Exposures, rows: Integers) -> Integers:
    return rows[table.start[rows] >= microseconds(view.window.since)]


def _since_its_last_window(view: View, table: Exposures, old: Integers, new: Integers) -> Integers:
    """The old version's rows, from a window's length before the last one that came ahead of the new version."""
    since, until = microseconds(view.window.since), microseconds(view.window.until)
    starts = table.start[old]
    last = starts[max(int(np.searchsorted(starts, table.start[new[0]])) - 1, 0)]
    return old[starts >= min(since, last - (until - since))]


def _pair(view: View, release: Release, rival: str) -> Pair:
    table = _exposures(view, release, rival)
    old, new = np.flatnonzero(~table.is_new), _in_window(view, table, np.flatnonzero(table.is_new))
    selected, old = _in_window(view, table, old), _since_its_last_window(view, table, old, new)
    shared = len(np.intersect1d(table.conversation[old], table.conversation[new], assume_unique=True))
    dated = [rows[table.is_dated[rows]] for rows in (old, new)]
    together = _while_both_were_live(table, *dated) if all(map(len, dated)) else None
    footing: Footing = "side_by_side" if together else "one_after_the_other" if all(map(len, dated)) else "undated"
    # Long conversations that go on across a switch do not make the two versions a team.
    if shared > _MOST_SHARED * len(new) and footing != "one_after_the_other":
        footing = "same_conversations"
    return Pair(
        dimension=release.dimension,
        service=release.service,
        old=rival,
        new=release.name,
        footing=footing,
        exposures=table,
        selected=(selected, new),
        compared=together or (old, new),
        all_traffic=(old, new),
        can_alert=release.dimension in RELEASED and footing in ("side_by_side", "one_after_the_other"),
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
