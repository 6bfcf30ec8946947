"""Which label stands, and how far people agree."""

import json

import pytest

from flywheel.records import Label
from flywheel.review.answers import Submission, check_submissions, store_checked
from flywheel.review.corrections import format_calls
from flywheel.review.reviewer import Queue, Reply
from flywheel.review.status import agreement
from flywheel.review.tasks import open_tasks
from flywheel.store.answers import attempt_key_of
from flywheel.store.labels import append_labels, withdraw_label
from tests.builders import call, step, write_steps
from tests.review.support import said, standing, verdicts


def store(workspace, labels, role="vote"):
    with workspace.store.writing() as connection:
        return append_labels(connection, labels, role)


@pytest.mark.parametrize(
    ("votes", "tie_break", "stands"),
    [
        (["ok"], None, "ok"),
        (["error", "error"], None, "error"),
        (["ok", "error"], None, "cannot_tell"),
        (["ok", "cannot_tell"], None, "cannot_tell"),
        (["ok", "error"], "error", "error"),
        (["ok", "ok", "error"], None, "ok"),
        (["ok", "ok", "error"], "error", "error"),
        (["ok", "ok"], "error", "error"),
        (["ok"], "error", "error"),
    ],
)
def test_people_settle_a_step_whatever_a_rule_says(workspace, votes, tie_break, stands):
    store(workspace, [said("a", verdict, f"person-{number}") for number, verdict in enumerate(votes)])
    store(workspace, [said("a", tie_break, "lead")] if tie_break else [], "tie-break")
    store(workspace, [Label(step_id="a", verdict="error", source="rule", author="unknown_tool")])
    assert (standing(workspace)["a"].verdict, standing(workspace)["a"].source) == (stands, "person")


def test_a_correction_stands_only_while_its_verdict_does(workspace):
    fixed = (call("get_order", order_id="A-1"),)
    store(workspace, [said("a", "error", correction=fixed, classes=("wrong_value",)), said("a", "error", "ben")])
    assert standing(workspace)["a"].correction == fixed
    store(workspace, [said("a", "ok", "ben")])
    store(workspace, [said("a", "error", correction=fixed, note="again")])
    assert (standing(workspace)["a"].correction, standing(workspace)["a"].classes) == (None, ())


RIGHT = (call("get_order", order_id="A-1"),)


def answer(workspace, author, role="vote", mends="", **reply):
    submission = Submission(
        step_id="a", author=author, reply=Reply(**reply), taxonomy_version="2", role=role, mends=mends
    )
    checked = check_submissions(workspace, [submission])
    with workspace.store.writing() as connection:
        store_checked(workspace, connection, checked)


def withdraw(workspace, author, role="vote"):
    with workspace.store.writing() as connection:
        withdraw_label(connection, "a", author, role)


def whole(workspace):
    label = standing(workspace)["a"]
    return label.author, label.verdict, label.classes, Reply.of(label).correction, label.note


def returned(workspace):
    with workspace.store.reading() as connection:
        return [task.key for task in open_tasks(connection) if task.queue is Queue.CORRECTION]


def mend(workspace, author, key, correction=None):
    correction = correction or format_calls(RIGHT)
    answer(workspace, author, "correction", attempt_key_of(key), verdict="error", correction=correction)


@pytest.mark.parametrize("role", ["tie-break", "vote"])
def test_whoever_settles_a_dispute_decides_all_of_the_label(workspace, role):
    write_steps(workspace.store, [step("a")])
    answer(workspace, "ana", verdict="ok")
    answer(workspace, "ben", verdict="error", classes=("wrong_tool",), correction=format_calls(RIGHT), note="ben's")
    answer(workspace, "cy", role, verdict="error", classes=("wrong_value",))
    assert whole(workspace) == ("cy", "error", ("wrong_value",), None, None)


def test_a_tie_break_stands_whatever_the_others_do_later(workspace):
    write_steps(workspace.store, [step("a")])
    answer(workspace, "ben", verdict="error", classes=("wrong_tool",), correction="oops")
    [bens] = returned(workspace)
    answer(workspace, "ana", verdict="ok")
    answer(workspace, "cy", "tie-break", verdict="error", classes=("wrong_value",))
    assert returned(workspace) == []
    for change in (
        lambda: mend(workspace, "ben", bens),
        lambda: answer(workspace, "ana", verdict="error", correction="no call"),
        lambda: answer(workspace, "ana", verdict="ok"),
        lambda: withdraw(workspace, "ben"),
    ):
        change()
        assert whole(workspace) == ("cy", "error", ("wrong_value",), None, None)

    answer(workspace, "cy", "tie-break", verdict="error", correction="cy's slip")
    mend(workspace, "ana", *returned(workspace), correction="no call")
    assert whole(workspace) == ("cy", "error", (), "no call", None)
    withdraw(workspace, "cy", "tie-break")
    assert whole(workspace) == ("ana", "ok", (), None, None)


def test_a_mended_call_follows_the_answer_that_it_mends(workspace):
    write_steps(workspace.store, [step("a")])
    answer(workspace, "ana", verdict="error", classes=("wrong_tool",), correction="oops", note="first")
    mend(workspace, "ana", *returned(workspace), correction="oops again")
    [second] = returned(workspace)
    edited = {"verdict": "error", "classes": ("wrong_value",), "correction": "oops"}
    answer(workspace, "ana", **edited)
    assert returned(workspace) == [second]
    mend(workspace, "ben", second)
    answer(workspace, "ana", **edited, note="edited")
    assert (whole(workspace), returned(workspace)) == (
        ("ana", "error", ("wrong_value",), format_calls(RIGHT), "edited"),
        [],
    )
    for correction, stands, waiting in [(None, format_calls(RIGHT), 0), ("no call", "no call", 0), ("slip", None, 1)]:
        answer(workspace, "ana", verdict="error", correction=correction)
        assert (whole(workspace)[3], len(returned(workspace))) == (stands, waiting)


def test_a_call_that_was_mended_before_the_upgrade_outlives_an_edit(workspace):
    write_steps(workspace.store, [step("a")])
    store(workspace, [said("a", "error", classes=("wrong_tool",))])
    store(workspace, [said("a", "error", "ben", classes=("wrong_tool",), correction=RIGHT)], "correction")
    with workspace.store.writing() as connection:
        connection.execute("UPDATE labels SET attempt_key = NULL")
    assert whole(workspace) == ("ana", "error", ("wrong_tool",), format_calls(RIGHT), None)
    answer(workspace, "ana", verdict="error", classes=("wrong_value",), correction="oops")
    assert whole(workspace) == ("ana", "error", ("wrong_value",), format_calls(RIGHT), None)


def test_a_withdrawn_label_stays_stored_and_uncovers_no_older_one_by_its_author(workspace):
    store(workspace, [Label(step_id="a", verdict="cannot_tell", source="model", author="m"), said("a", "ok")])
    assert store(workspace, [said("a", "ok")]) == 0
    store(workspace, [said("a", "error")])
    with workspace.store.writing() as connection:
        withdraw_label(connection, "a", "ana", "vote")
        assert connection.execute("SELECT count(*) FROM labels").fetchall() == [(3,)]
    assert verdicts(workspace) == {"a": "cannot_tell"}


def test_agreement_overall_and_by_annotator(workspace, cli):
    assert agreement(workspace).overall.share is None
    pairs = [("ok", "ok")] * 6 + [("error", "error")] * 2 + [("ok", "error"), ("error", "ok")]
    for place, name in enumerate(["ana", "ben"]):
        store(workspace, [said(f"step-{number}", pair[place], name) for number, pair in enumerate(pairs)])
    store(workspace, [said("alone", "ok", "cai")])

    report = json.loads(cli("review", "agreement", "--json").out)
    chance = 0.7**2 + 0.3**2
    kappa = pytest.approx((0.8 - chance) / (1 - chance))
    assert report["overall"] == {"labels": 21, "pairs": 10, "share": 0.8, "kappa": kappa}
    assert report["by_annotator"]["cai"] == {"labels": 1, "pairs": 0, "share": None, "kappa": None}
    assert report["unsettled"] == 2
    assert "80%    0.52  ana" in cli("review", "agreement").out
