import json
from itertools import product

import pytest

from flywheel import api
from flywheel.core.messages import Call, Message
from flywheel.regression.holdout import is_unseen
from tests.builders import GET_ORDER, REFUND_ORDER, call, configured, step
from tests.regression.shop import label, order_step, store

HISTORY = [
    {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
    Message.of("assistant", None, [Call("get_order", '{"order_id": "B"}', "earlier")]),
    {"role": "tool", "tool_call_id": "earlier", "content": "Sent."},
]


@pytest.fixture
def steps(workspace):
    texts = [" ".join(words) for words in product(["Find", "Track", "Show", "Check"], ["lamp", "rug", "vase"])]
    steps = [step(text, messages=[*HISTORY, {"role": "user", "content": text}]) for text in texts]
    store(workspace, steps, [label(item, "error", correction=(call("get_order", order_id="K"),)) for item in steps])
    api.promote(workspace)
    return steps


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_by_default_the_seen_half_is_exported_and_leaves_the_set(workspace, steps, cli, tmp_path):
    done = json.loads(cli("set", "finetuning", tmp_path / "data", "--json").out)
    unseen = {item.id for item in steps if is_unseen(item.conversation_id)}
    assert done["examples"] == done["taken_from_set"] == len(steps) - len(unseen) > 0
    assert {case.provenance.step_id for case in api.load_set(workspace).cases} == unseen
    assert not api.promote(workspace).is_new
    examples, pairs = rows(tmp_path / "data" / "sft.jsonl"), rows(tmp_path / "data" / "dpo.jsonl")
    assert {row["prompt"][-1]["content"] for row in examples} == {item.id for item in steps} - unseen
    system, earlier, result, _ = examples[0]["prompt"]
    assert (system, result) == ({"role": "system", "content": "Be brief."}, HISTORY[2])
    replies = [earlier, *examples[0]["completion"], *pairs[0]["chosen"], *pairs[0]["rejected"]]
    ids = [reply["tool_calls"][0]["function"]["arguments"]["order_id"] for reply in replies]
    assert (ids, examples[0]["tools"]) == (["B", "K", "K", "A-1042"], [GET_ORDER, REFUND_ORDER])


def test_nothing_is_taken_from_a_set_that_ci_has(steps, cli, tmp_path):
    assert cli("set", "export", tmp_path / "ci").code == 0
    assert "Set training_share" in cli("set", "finetuning", tmp_path / "data").err
    assert rows(tmp_path / "data" / "sft.jsonl") == []


def test_a_training_share_leaves_a_fix_both_halves(workspace, steps):
    more = [order_step(number) for number in range(40)]
    store(workspace, more)
    api.promote(configured(workspace, "[regression.sets]\ntraining_share = 0.5"))
    kept = {case.conversation_id for case in api.load_set(workspace).cases} - {item.conversation_id for item in steps}
    assert set(map(is_unseen, kept)) == {True, False}
