import json
import random

import pytest
import yaml

from flywheel.core.errors import FlywheelError
from flywheel.core.yaml_records import records
from tests.builders import GET_ORDER, REFUND_ORDER, write_lines
from tests.docs.pages import commands_in, examples
from tests.importing.helpers import imported, names, passes, written

CASE = {"id": "a", "user_query": "A-1?", "expected": [{"function": "get_order", "arguments": {"order_id": "A-1"}}]}


def test_the_manuals_example(workspace, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = written(tmp_path / "cases.yaml", examples("importing", "yaml")[0])
    assert [cli(*command).code for command in commands_in("importing")] == [0, 0]
    cases, warnings = imported(cli, workspace, path)
    assert (warnings, cases["exact"].messages[0].role) == ("", "system")
    assert passes(cases["exact"], ("find_stores", {"postcode": "02134"}))
    units = [{}, {"unit": "miles"}, {"unit": "feet"}, {"postcode": "10028"}]
    found = [passes(cases["any-unit"], ("find_stores", {"postcode": "10027"} | more)) for more in units]
    assert found == [True, True, False, False]
    assert passes(cases["small-talk"])
    assert not passes(cases["small-talk"], ("find_stores", {"postcode": "1"}))


@pytest.mark.parametrize("where", ["option", "beside", "above", "own", "wrapper", "named"])
def test_tools_are_found(workspace, cli, tmp_path, where):
    files = {"option": "x.yaml", "beside": "s/tools.yaml", "above": "tools.json", "own": "s/c.tools.json"}
    tools = written(tmp_path / files.get(where, "s/mine.json"), {"tools": [GET_ORDER, REFUND_ORDER]})
    content = {"wrapper": {"tools": [GET_ORDER, REFUND_ORDER], "tests": [CASE]}, "named": CASE | {"tools": "mine.json"}}
    path = written(tmp_path / "s/c.json", content.get(where, [CASE]))
    cases, _ = imported(cli, workspace, path, *(["--tools", tools] if where == "option" else []))
    assert (names(cases["a"]), cases["a"].writes) == (["get_order", "refund_order"], ("refund_order",))
    assert passes(cases["a"], ("get_order", {"order_id": "A-1"}))


def test_yaml_values_take_their_schemas_type(workspace, cli, tmp_path):
    text = """
- id: 1.10
  user_query: 42
  notes: mine
  tools:
    - name: f
      parameters: {country: str, day: str, version: str, time: str, gift: bool, count: int, codes: "List[str]", x: any}
  expected:
    function: f
    arguments: {country: no, day: 2026-03-01, version: 1.10, time: 12:30, gift: no, count: 010,
                codes: [1, 0x1F], x: 007}
"""
    cases, warnings = imported(cli, workspace, written(tmp_path / "cases.yml", text))
    texts = {"country": "no", "day": "2026-03-01", "version": "1.10", "time": "12:30", "x": "007"}
    assert cases["1.10"].expect.answers[0][0].arguments == texts | {"gift": False, "count": 10, "codes": ["1", "0x1F"]}
    assert warnings.strip().endswith("these fields are not read: notes.")


def test_required_names_accept_any_value_and_each_option_is_checked(workspace, cli, tmp_path):
    expected = {"type": "tool_call", "function_name": "get_order", "required_args": ["order_id"]}
    rows = [
        {"prompt": "Any order", "tools": [GET_ORDER], "expected": expected},
        {"prompt": "One", "tools": [GET_ORDER], "expected": expected | {"optional_args_enum": {"order_id": ["A", 2]}}},
    ]
    cases, warnings = imported(cli, workspace, write_lines(tmp_path / "cases.jsonl", rows))
    assert [passes(cases["1"], ("get_order", given)) for given in ({"order_id": "Z"}, {})] == [True, False]
    assert [passes(cases["2"], ("get_order", given)) for given in ({"order_id": "A"}, {})] == [True, False]
    assert ("line 1" in warnings, "line 2: the expected answer breaks" in warnings) == (False, True)


def test_tools_that_have_only_a_name_are_inferred_from_all_the_answers(workspace, cli, tmp_path):
    text = """
scenarios:
  - prompt: Weather in Paris?
    tools: [weather, tides]
    expected: {function_name: weather, required_args: [city: Paris], optional_args_enum: []}
  - prompt: Rome for 3 days?
    tools: [name: weather]
    expected: {function_name: weather, required_args: {city: Rome, days: 3}}
"""
    cases, warnings = imported(cli, workspace, written(tmp_path / "cases.yaml", text))
    assert (names(cases["1"]), cases["1"].tools[0]) == (["weather", "tides"], cases["2"].tools[0])
    assert [passes(cases["1"], ("weather", {"city": city})) for city in ("Paris", "Rome")] == [True, False]
    assert "inferred from the answers: weather, tides" in warnings


def test_what_only_the_schema_requires_may_have_any_value(workspace, cli, tmp_path):
    tool = {"name": "weather", "parameters": {"city": "str", "day": "str"}}
    expected = {"type": "tool_call", "function_name": "weather", "required_args": {"city": "Paris"}}
    path = written(tmp_path / "c.json", {"prompt": "Paris?", "tools": [tool], "expected": expected})
    cases, warnings = imported(cli, workspace, path)
    assert [passes(cases["1"], ("weather", {"city": city, "day": "Mon"})) for city in ("Paris", "Rome")] == [
        True,
        False,
    ]
    assert "lacks 'day', which its schema requires" in warnings


def test_a_slip_in_the_first_case_refuses_its_folder(workspace, cli, tmp_path):
    written(tmp_path / "suite/functions.json", [GET_ORDER])
    written(tmp_path / "suite/a.json", [CASE])
    written(tmp_path / "suite/b.json", [{"id": "b", "query": "Hi", "expect": []}, CASE])
    outcome = cli("set", "import", tmp_path / "suite", "--name", "x")
    assert (outcome.code, "b.json, line 1, item 1: expected: Field required" in outcome.err) == (2, True)


def test_cases_in_a_file_named_like_a_tools_file_are_not_dropped(workspace, cli, tmp_path):
    written(tmp_path / "suite/tools.json", [GET_ORDER])
    written(tmp_path / "suite/functions.json", [CASE])
    cases, warnings = imported(cli, workspace, tmp_path / "suite")
    assert (list(cases), warnings) == ([CASE["id"]], "")


def test_a_folder_may_mix_calls_code_and_terminal_cases(workspace, cli, tmp_path):
    written(tmp_path / "suite/tools.json", [GET_ORDER])
    written(tmp_path / "suite/broken.json", "{mend me")
    text = f"""
- {json.dumps(CASE)}
- id: mend
  prompt: Mend the file.
  repo_context: [broken.json]
  expected: {{type: code_execution, sandbox_command: python -m json.tool broken.json}}
- id: write
  prompt: Write 1.10 to out.txt.
  expected: {{type: terminal_execution, checks: [file_exists: out.txt, file_contains: 1.10]}}
"""
    cases, warnings = imported(cli, workspace, written(tmp_path / "suite/cases.yaml", text).parent)
    assert ([case.kind for case in cases.values()], warnings) == (["step", "code_execution", "terminal_execution"], "")
    assert cases["write"].task["checks"][1]["text"] == "1.10"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"user_query": None}, "user_query: Field required"),
        ({"expected": None}, "expected: Field required"),
        ({"expected": [{"function": "get_order", "argumnets": {}}]}, "expected.0.argumnets: no such field"),
        ({"expected": [{"function": "get_order", "arguments": "{cut"}]}, "expected.0.arguments"),
        ({"expected": [{"function": "get_order", "arguments": {"a": {"$near": 1}}}]}, "a matcher holds"),
        ({"expected": {"type": "llm_judge"}}, "expected.type: 'llm_judge' is not supported"),
        ({"expected": {"type": "tool_call"}}, "expected.function_name: Field required"),
        ({"tools": ["get_ordr"]}, "tools.0: 'get_ordr' is not defined"),
        ({"id": "a"}, "id: an earlier case has the same id (line 1)"),
    ],
)
def test_a_malformed_case_names_its_place_and_field(workspace, cli, tmp_path, fields, message):
    written(tmp_path / "tools.json", [GET_ORDER])
    outcome = cli(
        "set", "import", write_lines(tmp_path / "c.jsonl", [CASE, CASE | {"id": "b"} | fields]), "--name", "x"
    )
    assert (outcome.code, cli("set", "list").out) == (2, "")
    assert "c.jsonl, line 2: " in outcome.err
    assert message in outcome.err


def test_yaml_reads_back_what_was_written(tmp_path):
    rng = random.Random(0)
    scalars = ["no", "007", "2026-01-01", "1.10", "", "null", "é\n", "12:30", "true", 0, -3, 1.5, 1e-07, True, None]

    def value(depth):
        items = [value(depth - 1) for _ in range(rng.randint(0, 3))] if depth else []
        return rng.choice([rng.choice(scalars), items, dict(zip(["on", "1", "a b"], items, strict=False))])

    documents = [{"value": value(3)} for _ in range(100)]
    path = written(tmp_path / "values.yaml", yaml.safe_dump_all(documents))
    assert [record for _, record in records(path)] == documents


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\na: 2", "line 2: not valid YAML .this key is given twice"),
        ("a: &a [*a]", "nested deeper"),
        ("[" * 2000, "nested deeper"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "aliases stand for"),
    ],
    ids=["twice", "circle", "deep", "aliases"],
)
def test_yaml_limits(tmp_path, text, message):
    with pytest.raises(FlywheelError, match=message):
        list(records(written(tmp_path / "bad.yaml", text)))
