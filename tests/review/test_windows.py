"""Wrong clocks, windows with a handful of steps, and what the plan promises."""

import json
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from flywheel.core.clock import now
from flywheel.insights import rates
from flywheel.insights.live import Insights
from flywheel.review.report import build_report
from flywheel.store.database import MIGRATIONS
from tests.review.test_rate_commands import NOON, drawn, label, prelabel, store


def said(outcome):
    return " ".join(outcome.out.split())


@pytest.mark.parametrize(
    "time", [now() + timedelta(days=400), datetime(1970, 1, 21, tzinfo=UTC)], ids=["ahead", "1970"]
)
def test_a_wrong_clock_is_flagged_and_moves_no_window(cli, workspace, time):
    ids = store(workspace, 100)
    label(workspace, ids[:20], "error", "rule")
    store(workspace, 1, "stray", started_at=time)
    picks = drawn(workspace, 500)
    assert sorted(picks) == sorted([*ids[20:], "stray0"])
    label(workspace, picks)
    report = build_report(workspace)
    assert (report["error_rate"]["estimate"], report["error_rate"]["verdict"]) == (20 / 101, "misses_target")
    assert (report["window"]["until"], report["window"]["wrong_clocks"]) == (NOON.isoformat(), 1)
    assert "wrong clock, in the future or before 2015: 1 step" in said(cli("report"))
    assert rates.summary(Insights(workspace).view()).items() <= report.items()


def test_traffic_whose_clocks_are_all_wrong_still_has_a_rate(workspace):
    label(workspace, store(workspace, 100, started_at=datetime(1970, 1, 1, tzinfo=UTC)))
    report = build_report(workspace)
    assert (report["counts"]["steps"], report["window"]["wrong_clocks"]) == (100, 100)


def test_stored_steps_with_wrong_clocks_are_found_when_the_store_migrates():
    connection = duckdb.connect()
    connection.execute(
        """CREATE TABLE draws AS SELECT TIMESTAMP '2026-02-01' AS stored_by;
        CREATE TABLE steps AS
        SELECT started::TIMESTAMP AS started_at, started_at AS time, stored::TIMESTAMP AS stored_at
        FROM (VALUES ('2026-01-01', '2026-01-02'), ('2999-01-01', '2026-01-02'), ('1970-01-01', '2026-01-02'),
                     ('1970-01-01', '2026-03-02')) AS times (started, stored)"""
    )
    connection.execute(next(path for path in MIGRATIONS.values() if "wrong_clocks" in path.name).read_text())
    assert connection.sql("SELECT has_wrong_clock, time::DATE::VARCHAR FROM steps").fetchall() == [
        (False, "2026-01-01"),
        (True, "2026-01-02"),
        (True, "1970-01-01"),
        (True, "2026-03-02"),
    ]


@pytest.mark.parametrize(
    ("sound", "faulty", "verdict"),
    [
        (1, 0, "insufficient_evidence"),
        (0, 1, "insufficient_evidence"),
        (99, 0, "insufficient_evidence"),
        (88, 2, "insufficient_evidence"),
        (6, 3, "misses_target"),
        (100, 0, "meets_target"),
    ],
)
def test_a_handful_of_steps_after_a_pause_certifies_nothing(cli, workspace, sound, faulty, verdict):
    label(workspace, store(workspace, 50, "old", started_at=NOON - timedelta(days=90)), "error")
    ids = store(workspace, sound + faulty)
    label(workspace, ids[:sound])
    label(workspace, ids[sound:], "error")
    report, text = build_report(workspace), said(cli("report"))
    assert (report["error_rate"]["verdict"], report["window"]["steps_outside"]) == (verdict, 50)
    assert "which leave out 50 stored steps" in text
    assert ("it takes 100 to say that the agent meets the target" in text) == (verdict == "insufficient_evidence")


def test_a_plan_that_expects_a_miss_says_so_and_what_the_target_would_take(cli, workspace):
    ids = store(workspace, 2000)
    prelabel(workspace, dict.fromkeys(ids, 0.001) | dict.fromkeys(ids[:200], 0.9))
    plan, text = json.loads(cli("review", "plan", "--json").out), said(cli("review", "plan"))
    assert plan["expected_verdict"] == "misses_target"
    assert "should show that the rate misses the target" in text
    assert "doubts are faulty as often as it predicts" in text
    assert f"under 1% takes at least {plan['labels_to_meet']} more labels, with no fault among them" in text
    label(workspace, drawn(workspace, plan["labels_to_meet"] + 10))
    assert build_report(workspace)["error_rate"]["verdict"] == "meets_target"


def test_a_plan_for_a_handful_of_steps_says_that_they_cannot_show_the_target(cli, workspace):
    prelabel(workspace, dict.fromkeys(store(workspace, 9), 0.5))
    assert "takes more traffic than this window has, and at least 397 audited calls" in said(cli("review", "plan"))
