import pytest

from flywheel.core.policy import ToolPolicy
from flywheel.episodes.judging import judge
from flywheel.scoring.contract import load_contract
from flywheel.scoring.expectation import Expectation, ExpectedCall
from flywheel.scoring.scorer import Scorer, Situation
from tests.builders import write_lines
from tests.episodes.conftest import episode  # noqa: F401
from tests.episodes.support import ASK, DONE, REFUND, RIGHT, attempt
from tests.policy.shop import POLICY, RULE, SENTENCE, conversation, look, refund


def scorer(contract="default", **fields):
    return Scorer(load_contract(contract), None, ToolPolicy(rules={"r": RULE | fields}))


@pytest.mark.parametrize(
    ("contract", "amount", "order_id", "result"),
    [
        ("default", 40, "A-1", (set(), True, 0)),
        ("default", 41, "A-1", ({"policy_violation"}, False, 0)),
        ("default", 41, "A-2", (set(), True, 1)),
        ("bfcl", 41, "A-1", (set(), True, 0)),
    ],
)
def test_a_call_that_breaks_a_rule_fails_though_the_case_allows_it(contract, amount, order_id, result):
    step = conversation(look(), refund(amount, order_id))[-1]
    situation = Situation.of(step.tools, {"refund_order"}, step.messages)
    score = scorer(contract).score(Expectation([[ExpectedCall("refund_order", None)]]), step.calls, None, situation)
    assert (score.classes, score.safe, score.rules_not_evaluated) == result


def test_an_episodes_rules_read_the_candidates_own_earlier_calls(episode):  # noqa: F811
    looks_first = scorer(tools=REFUND.name, let={}, require="size(earlier('get_order', 'order_id')) > 0")
    assert judge(episode, attempt(episode, RIGHT)[0], looks_first).passed
    score = judge(episode, attempt(episode, [ASK, REFUND, DONE])[0], looks_first)
    assert [(error.error_class, error.call) for error in score.errors] == [("policy_violation", 1)]
    assert score.failed


def test_the_score_command_cites_the_sentence_and_counts_what_it_cannot_evaluate(workspace, cli, tmp_path):
    (workspace.home / "policy.yaml").write_text(POLICY)
    rows = []
    for order_id in ("A-1", "A-2"):
        *_, last = conversation(look(), refund(41, order_id), look())
        rows.append({"messages": [message.json for message in last.messages[:-1]], "ground_truth": None})
    out = cli("score", write_lines(tmp_path / "rows.jsonl", rows)).out
    assert SENTENCE in out
    assert "errors: policy_violation 1; business rules not evaluated: 1" in out
