"""Each flow's last run, kept in the workspace so that it can be read without Prefect."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from flywheel.core.errors import describe_safely
from flywheel.core.files import write_atomically
from flywheel.core.locks import locked
from flywheel.workspace import Workspace

FLOWS = ("ingest", "label", "review", "promote", "regression", "erase")

_MAX_MESSAGE_CHARACTERS = 2000
_INTERRUPTED = "It was stopped before it finished. The next run picks up its work."


@dataclass(frozen=True)
class FlowRun:
    flow: str
    state: Literal["running", "succeeded", "failed", "interrupted"]
    started: datetime
    ended: datetime | None = None  # unknown while it runs, and if it was killed
    last_success: datetime | None = None  # the end of this run or of an earlier one
    message: str = ""  # why it did not succeed, without trace text


_RECORD = TypeAdapter(FlowRun)


def last_runs(workspace: Workspace) -> dict[str, FlowRun | None]:
    """Every flow, in the order of FLOWS, with None for one that has never run."""
    return {flow: _last_run(workspace, flow) for flow in FLOWS}


@contextmanager
def recording(workspace: Workspace, flow: str) -> Iterator[None]:
    """Record the block as a run of the flow. Runs of one flow take turns."""
    with locked(_lock(workspace, flow)):
        earlier = _read(workspace, flow)
        run = FlowRun(flow, "running", datetime.now(UTC), last_success=earlier.last_success if earlier else None)
        _write(workspace, run)
        try:
            yield
        except Exception as error:
            run = replace(run, state="failed", message=describe_safely(error)[:_MAX_MESSAGE_CHARACTERS])
            raise
        except BaseException:
            run = replace(run, state="interrupted", message=_INTERRUPTED)
            raise
        else:
            run = replace(run, state="succeeded")
        finally:
            now = datetime.now(UTC)
            last_success = now if run.state == "succeeded" else run.last_success
            _write(workspace, replace(run, ended=now, last_success=last_success))


def _last_run(workspace: Workspace, flow: str) -> FlowRun | None:
    """A run holds its lock for as long as its process lives, so one that is "running" without it was killed."""
    try:
        with locked(_lock(workspace, flow), shared=True, wait=False):
            run = _read(workspace, flow)
    except BlockingIOError:
        return _read(workspace, flow)
    return replace(run, state="interrupted", message=_INTERRUPTED) if run and run.state == "running" else run


def _read(workspace: Workspace, flow: str) -> FlowRun | None:
    try:
        return _RECORD.validate_json(_path(workspace, flow).read_bytes())
    except (FileNotFoundError, ValidationError):  # a damaged record must not stop the run that would replace it
        return None


def _write(workspace: Workspace, run: FlowRun) -> None:
    write_atomically(_path(workspace, run.flow), _RECORD.dump_json(run))


def _path(workspace: Workspace, flow: str) -> Path:
    return workspace.home / "flow_runs" / f"{flow}.json"


def _lock(workspace: Workspace, flow: str) -> Path:
    return workspace.home / "locks" / f"flow-{flow}"
