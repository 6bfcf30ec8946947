"""The alerts that are about the traffic which a page shows."""

from dataclasses import dataclass

from flywheel.dashboard.view import Visit
from flywheel.insights import faults
from flywheel.regression.cases import digest
from flywheel.regression.outbox import Alert
from flywheel.rollout.pairing import RELEASED
from flywheel.store.live_versions import has_gone, versions_in


@dataclass(frozen=True, slots=True)
class ShownAlert:
    alert: Alert
    url: str | None = None
    has_gone: bool = False  # the version that it is about no longer serves


def alerts_in_view(visit: Visit, alerts: list[Alert]) -> list[ShownAlert]:
    """The newest first. One about a version or a cluster is left out unless the filters select some step of it."""
    shown = {id(each.alert): each for each in (*rollbacks_in_view(visit, alerts), *_clusters_in_view(visit, alerts))}
    until = visit.data.filters.until
    for alert in alerts:
        if alert.kind not in ("rollback", "new_cluster") and not (until and alert.raised_at.date() > until):
            shown[id(alert)] = ShownAlert(alert, visit.url("/regression" if alert.kind == "gate" else "/health"))
    return [shown[id(alert)] for alert in reversed(alerts) if id(alert) in shown]


def rollbacks_in_view(visit: Visit, alerts: list[Alert]) -> list[ShownAlert]:
    """The newest first."""
    if not (rollbacks := [alert for alert in reversed(alerts) if alert.kind == "rollback"]):
        return []
    shown = []
    with visit.workspace.store.reading() as connection:
        releases = {
            digest([dimension, service, name]): (dimension, service, name)
            for dimension in RELEASED
            for service, name in versions_in(connection, visit.selection, dimension)
        }
        for alert in rollbacks:
            if alert.subject in releases:
                dimension, service, name = releases[alert.subject]
                # A filter on the version itself would leave nothing to compare it with.
                url = visit.url("/rollout", by=dimension, new=name, **{"in": service, dimension: None})
                url = visit.url("/rollout") if visit.is_shared else url
                shown.append(ShownAlert(alert, url, has_gone(connection, dimension, service, name)))
    return shown


def _clusters_in_view(visit: Visit, alerts: list[Alert]) -> list[ShownAlert]:
    own = [alert for alert in alerts if alert.kind == "new_cluster"]
    present = {cluster.id for cluster in faults.clusters(visit.data)} if own else set()
    return [ShownAlert(alert, visit.url("/cluster", id=alert.subject)) for alert in own if alert.subject in present]
