"""Every alert is written to the workspace first, and offered to each connector until that has taken it."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from flywheel.core.clock import now
from flywheel.core.errors import FlywheelError, UnavailableError, describe_safely
from flywheel.core.files import json_records, write_atomically
from flywheel.core.plugins import load_all
from flywheel.core.section import Section, validated
from flywheel.regression.sets import check_format
from flywheel.workspace import Workspace

_MAX_ALERTS_PER_MESSAGE = 10
# Another process may have the webhook's variable that this one lacks. Older alerts would flood a new connector.
_MAX_AGE_WITHOUT_CONNECTOR = timedelta(days=7)


class Alert(Section):
    """Holds no trace text."""

    format: int = 1
    kind: Literal["rollback", "new_cluster", "gate", "flow_failure"]
    subject: str  # what it is raised once for, such as a release's hash, a cluster's id or a run's id
    cause: str | None = None  # a cluster's class and check
    raised_at: datetime
    title: str
    lines: list[str]
    delivery: Literal["waiting", "sent", "no_connector"] = "waiting"
    delivered_to: list[str] = []  # noqa: RUF012 (pydantic copies it)
    problem: str | None = None  # why the last delivery failed


def read_alerts(workspace: Workspace) -> list[Alert]:
    """Oldest first."""
    alerts = []
    for place, record in json_records(_path(workspace)) if _path(workspace).exists() else ():
        check_format(record, place)
        alerts.append(validated(Alert, record, place))
    return alerts


def waiting_alerts(workspace: Workspace) -> list[Alert]:
    return [alert for alert in read_alerts(workspace) if alert.delivery == "waiting"]


def alert_status(workspace: Workspace) -> dict[str, int]:
    """A damaged file gives no count. `flywheel status` and the dashboard say what is wrong with it."""
    try:
        return {"alerts_waiting": len(waiting_alerts(workspace))}
    except FlywheelError:
        return {}


def keep_alerts(workspace: Workspace, alerts: Sequence[Alert]) -> int:
    """Store those that were not raised before, and say how many."""
    with workspace.exclusively("alerts"):
        known = read_alerts(workspace)
        subjects = {(alert.kind, alert.subject) for alert in known}
        if new := [alert for alert in alerts if (alert.kind, alert.subject) not in subjects]:
            _write(workspace, known + new)
    return len(new)


def deliver_alerts(workspace: Workspace) -> int:
    """Send what is due, and return how many alerts were delivered. Raises UnavailableError if a connector failed."""
    with workspace.exclusively("alerts"):
        alerts = read_alerts(workspace)
        due = [index for index, alert in enumerate(alerts) if _is_due(alert)]
        if not due:
            return 0
        taken: set[int] = set()
        problems: dict[int, str] = {}
        for connector in load_all("alerts"):
            name = f"{connector.__module__}.{connector.__qualname__}"
            pending = [index for index in due if name not in alerts[index].delivered_to]
            while batch := pending[:_MAX_ALERTS_PER_MESSAGE]:
                try:
                    if not connector().send(*_message([alerts[index] for index in batch])):
                        break
                except Exception as error:  # one connector's fault must not keep an alert from the others
                    problems |= dict.fromkeys(pending, describe_safely(error))
                    break
                for index in batch:
                    update = {"delivered_to": [*alerts[index].delivered_to, name]}
                    alerts[index] = alerts[index].model_copy(update=update)
                _write(workspace, alerts)  # at once, so that a kill does not send it twice
                taken.update(batch)
                pending = pending[len(batch) :]
        for index in due:
            alerts[index] = _after_attempt(alerts[index], index in taken, problems.get(index))
        _write(workspace, alerts)
    if problems:
        causes = " ".join(dict.fromkeys(problems.values()))
        raise UnavailableError(f"{causes} Alerts that wait for the next try: {len(problems):,}.")
    return len(taken)


def _is_due(alert: Alert) -> bool:
    is_recent = alert.raised_at > now() - _MAX_AGE_WITHOUT_CONNECTOR
    return alert.delivery == "waiting" or (alert.delivery == "no_connector" and is_recent)


def _after_attempt(alert: Alert, is_taken: bool, problem: str | None) -> Alert:
    if problem:
        return alert.model_copy(update={"delivery": "waiting", "problem": problem})
    if alert.problem and not is_taken:  # the connector that failed is not set up in this process
        return alert
    return alert.model_copy(update={"delivery": "sent" if alert.delivered_to else "no_connector", "problem": None})


def _message(alerts: Sequence[Alert]) -> tuple[str, list[str]]:
    lines = []
    for alert in alerts:
        lines += [alert.title, *alert.lines, f"Raised on {alert.raised_at:%Y-%m-%d %H:%M} UTC."]
    if any(alert.kind in ("rollback", "new_cluster") for alert in alerts):
        lines.append("The dashboard's Rollout page and `flywheel rollout` show more.")
    return f"Flywheel: {lines[0]}" + (f" (and {len(alerts) - 1} more)" if alerts[1:] else ""), lines[1:]


def _write(workspace: Workspace, alerts: Sequence[Alert]) -> None:
    write_atomically(_path(workspace), "".join(f"{alert.model_dump_json()}\n" for alert in alerts).encode())


def _path(workspace: Workspace) -> Path:
    return workspace.home / "alerts.jsonl"
