"""Each flow's last run, kept in the workspace so that it can be read without Prefect."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from flywheel.core.activity import longest_wait, signs_of_progress
from flywheel.core.background import in_background
from flywheel.core.errors import describe_safely
from flywheel.core.files import write_atomically
from flywheel.core.locks import locked
from flywheel.workspace import Workspace

FLOWS = ("ingest", "label", "judge", "review", "promote", "regression", "erase")

REPORT_SECONDS = 5.0
_MAX_MESSAGE_CHARACTERS = 2000
_INTERRUPTED = "It was stopped before it finished. The next run picks up its work."


@dataclass(frozen=True)
class FlowRun:
    flow: str
    state: Literal["running", "succeeded", "failed", "interrupted", "hung"]
    started: datetime
    ended: datetime | None = None  # unknown while it runs, and if it was killed
    last_success: datetime | None = None  # the end of this run or of an earlier one
    message: str = ""  # why it did not succeed, without trace text
    process: int = 0
    alive_at: datetime | None = None  # when it last made progress, or waited for another process
    waiting_for: str = ""
    waiting_since: datetime | None = None
    hangs: int = 0  # of all its runs
    last_hang: datetime | None = None
    follows_hang: bool = False


_RECORD = TypeAdapter(FlowRun)


def last_runs(workspace: Workspace) -> dict[str, FlowRun | None]:
    """Every flow, in the order of FLOWS, with None for one that has never run."""
    return {flow: _last_run(workspace, flow) for flow in FLOWS}


@contextmanager
def recording(workspace: Workspace, flow: str) -> Iterator[None]:
    """Record the block as a run of the flow. Runs of one flow take turns."""
    with locked(_lock(workspace, flow)):
        run = FlowRun(flow, "running", datetime.now(UTC), process=os.getpid())
        if earlier := _read(workspace, flow):
            run = replace(run, last_success=earlier.last_success, hangs=earlier.hangs, last_hang=earlier.last_hang)
            run = replace(run, follows_hang=earlier.state == "hung")
        _write(workspace, run)
        try:
            with in_background(partial(_report, workspace, run)):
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


def _report(workspace: Workspace, run: FlowRun, stop: threading.Event) -> None:
    """A wait is no hang: ending the run would not free what it waits for."""
    signs = signs_of_progress()
    while not stop.wait(REPORT_SECONDS):
        before, signs, wait, now = signs, signs_of_progress(), longest_wait(), datetime.now(UTC)
        if wait or run.waiting_for or signs != before:
            since = (wait == run.waiting_for and run.waiting_since) or now
            run = replace(run, alive_at=now, waiting_for=wait, waiting_since=since if wait else None)
            with suppress(OSError):
                _write(workspace, run)


class Stillness:
    """It adds up the watcher's own pauses, so neither a wrong clock nor a machine that slept makes a hang."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._seconds: dict[FlowRun, float] = {}

    def after(self, seconds: float, limit: float) -> list[FlowRun]:
        """The runs whose record has now stayed the same for `limit` seconds."""
        running = [run for run in last_runs(self._workspace).values() if run and run.state == "running"]
        self._seconds = {run: self._seconds.get(run, -seconds) + seconds for run in running}
        return [run for run, still in self._seconds.items() if still >= limit]


def note_hang(workspace: Workspace, run: FlowRun, seconds: float) -> str:
    """Call it when the run's process has been killed."""
    message = (
        f"The {run.flow} flow made no progress for {seconds / 60:g} minutes, and was ended. If it was only slow, "
        "raise `hang_minutes` under [schedules]."
    )
    now = datetime.now(UTC)
    ended = replace(run, state="hung", ended=now, message=message, waiting_for="", waiting_since=None)
    _write(workspace, replace(ended, hangs=run.hangs + 1, last_hang=now))
    return message


def _last_run(workspace: Workspace, flow: str) -> FlowRun | None:
    """A run holds its lock for as long as its process lives, so one that is "running" without it was killed."""
    try:
        with locked(_lock(workspace, flow), shared=True, wait=False):
            run = _read(workspace, flow)
    except BlockingIOError:
        return _read(workspace, flow)
    if run and run.state == "running":
        return replace(run, state="interrupted", message=_INTERRUPTED, waiting_for="", waiting_since=None)
    return run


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
