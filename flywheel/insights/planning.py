"""Labels still needed, as `flywheel review plan` works them out, but without holding the store for long."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow

from flywheel.insights.columns import array
from flywheel.insights.view import View
from flywheel.statistics.planning import Plan, plan
from flywheel.statistics.population import Integers
from flywheel.store import search
from flywheel.store.draws import SUSPECT_LIFT, microseconds

_LONGEST_SECONDS = 900


def evident_plan(view: View) -> Plan | None:
    """The plan, if it takes no simulation."""
    summary = view.summary[0]
    verdict, has_steps = summary["error_rate"]["verdict"], summary["counts"]["steps"] > 0
    if verdict == "insufficient_evidence" and has_steps:
        return None
    return Plan(verdict=verdict, expected_verdict=verdict, labels_needed=0 if has_steps else None)


def plan_simulation(view: View) -> Callable[[], Plan]:
    """The slow work, ready to run here or in another process. It supposes that new labels go to the view's steps."""
    index = view.index
    is_picked = np.zeros(index.size, bool)
    is_picked[index.elements.column("step")[index.elements.column("draw_id") > 0]] = True
    steps = np.flatnonzero(view.holds | is_picked)
    snapshot = index.snapshot(steps, view.window, view.holds[steps])

    steps, tools = snapshot.column("step"), index.names["tool"]
    first_tools = pyarrow.array([value[0] for value in tools.values])
    hints = {
        "p_error": index.p_error[steps],
        "cluster_id": index.notes(steps)["cluster_id"],
        "tool": first_tools.take(pyarrow.array(tools.codes[steps], mask=~index.made_call[steps])),
        "likeness": _likeness(view, steps),
    }
    return partial(
        plan,
        snapshot.population,
        snapshot.draws,
        replace(snapshot, table=pyarrow.table(hints)).hints(),
        microseconds(view.window.since),
        view.workspace.settings.rate,
        snapshot.in_window,
    )


def run_in_subprocess(work: Callable[[], Plan], stop: threading.Event) -> Plan | None:
    """In a process of low priority, where it takes neither the interpreter nor a core from pages. None if stopped."""
    with multiprocessing.get_context("spawn").Pool(1, _lower_priority) as pool:
        result, deadline = pool.apply_async(work), time.monotonic() + _LONGEST_SECONDS
        while not result.ready():
            if stop.wait(0.1) or time.monotonic() > deadline:  # a pool waits for ever for a worker that was killed
                return None
        return result.get()


def _lower_priority() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the dashboard, which then ends this process
    os.nice(15)


def _likeness(view: View, steps: Integers) -> pyarrow.Array:
    index = view.index
    average = np.nansum(index.p_error) / max(index.prelabelled, 1)
    requests = array(index.tables.steps["request"])[steps]
    waiting = np.flatnonzero(index.p_error[steps] > SUSPECT_LIFT * average)
    waiting = waiting[np.argsort(requests[waiting])]
    likeness = np.zeros(len(steps), np.uint64)
    while len(waiting):
        batch, waiting = np.split(waiting, [search.batch_size(requests[waiting])])
        tools, findings = index.names["tool"].codes[steps[batch]], index.notes(steps[batch])["findings"]
        with view.workspace.store.reading() as connection:
            likeness[batch] = search.likenesses(connection, requests[batch], tools.tolist(), findings.fill_null("[]"))
    return pyarrow.array(likeness, mask=likeness == 0)
