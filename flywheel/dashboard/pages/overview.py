"""How often the agent calls tools wrongly: the overview, and the rate broken down."""

from typing import Any, Literal, cast

from flywheel.dashboard import charts
from flywheel.dashboard.advice import next_steps
from flywheel.dashboard.view import Download, Page, View, Visit
from flywheel.errors import FlywheelError
from flywheel.insights import faults, rates
from flywheel.insights.questions import Dimension, Scope
from flywheel.statistics import wording

_BREAKDOWNS = {"tool": "Tool", "model": "Model", "prompt_version": "Prompt", "service": "Service", "day": "Day"}
_COLUMNS = ("name", "estimate", "low", "high", "faults", "reviewed", "steps")


def overview(visit: Visit) -> View:
    data = visit.data
    if not data.size:
        return View("no_traffic.html", "Overview")
    summary, trend, clusters = rates.summary(data), rates.trend(data), faults.clusters(data, Scope())
    bounds = ([row[column] for row in trend] for column in ("estimate", "low", "high"))
    context = {
        "summary": summary,
        "notes": wording.notes(summary),
        "advice": next_steps(visit, summary, clusters),
        "trend": charts.Series("Error rate", *bounds),
        "classes": faults.classes(data),
        "clusters": clusters,
        "tools": rates.breakdown(data, "tool"),
    }
    return View("overview.html", "Overview", context)


def breakdown(visit: Visit) -> View:
    if not visit.data.size:
        return View("no_traffic.html", "Error rates")
    by, rows = _rows(visit)
    return View(
        "rates.html",
        f"Error rate by {_BREAKDOWNS[by].lower()}",
        {"by": by, "titles": _BREAKDOWNS, "rows": rows},
        lead="Weighted to the real traffic, from reviewed steps and certain rules. The model’s guesses do not count.",
        trail=[("Overview", visit.url("/"))],
        actions=[("Export CSV", visit.url("/rates.csv", by=by))],
    )


def breakdown_csv(visit: Visit) -> Download:
    by, rows = _rows(visit)
    return Download(f"rates-by-{by}.csv", (by, *_COLUMNS[1:]), ([row[name] for name in _COLUMNS] for row in rows))


def _rows(visit: Visit) -> tuple[str, list[dict[str, Any]]]:
    by = visit.query.get("by", "tool")
    if by not in _BREAKDOWNS:
        raise FlywheelError(f"In the address, `by` must be one of {', '.join(_BREAKDOWNS)}.")
    if by == "day":
        return by, rates.trend(visit.data)[::-1]
    return by, rates.breakdown(visit.data, cast("Dimension | Literal['tool']", by))


PAGES = [
    Page("/", overview, is_filtered=True, is_shared=True),
    Page("/rates", breakdown, section="/", is_filtered=True, is_shared=True),
    Page("/rates.csv", breakdown_csv, section="/"),
]
