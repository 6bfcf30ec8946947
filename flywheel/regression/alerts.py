"""Telling people about a regression, or that the check itself failed."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Protocol

from pydantic import TypeAdapter, ValidationError

from flywheel.core.clock import now
from flywheel.core.errors import describe_safely
from flywheel.core.files import write_atomically
from flywheel.core.section import Section
from flywheel.regression import outbox
from flywheel.regression.cases import digest
from flywheel.regression.comparison import GateResult
from flywheel.regression.reports import alert_lines
from flywheel.regression.runs import runs_folder
from flywheel.regression.sets import PROMOTED, current_versions
from flywheel.workspace import Workspace


class Alert(Protocol):
    """A connector registers a class with no arguments under the entry point group `flywheel.alerts`."""

    def send(self, title: str, lines: Sequence[str]) -> bool:
        """Return False if the connector is not set up. Raise UnavailableError if the message was not delivered."""


class _Standing(Section):
    gated_at: datetime
    inconclusive_since: datetime | None = None


_STANDINGS = TypeAdapter(dict[str, _Standing])
_PATIENCE = timedelta(hours=60)  # so the fourth daily run in a row, or the third that is missed


def alert_regression(workspace: Workspace, result: GateResult) -> int:
    """Keep an alert for `deliver_alerts`: once for a run that fails, and once for a gate that stays inconclusive."""
    name = f"{result.run.candidate} on {result.run.set_name}"
    with workspace.exclusively("standings"):
        standings = _read_standings(workspace)
        earlier = standings[name].inconclusive_since if name in standings else None
        since = (earlier or now()) if result.verdict == "inconclusive" else None
        standings[name] = _Standing(gated_at=now(), inconclusive_since=since)
        write_atomically(_standings_path(workspace), _STANDINGS.dump_json(standings))
    if since and now() - since > _PATIENCE:
        title = f"The gate of {name} has been inconclusive since {since:%Y-%m-%d}"
        return _keep(workspace, title, alert_lines(result))
    if result.verdict != "fail":
        return 0
    title = f"{result.run.candidate} failed the gate on {result.run.set_name}"
    alert = outbox.Alert(kind="gate", subject=result.run.id, raised_at=now(), title=title, lines=alert_lines(result))
    return outbox.keep_alerts(workspace, [alert])


def alert_idle_gates(workspace: Workspace) -> int:
    """Keep an alert for each candidate and daily set that has had no verdict for days, once for each such stretch."""
    settings = workspace.settings.regression
    if not settings.candidates:
        return 0
    standings, kept = _read_standings(workspace), 0
    for set_name in sorted({PROMOTED, *settings.daily_sets} & current_versions(workspace).keys()):
        for name in (f"{candidate} on {set_name}" for candidate in settings.candidates):
            if name not in standings:  # a new candidate is waited for from when it is first seen
                standings[name] = _start_waiting(workspace, name)
            if now() - (last := standings[name].gated_at) > _PATIENCE:
                advice = "See whether the daily flow runs (`flywheel status`), and whether the set has a baseline."
                kept += _keep(workspace, f"The gate of {name} has not run since {last:%Y-%m-%d}", [advice])
    return kept


def _start_waiting(workspace: Workspace, name: str) -> _Standing:
    with workspace.exclusively("standings"):
        standings = {name: _Standing(gated_at=now())} | _read_standings(workspace)
        write_atomically(_standings_path(workspace), _STANDINGS.dump_json(standings))
    return standings[name]


def _keep(workspace: Workspace, title: str, lines: list[str]) -> int:
    alert = outbox.Alert(kind="gate", subject=digest(title), raised_at=now(), title=title, lines=lines)
    return outbox.keep_alerts(workspace, [alert])


def _standings_path(workspace: Workspace) -> Path:
    return runs_folder(workspace) / "standings.json"


def _read_standings(workspace: Workspace) -> dict[str, _Standing]:
    """A lost or damaged file only starts the wait again."""
    try:
        return _STANDINGS.validate_json(_standings_path(workspace).read_bytes())
    except (FileNotFoundError, ValidationError):
        return {}


def alert_failure(workspace: Workspace, job: str, error: BaseException) -> int:
    """Keep an alert for `deliver_alerts`, once a day for each job and cause."""
    cause, title = describe_safely(error), f"{job} did not finish"
    subject = digest([job, cause, now().date().isoformat()])
    alert = outbox.Alert(kind="flow_failure", subject=subject, raised_at=now(), title=title, lines=[cause])
    return outbox.keep_alerts(workspace, [alert])
