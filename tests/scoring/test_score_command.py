import json

import pytest

from tests.builders import tool, write_lines

AREA = tool(
    "geo.area",
    required=["base"],
    base="integer",
    unit="string",
    points={"type": "array", "items": {"type": "number"}},
    shape="object",
)
TRUTH = [
    {"geo.area": {"base": [10], "unit": ["sq. m", ""], "points": [[1.0], ""], "shape": ["", {"kind": ["a", "b"]}]}}
]


def chat_row(arguments, **fields):
    calls = [{"id": "1", "type": "function", "function": {"name": "geo.area", "arguments": json.dumps(arguments)}}]
    messages = [{"role": "user", "content": "Area?"}, {"role": "assistant", "content": None, "tool_calls": calls}]
    return {"messages": messages, "tools": [AREA], **fields}


def scored(cli, path, rows, *options):
    outcome = cli("score", write_lines(path / "rows.jsonl", rows), "--json", *options)
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out)


def test_gold_and_predicted_rows_are_scored_in_input_order(cli, tmp_path):
    gold = [{"name": "swap", "arguments": {"amount": "1.50"}}]
    rows = [
        {"gold_tools": gold, "predict_tools": [{"name": "swap", "arguments": {"amount": "150"}}]},
        {"gold_tools": gold, "predict_tools": [{"name": "swap", "arguments": '{"amount": "1.50"}'}], "id": "b"},
        {"gold_tools": json.dumps(gold), "predict_tools": None},
    ]
    report = scored(cli, tmp_path, rows, "--contract", "exact")
    assert [(row["id"], row["passed"]) for row in report["rows"]] == [(1, False), ("b", True), (3, False)]
    assert report["rows"][0]["errors"][0]["path"] == "amount"
    assert '1 (fail): wrong_value: call 1, swap, amount: expected "1.50"' in cli("score", tmp_path / "rows.jsonl").out


@pytest.mark.parametrize(
    ("arguments", "bfcl", "default"),
    [
        ({"base": 10}, True, True),
        ({"base": 10, "shape": {"kind": "b"}}, True, True),
        ({"base": 10, "unit": "SQM"}, True, False),
        ({"base": 10, "unit": ""}, True, False),
        ({"base": 10.0}, False, True),
        ({"base": 10, "points": [1]}, False, True),
        ({"base": 10, "shape": {"kind": "c"}}, False, False),
        ({"unit": "sq. m"}, False, False),
    ],
)
def test_ground_truth_under_bfcls_rules_and_our_own(cli, tmp_path, arguments, bfcl, default):
    rows = [chat_row(arguments, ground_truth=TRUTH)]
    verdicts = [scored(cli, tmp_path, rows, "--contract", name)["rows"][0]["passed"] for name in ("bfcl", "default")]
    assert verdicts == [bfcl, default]


def test_a_contract_of_ones_own_and_an_expectation_with_a_tolerance(cli, tmp_path):
    contract = tmp_path / "ours.yaml"
    contract.write_text("name: ours\nversion: 3\nstrings: caseless\n")
    expect = {"answers": [[{"name": "geo.area", "arguments": {"base": {"$near": 10, "$within": 1}, "unit": "M"}}]]}
    report = scored(cli, tmp_path, [chat_row({"base": 11, "unit": "m"}, expect=expect)], "--contract", contract)
    assert (report["contract"], report["pass_rate"], report["exact_match"]) == ("ours v3", 1, 0)
    contract.write_text("name: ours\nversion: 3\nstring: caseless\n")
    assert "string: no such field" in cli("score", tmp_path / "rows.jsonl", "--contract", contract).err
    contract.write_text("name: ours\nversion: 3\nstrings: exact\nstrings: caseless\n")
    assert "line 4" in cli("score", tmp_path / "rows.jsonl", "--contract", contract).err
    assert "default, exact, bfcl" in cli("score", tmp_path / "rows.jsonl", "--contract", "bcfl").err


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"gold_tools": []}, "not a prediction"),
        ({"gold_tools": [1], "predict_tools": []}, "gold_tools is not a list of {name, arguments}"),
        (chat_row({}, ground_truth=[{"geo.area": {"base": 10}}]), "ground_truth is not a list"),
        (chat_row({}, expect={"answers": [[{"name": "f", "arguments": {"a": {"$near": 1}}}]]}), "$near with $within"),
        ({"messages": [{"role": "user", "content": "?"}], "ground_truth": []}, "does not end with the assistant's"),
    ],
)
def test_a_bad_row_is_refused_with_its_place(cli, tmp_path, row, message):
    outcome = cli("score", write_lines(tmp_path / "rows.jsonl", [chat_row({}, ground_truth=[]), row]))
    assert (outcome.code, outcome.out) == (2, "")
    assert "rows.jsonl, line 2" in outcome.err
    assert message in outcome.err
