"""The error rate under any filters. It rests on people's and rules' labels, and is worked out as the report's is."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np

from flywheel.insights.questions import Dimension
from flywheel.insights.view import View
from flywheel.statistics.population import Integers
from flywheel.statistics.report import Report, group_row, split_by, worst_first

Row = dict[str, Any]

MOST_GROUPS = 100


def summary(view: View) -> Report:
    """The report's `error_rate`, `left_out`, `target`, `window`, `counts` and `audited_rate`."""
    return view.summary[0]


def trend(view: View) -> list[Row]:
    """A row for each of the view's periods, like those of the report's `by_day`."""
    return rows_of(view, zip((day.isoformat() for day in view.periods), view.by_period(), strict=True))


def breakdown(view: View, dimension: Dimension | Literal["tool"]) -> list[Row]:
    """A row for each of the busiest values, worst first."""
    return worst_first(rows_of(view, groups(view, dimension)))


def groups(view: View, dimension: Dimension | Literal["tool"]) -> Iterator[tuple[str, Integers]]:
    """The steps of the MOST_GROUPS busiest values. A step is under each tool that it called."""
    names = view.mirror.names[dimension]
    steps, codes = names.spread(view.steps[view.mirror.made_call[view.steps]] if dimension == "tool" else view.steps)
    found = split_by(codes.astype(np.min_scalar_type(len(names.names))), steps)  # small numbers sort in linear time
    return ((names.names[code], group) for code, group in sorted(found, key=lambda item: -len(item[1]))[:MOST_GROUPS])


def rows_of(view: View, named_steps: Iterable[tuple[str, Integers]]) -> list[Row]:
    heaviest = view.snapshot.population.weight[view.snapshot.in_window].max(initial=1)
    snapshots = ((name, view.condensed(steps)) for name, steps in named_steps)
    return [
        group_row(snapshot, view.mirror.weights, name, np.flatnonzero(snapshot.in_window), heaviest)
        for name, snapshot in snapshots
    ]
