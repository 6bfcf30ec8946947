"""Labels still needed, as `flywheel review plan` works them out, under any filters."""

import pyarrow.compute as compute

from flywheel.insights.view import View
from flywheel.statistics.planning import Plan, plan
from flywheel.store.draws import microseconds, read_history, read_snapshot, snapshot_of
from flywheel.store.listing import selected_among


def evident_plan(view: View) -> Plan | None:
    """The plan, if it takes no simulation."""
    summary = view.summary[0]
    verdict, has_steps = summary["error_rate"]["verdict"], summary["counts"]["steps"] > 0
    if verdict == "insufficient_evidence" and has_steps:
        return None
    return Plan(verdict=verdict, expected_verdict=verdict, labels_needed=0 if has_steps else None)


def simulated_plan(view: View) -> Plan:
    """The slow work. It supposes that new labels go to the view's steps."""
    with view.reading() as connection:
        snapshot = read_snapshot(connection, view.window, view.faults.excused, hints=True)
        if view.filters.has_names:
            table = snapshot.table
            is_selected = compute.is_in(table["step_id"], selected_among(connection, view.selection))
            table = table.set_column(table.column_names.index("in_window"), "in_window", is_selected)
            table = table.filter(compute.or_(is_selected, compute.greater(table["draw_id"], 0)))
            snapshot = snapshot_of(table, view.window, read_history(connection))
    since, settings = microseconds(view.window.since), view.workspace.settings.rate
    return plan(snapshot.population, snapshot.draws, snapshot.hints(), since, settings, snapshot.in_window)
