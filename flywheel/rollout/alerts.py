"""Alerts on live traffic. Each is raised once, kept in the workspace, and sent until a connector has taken it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from flywheel.files import json_records, write_atomically
from flywheel.insights.live import Insights
from flywheel.insights.view import View
from flywheel.labelling.rules import CHECKS
from flywheel.regression.alerts import send_alert
from flywheel.regression.cases import digest
from flywheel.regression.sets import check_format
from flywheel.rollout.comparison import compare
from flywheel.rollout.new_clusters import new_clusters
from flywheel.rollout.pairing import find_pairs
from flywheel.rollout.wording import headline, reasons
from flywheel.section import Section, validated
from flywheel.store.database import now
from flywheel.workspace import Workspace

# Names of services and versions come from the traffic. Only one that reads as an identifier leaves the store.
_IDENTIFIER = re.compile(r"(?!.*://)[\w.:/+-]{1,100}", re.ASCII)
_WITHHELD = "(name withheld)"
_MOST_IN_A_MESSAGE = 5


class Alert(Section):
    """Holds no trace text."""

    format: int = 1
    kind: Literal["rollback", "new_cluster"]
    subject: str  # what it is raised once for: a release's hash, or a cluster's id
    cause: str | None = None  # a cluster's class and check
    raised_at: datetime
    title: str
    lines: list[str]
    delivery: Literal["waiting", "sent", "no_connector"] = "waiting"


def raise_alerts(workspace: Workspace) -> int:
    """Raise what is due, and say how many. If a connector is down, the next call sends them again."""
    with workspace.exclusively("alerts"):
        view, known = Insights(workspace).view(), read_alerts(workspace)
        raised = [*_rollbacks(view, known), *_clusters(view, known)]
        alerts = known + raised
        if waiting := [alert for alert in alerts if alert.delivery == "waiting"]:
            _write(workspace, alerts)
            update = {"delivery": "sent" if _send(waiting) else "no_connector"}
            _write(workspace, [alert.model_copy(update=update) if alert in waiting else alert for alert in alerts])
    return len(raised)


def read_alerts(workspace: Workspace) -> list[Alert]:
    """Oldest first."""
    alerts = []
    for place, record in json_records(_path(workspace)) if _path(workspace).exists() else ():
        check_format(record, place)
        alerts.append(validated(Alert, record, place))
    return alerts


def _rollbacks(view: View, known: Sequence[Alert]) -> Iterator[Alert]:
    for pair in find_pairs(view):
        subject = digest([pair.dimension, pair.service, pair.new])
        if not pair.is_live or pair.footing != "side_by_side" or any(alert.subject == subject for alert in known):
            continue
        found = compare(view, replace(pair, old=_plain(pair.old), new=_plain(pair.new)))
        if found.verdict == "past_threshold":
            place = f"Service: {pair.service}. " if _IDENTIFIER.fullmatch(pair.service) else ""
            lines = [*reasons(found), f"{place}Side by side since {found.since:%Y-%m-%d %H:%M} UTC."]
            yield Alert(kind="rollback", subject=subject, raised_at=now(), title=headline(found), lines=lines)


def _clusters(view: View, known: Sequence[Alert]) -> Iterator[Alert]:
    for cluster in new_clusters(view):
        cause = f"{cluster.error_class} {cluster.check}"
        # Erasing the step that founded a cluster may give it another id.
        is_renamed = any(
            alert.cause == cause
            and alert.raised_at >= cluster.first_seen
            and alert.subject not in view.mirror.faults.facts
            for alert in known
        )
        if is_renamed or any(alert.subject == cluster.id for alert in known):
            continue
        check = CHECKS[cluster.check].title if cluster.check in CHECKS else f"Flagged by {_plain(cluster.check)}"
        lines = [
            f"Class {cluster.error_class}, in {cluster.conversations:,} stored conversations since "
            f"{cluster.first_seen:%Y-%m-%d %H:%M} UTC, and in none before. Its steps may not have been reviewed yet."
        ]
        title = f"New cluster: {check[0].lower()}{check[1:]}"
        yield Alert(kind="new_cluster", subject=cluster.id, cause=cause, raised_at=now(), title=title, lines=lines)


def _plain(name: str) -> str:
    return name if _IDENTIFIER.fullmatch(name) else _WITHHELD


def _send(alerts: Sequence[Alert]) -> int:
    """One message, however many there are."""
    first, *others = alerts
    lines = [
        *first.lines,
        *(line for alert in others[: _MOST_IN_A_MESSAGE - 1] for line in (alert.title, *alert.lines)),
    ]
    title = f"Flywheel: {first.title}" + (f" (and {len(others)} more)" if others else "")
    return send_alert(title, [*lines, "The dashboard's Rollout page and `flywheel rollout` show more."])


def _write(workspace: Workspace, alerts: Sequence[Alert]) -> None:
    write_atomically(_path(workspace), "".join(f"{alert.model_dump_json()}\n" for alert in alerts).encode())


def _path(workspace: Workspace) -> Path:
    return workspace.home / "alerts.jsonl"
