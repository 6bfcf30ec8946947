import json

from flywheel.core.messages import to_json_list
from flywheel.regression.holdout import TrainingLedger
from flywheel.regression.sets import load_set
from flywheel.stress.kinds import KINDS
from tests.builders import call, step
from tests.docs.pages import commands_in
from tests.fake_model import FakeModel
from tests.importing.helpers import passes, written
from tests.regression.shop import label, order_set, order_step, right_answer, store, with_candidates
from tests.stress.test_constructions import TOOLS


def stress(cli, *options):
    outcome = cli("set", "stress", "--json", *options)
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out)


def test_a_tools_file_alone_gives_all_six_kinds(workspace, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "--tools FILE" in cli("set", "stress").err
    written(tmp_path / "tools.json", to_json_list(TOOLS))
    made, _ = (cli(*command) for command in commands_in("stress"))
    assert "No case for: transfer_to_human" in made.out
    assert "the answer holds no date" in made.out
    version = load_set(workspace, "stress")
    assert {case.provenance.origin for case in version.cases} == {f"stress:{kind}" for kind in KINDS}
    for case in version.cases:
        calls = [(call.name, call.arguments) for call in case.expect.answers[0]]
        assert (case.synthetic, passes(case, *calls), passes(case, *calls[1:])) == (True, True, not calls)
        if "relative" not in case.id:
            assert all(str(value) in case.messages[-1].text for _, made in calls for value in made.values())
    versions = [stress(cli, "--tools", "tools.json", "--seed", seed)["version"] for seed in ("0", "1")]
    assert [found == version.version for found in versions] == [True, False]
    assert json.loads(cli("status", "--json").out)["steps"] == 0


def test_thin_tools_are_the_default_and_the_set_runs(workspace, cli):
    order_set(workspace, 6)
    assert list(stress(cli)["tools"]) == ["refund_order"]
    assert "belongs to a set of real cases" in cli("set", "stress", "--name", "orders").err
    assert "No tool is called" in cli("set", "stress", "--tool", "nope").err
    done = stress(cli, "--tool", "get_*", "--kind", "look_alike", "--count", "3")
    assert (done["cases"], done["from_schemas"]) == (3, 0)
    with FakeModel(right_answer) as server:
        with_candidates(workspace, server)
        outcome = cli("run", "new", "--set", "stress")
    assert (outcome.code, "synthetic" in outcome.out, "100.0%" in outcome.out) == (0, True, True)


def test_a_cluster_is_stressed_through_its_corrected_steps(workspace, cli):
    right = call("get_order", order_id="A-7001")
    wrong = step("bad", "My parcel is late, so where is A-7001?", calls=(call("get_order"),))
    good = [order_step(number) for number in (1001, 1002)]
    store(workspace, [wrong, *good], [*map(label, good), label(wrong, "error", correction=(right,))])
    assert (cli("label").code, cli("promote").code) == (0, 0)
    [cluster] = json.loads(cli("clusters", "--json").out)
    stress(cli, "--cluster", cluster["id"], "--count", "1", "--kind", "other_values")
    [case] = load_set(workspace, "stress").cases
    assert (case.conversation_id, case.provenance.step_id) == (wrong.conversation_id, None)
    assert "no cluster" in cli("set", "stress", "--cluster", "nope").err


def test_variants_go_with_their_person_and_respect_the_holdout(workspace, cli):
    steps = [order_step(1001, user_id="u-1"), order_step(2002, user_id="u-2"), order_step(3003, user_id="u-3")]
    store(workspace, steps)
    cli("promote")
    TrainingLedger(workspace).remember({steps[2].conversation_id: set()}, {})
    stress(cli, "--tool", "get_order", "--count", "3")
    owners = {case.conversation_id for case in load_set(workspace, "stress").cases if case.provenance.source_id}
    assert owners == {steps[0].conversation_id, steps[1].conversation_id}
    assert cli("erase", "--conversation", steps[0].conversation_id).code == 0
    version = load_set(workspace, "stress")
    assert version.erased
    assert steps[0].conversation_id not in {case.conversation_id for case in version.cases}
    assert not any("A-1001" in path.read_text() for path in (workspace.home / "sets").rglob("*.json"))


def test_a_tool_list_that_one_person_was_offered_goes_with_them(workspace, cli):
    store(workspace, [only := order_step(1001)], [])
    stress(cli)
    assert {case.conversation_id for case in load_set(workspace, "stress").cases} == {only.conversation_id}
