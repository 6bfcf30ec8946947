"""How often the agent calls tools wrongly: the overview, and the rate broken down."""

from flywheel.core.errors import FlywheelError
from flywheel.dashboard import charts
from flywheel.dashboard.advice import next_steps
from flywheel.dashboard.no_traffic import no_traffic
from flywheel.dashboard.view import Download, Page, View, Visit
from flywheel.insights import faults, rates
from flywheel.insights.view import View as Data
from flywheel.review import wording

_BREAKDOWNS = {
    "tool": "Tool",
    "model": "Model",
    "prompt_version": "Prompt",
    "agent": "Agent",
    "service": "Service",
    "day": "Day",
}
_WEEK = 7
_COLUMNS = ("name", "estimate", "low", "high", "faults", "reviewed", "steps")


def overview(visit: Visit) -> View:
    data = visit.data
    if not data.size:
        return no_traffic(visit, "Overview")
    summary = rates.summary(data) | {"conversation_rate": rates.conversations(data)}
    clusters = faults.clusters(data, is_shared=visit.is_shared)
    context = {
        "summary": summary,
        "warnings": wording.window_warnings(summary),
        "notes": wording.notes(summary),
        "advice": next_steps(visit, summary, clusters),
        "trend": _trend(data) if visit.has_rate else [],
        "classes": faults.classes(data),
        "clusters": clusters,
        "guesses": sum(each.tally.suspected for each in clusters if data.taxonomy.blames_model(each.error_class)),
        "tools": rates.breakdown(data, "tool"),
        "agents": rates.breakdown(data, "agent") if visit.has_rate and data.choices["agent"][1:] else [],
    }
    return View("overview.html", "Overview", context)


def _trend(data: Data) -> list[charts.Series]:
    """One day's reviews are few and its interval is vast, so over two weeks or more the band is the week's."""
    by_day, days = _columns(rates.trend(data)), range(len(data.periods))
    if data.period_days > 1 or len(days) < 2 * _WEEK:
        return [charts.Series("Error rate", *by_day)]
    weeks = [days[max(end - _WEEK, 0) : end] for end in range(len(days), 0, -_WEEK)][::-1]
    rows = rates.by_spans(data, weeks)
    by_week = _columns([row for row, week in zip(rows, weeks, strict=True) for _ in week])
    return [
        charts.Series("By day", by_day[0], tone="faint"),
        charts.Series("By week", *by_week, tone="accent", is_stepped=True),
    ]


def _columns(rows: list[rates.Row]) -> tuple[charts.Values, charts.Values, charts.Values]:
    return [row["estimate"] for row in rows], [row["low"] for row in rows], [row["high"] for row in rows]


def breakdown(visit: Visit) -> View:
    if not visit.data.size:
        return no_traffic(visit, "Error rates")
    by, rows = _rows(visit)
    return View(
        "rates.html",
        f"Error rate by {_BREAKDOWNS[by].lower()}",
        {"by": by, "titles": _BREAKDOWNS, "rows": rows},
        lead="Weighted to the real traffic, from reviewed steps and certain rules. The model’s guesses do not count.",
        trail=[("Overview", visit.url("/"))],
        actions=[("Export CSV", visit.narrowed("/rates.csv", by=by) if rows else None)],
    )


def breakdown_csv(visit: Visit) -> Download:
    by, rows = _rows(visit)
    return Download(f"rates-by-{by}.csv", (by, *_COLUMNS[1:]), ([row[name] for name in _COLUMNS] for row in rows))


def _rows(visit: Visit) -> tuple[str, list[rates.Row]]:
    by = visit.query.get("by", "tool")
    if by not in _BREAKDOWNS:
        raise FlywheelError(f"In the address, `by` must be one of {', '.join(_BREAKDOWNS)}.")
    if not visit.has_rate:
        return by, []
    return by, rates.trend(visit.data)[::-1] if by == "day" else rates.breakdown(visit.data, by)


PAGES = [
    Page("/", overview, is_filtered=True, is_shared=True),
    Page("/rates", breakdown, section="/", is_filtered=True, is_shared=True),
    Page("/rates.csv", breakdown_csv, section="/"),
]
