"""Problems in Flywheel's own pipeline, each in a sentence."""

from collections.abc import Iterator, Mapping

from flywheel.dashboard.formats import ago, count, span
from flywheel.status.flow_runs import last_runs
from flywheel.status.parts import part_states
from flywheel.workspace import Workspace

_SPOOL_NEARLY_FULL = 0.8
_INGEST_GRACE_SECONDS = 1800


def find_problems(workspace: Workspace, counts: Mapping[str, int]) -> Iterator[str]:
    """`counts` are those of `flywheel status`."""
    intake = workspace.settings.intake
    for name, part in part_states(workspace).items():
        if not part.is_up:
            yield f"The {name} is not up. `logs/{name}.log` in the workspace says why."
    for name, run in last_runs(workspace).items():
        if run and run.state == "failed":
            yield f"The {name} flow failed {ago(run.ended or run.started)}."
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
