"""Which label stands, and how far people agree."""

import json

import pytest

from flywheel.records import Label
from flywheel.review.status import agreement
from flywheel.store.labels import append_labels, withdraw_label
from tests.builders import call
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
        (["ok", "ok"], "error", "ok"),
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
