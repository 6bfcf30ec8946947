"""The fixes that were tried, and the clusters that wait for one."""

from flywheel.dashboard.fixes import Fixes
from flywheel.dashboard.no_traffic import no_traffic
from flywheel.dashboard.view import Page, View, Visit
from flywheel.insights import faults

_MOST_TRIED, _MOST_WAITING = 50, 10


def fixes(visit: Visit) -> View:
    if not visit.data.size:
        return no_traffic(visit, "Fixes")
    found, clusters = Fixes(visit), faults.clusters(visit.data, is_shared=visit.is_shared)
    by_id = {cluster.id: cluster for cluster in clusters}
    tried = [by_id[id] for id in found.stored if id in by_id]
    waiting = [
        each for each in clusters if each.id not in found.stored and visit.data.taxonomy.blames_model(each.error_class)
    ]
    context = {
        "tried": [(cluster, found.progress(cluster)) for cluster in tried[:_MOST_TRIED]],
        "waiting": [(cluster, found.progress(cluster)) for cluster in waiting[:_MOST_WAITING]],
        "elsewhere": len(found.stored) - len(tried),
        "problem": found.problem,
    }
    lead = "Edits to the prompt or the tools that mend a cluster. Flywheel tests them, and you ship them."
    return View("fixes.html", "Fixes", context, lead=lead)


PAGES = [Page("/fixes", fixes, is_filtered=True, is_shared=True)]
