"""Two model or prompt versions in live traffic side by side, and the alerts that were raised."""

from dataclasses import replace
from typing import Any

import numpy as np

from flywheel.core.errors import FlywheelError
from flywheel.dashboard import formats
from flywheel.dashboard.alerts import alerts_in_view
from flywheel.dashboard.charts import Series
from flywheel.dashboard.view import Page, View, Visit
from flywheel.insights.view import View as Data
from flywheel.regression.outbox import read_alerts
from flywheel.rollout import wording
from flywheel.rollout.comparison import Counts, compare, counts_of, deciding, has_ended
from flywheel.rollout.pairing import MOST_PAIRS, Pair, Release, find_releases, pair_of
from flywheel.statistics.population import Floats, Integers
from flywheel.store.summaries import NONE

_LEAD = "A new model or prompt beside the old one, in live traffic."
_MOST_ALERTS = 10
_TONES = "neutral", "accent"


def rollout(visit: Visit) -> View:
    # Which tools a conversation calls is an outcome of its version, so selecting by it would bias every measure.
    data, query = visit.data.under(replace(visit.data.filters, tool=None)), visit.query
    releases = find_releases(data)
    context: dict[str, Any] = {"wording": wording, "has_steps": data.stored > 0, **_alerts(visit)}
    named = [
        release
        for release in (find_releases(data, query.get("old"), query["new"]) if "new" in query else [])
        if (release.dimension, release.service)
        == (query.get("by", release.dimension), query.get("in", release.service))
    ]
    if not named and not releases:
        return View("rollout.html", "Rollout", context | {"comparison": None}, _LEAD)

    release = (named or releases)[0]
    pair = pair_of(data, release, query.get("old") if named else None)
    counts = counts_of(pair)
    comparison = compare(data, pair.with_all_traffic() if query.get("traffic") == "all" else pair)
    rivals = [] if visit.is_shared else dict.fromkeys([*list(release.others)[-MOST_PAIRS:], pair.old])
    has_services = len({each.service for each in releases}) > 1
    has_gone = has_ended(data, pair)
    context |= {
        "comparison": comparison,
        "headline": wording.headline(comparison, has_gone),
        "has_gone": has_gone,
        "deciding": deciding(comparison.measures),
        "tabs": [_tab(visit, each, release, has_services) for each in releases],
        "rivals": [(formats.shortened(name), _url(visit, release, old=name), name == pair.old) for name in rivals],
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
        raised = read_alerts(visit.workspace)
    except FlywheelError as error:
        return {"alerts": [], "other_alerts": 0, "alerts_problem": str(error)}
    shown = alerts_in_view(visit, raised)
    return {"alerts": shown[:_MOST_ALERTS], "other_alerts": len(raised) - len(shown), "alerts_problem": None}


def _url(visit: Visit, release: Release, **more: str) -> str | None:
    return visit.url("/rollout", by=release.dimension, new=release.name, **{"in": release.service}, **more)


def _tab(visit: Visit, release: Release, shown: Release, has_services: bool) -> tuple[str, str | None, bool]:
    title = f"{wording.KINDS[release.dimension].capitalize()} {formats.shortened(release.name)}"
    is_shown = (release.dimension, release.number) == (shown.dimension, shown.number)
    return (
        title + f" in {formats.shortened(formats.named(release.service, 'service'), 30)}" * has_services,
        _url(visit, release),
        is_shown,
    )


def _by_period(data: Data, pair: Pair, counts: Counts) -> dict[str, Any]:
    """Each version's traffic and rates over the whole window, so that the time before the release shows too."""
    table = pair.exposures
    traffic: list[Series] = []
    lines: dict[str, list[Series]] = {name: [] for name in counts}
    for name, selected, tone in zip((pair.old, pair.new), pair.selected, _TONES, strict=True):
        rows = selected[table.weight[selected] > 0]
        period, weight = np.maximum(data.period_at(table.start[rows]), 0), table.weight[rows]
        traffic.append(Series(formats.shortened(name), _sums(period, weight, data).tolist(), tone=tone))
        for measure, columns in counts.items():
            hits, totals = (_sums(period, weight * column[rows], data) for column in columns)
            shares = [hit / total if total else None for hit, total in zip(hits, totals, strict=True)]
            lines[measure].append(Series(formats.shortened(name), shares, tone=tone))
    return {"periods": [formats.day(day) for day in data.periods], "traffic": traffic, "lines": lines}


def _sums(period: Integers, values: Floats, data: Data) -> Floats:
    return np.bincount(period, values, len(data.periods))[: len(data.periods)].astype(float)


PAGES = [Page("/rollout", rollout, is_filtered=True, is_shared=True)]
