"""Pages and commands must give the same figures."""

from dataclasses import asdict
from datetime import UTC, date, datetime, time

import numpy as np
import pytest

from flywheel.insights import faults, rates
from flywheel.insights.cluster_list import list_clusters
from flywheel.insights.filters import Filters
from flywheel.insights.live import Insights
from flywheel.insights.view import View
from flywheel.review.drawing import plan_review
from flywheel.review.report import build_report, summarise
from flywheel.review.snapshot import take_snapshot
from flywheel.review.status import agreement
from flywheel.statistics.verdict import judge_window
from flywheel.statistics.weights import weigh
from flywheel.status.counts import workspace_status
from tests.builders import configured


@pytest.fixture(scope="module")
def insights(simulated):
    return Insights(simulated)


def same(got, expected):
    if isinstance(expected, list):
        return len(got) == len(expected) and all(map(same, got, expected))
    if isinstance(expected, dict):
        return got.keys() == expected.keys() and all(same(got[name], expected[name]) for name in got)
    return got == (pytest.approx(expected, rel=1e-9) if isinstance(expected, float) else expected)


@pytest.mark.parametrize(("days", "until"), [(None, None), (3, None), (1, None), (4, date(2026, 3, 6))])
def test_rates_are_those_of_the_report(simulated, insights, days, until):
    report = build_report(simulated, days=days, until=until and datetime.combine(until, time.max, UTC))
    view = insights.view(Filters(days=days, until=until))
    for name, part in rates.summary(view).items():
        assert same(part, report[name]), name
    assert same(rates.conversations(view), report["conversation_rate"])
    assert same(rates.trend(view), report["by_day"])
    for dimension in ("tool", "model", "prompt_version"):
        assert same(rates.breakdown(view, dimension), report[f"by_{dimension}"])
    reviewed = {row.name: row.rate for row in faults.classes(view)}
    for row in report["by_class"]:
        assert same(asdict(reviewed[row["name"]]), {part: row[part] for part in ("estimate", "low", "high")})


def test_filtered_rates_and_verdicts_are_those_of_the_steps_one_by_one(own_copy):
    snapshot, verdicts = take_snapshot(own_copy), set()
    weights, table = weigh(snapshot.population, snapshot.draws), snapshot.table.to_pylist()
    for model, tool in (None, None), ("large-2025", None), (None, "get_order"), ("small-2025", "get_invoice"):
        steps = [model in (None, row["model"]) and tool in (None, *row["tool_names"]) for row in table]
        view = View(own_copy, Filters(model=model, tool=tool))
        for target in np.geomspace(0.005, 0.6, 10):
            expected = judge_window(snapshot.population, weights, np.flatnonzero(steps), target)
            view.workspace = configured(own_copy, f"[rate]\ntarget = {target}")
            assert same(summarise(view)[0]["error_rate"], asdict(expected.rate) | {"verdict": expected.verdict})
            verdicts.add(expected.verdict)
    assert len(verdicts) == 3


def test_labels_still_needed_are_those_of_the_plan(own_copy):
    workspace = configured(own_copy, "[rate]\ntarget = 0.034")
    insights = Insights(workspace)
    plan = insights.plan(insights.view())
    assert plan.budget
    assert plan == plan_review(workspace)
    small = insights.view(Filters(service="billing"))
    assert 0 < insights.plan(small).labels_needed <= small.size


def test_clusters_are_those_of_the_command(simulated, insights):
    listed, rows = list_clusters(simulated), faults.clusters(insights.view())
    assert [row.id for row in rows] == [cluster.id for cluster in listed] != []
    for row, cluster in zip(rows, listed, strict=True):
        assert sum(row.series) == pytest.approx(cluster.estimated_faults)
        assert [size for size in row.series if size] == pytest.approx(list(cluster.daily.values()))
        assert cluster.estimated_conversations <= cluster.estimated_faults + 1e-9


def test_health_has_the_counts_of_status(simulated, insights):
    got, expected = insights.view(Filters(service="voice")), workspace_status(simulated)
    assert (expected.pop("key_missing"), expected.pop("store_damaged")) == (0, 0)
    assert got.counts() | {"spool_bytes": 0} == expected | {"spool_bytes": 0}
    assert got.agreement == agreement(simulated)
