"""Alerts on live traffic: a version that should be rolled back, and a new cluster. Each is raised once."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from flywheel.core.clock import now
from flywheel.insights.faults import ClusterRow, clusters
from flywheel.insights.filters import Filters
from flywheel.insights.view import View
from flywheel.labelling.cluster_report import WEEK
from flywheel.regression.cases import digest
from flywheel.regression.outbox import Alert, deliver_alerts, keep_alerts, read_alerts
from flywheel.rollout.comparison import compare
from flywheel.rollout.pairing import RELEASED, find_releases, pair_of
from flywheel.rollout.wording import headline, reasons
from flywheel.store.draws import microseconds
from flywheel.store.traffic import share_since
from flywheel.workspace import Workspace

# Names of services and versions come from the traffic. Only one that reads as an identifier leaves the store.
_IDENTIFIER = re.compile(r"(?!.*://)[\w.:/+-]{1,100}", re.ASCII)
_WITHHELD = "(name withheld)"


def raise_alerts(workspace: Workspace) -> int:
    """Raise what is due and say how many, and deliver every alert that waits."""
    view, known = View(workspace, Filters()), read_alerts(workspace)
    raised = keep_alerts(workspace, [*_rollbacks(view, known), *_clusters(view, known)])
    deliver_alerts(workspace)
    return raised


def _rollbacks(view: View, known: Sequence[Alert]) -> Iterator[Alert]:
    for release in find_releases(view, dimensions=RELEASED):
        subject = digest([release.dimension, release.service, release.name])
        if not release.is_live(view) or any(alert.subject == subject for alert in known):
            continue
        if not (pair := pair_of(view, release)).can_alert:
            continue
        found = compare(view, replace(pair, old=_plain(pair.old), new=_plain(pair.new)))
        if found.verdict == "past_threshold":
            place = f"Service: {pair.service}. " if _IDENTIFIER.fullmatch(pair.service) else ""
            how = "Side by side" if found.footing == "side_by_side" else "Conversations"
            lines = [*reasons(found), f"{place}{how} since {found.since:%Y-%m-%d %H:%M} UTC."]
            yield Alert(kind="rollback", subject=subject, raised_at=now(), title=headline(found), lines=lines)


def _clusters(view: View, known: Sequence[Alert]) -> Iterator[Alert]:
    stored = view.origins
    for cluster in _new_clusters(view):
        check = cluster.members.check
        cause = f"{cluster.error_class} {check}"
        # A cluster whose steps are all examined anew may get another id.
        is_renamed = any(
            alert.cause == cause and alert.raised_at >= cluster.first_seen and alert.subject not in stored
            for alert in known
        )
        if is_renamed or any(alert.subject == cluster.id for alert in known):
            continue
        name = cluster.about.title.replace(check, _plain(check))
        severity = f" ({cluster.entry.severity})" if cluster.entry else ""
        lines = [
            f"Class {cluster.error_class}{severity}, in {cluster.conversations:,} stored conversations since "
            f"{cluster.first_seen:%Y-%m-%d %H:%M} UTC, and in none before. Its steps may not have been reviewed yet."
        ]
        title = f"New cluster: {name[0].lower()}{name[1:]}"
        yield Alert(kind="new_cluster", subject=cluster.id, cause=cause, raised_at=now(), title=title, lines=lines)


def _new_clusters(view: View) -> Iterator[ClusterRow]:
    """Each cluster that the traffic did not have before, the most pressing first.

    The time is that of its steps, so labelling again makes nothing new. Among many rare and old causes, some first
    show up late by chance. So a cluster counts only if chance is unlikely to put all its conversations that late.
    """
    settings = view.workspace.settings.rollout
    for cluster in clusters(view.under(Filters(days=WEEK.days)), is_shared=True):
        if not cluster.is_new or cluster.conversations < settings.new_cluster_conversations:
            continue
        with view.reading() as connection:
            later = share_since(connection, view.span, microseconds(cluster.first_seen))
        if later ** (cluster.conversations - 1) * len(view.origins) < settings.false_alarm_rate:
            yield cluster


def _plain(name: str) -> str:
    return name if _IDENTIFIER.fullmatch(name) else _WITHHELD
