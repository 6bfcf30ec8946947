"""Faults that share a cause, and so a fix."""

from flywheel.dashboard.formats import words
from flywheel.dashboard.no_traffic import no_traffic
from flywheel.dashboard.view import NotFoundError, Page, View, Visit
from flywheel.insights import faults, listing
from flywheel.insights.filters import Scope
from flywheel.insights.releases import releases

_CLUSTERS_A_PAGE = 100
_STEPS_SHOWN = 12


def clusters(visit: Visit) -> View:
    if not visit.data.size:
        return no_traffic(visit, "Clusters")
    found = faults.clusters(visit.data, is_shared=visit.is_shared)
    context = {"page": visit.page_of(found, _CLUSTERS_A_PAGE), "total": len(found)}
    lead = "Faults that share a cause, and so a fix. Ranked by conversations affected and severity."
    return View("clusters.html", "Clusters", context, lead=lead)


def cluster(visit: Visit) -> View:
    scope = Scope(cluster_id=visit.required("id"))
    if not (found := faults.clusters(visit.data, scope, is_shared=visit.is_shared)):
        raise NotFoundError(
            "That cluster has no step in this traffic. The filters may leave them all out, "
            "or its steps may have been erased or found sound."
        )
    row = found[0]
    context = {
        "cluster": row,
        "releases": releases(visit.data, row.id),
        "steps": None if visit.is_shared else listing.steps(visit.data, scope, limit=_STEPS_SHOWN),
        "all_steps": visit.url("/search", cluster=row.id),
    }
    its_class = (words(row.error_class), visit.url("/taxonomy/class", name=row.error_class))
    return View(
        "cluster.html",
        row.about.title,
        context,
        lead=row.about.detail,
        trail=[("Clusters", visit.url("/clusters")), its_class],
        actions=[("Export CSV", visit.url("/search.csv", cluster=row.id))],
    )


PAGES = [
    Page("/clusters", clusters, is_filtered=True, is_shared=True),
    Page("/cluster", cluster, section="/clusters", is_filtered=True, is_shared=True),
]
