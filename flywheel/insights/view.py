"""The steps that some filters select, as of one moment."""

import copy
import math
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property

import numpy as np

from flywheel.insights.columns import Rows
from flywheel.insights.counts import file_counts
from flywheel.insights.filters import Filters
from flywheel.insights.index import StepIndex
from flywheel.review.report import DAY, Report, summarise
from flywheel.statistics.condensed import Condensed
from flywheel.statistics.population import Integers, Mask
from flywheel.store.draws import Snapshot, Window, microseconds, time_at
from flywheel.workspace import Workspace

_MOST_PERIODS = 92


class View:
    """Make one for each request, and pass it to the functions of this package."""

    def __init__(self, workspace: Workspace, index: StepIndex, filters: Filters, as_of: datetime) -> None:
        self.workspace, self.index, self.filters = workspace, index, filters
        self.as_of, self.taxonomy = as_of, index.tables.taxonomy
        self.choices, self.stored = index.choices, index.size
        until = datetime.combine(filters.until, time.max, UTC) if filters.until else index.span.until
        days = min(filters.days or workspace.settings.rate.window_days, until.toordinal() - 1)
        since = datetime.combine(filters.since, time.min, UTC) if filters.since else None
        is_latest = not filters.until
        self.window = window = (
            Window(since, until, is_latest) if since else Window.ending(until, days, is_latest=is_latest)
        )
        start, end = np.searchsorted(index.time, [microseconds(window.since), microseconds(window.last_time) + 1])
        self._range = slice(start, max(start, end))

        first, last = (int(index.time[start]), int(index.time[end - 1])) if start < end else (0, -1)
        self._first_day, last_day = first // DAY, last // DAY
        weeks = math.ceil((last_day - self._first_day + 1) / (7 * _MOST_PERIODS))
        self.period_days = 1 if last_day - self._first_day < _MOST_PERIODS else 7 * weeks
        days_on_axis = range(self._first_day, last_day + 1, self.period_days)
        self.periods: list[date] = [time_at(day * DAY).date() for day in days_on_axis]

    def under(self, filters: Filters, as_of: datetime) -> "View":
        """Another view of the same index. With the same filters, it keeps what this one has worked out."""
        view = copy.copy(self) if filters == self.filters else View(self.workspace, self.index, filters, as_of)
        view.as_of = as_of
        return view

    @cached_property
    def holds(self) -> Mask:
        """For each stored step, whether it is selected."""
        mask = np.zeros(self.stored, bool)
        mask[self._range] = self._matches(self._range, self._range.stop - self._range.start)
        return mask

    @cached_property
    def steps(self) -> Integers:
        """Oldest first."""
        return np.flatnonzero(self.holds)

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.holds))

    @cached_property
    def unexamined(self) -> int:
        """How many of its steps `flywheel label` has not reached."""
        return int(np.count_nonzero(np.isnan(self.index.p_error) & self.holds))

    @cached_property
    def fault_rows(self) -> Integers:
        step = self.index.faults.step
        rows = np.arange(*np.searchsorted(step, [self._range.start, self._range.stop]))
        return rows[self._matches(step[rows], len(rows))]

    def _matches(self, rows: Rows, count: int) -> Mask:
        mask = np.ones(count, bool)
        for dimension, names in self.index.names.items():
            if name := getattr(self.filters, dimension):
                mask &= names.has(name, rows)
        return mask

    def counts(self) -> dict[str, int]:
        """Those of `flywheel status`, whatever the filters. The store's are as of the view, the rest current."""
        return self.index.tables.counts | file_counts(self.workspace)

    def period_at(self, times: Integers) -> Integers:
        return np.asarray((times // DAY - self._first_day) // self.period_days)

    def split_at(self, times: list[datetime]) -> list[Integers]:
        """The steps before the first of these times, from there to the second, and so on to the end."""
        places = np.searchsorted(self.index.time, [microseconds(moment) for moment in times])
        return np.split(self.steps, np.searchsorted(self.steps, places))

    def by_period(self) -> list[Integers]:
        starts = [datetime.combine(day, time.min, UTC) for day in self.periods]
        return self.split_at(starts)[1:]

    def last_two(self, length: timedelta) -> tuple[Integers, Integers]:
        end = min(self.window.until, self.index.span.until) if self.size else self.index.span.until
        _, earlier, later = self.split_at([end - count * length + timedelta.resolution for count in (2, 1)])
        return earlier, later

    def condensed(self, steps: Integers) -> Snapshot:
        """These steps for the statistics, which then cost as little for a million as for a few."""
        index = self.index
        steps = steps[index.is_complete.take(steps)]
        population = Condensed.of(index.elements.population, index.element.take(steps), index.conversation.take(steps))
        return replace(
            index.elements,
            window=self.window,
            population=population,
            in_window=population.counts > 0,
            steps_outside=int(self.stored - (self._range.stop - self._range.start)),
            wrong_clocks=index.wrong_clocks,
        )

    @cached_property
    def snapshot(self) -> Snapshot:
        return self.condensed(self.steps)

    @cached_property
    def summary(self) -> tuple[Report, Integers]:
        """The report's summary, and the elements of `snapshot` that its rate covers."""
        return summarise(self.snapshot, self.index.weights, self.workspace.settings.rate.target)
