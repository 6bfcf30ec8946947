"""In which ways the agent goes wrong: classes, the tools that they affect, and the tools that it mixes up."""

from typing import Any

from flywheel.dashboard.formats import words
from flywheel.dashboard.no_traffic import no_traffic
from flywheel.dashboard.pages.search import export_button
from flywheel.dashboard.view import NotFoundError, Page, View, Visit
from flywheel.insights import faults, listing
from flywheel.insights.filters import Scope
from flywheel.store.summaries import NONE

_STEPS_SHOWN = 10


def taxonomy(visit: Visit) -> View:
    data = visit.data
    if not data.size:
        return no_traffic(visit, "Taxonomy")
    # In the order of the share that is shown. Classes that do not blame the model have none, and come last.
    classes = sorted(faults.classes(data), key=lambda row: (-(row.reviewed_share or 0), row.expected_share is None))
    context = {"classes": classes, "matrix": faults.matrix(data), "confusions": faults.confusions(data)}
    return View("taxonomy.html", "Taxonomy", context, lead="The ways in which the agent goes wrong, and where.")


def tools(visit: Visit) -> View:
    if not visit.data.size:
        return no_traffic(visit, "Faults by tool")
    context = {"matrix": faults.matrix(visit.data), "confusions": faults.confusions(visit.data)}
    return View("tools.html", "Faults by tool", context, trail=[("Taxonomy", visit.url("/taxonomy"))])


def error_class(visit: Visit) -> View:
    data = visit.data
    name = data.taxonomy.current_name(visit.required("name"))
    row = next((row for row in faults.classes(data) if row.name == name), None)
    entry, scope = data.taxonomy.classes.get(name), Scope(error_class=name)
    if not (row or entry or name == NONE or any(each.name == name for each in faults.classes(visit.all_data))):
        raise NotFoundError("The taxonomy has no class of that name.")
    by_tool = [(tool, tally) for (tool, found), tally in faults.matrix(data).cells.items() if found == name]
    context = {"row": row, "entry": entry, "name": name, "tools": by_tool}
    return View(
        "class.html",
        words(name),
        context | _members(visit, scope, {"class": name}),
        lead=entry.definition if entry else "Faults that were given no class of today’s taxonomy.",
        trail=[("Taxonomy", visit.url("/taxonomy"))],
        actions=[export_button(visit, row.tally.steps, {"class": name})] if row else [],
    )


def pair(visit: Visit) -> View:
    called, due = visit.required("called"), visit.required("due")
    found = next((each for each in faults.confusions(visit.data) if (each.called, each.due) == (called, due)), None)
    context = {"confusion": found, "entry": visit.data.taxonomy.classes.get("wrong_tool")}
    return View(
        "pair.html",
        f"{called} in place of {due}",
        context | _members(visit, Scope(pair=(called, due)), {"called": called, "due": due}),
        lead="The agent called the first tool where the second was due.",
        trail=[("Taxonomy", visit.url("/taxonomy"))],
        actions=[export_button(visit, found.tally.steps, {"called": called, "due": due})] if found else [],
    )


def _members(visit: Visit, scope: Scope, in_search: dict[str, str]) -> dict[str, Any]:
    return {
        "clusters": faults.clusters(visit.data, scope, is_shared=visit.is_shared),
        "steps": None if visit.is_shared else listing.steps(visit.data, scope, limit=_STEPS_SHOWN),
        "all_steps": visit.narrowed("/search", **in_search),
    }


PAGES = [
    Page("/taxonomy", taxonomy, is_filtered=True, is_shared=True),
    Page("/taxonomy/tools", tools, section="/taxonomy", is_filtered=True, is_shared=True),
    Page("/taxonomy/class", error_class, section="/taxonomy", is_filtered=True, is_shared=True),
    Page("/taxonomy/pair", pair, section="/taxonomy", is_filtered=True, is_shared=True),
]
