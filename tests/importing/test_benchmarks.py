import json
import random

import pytest
from jsonschema import Draft202012Validator

from flywheel.regression.python_types import schema_of_type
from tests.builders import GET_ORDER, write_lines
from tests.importing.helpers import imported, names, passes, written

INTEGER, NUMBER, STRING = {"type": "integer"}, {"type": "number"}, {"type": "string"}
WEB3_ROW = {"query": "Order A-1?", "answers": [{"name": "get_order", "arguments": {"order_id": "A-1"}}]}


@pytest.mark.parametrize(
    ("text", "schema"),
    [
        ("str, optional, default 'a, b'", STRING),
        ("STRING", STRING),
        ("list", {"type": "array", "items": {}}),
        ("list(str)", {"type": "array", "items": STRING}),
        ("List[Union[int, float]]", {"type": "array", "items": NUMBER}),
        ("Tuple[float, float], optional", {"type": "array", "items": NUMBER, "minItems": 2, "maxItems": 2}),
        ("Tuple[int, ...]", {"type": "array", "items": INTEGER}),
        ("Dict[str, int]", {"type": "object", "additionalProperties": INTEGER}),
        ("Optional[int]", {"anyOf": [INTEGER, {"type": "null"}]}),
        ("Callable[[float], float]", STRING),
        ("List[int", {}),
        ("Widget", {}),
    ],
)
def test_python_types(text, schema):
    assert schema_of_type(text) == schema


def test_any_type_text_gives_a_valid_schema():
    rng = random.Random(0)
    parts = ["List", "Tuple", "Dict", "Union", "Optional", "int", "str", "None", "[", "[", "]", "]", ",", "|", "(", ")"]
    for text in {json.dumps(schema_of_type("".join(rng.choices(parts, k=rng.randint(0, 7))))) for _ in range(3000)}:
        Draft202012Validator.check_schema(json.loads(text))


def test_apigen_rows_with_json_text_and_python_types(workspace, cli, tmp_path):
    parameters = {
        "type": {"type": "str", "description": "The kind of tide."},
        "days": {"type": "int, optional", "default": "2"},
        "spot": {"type": "Tuple[float, float]"},
    }
    tools = [{"name": "tides", "parameters": {"port": {"type": "str"}}}, {"name": "tides", "parameters": parameters}]
    arguments = {"type": "high", "days": 2, "spot": [1.5, 2]}
    answers = [{"name": "tides", "arguments": arguments}]
    row = {"id": 0, "query": "High tides at 1.5, 2?", "answers": json.dumps(answers), "tools": json.dumps(tools)}
    cases, warnings = imported(cli, workspace, written(tmp_path / "xlam.json", [row]))
    [tool] = cases["0"].tools
    assert tool.required == ["type", "spot"]
    assert "two tools have one name" in warnings
    assert passes(cases["0"], ("tides", arguments))
    assert passes(cases["0"], ("tides", {"type": "high", "spot": [1.5, 2]}))
    assert not passes(cases["0"], ("tides", arguments | {"days": 3}))


def test_web3_rows_keep_an_answer_that_breaks_its_schema(workspace, cli, tmp_path):
    ping = {"type": "function", "function": {"name": "ping", "parameters": {}}}
    odd = [{"name": "get_order", "arguments": {"order_id": 7}}, {"name": "pong", "arguments": {}}]
    rows = [row | {"tools": [GET_ORDER, ping]} for row in (WEB3_ROW, WEB3_ROW | {"answers": odd})]
    cases, warnings = imported(cli, workspace, write_lines(tmp_path / "web3.jsonl", rows))
    assert passes(cases["1"], ("get_order", {"order_id": "A-1"}))
    assert not passes(cases["1"], ("get_order", {"order_id": "A-2"}))
    assert cases["2"].tools[1].parameters == {"type": "object", "properties": {}}
    assert "line 2: the expected answer breaks its schema (type_mismatch at 'order_id')" in warnings
    assert "line 2: the expected answer calls 'pong', which is not offered" in warnings


def test_a_bfcl_answer_that_nothing_can_match_is_reported(workspace, cli, tmp_path):
    written(tmp_path / "possible_answer/q.json", [{"id": "a", "ground_truth": [{"get_order": {"order_id": []}}]}])
    path = written(tmp_path / "q.json", [{"id": "a", "question": "Hi", "function": [GET_ORDER["function"]]}])
    assert "no reply can pass" in imported(cli, workspace, path)[1]


def api(name, arguments, output, typed=None):
    result = {"input": typed or arguments, "output": output, "exception": None}
    return {"role": "API", "api_name": name, "param_dict": arguments, "result": result}


TABLE = {"guests": 2, "names": ["Al", "O'Day"], "code": "007", "outside": True}
TABLE_AS_TEXT = {name: str(value) for name, value in TABLE.items()}
TYPES = {"guests": "int", "names": "list(str)", "code": "str", "outside": "bool"}
FIELDS = {name: {"type": kind} for name, kind in TYPES.items()}
ASKED = [{"role": "User", "text": "A table outside for Al and O'Day, code 007."}, {"role": "AI", "text": "One moment."}]


def test_api_bank_offers_a_tool_once_a_search_has_found_it(workspace, cli, tmp_path):
    found = {"name": "BookTable", "description": "Books a table.", "input_parameters": FIELDS}
    turns = [*ASKED, api("ToolSearcher", {"keywords": "table"}, found), api("BookTable", TABLE_AS_TEXT, "ok")]
    cases, _ = imported(cli, workspace, write_lines(tmp_path / "table.jsonl", turns))
    search, booking = cases["table#1"], cases["table#2"]
    assert (names(search), names(booking)) == (["ToolSearcher"], ["BookTable", "ToolSearcher"])
    assert [message.role for message in search.messages] == ["system", "user"]
    assert booking.messages[2].text == "One moment."
    assert booking.messages[2].calls[0].id == booking.messages[3].call_id
    assert passes(booking, ("BookTable", TABLE))
    assert not passes(booking, ("BookTable", TABLE | {"guests": 3}))


def test_api_bank_infers_a_tool_unless_the_repository_defines_it(workspace, cli, tmp_path):
    path = written(tmp_path / "samples/level-1/table.jsonl", [*ASKED, api("BookTable", TABLE_AS_TEXT, "ok", TABLE)])
    cases, warnings = imported(cli, workspace, path)
    assert "inferred" in warnings
    assert passes(cases["table#1"], ("BookTable", TABLE))
    source = f"raise SystemExit\nclass BookTable(API):\n  description = 'Books ' 'it.'\n  input_parameters = {FIELDS}"
    written(tmp_path / "apis/book_table.py", source)
    cases, warnings = imported(cli, workspace, path)
    assert (cases["table#1"].tools[0].description, warnings) == ("Books it.", "")


def test_api_bank_level_3_tasks(workspace, cli, tmp_path):
    task = {"requirement": "Book it.", "apis": [{"api_name": "BookTable", "input": TABLE, "output": {"output": 1}}]}
    cases, _ = imported(cli, workspace, written(tmp_path / "tasks.json", [task, task]))
    assert [passes(case, ("BookTable", TABLE)) for case in cases.values()] == [True, True]


def toolbench(finish_type="give_answer"):
    def reply(name, arguments):
        return {"role": "assistant", "content": None, "function_call": {"name": name, "arguments": arguments}}

    path = [{"role": "user", "content": "Order A-1?"}]
    for name, arguments in [
        ("get_order", "{order"),
        ("get_order", '{"order_id": "A-1"}'),
        ("Finish", '{"return_type": "give_answer", "final_answer": "It has shipped."}'),
    ]:
        path += [reply(name, arguments), {"role": "function", "name": name, "content": "{}"}]
    finish = {"type": "object", "properties": {"return_type": STRING, "final_answer": STRING}, "optional": []}
    functions = [GET_ORDER["function"], {"name": "Finish", "parameters": finish}]
    search = {"valid_data": True, "finish_type": finish_type, "function": functions}
    return {"win": True, "answer_generation": search | {"train_messages": [path[:end] for end in (2, 4, 6)]}}


def test_toolbench_steps(workspace, cli, tmp_path):
    cases, warnings = imported(cli, workspace, written(tmp_path / "7.json", toolbench()))
    assert (list(cases), "step 1: left out" in warnings) == (["7#2", "7#3"], True)
    assert passes(cases["7#2"], ("get_order", {"order_id": "A-1"}))
    assert not passes(cases["7#2"], ("get_order", {"order_id": "A-2"}))
    assert passes(cases["7#3"], ("Finish", {"return_type": "give_answer", "final_answer": "On its way."}))
    assert not passes(cases["7#3"], ("Finish", {"return_type": "give_up_and_restart"}))
    assert [message.role for message in cases["7#3"].messages] == ["user", *["assistant", "tool"] * 2]


NOT_CASES = {
    "BFCL result file": [{"id": "simple_0", "result": "[f()]"}],
    "BFCL score file": [{"accuracy": 1, "correct_count": 1, "total_count": 1}],
    "category multi_turn": [{"id": "multi_turn_base_0", "question": [[], []]}],
    "ToolBench instruction file": [{"api_list": [], "query": "Hi", "query_id": 1}],
    "category chatable": [{"question": "Hi", "function": ""}],
    "without an answer": toolbench("give_up"),
    "makes no API call": ASKED,
    "flywheel score": [{"query": "Hi", "gold_tools": [], "predict_tools": []}],
    "Give it as --tools": [GET_ORDER],
}


def test_a_folder_is_one_set_and_names_what_it_leaves_out(workspace, cli, tmp_path):
    folder = tmp_path / "all"
    for number, (reason, content) in enumerate(NOT_CASES.items()):
        outcome = cli("set", "import", written(folder / f"other/{number}.json", content), "--name", "x")
        assert (outcome.code, reason in outcome.err, f"{number}.json" in outcome.err) == (2, True, True)
    assert cli("set", "import", folder, "--name", "x").code == 2
    for name in ("a.json", "b/a.json"):
        written(folder / name, [WEB3_ROW | {"tools": [GET_ORDER]}])
    cases, warnings = imported(cli, workspace, folder)
    assert [(case.id, case.conversation_id) for case in cases.values()] == [("1", "1"), ("b/a.json:1",) * 2]
    assert all(reason in warnings for reason in NOT_CASES)
    written(folder / "c.json", [WEB3_ROW])
    outcome = cli("set", "import", folder, "--name", "x")
    assert (outcome.code, "c.json, line 1, item 1: tools: Field required" in outcome.err) == (2, True)
    assert " x " not in cli("set", "list").out
