import json
from datetime import UTC, datetime, timedelta

import pytest

from flywheel.labelling.stage import label_steps
from flywheel.records import Gap, Label
from flywheel.review.drawing import draw
from flywheel.review.report import build_report
from flywheel.store.database import insert_rows, scalar
from flywheel.store.labels import append_labels
from flywheel.workspace import Workspace
from tests.builders import call, configured, step, write_steps

NOON = datetime(2026, 3, 31, 12, tzinfo=UTC)


def store(workspace, count, prefix="s", **fields):
    steps = [step(f"{prefix}{number}", **{"started_at": NOON} | fields) for number in range(count)]
    write_steps(workspace.store, steps)
    return [each.id for each in steps]


def label(workspace, ids, verdict="ok", source="person", **fields):
    with workspace.store.writing() as connection:
        labels = [Label(step_id=id, verdict=verdict, source=source, author=source, **fields) for id in ids]
        append_labels(connection, labels)


def prelabel(workspace, p_errors):
    with workspace.store.writing() as connection:
        rows = [{"step_id": id, "p_error": p_error, "findings": "[]"} for id, p_error in p_errors.items()]
        insert_rows(connection, "prelabels", rows)


def drawn(workspace, budget, **options):
    return [pick.step_id for pick in draw(workspace, budget, seed=1, **options)]


def named(rows):
    return {row["name"]: row for row in rows}


def test_an_empty_workspace_has_null_figures_and_says_what_to_do(cli):
    rate = json.loads(cli("report", "--json").out)["error_rate"]
    assert rate == {"estimate": None, "low": None, "high": None, "verdict": "insufficient_evidence"}
    assert "flywheel ingest" in cli("report").out
    assert "Nothing to draw" in cli("review", "draw", "--budget", 5).err
    assert json.loads(cli("review", "plan", "--json").out)["labels_needed"] is None


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["review", "draw", "--budget", 0], "1 or more"),
        (["report", "--days", 0], "whole number of days"),
        (["report", "--until", "yesterday"], "such as 2026-01-31"),
        (["report", "--html", "no/such/folder.html"], "no/such/folder.html"),
    ],
)
def test_bad_options_name_the_fix(cli, arguments, advice):
    outcome = cli(*arguments)
    assert outcome.code == 2
    assert advice in outcome.err


def test_a_draw_is_printed_recorded_and_repeatable(cli, workspace, tmp_path):
    store(workspace, 100, source_id="row")
    picks = [json.loads(line) for line in cli("review", "draw", "--budget", 20, "--seed", 1, "--json").out.splitlines()]
    assert [(pick["source_id"], pick["probability"]) for pick in picks] == [("row", pytest.approx(0.2))] * 20
    with workspace.store.reading() as connection:
        assert scalar(connection, "SELECT list(step_id ORDER BY position) FROM picks") == [p["step_id"] for p in picks]
    twin = Workspace(tmp_path / "twin")
    store(twin, 100, prefix="other-key-")
    assert [id.replace("other-key-", "s") for id in drawn(twin, 20)] == [pick["step_id"] for pick in picks]


def test_rule_labels_count_and_model_labels_do_not(workspace):
    ids = store(workspace, 100)
    label(workspace, ids[:3], "error", "rule")
    label(workspace, ids[3:], "ok", "model")
    rate = build_report(workspace)["error_rate"]
    assert rate == {"estimate": None, "low": 0.03, "high": 1, "verdict": "misses_target"}
    assert sorted(drawn(workspace, 500)) == sorted(ids[3:])


def test_labels_on_steps_that_were_never_drawn_speak_only_for_themselves(workspace):
    ids = store(workspace, 1000)
    label(workspace, ids[:700])
    assert build_report(workspace)["error_rate"]["high"] == pytest.approx(0.3)
    label(workspace, ids[700:720], "error")
    label(workspace, drawn(workspace, 50))
    report = build_report(workspace)
    assert report["error_rate"]["estimate"] == pytest.approx(0.02)
    assert report["counts"]["reviewed_outside_draws"] == 720


def test_the_newest_steps_are_left_out_while_they_await_audit_and_the_report_says_so(cli, workspace):
    store(workspace, 1000)
    label(workspace, drawn(workspace, 500))
    assert build_report(workspace)["left_out"] is None
    store(workspace, 100, prefix="new")
    report = build_report(workspace)
    assert report["error_rate"]["verdict"] == "meets_target"
    assert (report["left_out"]["steps"], report["left_out"]["share"]) == (100, pytest.approx(1 / 11))
    assert report["left_out"]["high_with_them"] > 1 / 11
    assert report["by_tool"][0]["high"] == report["error_rate"]["high"]
    assert "meets the target of under 1%, for the traffic stored up to 20" in cli("report").out
    assert "the newest 100 steps" in cli("report").out
    assert "No more labels are needed" in cli("review", "plan").out

    picks = drawn(workspace, 50)
    label(workspace, picks[:2])
    assert build_report(workspace)["error_rate"]["verdict"] == "meets_target", "reviewers who have begun undo nothing"
    label(workspace, picks[2:])
    assert build_report(workspace)["left_out"] is None


def test_new_faults_that_prove_a_miss_are_never_left_out(workspace):
    store(workspace, 1000)
    label(workspace, drawn(workspace, 500))
    label(workspace, store(workspace, 100, prefix="new")[:20], "error", "rule")
    report = build_report(workspace)
    assert (report["error_rate"]["verdict"], report["left_out"]) == ("misses_target", None)


def test_a_team_that_falls_behind_loses_its_verdict(cli, workspace):
    store(workspace, 1000)
    label(workspace, drawn(workspace, 500))
    store(workspace, 300, prefix="new")
    report = build_report(workspace)
    assert report["error_rate"]["high"] > 300 / 1300
    assert (report["error_rate"]["verdict"], report["left_out"]) == ("insufficient_evidence", None)
    assert (report["audited_rate"]["steps"], report["audited_rate"]["verdict"]) == (1000, "meets_target")
    assert "has reached 300 steps" in cli("report").out

    plan = json.loads(cli("review", "plan", "--json").out)
    assert plan["from_not_reached"] >= plan["budget"] - 2
    assert 60 < plan["budget"] < 160
    label(workspace, drawn(workspace, plan["budget"]))
    assert "No more labels are needed" in cli("review", "plan").out


def test_a_tool_seen_only_in_traces_that_a_keep_rule_saved_is_not_known_exactly(workspace):
    store(workspace, 50, probability=0.1, conversation_probability=0.1)
    saved = {"probability": 1.0, "conversation_probability": None}
    label(workspace, store(workspace, 3, "bad", calls=(call("rare"),), **saved), "error")
    label(workspace, store(workspace, 3, "good", calls=(call("flaky"),), **saved))
    tools = named(build_report(workspace)["by_tool"])
    # Sampling at 10% drops all of twenty other calls one time in eight.
    assert tools["rare"]["low"] < 3 / 23
    assert tools["flaky"]["high"] > 20 / 23


def test_a_plan_starts_with_what_is_waiting_and_knows_when_the_store_is_too_small(cli, workspace):
    store(workspace, 1000)
    picks = drawn(workspace, 100)
    label(workspace, picks[:60])
    label(workspace, picks[60:65], "cannot_tell")
    plan = json.loads(cli("review", "plan", "--json").out)
    assert (plan["unanswered"], plan["cannot_tell"], plan["expected_verdict"]) == (35, 5, "meets_target")
    assert plan["labels_needed"] == 40 + plan["audit"] + plan["targeted"]
    assert f"--budget {plan['budget']}" in cli("review", "plan").out

    store(workspace, 20, prefix="later", probability=0.01, started_at=NOON + timedelta(days=90))
    assert "Store more traffic" in cli("review", "plan").out


def test_the_window_ends_at_the_newest_step(cli, workspace):
    label(workspace, store(workspace, 10, prefix="old", started_at=NOON - timedelta(days=31)), "error")
    store(workspace, 5, prefix="unreviewed", started_at=NOON - timedelta(days=40))
    label(workspace, store(workspace, 30))
    assert build_report(workspace)["error_rate"]["estimate"] == 0
    assert build_report(workspace, days=35)["error_rate"]["estimate"] == 0.25
    assert json.loads(cli("report", "--json", "--until", "2026-02-28", "--days", 1).out)["counts"]["steps"] == 10
    assert "the 30 days up to 2026-03-31 12:00 UTC" in cli("report").out
    assert drawn(workspace, 5) == []
    assert len(drawn(workspace, 5, days=60)) == 5


def test_breakdowns_are_weighted_and_null_where_nothing_was_reviewed(workspace):
    refunds = (call("refund_order"), call("refund_order"), call("get_order"))
    kept_by_rule = {"probability": 1.0, "conversation_probability": None}
    label(workspace, store(workspace, 10, "r", calls=refunds, **kept_by_rule), "error", classes=("wrong_value",))
    sampled = {"probability": 0.1, "conversation_probability": 0.1, "prompt_version": "v2"}
    label(workspace, store(workspace, 19, "g", **sampled))
    label(workspace, store(workspace, 1, "m", calls=(), **sampled), "error")
    report = build_report(workspace)
    assert report["error_rate"]["estimate"] == pytest.approx(20 / 210)
    assert report["conversation_rate"]["conversations"] == 20
    assert report["conversation_rate"]["estimate"] == pytest.approx(1 / 20)
    for key, expected in {
        "by_tool": {"refund_order": 1, "get_order": 10 / 200},
        "by_class": {"wrong_value": 10 / 210, None: 10 / 210},
        "by_prompt_version": {None: 1, "v2": 10 / 200},
        "by_day": {"2026-03-31": 20 / 210},
    }.items():
        assert {row["name"]: row["estimate"] for row in report[key]} == pytest.approx(expected)
    assert named(report["by_tool"])["refund_order"]["steps"] == 10

    store(workspace, 3, "n", model="new-model")
    assert named(build_report(workspace)["by_model"])["new-model"]["estimate"] is None


def test_outages_and_unrecorded_decisions_are_counted_apart(workspace):
    down = store(workspace, 4, "down", calls=(call("get_order", result="503", is_error=True),))
    store(workspace, 5, "cut", gaps=(Gap.OUTPUT,))
    store(workspace, 6, "fine", gaps=(Gap.TOOLS,))
    picks = drawn(workspace, 100)
    label(workspace, set(picks) - set(down))
    label(workspace, down[:3], "error", classes=("tool_outage",))
    label(workspace, down[3:], "error", classes=("tool_outage", "wrong_value"))
    report = build_report(workspace)
    assert (len(picks), report["error_rate"]["estimate"]) == (10, 0.1)
    assert report["apart"] == {"tool_errors": 4, "tool_error_rate": 0.4, "outages": 3, "incomplete_steps": 5}
    assert list(named(report["by_class"])) == ["wrong_value"]


def test_erased_steps_leave_the_rate_as_if_they_had_never_come(workspace):
    store(workspace, 200)
    gone = store(workspace, 20, "gone")
    picks = drawn(workspace, 110)
    label(workspace, set(picks) - set(gone))
    label(workspace, set(picks) & set(gone), "error")
    with workspace.store.writing() as connection:
        for table in ("steps", "labels", "picks"):
            connection.execute(f"DELETE FROM {table} WHERE step_id LIKE 'gone%'")
    report = build_report(workspace)
    assert (report["counts"]["steps"], report["counts"]["unanswered"], report["error_rate"]["estimate"]) == (200, 0, 0)
    assert len(drawn(workspace, 10)) == 10


def test_requests_that_differ_only_in_their_numbers_are_near_duplicates(workspace):
    alike = [step(f"alike{number}", f"Where is order A-{number}?") for number in range(30)]
    distinct = [step(f"distinct-{word}", f"Please {word} it") for word in ("cancel", "resend", "wrap", "hold")]
    distinct.append(step("distinct-half-an-emoji", "Thanks \ud83d"))
    write_steps(workspace.store, alike + distinct)
    plain = store(workspace, 600, started_at=None)
    label_steps(workspace)
    with workspace.store.writing() as connection:
        query = "UPDATE prelabels SET p_error = if(list_contains(?, step_id), 0.001, 0.9), change = nextval('changes')"
        connection.execute(query, [plain])
    picks = drawn(workspace, 40)
    assert {each.id for each in distinct} <= set(picks)
    assert sum(id.startswith("alike") for id in picks) <= 4


def test_the_target_is_a_setting(workspace):
    store(workspace, 300)
    label(workspace, drawn(workspace, 100))
    assert build_report(workspace)["error_rate"]["verdict"] == "insufficient_evidence"
    assert build_report(configured(workspace, "[rate]\ntarget = 0.05"))["error_rate"]["verdict"] == "meets_target"


def test_names_from_traces_stay_text_in_the_terminal(cli, workspace):
    ids = store(workspace, 2, model="\x1b[2Jwiped\n")
    assert "wiped" not in cli("report").out  # a table of unknowns says nothing
    label(workspace, ids)
    assert r"\x1b[2Jwiped\n" in cli("report").out
