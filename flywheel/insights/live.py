"""Keeping the index close to the store, and doing slow work out of the pages' way."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import NamedTuple

import pyarrow

from flywheel.core.clock import now
from flywheel.core.errors import describe_safely
from flywheel.core.progress import say
from flywheel.insights.filters import Filters
from flywheel.insights.index import StepIndex
from flywheel.insights.planning import evident_plan, plan_simulation, run_in_subprocess
from flywheel.insights.rates import summary
from flywheel.insights.reading import read_store
from flywheel.insights.view import View
from flywheel.statistics.planning import Plan
from flywheel.workspace import Workspace

# Up to this many steps, a page waits for the newest figures, since that takes a fraction of a second.
FEW_STEPS = 20_000
_POLL_SECONDS = 0.5
_REST = 4  # times as long as the work before it, which leaves most of a core to ingest
_LONGEST_REST = 30  # seconds, since the work may have been a wait for a writer
_PLAN_LIFE = timedelta(minutes=10)  # on a large store, while traffic comes in and no answer does
_PLANS_KEPT = 100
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
        self._latest: tuple[_Stamp, View] | None = None  # without filters
        self._lock = threading.Lock()
        self._is_in_background = False
        self._plans: dict[Filters, _KnownPlan] = {}
        self._wanted: Filters | None = None

    def view(self, filters: Filters = _UNFILTERED) -> View:
        """While `refreshing`, a large store's view may be some seconds old, but is never from before an erasure."""
        asked_at, stamp, latest = now(), self._stamp(), self._latest
        if latest and latest[0] == stamp:
            return latest[1].under(filters, asked_at)
        if latest and self._must_not_wait(latest[1]) and latest[0].file == stamp.file:
            return latest[1].under(filters, latest[1].as_of)
        del latest  # or the old index would stay in memory beside the new
        return self._refresh().under(filters, asked_at)

    def plan(self, view: View) -> Plan | None:
        """The labels still needed among the view's steps, or None until the background has worked that out."""
        if evident := evident_plan(view):
            return evident
        if not self._must_not_wait(view):
            return self._known_plan(view, timedelta(0)) or self._keep_plan(view, plan_simulation(view)())
        if not (plan := self._known_plan(view, _PLAN_LIFE)):
            self._wanted = view.filters  # only the latest request counts, so that no backlog can form
        return plan

    @contextmanager
    def refreshing(self) -> Iterator[None]:
        stop = threading.Event()
        threads = [
            threading.Thread(target=_repeat, args=(work, stop), name="insights", daemon=True)
            for work in (self._refresh, lambda: self._plan_ahead(stop))
        ]
        self._is_in_background = True
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()
            self._is_in_background = False

    def _must_not_wait(self, view: View) -> bool:
        return self._is_in_background and view.stored > FEW_STEPS

    def _refresh(self) -> View:
        with self._lock:
            stamp = self._stamp()  # taken first, so that a write during the reading leads to another
            if self._latest and self._latest[0].file != stamp.file:
                self._latest = None
            if not self._latest or self._latest[0] != stamp:
                tables = read_store(self._workspace, self._latest[1].index.tables if self._latest else None)
                view = View(self._workspace, StepIndex(tables), _UNFILTERED, tables.as_of)
                summary(view)  # worked out now, since most pages start from it
                self._latest = stamp, view
                pyarrow.default_memory_pool().release_unused()  # or it keeps the old index's memory
            return self._latest[1]

    def _stamp(self) -> _Stamp:
        store, taxonomy = self._workspace.store.path, self._workspace.home / "taxonomy.yaml"
        changes = tuple(path.stat().st_mtime_ns for path in (store, taxonomy) if path.exists())
        return _Stamp(store.stat().st_ino if store.exists() else 0, changes)

    def _plan_ahead(self, stop: threading.Event) -> None:
        """The plan that a page last missed, or else the overview's, which is renewed before it lapses."""
        filters, self._wanted = self._wanted or _UNFILTERED, None
        if (latest := self._latest) and self._must_not_wait(latest[1]):
            view = latest[1].under(filters, now())
            is_known = self._known_plan(view, _PLAN_LIFE / 2) or evident_plan(view)
            if not is_known and (plan := run_in_subprocess(plan_simulation(view), stop)):
                self._keep_plan(view, plan)

    def _known_plan(self, view: View, life: timedelta) -> Plan | None:
        known, read_at = self._plans.get(view.filters), view.index.tables.as_of
        is_good = known and known.answers == _answers(view) and read_at - known.read_at <= life
        return known.plan if known and is_good else None

    def _keep_plan(self, view: View, plan: Plan) -> Plan:
        known = _KnownPlan(plan, view.index.tables.as_of, _answers(view))
        self._plans = dict([*self._plans.items()][-_PLANS_KEPT:]) | {view.filters: known}
        return known.plan


def _answers(view: View) -> tuple[int, int]:
    counts = view.index.tables.counts
    return counts["reviewed"], counts["drawn"]


def _repeat(work: Callable[[], object], stop: threading.Event) -> None:
    rest = 0.0
    while not stop.wait(rest):
        started = time.monotonic()
        try:
            work()
            rest = min(max(_POLL_SECONDS, _REST * (time.monotonic() - started)), _LONGEST_REST)
        except Exception as error:  # the next try may well succeed
            say(f"The dashboard's figures could not be brought up to date: {describe_safely(error)}")
            rest = _LONGEST_REST
