"""The summaries must follow every change, and give the figures of the steps taken one by one."""

import shutil
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from benchmarks.dashboard_store import START
from flywheel.erasure.stage import erase
from flywheel.insights import listing
from flywheel.insights.filters import Filters, Scope
from flywheel.insights.view import View
from flywheel.records import Label
from flywheel.review.drawing import draw
from flywheel.review.report import build_report
from flywheel.review.snapshot import take_snapshot
from flywheel.statistics.conversations import conversation_rate
from flywheel.statistics.intervals import step_rate
from flywheel.statistics.verdict import judge_window, without_newest
from flywheel.statistics.weights import weigh
from flywheel.store import summaries
from flywheel.store.database import connected_to_write, delete_rows, insert_rows
from flywheel.store.labels import append_labels, withdraw_label
from flywheel.store.steps import delete_steps, read_steps, set_probabilities
from flywheel.workspace import Workspace
from tests.builders import call, step, write_steps

TABLES = "traffic_summary", "tool_summary", "marked_steps"
FORGET = ";".join([*(f"DELETE FROM {table}" for table in TABLES), "UPDATE summarised SET revision = -1"])


def rows_of(workspace):
    with workspace.store.reading() as connection:
        return [connection.sql(f"SELECT * EXCLUDE (arrival) FROM {table} ORDER BY ALL").fetchall() for table in TABLES]


def long_conversation(name, start, **fields):
    """Over five days, so that days, windows and draws cut it, and by two agents."""
    shared = {"conversation_id": name, "probability": 0.25, "conversation_probability": 0.25} | fields
    return [
        step(
            f"{name}-{index}",
            index=index,
            started_at=start + timedelta(hours=3 * index),
            agent="ab"[index % 2],
            calls=(call("get_order"), call("get_invoice"), call("get_order"))[: index % 4],
            **shared,
        )
        for index in range(40)
    ]


def test_following_each_kind_of_change_gives_what_a_fresh_start_gives(own_copy, tmp_path, monkeypatch):
    store, rows = own_copy.store, listing.steps(View(own_copy, Filters()), Scope(source="model"), limit=200).rows
    ids = list({row.conversation_id: row.step_id for row in rows}.values())
    renamed, moved, deleted, cleared, withdrawn, relabelled, sampled = ids[:7]
    with store.reading() as connection:
        old = read_steps(connection, ids[:7])
    write_steps(store, long_conversation("long", START + timedelta(5))[:30])
    write_steps(store, [replace(old[renamed], model="other", feedback=-1)])
    write_steps(store, [replace(old[moved], conversation_id="elsewhere")])
    answers = [Label(step_id=name, verdict="ok", source="person", author="ann") for name in (cleared, withdrawn)]
    for change in (
        lambda connection: delete_steps(connection, [deleted]),
        lambda connection: append_labels(connection, answers),
        lambda connection: withdraw_label(connection, withdrawn, "ann", "vote"),
        lambda connection: set_probabilities(connection, {sampled: replace(old[sampled], probability=0.125)}),
        lambda connection: (
            delete_rows(connection, "prelabels", "step_id", [relabelled]),
            insert_rows(connection, "prelabels", [{"step_id": relabelled, "p_error": 0.001, "findings": "[]"}]),
        ),
    ):
        with store.writing() as connection:
            change(connection)
    draw(own_copy, 5, seed=1, days=3, unit="conversations")
    write_steps(store, long_conversation("long", START + timedelta(5)))
    user = own_copy.key.pseudonym("user", "mia")
    write_steps(store, long_conversation("hers", START, user_id=user, service="a service of her own"))
    erase(own_copy, users=["mia"])
    assert b"a service of her own" not in store.path.read_bytes()
    write_steps(store, [step("after the erasure", started_at=START)])

    fresh = Workspace(tmp_path / "fresh")
    shutil.copy(store.path, fresh.store.path)
    with connected_to_write(fresh.store.path) as connection:
        connection.execute(FORGET)
    monkeypatch.setattr(summaries, "CONVERSATIONS_PER_BATCH", 250)
    assert View(fresh, Filters()).stored == View(own_copy, Filters()).stored
    assert rows_of(own_copy) == rows_of(fresh)
    suspects = {row.step_id for row in listing.all_steps(View(own_copy, Filters()), Scope())}
    assert suspects & set(ids[:7]) == {renamed, moved, withdrawn, sampled}


@pytest.fixture(scope="module")
def cut(simulated, tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("cut"))
    shutil.copy(simulated.store.path, workspace.store.path)
    write_steps(
        workspace.store, [one for day in range(5) for one in long_conversation(f"c{day}", START + timedelta(day))]
    )
    picks = draw(workspace, 40, seed=1, days=4, unit="conversations")
    labels = [
        Label(step_id=pick.step_id, verdict="ok" if number % 9 else "error", source="person", author="ann")
        for number, pick in enumerate(picks[:-20])
    ]
    with workspace.store.writing() as connection:
        append_labels(connection, labels)
    return workspace


@pytest.mark.parametrize(("days", "until"), [(None, None), (3, None), (2, datetime(2026, 3, 7, 13, 7, tzinfo=UTC))])
def test_the_report_is_that_of_the_steps_one_by_one(cut, days, until):
    report, snapshot = build_report(cut, days=days, until=until), take_snapshot(cut, days, until)
    population, weights = snapshot.population, weigh(snapshot.population, snapshot.draws)
    steps, table = np.flatnonzero(snapshot.in_window), snapshot.table.to_pylist()

    def rate(row):
        return pytest.approx({part: row[part] for part in ("estimate", "low", "high")})

    covered, expected, _ = judge_window(population, weights, steps, cut.settings.rate.target)
    assert asdict(expected) == rate(report["error_rate"])
    assert report["counts"]["steps"] == len(steps)
    by_conversation = conversation_rate(population, weights, covered, snapshot.column("conversation_weight")[covered])
    assert asdict(by_conversation) == rate(report["conversation_rate"])
    groups = {
        "by_tool": lambda row: row["tool_names"],
        "by_agent": lambda row: [row["agent"]],
        "by_day": lambda row: [datetime.fromtimestamp(row["time"] // 10**6, UTC).date().isoformat()],
    }
    for breakdown, names_of in groups.items():
        names = [names_of(table[one]) for one in steps]
        assert {row["name"] for row in report[breakdown]} == {name for own in names for name in own}
        for row in report[breakdown]:
            own = steps[[row["name"] in each for each in names]]
            among, heaviest = without_newest(population, weights, own), population.weight[steps].max()
            assert asdict(step_rate(population, weights, among, dropped_weight=heaviest)) == rate(row)
            assert row["steps"] == len(own)
