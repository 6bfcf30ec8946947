"""The pages of the judge, the policy, reviews, agents and fixes."""

import re
from datetime import timedelta

import pytest

from flywheel.core.business_rules import BusinessRule
from flywheel.dashboard.sharing import shared_copy
from flywheel.fixing.results import EditTest, SearchResult, save_result
from flywheel.labelling.stage import label_steps
from flywheel.records import Judgement, Mark
from flywheel.regression.fix_files import note_split
from flywheel.regression.sets import save_set
from flywheel.review.drawing import draw
from flywheel.store.judgements import save_judgements
from flywheel.store.labels import append_labels
from flywheel.store.rule_drafts import add_drafts
from tests.builders import call, step, write_steps
from tests.dashboard.reading import text_of
from tests.dashboard.traffic import HOSTILE, NOON, answer, audit
from tests.regression.shop import order_case
from tests.review.support import conversation
from tests.rollout.traffic import served, store

POLICY = """
tools:
  refund_order: {confirm: false, after: get_order}
rules:
  limit: {tools: refund_order, sentence: Never refund over $200., require: args.amount <= 200.0}
  kept: {tools: refund_order, sentence: Refund something., require: args.amount > 0.0}
"""


@pytest.fixture
def refunds(workspace):
    """Three refunds over the limit, a day apart. People confirmed the newest, and overruled the next."""
    steps = [
        step(
            f"refund-{n}",
            f"Refund {amount} on A-1, it was late.",
            calls=(call("refund_order", order_id="A-1", amount=amount, reason="late"),),
            started_at=NOON - timedelta(days=n),
            agent="billing" if n else "triage",
        )
        for n, amount in enumerate((900, 800, 700, 20))
    ]
    write_steps(workspace.store, steps)
    with workspace.store.writing() as connection:
        append_labels(
            connection, [answer("refund-0", "error", classes=("policy_violation",)), answer("refund-1", "ok")]
        )
    return workspace


def test_the_judges_findings_stand_beside_what_people_said_of_them(refunds, client):
    assert "No judge is set up" in text_of(client.get("/judge"))
    marks = (Mark("policy_violation", 0.9, f"Too much. {HOSTILE}", policy="Never refund over $200."),)
    with refunds.store.writing() as connection:
        save_judgements(connection, [Judgement("refund-3", marks, "old/1")])
        save_judgements(connection, [Judgement(f"refund-{n}", marks * (n < 3), "new/1") for n in range(4)])
    response = client.get("/judge")
    page = text_of(response)
    assert re.search("Steps read 4 100% .* Marked 3 1 with no verdict .* Confirmed 1 .* Overruled 1 ", page)
    assert re.findall("Fault, reviewed|Sound, reviewed|Not reviewed", page) == [
        "Fault, reviewed",
        "Sound, reviewed",
        "Not reviewed",
    ]
    assert ("quality is not measured yet" in page, "<img" in response.text) == (True, False)
    assert re.search("Steps read 3 .* Marked 2 .* Confirmed 0 ", text_of(client.get("/judge?agent=billing")))
    assert re.search("Steps read 2 .* Marked 1 ", text_of(client.get("/judge?until=2026-03-29&tool=refund_order")))
    copy = shared_copy(refunds, {}, {})
    assert ("Steps read" in copy, "Too much" in copy, "Never refund" in copy) == (True, False, False)


def test_each_rule_shows_the_steps_that_broke_it_and_drafts_wait_for_a_decision(refunds, client):
    assert "flywheel policy draft" in text_of(client.get("/policy"))
    (refunds.home / "policy.yaml").write_text(POLICY)
    label_steps(refunds)
    draft = BusinessRule(tools=("get_order",), sentence="A secret sentence.", require="true")
    with refunds.store.writing() as connection:
        add_drafts(connection, "conversation-of-refund-0", "prompt", {"secret-draft": draft})
    page = text_of(client.get("/policy"))
    assert "limit Never refund over $200. refund_order 3 1 1 1 kept Refund something. refund_order 0 0 0 0" in page
    assert re.search("1 draft .* secret-draft A secret sentence.* refund_order Not stated No get_order", page)
    assert re.findall(r"args.amount is (\d+)", text_of(client.get("/policy?rule=limit&agent=billing"))) == [
        "800",
        "700",
    ]
    assert "None in this traffic" in text_of(client.get("/policy?rule=kept"))
    assert not re.search("secret|Never refund|args.amount", shared_copy(refunds, {}, {}))
    (refunds.home / "policy.yaml").write_text("rules: [")
    assert "policy.yaml" in text_of(client.get("/policy"), 400)


def test_reviewed_conversations_are_listed_and_a_waiting_audit_stays_blind(workspace, client):
    write_steps(workspace.store, [*conversation("whole"), *conversation("part"), *conversation("waits")])
    assert "flywheel review draw --conversations" in text_of(client.get("/reviews"))
    labels = [answer("whole-1", "ok"), answer("whole-2", "error", classes=("wrong_value",)), answer("whole-3", "ok")]
    with workspace.store.writing() as connection:
        append_labels(connection, [*labels, answer("part-1", "ok")])
    page = text_of(client.get("/reviews"))
    assert "All · 2 With a fault · 1 Reviewed whole · 1 Waiting · 0" in page
    assert ("1 fault Wrong value 3 of 3 steps" in page, "No fault in those steps 1 of 3 steps" in page) == (True, True)
    assert "People reviewed it whole, and found 1 fault." in text_of(client.get("/conversation?id=whole"))
    assert "People reviewed 1 of them, and found no fault." in text_of(client.get("/conversation?id=part"))
    draw(workspace, 5, seed=1)
    page = text_of(client.get("/reviews?show=waiting"))
    assert ("3 waiting 0 of 3 steps Drawn" in page, "At random" in page) == (True, False)
    assert "one of all, faulty" in text_of(client.get("/reviews?show=x"), 400)


def test_several_agents_are_told_apart(workspace, client):
    write_steps(workspace.store, [step(f"s{n}", started_at=NOON) for n in range(12)])
    assert "Agent" not in text_of(client.get("/"))
    write_steps(workspace.store, [step(f"b{n}", started_at=NOON, agent="billing") for n in range(12)])
    audit(workspace, 24)
    with workspace.store.writing() as connection:
        append_labels(connection, [answer(f"b{n}", "error") for n in range(3)])
    assert re.search(r"Error rate by agent .* billing 25.0% .* \(not recorded\) 0.00%", text_of(client.get("/")))
    assert text_of(client.get("/search")).count("By billing") == 12
    assert "Agent billing Step 1" in text_of(client.get("/conversation?id=b0"))


def test_a_cluster_says_what_its_fix_needs_next(workspace, client):
    def cluster_page():
        return text_of(client.get("/cluster?id=ids"))

    faulty, *_ = store(workspace, served("v1", [0], 5, flagged=2, cluster="ids"))
    assert "Needs review flywheel review draw" in text_of(client.get("/fixes"))
    with workspace.store.writing() as connection:
        append_labels(connection, [answer(faulty.id, "error", classes=("wrong_value",))])
    assert re.search("Needs cases .* flywheel promote", cluster_page())
    save_set(workspace, "production", [order_case(0)])
    assert re.search("Fix the top cluster.* flywheel fix ids", text_of(client.get("/")))
    folder = note_split(workspace, "ids", "version", [], [], set())
    assert re.search("Brief written .* flywheel run CANDIDATE --cluster ids", cluster_page())
    save_result(folder, SearchResult(baseline="earlier", edits_tried=3))
    assert "No edit helped Of 3 edits" in cluster_page()

    figures = {"unseen_cases": 9, "right_before": 1, "right": 9, "broken": 0, "p_value": 0.01}
    test = EditTest(run="deleted", verdict="pass", is_proven=True, **figures)
    save_result(folder, SearchResult(baseline="earlier", edits_tried=3, test=test))
    (folder / "edit.diff").write_text(f"+Secret {HOSTILE}\n")
    response = client.get("/fixes")
    assert re.search("Out of date With the edit, 9 of 9 unseen cases are right, against 1 .*Secret", text_of(response))
    assert ("<img" in response.text, "See the run" in response.text) == (False, False)
    assert "Secret" not in shared_copy(workspace, {}, {})
    (folder / "result.json").write_text("{")
    assert "The fixes cannot be read" in text_of(client.get("/fixes"))
    assert "flywheel fix ids" in cluster_page()
