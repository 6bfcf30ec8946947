import json

import pytest

from flywheel.core.business_rules import BusinessRule
from flywheel.core.errors import FlywheelError
from flywheel.core.policy import load_policy
from flywheel.labelling.detection import detectors_of
from flywheel.labelling.policy_file import add_rules
from flywheel.labelling.result_shapes import shape_of
from flywheel.labelling.rule_drafts import read_drafts
from flywheel.labelling.rule_requests import rule_requests
from flywheel.records import Label
from flywheel.store.deletion import delete_conversations
from flywheel.store.labels import append_labels
from tests.builders import configured, write_lines, write_steps
from tests.docs.pages import examples
from tests.fake_model import FakeModel, completion
from tests.policy.shop import PROMPT, RULE, SENTENCE, conversation, look, refund

DRAFT = {"id": "Within total"} | RULE
ACCEPTED = {"within-total": BusinessRule(**RULE, only_if_stated=True)}


@pytest.fixture
def answer(workspace, cli, tmp_path):
    """Stores a shop's traffic, exports the request, and gives a function that imports an answer to it."""
    traffic = [[look(), refund(amount)] for amount in (10, 50, 60, 70)] + [[refund(80)]]
    write_steps(workspace.store, [s for n, replies in enumerate(traffic) for s in conversation(*replies, name=f"c{n}")])
    assert cli("policy", "draft", "--export", tmp_path / "batch.jsonl").code == 0
    request = json.loads((tmp_path / "batch.jsonl").read_text())

    def give(*rules, text=None, **options):
        body = completion(text=text or f"Here:\n```json\n{json.dumps({'rules': rules})}\n```", **options)
        line = {"custom_id": request["custom_id"], "response": {"status_code": 200, "body": body}}
        return cli("policy", "draft", "--json", "--import", write_lines(tmp_path / "output.jsonl", [line]))

    return give


def test_a_draft_is_back_tested_and_acts_only_once_accepted(workspace, cli, answer):
    verdicts = [("c1-1", "error", "person"), ("c2-1", "error", "model"), ("c3-1", "ok", "person")]
    with workspace.store.writing() as connection:
        append_labels(connection, [Label(step_id=s, verdict=v, source=by, author="a") for s, v, by in verdicts])
    [tested] = json.loads(answer(DRAFT).out)["rules"]
    figures = [tested[name] for name in ("id", "calls", "kept", "broken", "reasons", "agreed", "disputed")]
    assert figures == ["within-total", 5, 1, 3, {"no earlier result matches": 1}, 1, 1]
    assert "# c3-1 (labelled ok): refund_order: args.amount is 70" in cli("policy", "test", "within-total").out
    assert not load_policy(workspace.home).rules
    assert cli("policy", "accept", "within-total", "other").code == 2
    assert cli("policy", "accept", "within-total").code == 0
    assert (load_policy(workspace.home).rules, read_drafts(workspace)) == (ACCEPTED, {})
    assert json.loads(answer(DRAFT).out)["known"] == 1
    assert "accepted" in cli("policy", "test").out
    (workspace.home / "policy.yaml").write_text(cli("policy").out)
    assert load_policy(workspace.home).rules == ACCEPTED
    assert cli("label").code == 0
    rows = [json.loads(line) for line in cli("export", "steps").out.splitlines()]
    cited = {row["id"] for row in rows for finding in row["prelabel"]["findings"] if SENTENCE in finding["evidence"]}
    assert cited == {"c1-1", "c2-1", "c3-1"}


def test_invalid_drafts_are_dropped_and_counted(workspace, answer):
    changes = [{"sentence": "Never refund on a Sunday."}, {"sentence": "the"}, {"tools": ["pay"]}, {"require": "1 +"}]
    outcome = answer(*(DRAFT | change for change in changes), "text", DRAFT | {"when": None}, DRAFT | {"when": "true"})
    counts = json.loads(outcome.out)
    assert (outcome.code, counts["drafted"], len(counts["invalid"])) == (0, 7, 5)
    assert list(read_drafts(workspace)) == ["within-total", "within-total-2"]
    assert "its sentence is not in the system prompt" in outcome.err


def test_only_a_usable_answer_replaces_the_prompts_drafts(workspace, cli, answer):
    answer(DRAFT)
    assert [answer(text="I cannot.").code, answer(DRAFT, finish_reason="length").code, answer().code] == [2, 2, 0]
    assert list(read_drafts(workspace)) == ["within-total"]
    answer(DRAFT | {"id": "newer"})
    assert list(read_drafts(workspace)) == ["newer"]
    assert (cli("policy", "reject", "newer").code, read_drafts(workspace)) == (0, {})


def test_erasure_takes_the_drafts_and_an_import_does_not_bring_them_back(workspace, answer):
    answer(DRAFT)
    with workspace.store.writing() as connection:
        assert delete_conversations(connection, ["c0"])["rule_drafts"] == 1
    assert (answer(DRAFT).code, read_drafts(workspace)) == (2, {})


def test_drafting_live_asks_the_judges_model(workspace, cli, answer):
    assert "[judge] names no model" in cli("policy", "draft").err
    with FakeModel(lambda body: completion(text=json.dumps({"rules": [DRAFT]}))) as model:
        configured(workspace, f'[judge]\nmodel = "m"\nbase_url = "{model.url}"')
        assert "within-total  draft" in cli("policy", "draft").out
    [request] = model.requests
    assert "get_order: {total: number}" in request["messages"][1]["content"]


def test_each_distinct_prompt_is_asked_about_once():
    policy = " ".join(f"Rule {letter} of the shop holds." for letter in "abcdefghijklmnopqrstuvwxyz") + PROMPT
    prompts = [(policy, "2026-03-01"), (policy, "2026-03-02"), (policy + " You speak to Ann.", "")]
    prompts += [("You sell tickets to the opera.", "")]
    requests = rule_requests(conversation(look(), prompt=prompt, day=day) for prompt, day in prompts)
    assert [request.conversations for request in requests] == [3, 1]


def test_a_shape_shows_only_values_that_customers_share():
    orders = [
        {"id": f"A-{n}", "first_name": "Ann", "note": "abcdef"[n], "state": "paid", "cards": {f"visa_{n}7": [1, None]}}
        for n in range(6)
    ]
    shape = '{id: "A-0", first_name: text, note: text, state: "paid", cards: {<"visa_00">: [number | null]}}'
    assert shape_of([(order["id"], order) for order in orders]) == shape
    assert "paid" not in shape_of([("one customer", order) for order in orders])


OLD = "old:\n{0}  tools: a  # why\n{0}  sentence: s\n{0}  require: |\n{0}    true"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
@pytest.mark.parametrize(
    "text",
    [
        "# only\n# comments",
        "---\ntools:\n  on: {confirm: yes}  # café\n...\n",
        "rules:  # none yet\n\n# the tools\ntools:\n  a: {}\n",
        "rules: {}\n",
        f"rules:\n    {OLD.format('    ')}\n\n# the tools\ntools: {{}}",
        f"  tools: {{}}\n  rules:\n    {OLD.format('    ')}\n",
    ],
)
def test_accepting_keeps_every_line_of_the_file(tmp_path, text, newline, encoding):
    path, rule = tmp_path / "policy.yaml", BusinessRule(**RULE | {"when": "{'a': \"#\"}.a != 'é'\n\n && true"})
    path.write_bytes(text.replace("\n", newline).encode(encoding))
    path.chmod(0o664)
    add_rules(tmp_path, {"new": rule})
    assert load_policy(tmp_path).rules["new"] == rule
    lines = iter(path.read_bytes().decode(encoding).split(newline))
    assert all(line in lines for line in text.replace("rules: {}", "rules:").splitlines())
    assert path.stat().st_mode & 0o777 == 0o664


def test_a_file_with_no_safe_place_or_a_rule_of_that_name_is_left_alone(tmp_path):
    (tmp_path / "policy.yaml").write_text(text := json.dumps({"rules": {"old": RULE | {"when": "true"}}}))
    for name, message in (("new", "no safe place"), ("old", "another rule named old")):
        with pytest.raises(FlywheelError, match=message):
            add_rules(tmp_path, {name: BusinessRule(**RULE)})
    assert (tmp_path / "policy.yaml").read_text() == text


def test_the_manuals_rules_find_what_they_say(workspace):
    (workspace.home / "policy.yaml").write_text("".join(examples("policy", "yaml")))
    [detector] = [each for each in detectors_of(workspace, None) if each.name == "policy"]
    found = detector.detect([conversation(look(delivered_on="2026-01-01"), refund(30), refund(30))])
    checks = [[finding.check for finding in detection.findings] for detection in found.values()]
    assert checks == [["policy/refund-window"], ["policy/refund-window", "policy/refund-within-total"]]
