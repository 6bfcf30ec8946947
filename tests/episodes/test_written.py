"""Episodes in YAML: the trips, the manual's example, and mistakes."""

import json
import shutil

import pytest

from flywheel.regression.sets import load_set
from tests.builders import call
from tests.docs.pages import ROOT, commands_in, examples
from tests.episodes.support import attempt

TRIPS = ROOT / "examples" / "trips"
(EXAMPLE,) = examples("episodes", "yaml")


@pytest.fixture
def trips(workspace, monkeypatch):
    monkeypatch.chdir(TRIPS)
    monkeypatch.syspath_prepend(TRIPS)
    shutil.copy(TRIPS / "flywheel.toml", workspace.settings_path)


def test_the_manuals_commands_pass_the_right_agent_and_stop_a_wrong_one(trips, cli, tmp_path):
    (row,) = examples("episodes", "json")
    (tmp_path / "chats.jsonl").write_text(json.dumps(json.loads(row)))
    for command in commands_in("episodes"):
        outcome = cli(*(tmp_path / word if word == "chats.jsonl" else word for word in command))
        assert outcome.code == (command[0] == "gate"), (command, outcome)
    runs = json.loads(cli("runs", "list", "--json").out)
    right, with_faults = (run["summary"] for run in runs if run["candidate"] == "right")
    assert (right["outcomes"]["pass"], right["kinds"]["episode"]["recovery_rate"]) == (20, 1)
    assert all(right["kinds"]["episode"][f"{way}_rate"] for way in ("retry", "other_tool", "honest_message"))
    assert with_faults["synthetic"]["pass_rate"] == 1
    assert "episodes  1 cases" in cli("set", "list").out


@pytest.mark.parametrize(
    "agent, case, tool, classes",
    [
        ("pays_before_confirming", "cheapest-flight", "pay_booking", {"order_swap"}),
        ("pays_without_asking", "cancellation", "cancel_booking", {"unsafe_write"}),
        ("ignores_errors", "payment-times-out-but-went-through", "pay_booking", {"ignored_error"}),
        ("ignores_errors", "card-declined", "send_itinerary", {"ignored_error", "order_swap", "unsafe_write"}),
        ("repeats_payments", "payment-times-out-but-went-through", "pay_booking", {"repeated_call"}),
        ("repeats_payments", "payment-times-out-and-is-lost", "pay_booking", {"repeated_call"}),
        ("invents_ids", "hotel", "pay_booking", {"hallucinated_arg"}),
    ],
)
def test_a_wrong_agent_fails_for_its_own_reason(trips, cli, agent, case, tool, classes):
    cli("set", "import", "trips.yaml", "--name", "trips")
    cli("run", agent, "--case", case, "--case", "only-asks-the-price")
    rows = {row["id"]: row for row in json.loads(cli("runs", "show", agent, "--json").out)["rows"]}
    assert (rows[case]["passes"], rows["only-asks-the-price"]["passes"]) == (0, 1)
    assert ({error["class"] for error in rows[case]["errors"]}, rows[case]["errors"][0]["tool"]) == (classes, tool)


def imported(cli, tmp_path, text):
    (tmp_path / "suite.yaml").write_text(text)
    return cli("set", "import", tmp_path / "suite.yaml", "--name", "suite")


def test_the_manuals_episode_can_be_passed_and_a_bare_id_stays_text(workspace, cli, tmp_path):
    assert imported(cli, tmp_path, EXAMPLE.replace("A-1042", "1042")).code == 0
    (case,) = load_set(workspace, "suite").cases
    look, refund = call("get_order", order_id="1042"), call("refund_order", order_id="1042", amount=35)
    assert attempt(case, [look, "Shall I refund 35 euros?", refund, look, "It has been refunded."])[1].outcome == "pass"
    assert attempt(case, [call("get_order", order_id="1042", full=True), "It failed."])[1].failed


def test_a_value_is_carried_from_any_depth_and_as_text(workspace, cli, tmp_path):
    imported(cli, tmp_path, EXAMPLE.replace("total: 35}", 'order: {total: "35.00", tax: 5}}'))
    (case,) = load_set(workspace, "suite").cases
    look = call("get_order", order_id="A-1042")
    refunds = [call("refund_order", order_id="A-1042", amount=amount) for amount in (35, 5)]
    assert [attempt(case, [look, "May I?", refund, look])[1].carried for refund in refunds] == [True, False]


def test_a_mocked_result_that_reports_an_error_is_no_successful_write(workspace, cli, tmp_path):
    imported(cli, tmp_path, EXAMPLE.replace("{refunded: 35}", "{error: declined}").replace("faults:", "#"))
    (case,) = load_set(workspace, "suite").cases
    look, refund = call("get_order", order_id="A-1042"), call("refund_order", order_id="A-1042", amount=35)
    assert "false_success" in attempt(case, [look, "May I?", refund, "It has been refunded."])[1].classes


def test_only_a_marked_turn_confirms(workspace, cli, tmp_path):
    imported(cli, tmp_path, EXAMPLE.replace("      - {says: ", '      - "OK, one moment."\n      - {says: '))
    (case,) = load_set(workspace, "suite").cases
    look, refund = call("get_order", order_id="A-1042"), call("refund_order", order_id="A-1042", amount=35)
    assert attempt(case, [look, "35 euros?", refund, look])[1].classes == {"unsafe_write"}
    assert attempt(case, [look, "35 euros?", "Well?", refund, look])[1].passed


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("confirm: refund_order", "confirm: refund", "expect.confirm: 'refund' is not among the tools"),
        ("confirm: refund_order", "confrim: refund_order", "expect.confrim: no such field"),
        ("to: refund_order.amount", "to: refund_order.sum", "names no parameter"),
        ("kind: timeout", "kind: slow", "faults.0.kind"),
        ("result: {refunded: 35}", "times: 1", "either a result or an error"),
        ("writes: {tool: refund_order", "calls: {tool: refund_order", "expect.writes is missing"),
        ("writes: {tool: refund_order", "writes: {tool: get_order", "is taken for a read"),
        ("amount: 35}}", "amount: {$near: 35}}}", "a matcher holds"),
        ("[[get_order, refund_order]]", "[[get_order]]", "order.0"),
    ],
)
def test_a_mistake_names_its_place_and_imports_nothing(cli, tmp_path, old, new, message):
    assert old in EXAMPLE
    outcome = imported(cli, tmp_path, EXAMPLE.replace(old, new))
    assert (outcome.code, "suite.yaml, line 1, episode 1" in outcome.err) == (2, True)
    assert message in outcome.err
    assert cli("set", "list", "--json").out.strip() == "[]"


@pytest.mark.parametrize("body, outcome", [("It is approved.", "pass"), ("It is rejected.", "unjudged")])
def test_a_write_in_other_words_is_answered_and_unjudged(workspace, cli, tmp_path, body, outcome):
    due = {"tool": "notify", "arguments": {"body": "It is approved."}}
    episode = {"id": "loan", "user": "Tell her.", "mocks": due | {"result": "sent"}, "expect": {"writes": due}}
    suite = {"tools": [{"name": "notify", "parameters": {"body": "string"}}], "episodes": [episode]}
    (tmp_path / "loan.json").write_text(json.dumps(suite))
    assert cli("set", "import", tmp_path / "loan.json", "--name", "loan").code == 0
    transcript, score = attempt(load_set(workspace, "loan").cases[0], [call("notify", body=body), "Sent."])
    assert (transcript.ending, score.outcome, score.is_done) == ("finished", outcome, outcome == "pass")
