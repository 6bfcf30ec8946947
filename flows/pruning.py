"""Keeps what the scheduled flows leave behind from growing without end."""

from datetime import timedelta

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterState, FlowRunFilterStateType
from prefect.client.schemas.objects import StateType
from prefect.states import Crashed

from flywheel.core.clock import now
from flywheel.regression.runs import list_runs, runs_folder
from flywheel.workspace import Workspace

_UNFINISHED = [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]


def end_abandoned_runs() -> None:
    """Prefect deletes only finished runs, and one that was killed with its server never finishes.

    Call it on the workspace's own server, before any flow starts.
    """
    unfinished = FlowRunFilter(state=FlowRunFilterState(type=FlowRunFilterStateType(any_=_UNFINISHED)))
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=unfinished):
            client.set_flow_run_state(run.id, Crashed(message="The scheduler stopped during this run."), force=True)


def mark_as_daily(workspace: Workspace, run_id: str) -> None:
    (runs_folder(workspace) / f"{run_id}.daily").touch()


def prune_daily_runs(workspace: Workspace) -> int:
    """Delete the daily flow's old runs, but for each candidate's latest on each set. Baselines are copies."""
    days, count = workspace.settings.schedules.keep_runs_days, 0
    if not days:
        return 0
    with workspace.exclusively("sets"):  # an erasure holds it while it rewrites runs
        runs = list_runs(workspace)
        latest = {(run.candidate, run.set_name): run.id for run in runs}.values()
        for run in runs:
            mark = runs_folder(workspace) / f"{run.id}.daily"
            if mark.exists() and run.id not in latest and run.ended_at < now() - timedelta(days):
                mark.with_suffix(".jsonl").unlink()
                mark.unlink()
                count += 1
    return count
