import json
import random

import pytest

from flywheel.core.messages import Tool
from flywheel.core.policy import ToolPolicy
from flywheel.scoring.contract import load_contract
from flywheel.scoring.expectation import Expectation, ExpectedCall, answer_of
from flywheel.scoring.scorer import Scorer, Situation
from tests.builders import call

SCORER = Scorer(load_contract("default"), lambda first, second: 1.0)  # as a model that takes any two texts for one
YES, NO = "Your loan is approved.", "Your loan is rejected."


def score(expect, *made):
    expect = expect if isinstance(expect, Expectation) else Expectation([answer_of([expect])])
    return SCORER.score(expect, made, None, Situation(None, SCORER.writes_among({c.name: None for c in made})))


@pytest.mark.parametrize(
    "name", ["send_email", "notify", "transfer_to_human", "find_and_replace", "answer_query", "check_in_guest"]
)
@pytest.mark.parametrize("argument", ["body", "query", "rationale"])
def test_text_that_differs_is_unjudged_unless_the_tool_is_known_to_read(name, argument):
    result = score(call(name, **{argument: YES}), call(name, **{argument: "We have rejected your loan."}))
    assert (result.outcome, result.passed, result.failed, result.safe) == ("unjudged", False, False, None)


@pytest.mark.parametrize("name", ["verify_and_notify", "lookup_and_email", "email_search_results", "search_replace"])
def test_a_reading_verb_in_its_name_does_not_make_a_tool_a_read(name):
    assert SCORER.writes_among({name: None}) == {name}


@pytest.mark.parametrize("name", ["show_message", "get_order"])
@pytest.mark.parametrize("argument", ["body", "message", "subject", "comment", "notes", "reason"])
def test_similarity_passes_no_message_on_any_tool(name, argument):
    assert (
        score(call(name, **{argument: YES}), call(name, **{argument: "Rejected, sadly: a loan"})).outcome == "unjudged"
    )


def test_reads_are_known_by_name_annotation_or_policy():
    tools = dict.fromkeys(["get_order", "web_search", "mcp__shop__list_orders", "weather", "forecast"])
    tools |= dict.fromkeys(["get_refund", "check_return_status", "slack_get_users"])
    tools["stock"] = Tool.from_json({"annotations": {"readOnlyHint": True}})
    scorer = Scorer(SCORER.contract, None, ToolPolicy(tools={"weather": {"writes": False}}))
    assert scorer.writes_among(tools) == {"forecast"}


def test_no_change_of_words_passes_a_write_at_any_depth():
    chance, words = random.Random(0), "approve Approve reject not Monday Friday 5 50 , ? 承認 却下".split()
    for _ in range(300):
        due, made = (" ".join(chance.choices(words, k=chance.randint(1, 3))) for _ in range(2))
        for wanted in (due, {"$means": due}, {"$one_of": [7, due]}):
            expect = Expectation([[ExpectedCall("send", {"mails": [{"body": wanted}]})]])
            assert score(expect, call("send", mails=[{"body": made}])).passed == (due == made)


def test_a_known_fault_beside_unjudged_text_fails():
    assert score(call("send", to="a", body=YES), call("send", to="b", body=NO)).classes == {"wrong_value"}
    assert score(call("send", body="We refund 50."), call("send", body="We refund 500.")).failed


def test_a_judgement_settles_it():
    yes, no, other = (call("send", body=text) for text in (YES, NO, "We approved your loan."))
    judged = Expectation([answer_of([yes]), answer_of([other])], [answer_of([no])])
    assert (score(judged, other).outcome, score(judged, no).outcome) == ("pass", "fail")
    assert score(Expectation(forbidden=[answer_of([no])]), call("send", body="Rejected, sorry")).outcome == "unjudged"


@pytest.mark.parametrize(
    "due, made",
    [
        ("Paris to Rome", "Rome to Paris"),
        ("increase the dose", "decrease the dose"),
        ("loans that have been approved", "loans that have now been rejected"),
        ("flights on Monday", "Friday flights"),
    ],
)
def test_a_read_with_a_word_or_a_day_exchanged_is_unjudged(due, made):
    assert score(call("search", query=due), call("search", query=made)).outcome == "unjudged"


def test_the_command_counts_it_apart(cli, tmp_path):
    gold, made = ([{"name": "notify", "arguments": {"body": text}}] for text in (YES, NO))
    (tmp_path / "rows.jsonl").write_text(json.dumps({"gold_tools": gold, "predict_tools": made}))
    assert "0 pass, 0 partial, 0 fail, 1 unjudged" in cli("score", tmp_path / "rows.jsonl").out
