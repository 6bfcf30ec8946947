"""Which version each new one is compared with, and on which of their conversations."""

from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal

import numpy as np

from flywheel.insights.questions import NONE
from flywheel.insights.servings import Servings, Versioned
from flywheel.insights.view import View
from flywheel.statistics.population import Integers
from flywheel.statistics.report import DAY
from flywheel.store.draws import microseconds

Footing = Literal["side_by_side", "one_after_the_other", "undated", "same_conversations"]

MOST_PAIRS = 12  # for models, and again for prompts
_MOST_RIVALS = 5
# Two versions that share more of their conversations than this work as a team, such as a router and a worker.
_MOST_SHARED = 0.2


@dataclass(frozen=True, slots=True)
class Pair:
    dimension: Versioned
    service: str
    old: str
    new: str
    footing: Footing
    is_live: bool  # the new version served in the last day of traffic
    servings: Servings
    rivals: tuple[str, ...] = field(default=(), kw_only=True)  # other versions that could stand as the old one
    selected: tuple[Integers, Integers]  # the rows of the old and of the new version that the view selects
    compared: tuple[Integers, Integers]

    def with_all_traffic(self) -> "Pair":
        """For a release that replaced the old version too quickly to be judged beside it."""
        footing = "one_after_the_other" if self.footing == "side_by_side" else self.footing
        return replace(self, footing=footing, compared=self.selected)


def find_pairs(view: View, old: str | None = None, new: str | None = None) -> list[Pair]:
    """Each recent version beside the one that it challenges, newest first. Either may be named."""
    pairs = [
        pair for dimension, table in view.mirror.servings.items() for pair in _pairs(view, dimension, table, old, new)
    ]
    return sorted(pairs, key=lambda pair: -pair.servings.first_start[pair.servings.release[pair.selected[1][0]]])


def _pairs(view: View, dimension: Versioned, table: Servings, old: str | None, new: str | None) -> list[Pair]:
    rows = _selected(view, table)
    releases = table.release[rows]
    present = [int(number) for number in np.flatnonzero(np.bincount(releases)) if table.releases[number][1] != NONE]
    pairs: list[Pair] = []
    for number in reversed(present):
        service, name = table.releases[number]
        if new not in (None, name) or len(pairs) == MOST_PAIRS:
            continue
        others = {table.releases[other][1]: other for other in present if table.releases[other][0] == service}
        del others[name]
        rivals = [other for rival, other in others.items() if (rival == old if old else other < number)]
        if not rivals:
            continue
        own = rows[releases == number]
        meanwhile = np.bincount(releases[(rows >= own[0]) & (rows <= own[-1])], minlength=len(table.releases))
        rivals.sort(key=lambda other: (meanwhile[other], table.last_start[other]), reverse=True)
        tried = (_pair(view, dimension, table, rows[releases == other], own) for other in rivals[:_MOST_RIVALS])
        busiest = next(tried)
        fair = (pair for pair in chain([busiest], tried) if pair.footing != "same_conversations")
        pairs.append(replace(next(fair, busiest), rivals=tuple(others)[-MOST_PAIRS:]))
    return pairs


def _selected(view: View, table: Servings) -> Integers:
    window, filters = view.window, view.filters
    rows = np.arange(*np.searchsorted(table.start, [microseconds(window.since), microseconds(window.until) + 1]))
    if filters.service or filters.model or filters.prompt_version or filters.tool:
        return rows[np.bincount(table.of_step[view.steps], minlength=len(table.start))[rows] > 0]
    return rows


def _pair(view: View, dimension: Versioned, table: Servings, old: Integers, new: Integers) -> Pair:
    is_served_by_old = np.zeros(view.mirror.conversations, bool)
    is_served_by_old[table.conversation[old]] = True
    shared = np.count_nonzero(is_served_by_old[table.conversation[new]])
    dated = [rows[table.is_dated[rows]] for rows in (old, new)]
    together = _while_both_were_live(table, *dated) if all(map(len, dated)) else None
    footing: Footing = "side_by_side" if together else "one_after_the_other" if all(map(len, dated)) else "undated"
    service, name = table.releases[table.release[new[0]]]
    return Pair(
        dimension=dimension,
        service=service,
        old=table.releases[table.release[old[0]]][1],
        new=name,
        footing="same_conversations" if shared > _MOST_SHARED * len(new) else footing,
        is_live=bool(table.last_start[table.release[new[0]]] > microseconds(view.mirror.span.until) - DAY),
        servings=table,
        selected=(old, new),
        compared=together or (old, new),
    )


def _while_both_were_live(table: Servings, old: Integers, new: Integers) -> tuple[Integers, Integers] | None:
    """From the later of their first conversations to the earlier of their last, on the days that both served."""
    starts = table.start[old], table.start[new]
    since, until = max(start[0] for start in starts), min(start[-1] for start in starts)
    parts = [slice(*np.searchsorted(start, [since, until + 1])) for start in starts]
    old, new = old[parts[0]], new[parts[1]]
    days = starts[0][parts[0]] // DAY, starts[1][parts[1]] // DAY
    old, new = old[np.isin(*days, kind="table")], new[np.isin(*days[::-1], kind="table")]
    return (old, new) if len(old) else None
