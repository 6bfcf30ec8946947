"""The flows. Each is a thin caller of stages that pick up whatever they have not done yet."""

import re
from contextlib import suppress
from dataclasses import dataclass

from prefect.artifacts import create_markdown_artifact

from flywheel import api
from flywheel.core.errors import FlywheelError
from flywheel.episodes.daily import due_runs, promote_daily_episodes
from flywheel.erasure.stage import apply_retention
from flywheel.erasure.waiting import finish_any_erasures
from flywheel.intake.ingest import drain_spool
from flywheel.regression import alerts
from flywheel.regression.baseline import has_baseline
from flywheel.regression.outbox import deliver_alerts
from flywheel.regression.reports import alert_lines
from flywheel.review.drawing import draw_for_today
from flywheel.review.sync import pull, push
from flywheel.rollout.alerts import raise_alerts
from flywheel.workspace import Workspace

from .pruning import mark_as_daily, prune_daily_runs
from .recorded_flow import recorded_flow
from .stage_task import stage_task


@recorded_flow
def ingest() -> None:
    """Scrub and store the conversations that have gone idle in the spool."""
    stage_task(drain_spool)(only_idle=True)
    stage_task(finish_any_erasures)()  # of values that were recognised late, and of withdrawn consent


@recorded_flow
def label() -> None:
    """Pre-label and cluster new steps, alert on a rollout that goes wrong or a new cluster."""
    _offer_alerts()  # those that wait must not depend on the stages below
    stage_task(api.label)()
    alerts.alert_idle_gates(Workspace())  # here, since the daily flow cannot report that it does not run
    stage_task(raise_alerts)()


@recorded_flow
def judge() -> None:
    """Ask the judge, if one is set. It may take hours, so it holds up neither pre-labels nor alerts."""
    if Workspace().settings.judge.model and stage_task(api.judge)().steps:
        stage_task(api.label)()


@recorded_flow
def review() -> None:
    """Take answers from Argilla, make the day's draw, and send what waits."""
    stage_task(pull)()
    stage_task(draw_for_today)()
    stage_task(push)()


@recorded_flow
def promote() -> None:
    """Cut a set version from the labels."""
    stage_task(api.promote)()


@recorded_flow
def erase() -> None:
    """Apply retention, and finish the erasures that wait."""
    stage_task(apply_retention)()


@recorded_flow
def regression() -> dict[str, str]:
    """Promote, then run and gate every candidate on the production set and on regression.daily_sets."""
    verdicts: dict[str, str] = {}
    failures: list[str] = []

    def note_failure(job: str, error: FlywheelError) -> None:
        failures.append(f"{job}: {error}")
        alerts.alert_failure(Workspace(), job, error)

    try:
        stage_task(api.promote)()
        stage_task(promote_daily_episodes)()
    except FlywheelError as error:  # the last version can still be run
        note_failure("promotion", error)
    jobs = []
    try:
        jobs = stage_task(due_runs)()
    except FlywheelError as error:
        note_failure("the regression flow", error)
    for candidate, set_name in jobs:
        job = f"{candidate} on {set_name}"
        try:
            run = stage_task(replay)(candidate, set_name)
            verdicts[job] = stage_task(gate)(run)
        except FlywheelError as error:  # one candidate's outage does not stop the others
            note_failure(job, error)
        _offer_alerts()  # the next run may take hours
    try:
        stage_task(deliver_alerts)()
        stage_task(prune_daily_runs)()
    except FlywheelError as error:
        failures.append(str(error))
    if failures:
        raise FlywheelError("\n".join(failures))
    return verdicts


def _offer_alerts() -> None:
    """One try. The flow's last stage tries again, and reports what is wrong."""
    with suppress(FlywheelError):
        deliver_alerts(Workspace())


@dataclass(frozen=True)
class FinishedRun:
    id: str
    set_name: str


def replay(workspace: Workspace, candidate: str, set_name: str) -> FinishedRun:
    run_id = api.run(workspace, candidate, cases=set_name).id
    mark_as_daily(workspace, run_id)
    return FinishedRun(run_id, set_name)


def gate(workspace: Workspace, run: FinishedRun) -> str:
    if not has_baseline(workspace, run.set_name):
        return f"not gated: name a baseline with `flywheel baseline set CANDIDATE --set {run.set_name}`"
    result = api.gate(workspace, run.id)
    alerts.alert_regression(workspace, result)
    # Erasure cannot reach Prefect's database, so the cases' text stays out of it.
    report = [f"## `{result.run.candidate}`: {result.verdict.upper()}", *(f"- {line}" for line in alert_lines(result))]
    key = re.sub(r"[^a-z0-9]+", "-", f"gate {run.set_name} {result.run.candidate}".lower())
    create_markdown_artifact("\n".join(report), key=key)
    return result.verdict
