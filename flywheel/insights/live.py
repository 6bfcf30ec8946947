"""Views of the store as it is now, and slow work done out of the pages' way."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from flywheel.core.background import in_background
from flywheel.core.errors import describe_safely
from flywheel.core.progress import say
from flywheel.insights.filters import Filters
from flywheel.insights.planning import evident_plan, simulated_plan
from flywheel.insights.view import View
from flywheel.statistics.planning import Plan
from flywheel.workspace import Workspace

# Of the steps in a window. Up to the first, a page waits for its plan, since that takes a fraction of a second.
# A simulation holds every step in memory, so past the second it is left to `flywheel review plan`.
FEW_STEPS, MOST_STEPS = 20_000, 100_000
_POLL_SECONDS = 0.5
_REST = 4  # times as long as the work before it, which leaves most of a core to ingest
_LONGEST_REST = 30  # seconds, since the work may have been a wait for a writer
_PLAN_LIFE = timedelta(minutes=10)  # on a large store, while traffic comes in and no answer does
_PLANS_KEPT = 100
_VIEWS_KEPT = 3
_UNFILTERED = Filters()


class _Stamp(NamedTuple):
    file: int  # erasure and restoring put a new file in the store's place
    changes: tuple[int, ...]


class _KnownPlan(NamedTuple):
    plan: Plan
    read_at: datetime
    answers: tuple[int, int]


class Insights:
    """One for each process. Any thread may ask."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._views: dict[tuple[_Stamp, Filters], View] = {}
        self._is_in_background = False
        self._plans: dict[Filters, _KnownPlan] = {}
        self._wanted: Filters | None = None

    def view(self, filters: Filters = _UNFILTERED) -> View:
        """The last few are kept, with what they have read, until the store changes."""
        stamp = self._stamp()  # taken first, so that a write during the reading leads to another
        if not (view := self._views.get((stamp, filters))):
            view = View(self._workspace, filters)
            current = [(key, kept) for key, kept in self._views.items() if key[0] == stamp]
            self._views = dict([*current, ((stamp, filters), view)][-_VIEWS_KEPT:])
        return view

    def plan(self, view: View) -> Plan | None:
        """The labels still needed among the view's steps, or None while or if the dashboard cannot work that out."""
        if evident := evident_plan(view):
            return evident
        if view.totals.in_window > MOST_STEPS:
            return None
        if not self._must_not_wait(view):
            return self._known_plan(view, timedelta(0)) or self._keep_plan(view, simulated_plan(view))
        if not (plan := self._known_plan(view, _PLAN_LIFE)):
            self._wanted = view.filters  # only the latest request counts, so that no backlog can form
        return plan

    @contextmanager
    def refreshing(self) -> Iterator[None]:
        self._is_in_background = True
        try:
            with in_background(partial(_repeat, self._plan_ahead)):
                yield
        finally:
            self._is_in_background = False

    def _must_not_wait(self, view: View) -> bool:
        return self._is_in_background and view.totals.in_window > FEW_STEPS

    def _stamp(self) -> _Stamp:
        store, taxonomy = self._workspace.store.path, self._workspace.home / "taxonomy.yaml"
        changes = tuple(path.stat().st_mtime_ns for path in (store, taxonomy) if path.exists())
        return _Stamp(store.stat().st_ino if store.exists() else 0, changes)

    def _plan_ahead(self) -> None:
        """The plan that a page last missed."""
        filters, self._wanted = self._wanted, None
        if filters:
            view = self.view(filters)
            self._keep_plan(view, simulated_plan(view))

    def _known_plan(self, view: View, life: timedelta) -> Plan | None:
        known, read_at = self._plans.get(view.filters), view.as_of
        is_good = known and known.answers == _answers(view) and read_at - known.read_at <= life
        return known.plan if known and is_good else None

    def _keep_plan(self, view: View, plan: Plan) -> Plan:
        known = _KnownPlan(plan, view.as_of, _answers(view))
        self._plans = dict([*self._plans.items()][-_PLANS_KEPT:]) | {view.filters: known}
        return known.plan


def _answers(view: View) -> tuple[int, int]:
    counts = view.counts()
    return counts["reviewed"], counts["drawn"]


def _repeat(work: Callable[[], object], stop: threading.Event) -> None:
    rest = 0.0
    while not stop.wait(rest):
        started = time.monotonic()
        try:
            work()
            rest = min(max(_POLL_SECONDS, _REST * (time.monotonic() - started)), _LONGEST_REST)
        except Exception as error:  # the next try may well succeed
            say(f"The dashboard's plan of the labels still needed could not be made: {describe_safely(error)}")
            rest = _LONGEST_REST
