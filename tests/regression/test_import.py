import json

import pytest

from flywheel.core.messages import to_json_list
from flywheel.regression.health import regression_status
from flywheel.regression.sets import load_set
from flywheel.scoring.expectation import Expectation, ExpectedCall
from tests.builders import GET_ORDER, write_lines
from tests.regression.shop import with_candidates

PROPERTIES = {"type": {"type": "any"}, "sides": {"type": "tuple", "items": {"type": "float"}}}
FUNCTION = {"name": "geo.area", "description": "Area.", "parameters": {"type": "dict", "properties": PROPERTIES}}


def question(id, **fields):
    return {"id": id, "question": [[{"role": "user", "content": f"Question {id}"}]], "function": [FUNCTION], **fields}


def bfcl_file(folder, questions, **answers):
    (folder / "possible_answer").mkdir()
    rows = [{"id": id, "ground_truth": [{"geo.area": arguments}]} for id, arguments in answers.items()]
    write_lines(folder / "possible_answer" / "BFCL.json", rows)
    return write_lines(folder / "BFCL.json", questions)


def test_bfcl_questions_import_with_their_answers(workspace, cli, tmp_path):
    questions = map(question, ["simple_0", "simple_1", "live_irrelevance_0", "live_relevance_0"])
    path = bfcl_file(tmp_path, questions, simple_0={"sides": [[1.0]], "type": ["a", ""]}, simple_1={"sides": ["x"]})
    outcome = cli("set", "import", path, "--name", "bfcl", "--json")
    version = load_set(workspace, "bfcl")
    assert json.loads(outcome.out).items() >= {"version": version.version, "cases": 4}.items()
    assert "line 2: the expected answer breaks its schema (type_mismatch at 'sides')" in outcome.err
    irrelevant, relevant, simple, _ = version.cases
    assert (irrelevant.expect, relevant.expect) == (Expectation([[]]), Expectation(forbidden=[[]]))
    optional = {"$one_of": ["a"], "$optional": True}
    assert simple.expect.answers == [[ExpectedCall("geo.area", {"sides": [1.0], "type": optional})]]
    properties = {"type": {}, "sides": {"type": "array", "items": {"type": "number"}}}
    assert simple.tools[0].parameters == {"type": "object", "properties": properties}
    assert version.version in cli("set", "import", path, "--name", "bfcl").out


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (question("simple_9"), "has no answer with this id"),
        (question("irrelevance_0"), "an earlier case has the same id"),
        (question("multi_turn_base_0"), "category multi_turn"),
        (question("irrelevance_1", function=[{}]), "function.0: a tool has no name"),
    ],
)
def test_a_bad_item_names_its_place_and_nothing_is_imported(workspace, cli, tmp_path, bad, message):
    outcome = cli("set", "import", bfcl_file(tmp_path, [question("irrelevance_0"), bad]), "--name", "x")
    assert (outcome.code, regression_status(workspace)["set_versions"]) == (2, 0)
    assert "BFCL.json, line 2" in outcome.err
    assert message in outcome.err


def test_chat_rows_import_without_their_recorded_reply_and_can_be_run(workspace, server, cli, tmp_path):
    asked = [{"role": "user", "content": "Where is order A-1?"}]
    shared = {"tools": [GET_ORDER], "ground_truth": [{"get_order": {"order_id": ["A-1"]}}]}
    rows = [
        {"id": "a", "messages": [*asked, {"role": "assistant", "content": "No idea."}], **shared},
        {"id": "b", "messages": asked, "critical": True, "clock": "2026-01-02T03:04:05Z", **shared},
    ]
    path = write_lines(tmp_path / "rows.jsonl", rows)
    assert cli("set", "import", path, "--name", "rows").code == 0
    assert [(to_json_list(case.messages), case.critical) for case in load_set(workspace).cases] == [
        (asked, False),
        (asked, True),
    ]
    with_candidates(workspace, server)
    assert "100.0% pass on 2 cases" in cli("run", "new").out
    assert "cannot name a set" in cli("set", "import", path, "--name", "../up").err
    assert "known format" in cli("set", "import", write_lines(path, [{"a": 1}]), "--name", "x").err
