"""Two model or prompt versions in live traffic side by side, and the alerts that were raised."""

from typing import Any

import numpy as np

from flywheel.dashboard import formats
from flywheel.dashboard.charts import Series
from flywheel.dashboard.view import Page, View, Visit
from flywheel.errors import FlywheelError
from flywheel.insights.questions import NONE
from flywheel.insights.view import View as Data
from flywheel.rollout import wording
from flywheel.rollout.alerts import read_alerts
from flywheel.rollout.comparison import Counts, compare, counts_of, deciding
from flywheel.rollout.pairing import Pair, find_pairs
from flywheel.statistics.population import Floats, Integers
from flywheel.statistics.report import DAY
from flywheel.store.draws import microseconds

_LEAD = "A new model or prompt beside the old one, in live traffic."
_MOST_ALERTS = 10
_TONES = "neutral", "accent"


def rollout(visit: Visit) -> View:
    data, query = visit.data, visit.query
    pairs = find_pairs(data)
    context: dict[str, Any] = {"wording": wording, "has_steps": data.stored > 0, **_alerts(visit)}
    chosen = [
        pair
        for pair in (find_pairs(data, query["old"], query.get("new")) if "old" in query else pairs)
        if (pair.dimension, pair.service, pair.new)
        == (query.get("by", pair.dimension), query.get("in", pair.service), query.get("new", pair.new))
    ] or pairs
    if not chosen:
        return View("rollout.html", "Rollout", context | {"comparison": None}, _LEAD)

    pair, counts = chosen[0], counts_of(data, chosen[0])
    comparison = compare(data, pair.with_all_traffic() if query.get("traffic") == "all" else pair, counts)
    rivals = [] if visit.is_shared else dict.fromkeys([*pair.rivals, pair.old])
    has_services = len({each.service for each in pairs}) > 1
    context |= {
        "comparison": comparison,
        "deciding": deciding(comparison.measures),
        "tabs": [_tab(visit, each, pair, has_services) for each in pairs],
        "rivals": [(name[:40], _url(visit, pair, old=name), name == pair.old) for name in rivals],
        "spans": [
            ("While both were live", visit.again(traffic=None), "traffic" not in query),
            ("All their traffic", visit.again(traffic="all"), "traffic" in query),
        ]
        if pair.footing == "side_by_side" and not visit.is_shared
        else [],
        "service": None if pair.service == NONE else pair.service,
        "filters_of": lambda name: {pair.dimension: name, "service": pair.service},
        **_by_period(data, pair, counts),
    }
    return View("rollout.html", "Rollout", context, _LEAD)


def _alerts(visit: Visit) -> dict[str, Any]:
    try:
        return {"alerts": read_alerts(visit.workspace)[::-1][:_MOST_ALERTS], "alerts_problem": None}
    except FlywheelError as error:
        return {"alerts": [], "alerts_problem": str(error)}


def _url(visit: Visit, pair: Pair, **more: str) -> str | None:
    return visit.url("/rollout", by=pair.dimension, new=pair.new, **{"in": pair.service}, **more)


def _tab(visit: Visit, pair: Pair, shown: Pair, has_services: bool) -> tuple[str, str | None, bool]:
    title = f"{wording.KINDS[pair.dimension].capitalize()} {pair.new[:40]}" + f" in {pair.service[:30]}" * has_services
    is_shown = (pair.dimension, pair.service, pair.new) == (shown.dimension, shown.service, shown.new)
    return title, _url(visit, pair), is_shown


def _by_period(data: Data, pair: Pair, counts: Counts) -> dict[str, Any]:
    """Each version's traffic and rates over the whole window, so that the time before the release shows too."""
    table, first_day = pair.servings, microseconds(data.window.since) // DAY
    first_day += (data.periods[0] - data.window.since.date()).days
    traffic: list[Series] = []
    lines: dict[str, list[Series]] = {name: [] for name in counts}
    for name, selected, tone in zip((pair.old, pair.new), pair.selected, _TONES, strict=True):
        rows = selected[table.weight[selected] > 0]
        period, weight = np.maximum(table.start[rows] // DAY - first_day, 0) // data.period_days, table.weight[rows]
        traffic.append(Series(name, _sums(period, weight, data).tolist(), tone=tone))
        for measure, columns in counts.items():
            hits, totals = (_sums(period, weight * column[rows], data) for column in columns)
            shares = [hit / total if total else None for hit, total in zip(hits, totals, strict=True)]
            lines[measure].append(Series(name, shares, tone=tone))
    return {"periods": [formats.day(day) for day in data.periods], "traffic": traffic, "lines": lines}


def _sums(period: Integers, values: Floats, data: Data) -> Floats:
    return np.bincount(period, values, len(data.periods))[: len(data.periods)].astype(float)


PAGES = [Page("/rollout", rollout, is_filtered=True, is_shared=True)]
