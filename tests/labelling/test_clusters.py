"""Clusters by cause: what falls together, how it is ranked and named, and what outlives an erasure."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest

from flywheel.core.taxonomy import load_taxonomy
from flywheel.detectors.checks import CHECKS
from flywheel.detectors.detector import Detection, Detector
from flywheel.detectors.policy_sentences import policy_sentence
from flywheel.insights.cluster_list import list_clusters
from flywheel.labelling import cluster_advice, stage
from flywheel.labelling.detection import detectors_of
from flywheel.records import Finding, Label
from flywheel.store.deletion import delete_conversations
from flywheel.store.labels import append_labels
from tests.builders import call, write_steps
from tests.labelling.dialogues import dialogue, stored_prelabels

START = datetime(2025, 3, 3, 12, tzinfo=UTC)
CARD = "A refund goes to the card that paid, e.g. the one on the order."
DAYS = "A refund is given only within 30 days of delivery."
POLICY = f"# Refunds\n\n- {CARD} {DAYS}\n- Be brief."
ADDRESS = "Booked the delivery to the customer's old address instead of the new address they gave."
ADDRESS_AGAIN = "The delivery for A-1234 was booked to the old address, though the customer gave a new one."
TOTAL = "Told the customer a wrong total, because it added up the item prices incorrectly."


@dataclass
class Planted(Detector):
    findings: dict
    name = "planted"
    version = "1"

    def detect(self, conversations):
        steps = [step for conversation in conversations for step in conversation]
        return {step.id: Detection(self.findings.get(step.conversation_id, ())) for step in steps}


def finding(cause="", error_class="policy_violation", check="reader", subject="refund_order"):
    return Finding(error_class, "as planted", check, subject, cause)


@pytest.fixture
def plant(workspace, monkeypatch):
    """Store conversations whose every step has these findings, label them, and give each one's cluster."""
    planted = Planted({})
    monkeypatch.setattr(stage, "detectors_of", lambda *given: [*detectors_of(*given), planted])

    def store(length=1, day=0, **conversations):
        for name, findings in conversations.items():
            planted.findings[name] = findings
            turns = [
                turn
                for n in range(length)
                for turn in (f"Where is order A-{n}7?", call("get_order", order_id=f"A-{n}7"))
            ]
            when = START + timedelta(day, minutes=len(planted.findings))
            write_steps(workspace.store, dialogue(*turns, name=name, system=POLICY, started_at=when))
        stage.label_steps(workspace)
        return {name.rpartition("-")[0]: found.cluster_id for name, found in stored_prelabels(workspace).items()}

    return store


def erase(workspace, *names):
    with workspace.store.writing() as connection:
        delete_conversations(connection, names)


@pytest.mark.parametrize(
    ("quote", "sentence"),
    [
        (CARD, CARD),
        ("“only  WITHIN 30 days”", DAYS),
        (f"on the order. {DAYS}", DAYS),
        ("the weather forecast", "Get the weather forecast for a city."),
        ("day, as YYYY-MM-DD", "The day, as YYYY-MM-DD."),
        ("refund", None),
        ("A refund is given only within 60 days", None),
        ("Where is my order, please?", None),
    ],
)
def test_a_quote_leads_to_its_sentence_of_the_prompt(quote, sentence):
    [step] = dialogue("Where is my order, please?", "> Soon.", system=POLICY)
    assert policy_sentence(step, quote) == sentence


def test_a_quote_is_looked_for_where_no_tools_were_recorded():
    [step] = dialogue("Hello", "> Hello.", system=POLICY, tools=None)
    assert policy_sentence(step, DAYS) == DAYS


def test_a_rule_and_the_judge_meet_on_a_sentence_and_paraphrases_meet(workspace, plant):
    found = plant(
        restated=[finding("The refund did not go to the card that paid for the order.")],
        ruled=[finding(CARD, check="same_card")],
        judged=[finding("refund goes to the card that paid", "wrong_value"), finding(check="near_miss")],
        late=[finding(DAYS)],
        unwritten=[finding(DAYS.replace("30 days of delivery", "the sales region"), check="policy/region")],
        address=[finding(ADDRESS, "wrong_value", subject="book_delivery")],
        again=[finding(ADDRESS_AGAIN, "hallucinated_arg", subject="book_delivery")],
        total=[finding(TOTAL, "false_statement", subject="")],
        claim=[finding(f"Claimed that it {ADDRESS.lower()}", "false_success", subject="")],
        slip=[finding(check="near_miss", error_class="hallucinated_arg")],
        judged_slip=[finding(ADDRESS), finding(check="near_miss", error_class="hallucinated_arg")],
    )
    groups = {frozenset(name for name in found if found[name] == cluster) for cluster in found.values()}
    expected = "restated ruled judged, late, unwritten, address again, total, claim, slip judged_slip"
    assert groups == {frozenset(names.split()) for names in expected.split(",")}
    clusters = list_clusters(workspace)
    assert (clusters[0].name, clusters[0].policy_sentence) == (f"Against the policy: {CARD}", CARD)
    assert "`refund_order`" in clusters[0].lever
    assert CARD in clusters[0].lever
    assert len({cluster.lever for cluster in clusters}) == len(clusters)


def test_an_id_outlives_its_founder_and_the_founders_words_do_not(workspace, plant):
    before = plant(first=[finding(f"{ADDRESS} Zanzibar.")])
    assert "Zanzibar" in list_clusters(workspace)[0].name
    plant(day=-1, second=[finding(ADDRESS_AGAIN)])
    erase(workspace, "first")
    assert "Zanzibar" not in repr(list_clusters(workspace))
    with workspace.store.reading() as connection:
        tables = [name for (name,) in connection.execute("SELECT table_name FROM duckdb_tables()").fetchall()]
        assert "Zanzibar" not in repr([connection.execute(f"FROM {name}").fetchall() for name in tables])
    assert set(plant(third=[finding(ADDRESS)]).values()) == {before["first"]}


def test_a_runaway_conversation_counts_once_and_severity_counts(workspace, plant, cli):
    loop, mild = (
        finding(error_class="repeated_call", check="repeat"),
        finding("", "unexpected_arg", "schema", "pay tip"),
    )
    plant(day=-10, old=[loop])
    plant(length=20, runaway=[loop])
    plant(a=[mild], b=[mild], c=[mild], d=[mild], e=[mild], grave=[finding(CARD, check="same_card")])
    ranked = json.loads(cli("clusters", "--json").out)
    priorities = [cluster["priority"] for cluster in ranked]
    assert priorities == sorted(priorities, reverse=True)
    assert ranked[0]["policy_sentence"] == CARD
    [looping] = [cluster for cluster in ranked if cluster["error_class"] == "repeated_call"]
    assert (looping["steps"], looping["conversations"], looping["trend"]) == (21, 2, "steady")
    assert looping["estimated_conversations"] <= 2 == len(looping["examples"])
    assert "Declare `pay.tip`" in cli("clusters").out
    assert [cluster.conversations for cluster in list_clusters(workspace, days=1) if cluster.id == looping["id"]] == [1]


def test_notes_group_the_faults_that_no_detector_explains(workspace, plant):
    notes = {"a": ADDRESS, "b": ADDRESS_AGAIN, "c": TOTAL, "d": "wrong", "e": None, "checked": ADDRESS}
    before = plant(a=[], b=[], c=[], d=[], e=[], checked=[finding(check="near_miss")])
    person = {"verdict": "error", "source": "person", "author": "ana", "classes": ("wrong_value",)}
    with workspace.store.writing() as connection:
        append_labels(connection, [Label(step_id=f"{name}-0", note=note, **person) for name, note in notes.items()])
    found = plant()
    assert found["a"] == found["b"]
    assert found["d"] == found["e"]
    assert len(set(found.values())) == 4
    assert found["checked"] == before["checked"]


def test_a_lever_that_the_workspace_wrote_is_kept(workspace, plant):
    (workspace.home / "taxonomy.yaml").write_text("classes: {policy_violation: {lever: Tell the payments team.}}")
    plant(a=[finding(CARD)])
    assert list_clusters(workspace)[0].lever == "Tell the payments team."


def test_advice_covers_the_classes_and_names_only_checks_that_exist(workspace):
    assert cluster_advice._BY_CLASS.keys() == load_taxonomy(workspace.home).classes.keys()
    assert cluster_advice._BY_CHECK.keys() <= CHECKS.keys()


def test_the_shared_copy_names_tools_and_holds_no_cause(plant, cli, tmp_path):
    plant(a=[finding(CARD)], b=[finding(ADDRESS)], c=[finding("", "unexpected_arg", "schema", "pay for_zanzibar")])
    assert cli("report", "--html", tmp_path / "copy.html").code == 0
    copy = (tmp_path / "copy.html").read_text()
    assert "Have <code>refund_order</code> refuse a call" in copy
    assert not any(text in copy for text in ("card that paid", "old address", "zanzibar"))
