"""Telling people about a regression, or that the check itself failed."""

from collections.abc import Sequence
from typing import Protocol

from flywheel.errors import describe_safely
from flywheel.plugins import load_all
from flywheel.regression.gate import GateResult
from flywheel.regression.reports import alert_lines


class Alert(Protocol):
    """A connector registers a class with no arguments under the entry point group `flywheel.alerts`."""

    def send(self, title: str, lines: Sequence[str]) -> bool:
        """Return False if the connector is not set up. Raise UnavailableError if the message was not delivered."""


def send_alert(title: str, lines: Sequence[str] = ()) -> int:
    """Send through every connector that is set up, and say how many were. Never pass trace text."""
    alerts: list[Alert] = [connector() for connector in load_all("alerts")]
    return sum(alert.send(title, lines) for alert in alerts)


def alert_regression(result: GateResult) -> int:
    """Does nothing unless the gate failed."""
    if result.verdict != "fail":
        return 0
    return send_alert(f"Flywheel: {result.run.candidate} failed the gate on {result.run.set_name}", alert_lines(result))


def alert_failure(job: str, error: BaseException) -> int:
    return send_alert(f"Flywheel: {job} did not finish", [describe_safely(error)])
