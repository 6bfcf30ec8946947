"""Problems in Flywheel's own pipeline, each in a sentence."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

from flywheel.core.clock import now
from flywheel.dashboard.formats import ago, count, span
from flywheel.status.alarms import alarms
from flywheel.status.flow_runs import last_runs
from flywheel.status.parts import part_states
from flywheel.workspace import Workspace

_HANG_SHOWN_FOR = timedelta(days=1)
_LONG_WAIT_SECONDS = 300
_SPOOL_NEARLY_FULL = 0.8
_INGEST_GRACE_SECONDS = 1800


def find_problems(workspace: Workspace, counts: Mapping[str, int]) -> Iterator[str]:
    """`counts` are those of `flywheel status`."""
    intake = workspace.settings.intake
    yield from alarms(workspace)
    for name, part in part_states(workspace).items():
        if not part.is_up:
            yield f"The {name} is not up. `logs/{name}.log` in the workspace says why."
        elif part.last_hang and now() - part.last_hang < _HANG_SHOWN_FOR:
            yield f"The {name} stopped answering {ago(part.last_hang)}, and was started again."
    for name, run in last_runs(workspace).items():
        if run and run.state == "failed":
            yield f"The {name} flow failed {ago(run.ended or run.started)}."
        if run and run.last_hang and (run.state == "hung" or now() - run.last_hang < _HANG_SHOWN_FOR):
            yield f"The {name} flow made no progress, and was ended {ago(run.last_hang)}."
        if run and run.waiting_since and (waited := (now() - run.waiting_since).total_seconds()) > _LONG_WAIT_SECONDS:
            yield f"The {name} flow has waited {span(waited)} for {run.waiting_for}."
    if (used := counts["spool_bytes"] / (intake.spool_megabytes * 2**20)) > _SPOOL_NEARLY_FULL:
        yield f"The spool is {used:.0%} full, and refuses traffic when it is full. Run `flywheel ingest`."
    if (waited := counts["oldest_waiting_seconds"]) > intake.idle_seconds + _INGEST_GRACE_SECONDS:
        yield f"Spans have waited {span(waited)} in the spool. `flywheel ingest` stores them."
    if aside := counts["traces_set_aside"]:
        yield f"{count(aside, 'trace')} could not be stored. `flywheel ingest --retry` tries again."
    if waiting := counts.get("alerts_waiting"):
        yield f"{count(waiting, 'alert')} could not be delivered. `flywheel rollout` says why."
    if counts["erasures_pending"]:
        yield "An erasure has not reached every copy. `flywheel erase` finishes it."
