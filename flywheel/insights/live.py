"""Keeping the mirror close to the store, and doing slow work out of the pages' way."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from flywheel.insights.mirror import Mirror
from flywheel.insights.planning import evident_plan, rehearsed_plan
from flywheel.insights.questions import Filters
from flywheel.insights.reading import read_store
from flywheel.insights.view import View
from flywheel.progress import say
from flywheel.statistics.planning import Plan
from flywheel.workspace import Workspace

# Up to this many steps, a page waits for the newest figures, since that takes a fraction of a second.
FEW_STEPS = 20_000
_POLL_SECONDS = 0.5
_REST = 5  # times as long as the work before it, which leaves most of a core to ingest
_LONGEST_REST = 30  # seconds, since the work may have been a wait for a writer
_PLAN_SECONDS = 300  # how long a plan is kept while traffic comes in and no answer does
_PLANS_KEPT = 100
_UNFILTERED = Filters()


class _Stamp(NamedTuple):
    file: int  # erasure and restoring put a new file in the store's place
    changes: tuple[int, ...]


class _KnownPlan(NamedTuple):
    plan: Plan
    basis: object
    made_at: float


class Insights:
    """One for each process. Any thread may ask."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._latest: tuple[_Stamp, Mirror] | None = None
        self._lock = threading.Lock()
        self._is_in_background = False
        self._plans: dict[Filters, _KnownPlan] = {}
        self._wanted: Filters | None = None

    def view(self, filters: Filters = _UNFILTERED) -> View:
        """While `refreshing`, a large store's view may be some seconds old, but is never from before an erasure."""
        latest = self._latest
        if latest and self._is_in_background and latest[1].size > FEW_STEPS and latest[0].file == self._stamp().file:
            return View(self._workspace, latest[1], filters)
        del latest  # or the old mirror would stay in memory beside the new
        return View(self._workspace, self._refresh(), filters)

    def plan(self, view: View) -> Plan | None:
        """The labels still needed among the view's steps, or None until the background has worked that out."""
        if evident := evident_plan(view):
            return evident
        can_wait = view.stored <= FEW_STEPS or not self._is_in_background
        known = self._plans.get(view.filters)
        if known and known.basis == _basis(view, exact=can_wait):
            if not can_wait and time.monotonic() > known.made_at + _PLAN_SECONDS:
                self._wanted = view.filters
            return known.plan
        if can_wait:
            return self._rehearse(view, exact=True)
        self._wanted = view.filters  # only the latest wish counts, so that no backlog can form
        return None

    @contextmanager
    def refreshing(self) -> Iterator[None]:
        stop = threading.Event()
        threads = [
            threading.Thread(target=_repeat, args=(work, stop), name="insights", daemon=True)
            for work in (self._refresh, self._plan_what_is_wanted)
        ]
        self._is_in_background = True
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._is_in_background = False
            stop.set()
            for thread in threads:
                thread.join()

    def _refresh(self) -> Mirror:
        with self._lock:
            stamp = self._stamp()  # taken first, so that a write during the reading leads to another
            if self._latest and self._latest[0].file != stamp.file:
                self._latest = None
            if not self._latest or self._latest[0] != stamp:
                reading = read_store(self._workspace, self._latest[1].reading if self._latest else None)
                self._latest = stamp, Mirror(reading)
            return self._latest[1]

    def _stamp(self) -> _Stamp:
        store, taxonomy = self._workspace.store.path, self._workspace.home / "taxonomy.yaml"
        changes = tuple(path.stat().st_mtime_ns for path in (store, taxonomy) if path.exists())
        return _Stamp(store.stat().st_ino if store.exists() else 0, changes)

    def _plan_what_is_wanted(self) -> None:
        if filters := self._wanted:
            self._rehearse(self.view(filters), exact=False)
            if self._wanted == filters:
                self._wanted = None

    def _rehearse(self, view: View, *, exact: bool) -> Plan:
        known = _KnownPlan(rehearsed_plan(view), _basis(view, exact=exact), time.monotonic())
        self._plans = dict([*self._plans.items()][-_PLANS_KEPT:]) | {view.filters: known}
        return known.plan


def _basis(view: View, *, exact: bool) -> object:
    """What a plan must have been made from to be shown. Unless `exact`, newer traffic does not outdate it."""
    reading = view.mirror.reading
    return view.as_of if exact else (reading.counts["reviewed"], reading.counts["drawn"])


def _repeat(work: Callable[[], object], stop: threading.Event) -> None:
    rest = 0.0
    while not stop.wait(rest):
        started = time.monotonic()
        try:
            work()
        except Exception as error:  # its message may quote trace text, and the next try may well succeed
            say(f"The dashboard's figures could not be brought up to date ({type(error).__name__}). Trying again.")
            stop.wait(10)
        rest = min(max(_POLL_SECONDS, _REST * (time.monotonic() - started)), _LONGEST_REST)
