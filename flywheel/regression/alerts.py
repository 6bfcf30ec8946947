"""Telling people about a regression, or that the check itself failed."""

from collections.abc import Sequence
from typing import Protocol

from flywheel.core.clock import now
from flywheel.core.errors import describe_safely
from flywheel.regression import outbox
from flywheel.regression.cases import digest
from flywheel.regression.comparison import GateResult
from flywheel.regression.reports import alert_lines
from flywheel.workspace import Workspace


class Alert(Protocol):
    """A connector registers a class with no arguments under the entry point group `flywheel.alerts`."""

    def send(self, title: str, lines: Sequence[str]) -> bool:
        """Return False if the connector is not set up. Raise UnavailableError if the message was not delivered."""


def alert_regression(workspace: Workspace, result: GateResult) -> int:
    """Keep an alert for `deliver_alerts` if the gate failed, once for each run."""
    if result.verdict != "fail":
        return 0
    title = f"{result.run.candidate} failed the gate on {result.run.set_name}"
    alert = outbox.Alert(kind="gate", subject=result.run.id, raised_at=now(), title=title, lines=alert_lines(result))
    return outbox.keep_alerts(workspace, [alert])


def alert_failure(workspace: Workspace, job: str, error: BaseException) -> int:
    """Keep an alert for `deliver_alerts`, once a day for each job and cause."""
    cause, title = describe_safely(error), f"{job} did not finish"
    subject = digest([job, cause, now().date().isoformat()])
    alert = outbox.Alert(kind="flow_failure", subject=subject, raised_at=now(), title=title, lines=[cause])
    return outbox.keep_alerts(workspace, [alert])
