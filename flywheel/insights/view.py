"""The steps that some filters select."""

import math
from datetime import UTC, date, datetime, time
from functools import cached_property

import numpy as np

from flywheel.core.clock import now
from flywheel.insights.counts import file_counts, store_counts
from flywheel.insights.filters import Filters
from flywheel.insights.members import Origin, origins
from flywheel.labelling.cluster_report import WEEK
from flywheel.review.report import DAY, Report, summarise
from flywheel.review.snapshot import excused_classes
from flywheel.review.status import AgreementReport, agreement
from flywheel.review.traffic import Traffic
from flywheel.statistics.population import Integers
from flywheel.store.draws import Window, microseconds, time_at
from flywheel.store.faults import Faults, WeeklyTraffic, read_members, read_weekly_traffic
from flywheel.store.traffic import current_extent, read_choices
from flywheel.workspace import Workspace

_MOST_PERIODS = 92


class View(Traffic):
    """Pass it to the functions of this package. Any thread may."""

    def __init__(self, workspace: Workspace, filters: Filters) -> None:
        self.filters, self.as_of = filters, now()
        extent = current_extent(workspace.store)
        self.span, self.stored = extent.span, extent.steps
        until = datetime.combine(filters.until, time.max, UTC) if filters.until else self.span.until
        days = min(filters.days or workspace.settings.rate.window_days, until.toordinal() - 1)
        since = datetime.combine(filters.since, time.min, UTC) if filters.since else None
        is_latest = not filters.until
        window = Window(since, until, is_latest) if since else Window.ending(until, days, is_latest=is_latest)
        end, week = microseconds(min(until, self.span.until)) + 1, WEEK.days * DAY
        self.week_starts = end - 2 * week, end - week  # of the last two weeks, which trends compare
        super().__init__(workspace, extent, window, filters.names, cuts=self.week_starts)

        self.size = self.totals.steps
        self.unexamined = self.size - self.totals.prelabelled  # the steps that `flywheel label` has not reached
        self.first_day, last_day = self.totals.first_day, self.totals.last_day
        weeks = math.ceil((last_day - self.first_day + 1) / (7 * _MOST_PERIODS))
        self.period_days = 1 if last_day - self.first_day < _MOST_PERIODS else 7 * weeks
        days_on_axis = range(self.first_day, last_day + 1, self.period_days)
        self.periods: list[date] = [time_at(day * DAY).date() for day in days_on_axis]

        renames = {old: name for name, entry in reversed(self.taxonomy.classes.items()) for old in entry.replaces}
        self.faults = Faults(self.selection, renames, excused_classes(self.taxonomy))

    def under(self, filters: Filters) -> "View":
        return self if filters == self.filters else View(self.workspace, filters)

    def period_at(self, times: Integers) -> Integers:
        return np.asarray((times // DAY - self.first_day) // self.period_days)

    @cached_property
    def summary(self) -> tuple[Report, Integers]:
        """The report's summary, and the elements of `snapshot` that its rate covers."""
        return summarise(self)

    @cached_property
    def weekly_traffic(self) -> WeeklyTraffic:
        with self.reading() as connection:
            return read_weekly_traffic(connection, self.selection, self.week_starts)

    # The rest ignores the filters.

    @cached_property
    def choices(self) -> dict[str, list[str]]:
        with self.reading() as connection:
            return read_choices(connection)

    @cached_property
    def origins(self) -> dict[str, Origin]:
        """Of each stored cluster, by its id."""
        with self.reading() as connection:
            rows = read_members(connection)
        return origins(*rows, self.taxonomy)

    @cached_property
    def agreement(self) -> AgreementReport:
        return agreement(self.workspace)

    def counts(self) -> dict[str, int]:
        """Those of `flywheel status`."""
        return self._store_counts | file_counts(self.workspace)

    @cached_property
    def _store_counts(self) -> dict[str, int]:
        return store_counts(self.workspace)
