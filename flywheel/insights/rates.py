"""The error rate under any filters. It rests on people's and rules' labels, and is worked out as the report's is."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from flywheel.insights.view import View
from flywheel.review.report import Report, conversation_row, group_row, worst_first
from flywheel.statistics.condensed import Condensed
from flywheel.statistics.population import Integers

Row = dict[str, Any]

MOST_GROUPS = 100


def summary(view: View) -> Report:
    """The report's `error_rate`, `left_out`, `target`, `window`, `counts` and `audited_rate`."""
    return view.summary[0]


def conversations(view: View) -> Row:
    """The report's `conversation_rate`."""
    index, population = view.index, view.snapshot.population
    assert isinstance(population, Condensed)
    is_covered = np.zeros(len(population.weight), bool)
    is_covered[view.summary[1]] = True
    kept = is_covered.take(population.element_of_step)
    elements, conversation = population.element_of_step[kept], population.conversation_of_step[kept]
    return conversation_row(
        population, index.weights, elements, conversation, index.conversation_weight.take(conversation)
    )


def trend(view: View) -> list[Row]:
    """A row for each of the view's periods, like those of the report's `by_day`."""
    return rows_of(view, zip((day.isoformat() for day in view.periods), view.by_period(), strict=True))


def breakdown(view: View, dimension: str) -> list[Row]:
    """A row for each of the busiest values, worst first."""
    if dimension == "tool":  # a step is under each tool that it called
        groups = {name: steps[view.holds.take(steps)] for name, steps in view.index.steps_of_tool.items()}
    else:
        groups = view.index.names[dimension].split(view.steps)
    busiest = sorted(groups.items(), key=lambda group: -len(group[1]))[:MOST_GROUPS]
    return worst_first(rows_of(view, [(name, steps) for name, steps in busiest if len(steps)]))


def rows_of(view: View, named_steps: Iterable[tuple[str, Integers]]) -> list[Row]:
    heaviest = view.snapshot.population.weight[view.snapshot.in_window].max(initial=1)
    snapshots = ((name, view.condensed(steps)) for name, steps in named_steps)
    return [
        group_row(snapshot, view.index.weights, name, np.flatnonzero(snapshot.in_window), heaviest)
        for name, snapshot in snapshots
    ]
