"""Alerts on live traffic: a version that should be rolled back, and a new cluster. Each is raised once."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from flywheel.core.clock import now
from flywheel.detectors.checks import CHECKS
from flywheel.insights.live import Insights
from flywheel.insights.view import View
from flywheel.regression.cases import digest
from flywheel.regression.outbox import Alert, deliver_alerts, keep_alerts, read_alerts
from flywheel.rollout.comparison import compare
from flywheel.rollout.new_clusters import new_clusters
from flywheel.rollout.pairing import find_pairs
from flywheel.rollout.wording import headline, reasons
from flywheel.workspace import Workspace

# Names of services and versions come from the traffic. Only one that reads as an identifier leaves the store.
_IDENTIFIER = re.compile(r"(?!.*://)[\w.:/+-]{1,100}", re.ASCII)
_WITHHELD = "(name withheld)"


def raise_alerts(workspace: Workspace) -> int:
    """Raise what is due and say how many, and deliver every alert that waits."""
    view, known = Insights(workspace).view(), read_alerts(workspace)
    raised = keep_alerts(workspace, [*_rollbacks(view, known), *_clusters(view, known)])
    deliver_alerts(workspace)
    return raised


def _rollbacks(view: View, known: Sequence[Alert]) -> Iterator[Alert]:
    for pair in find_pairs(view):
        subject = digest([pair.dimension, pair.service, pair.new])
        if not pair.is_live or not pair.can_alert or any(alert.subject == subject for alert in known):
            continue
        found = compare(view, replace(pair, old=_plain(pair.old), new=_plain(pair.new)))
        if found.verdict == "past_threshold":
            place = f"Service: {pair.service}. " if _IDENTIFIER.fullmatch(pair.service) else ""
            how = "Side by side" if found.footing == "side_by_side" else "Conversations"
            lines = [*reasons(found), f"{place}{how} since {found.since:%Y-%m-%d %H:%M} UTC."]
            yield Alert(kind="rollback", subject=subject, raised_at=now(), title=headline(found), lines=lines)


def _clusters(view: View, known: Sequence[Alert]) -> Iterator[Alert]:
    for cluster in new_clusters(view):
        cause = f"{cluster.error_class} {cluster.check}"
        # Erasing the step that founded a cluster may give it another id.
        is_renamed = any(
            alert.cause == cause
            and alert.raised_at >= cluster.first_seen
            and alert.subject not in view.index.faults.facts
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
