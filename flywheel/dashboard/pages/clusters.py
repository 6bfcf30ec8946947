"""Faults that share a cause, and so a fix."""

from flywheel.dashboard.filters import FILTER_NAMES
from flywheel.dashboard.fixes import Fixes
from flywheel.dashboard.formats import words
from flywheel.dashboard.no_traffic import no_traffic
from flywheel.dashboard.pages.search import export_button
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
        return _elsewhere(visit, scope)
    row = found[0]
    context = {
        "cluster": row,
        "releases": releases(visit.data, row.id),
        "steps": None if visit.is_shared else listing.steps(visit.data, scope, limit=_STEPS_SHOWN),
        "all_steps": visit.narrowed("/search", cluster=row.id),
        "progress": Fixes(visit).progress(row),
    }
    its_class = (words(row.error_class), visit.url("/taxonomy/class", name=row.error_class))
    return View(
        "cluster.html",
        row.about.title,
        context,
        lead=row.about.detail,
        trail=[("Clusters", visit.url("/clusters")), its_class],
        actions=[export_button(visit, row.tally.steps, {"cluster": row.id})],
    )


def _elsewhere(visit: Visit, scope: Scope) -> View:
    if not (found := faults.clusters(visit.all_data, scope, is_shared=visit.is_shared)):
        raise NotFoundError("There is no such cluster. Its steps may have been erased, found sound or examined anew.")
    row = found[0]
    filters = dict.fromkeys(FILTER_NAMES) | {"since": row.first_seen.date()}
    context = {"cluster": row, "everywhere": visit.url("/cluster", id=row.id, **filters)}
    trail = [("Clusters", visit.url("/clusters"))]
    return View("cluster_elsewhere.html", row.about.title, context, lead=row.about.detail, trail=trail)


PAGES = [
    Page("/clusters", clusters, is_filtered=True, is_shared=True),
    Page("/cluster", cluster, section="/clusters", is_filtered=True, is_shared=True),
]
