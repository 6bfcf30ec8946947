import json
from pathlib import Path

import pytest

from flywheel import api
from flywheel.regression.sets import load_set
from tests.importing.helpers import imported, names, passes, written

DATA = Path(__file__).parents[1] / "data" / "peers"
ORDER = {"order_id": "4417"}
FORMATS = [f"--format={name}" for name in ("deepeval", "ragas", "inspect", "langsmith", "phoenix")]
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "get_order", "parameters": SCHEMA}}]


@pytest.mark.parametrize("suffix", ["json", "jsonl", "csv"])
def test_deepevals_goldens(cli, workspace, suffix):
    cases, warnings = imported(cli, workspace, DATA / f"deepeval.{suffix}")
    assert list(cases) == ["refund", "status"]
    assert names(cases["status"]) == ["get_order", "refund"]
    assert passes(cases["status"], ("get_order", ORDER))
    assert not passes(cases["status"], ("get_order", {"order_id": "1"}))
    assert cases["refund"].expect.answers[0][0].arguments is None
    assert "no expected_tools is left out" in warnings


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_a_ragas_conversation_is_a_case_for_each_decision(cli, workspace, suffix):
    cases, _ = imported(cli, workspace, DATA / f"ragas.{suffix}")
    assert passes(cases["1"], ("get_order", ORDER))
    assert [message.role for message in cases["1.2"].messages] == ["user", "assistant", "tool"]
    assert passes(cases["1.2"], ("refund", ORDER | {"amount": 12.5}))
    assert not passes(cases["1.2"], ("refund", ORDER | {"amount": 125}))  # what the recorded agent did
    assert cases["2"].expect.answers == [[]]


def test_a_table_as_people_save_it_gives_the_same_cases(cli, workspace, tmp_path):
    text = (DATA / "ragas.csv").read_text().replace('"[', '" [').replace("\n", "\r\n,\r\n")
    (saved := tmp_path / "saved.csv").write_bytes(f"\ufeffOur cases\r\n{text}".encode())
    assert imported(cli, workspace, saved)[0] == imported(cli, workspace, DATA / "ragas.csv")[0]


def test_mbpp_shows_one_assertion_and_takes_only_the_solutions_names(cli, workspace, tmp_path):
    checks = ["assert math.isclose(area(1), 3.1416, rel_tol=0.001)", "assert area(0) == 0"]
    code = "import math\r\ndef area(r):\r\n\treturn math.pi * r * r"
    problem = {"task_id": 7, "text": "Find a circle's area.", "code": code, "test_list": checks, "test_setup_code": ""}
    case = imported(cli, workspace, written(tmp_path / "mbpp.json", [problem]))[0]["7"]
    assert case.kind == "code_execution"
    assert [check in case.messages[-1].text for check in checks] == [True, False]
    test = case.task["files"]["test_solution.py"]
    assert (test["role"], test["content"].splitlines()) == (
        "hidden",
        ["import math", "from solution import area", *checks],
    )
    broken = written(tmp_path / "broken.json", [problem | {"test_list": ["assert size(1)"]}])
    assert "calls nothing that `code` defines" in cli("set", "import", broken, "--name", "x").err


@pytest.fixture
def export(cli, workspace, tmp_path):
    def row(id, text, **expect):
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]
        return {"id": id, "messages": messages, "tools": TOOLS, "expect": expect}

    either = {"name": "get_order", "arguments": {"order_id": {"$one_of": ["4417", "#4417"]}}}
    rows = [row("a", "Where is 4417? I am mira@example.com", answers=[[either]]), row("b", "Thanks", answers=[[]])]
    imported(cli, workspace, written(tmp_path / "rows.json", [*rows, row("c", "Hm", forbidden=[[either]])]))
    return cli("set", "export", tmp_path / "out", *FORMATS).err


def test_an_export_says_what_it_loses_and_comes_back_whole(cli, workspace, tmp_path, export):
    assert export.count(": 2 cases.") == export.count("Left out 1: they say what is wrong") == 5
    assert export.count("In 1, it cannot hold arguments that may have several values") == 5
    original, folder = load_set(workspace, "imported").cases[:2], tmp_path / "out" / "formats"
    for name in ("deepeval.json", "ragas.jsonl"):
        assert list(imported(cli, workspace, folder / name)[0].values()) == original

    goldens = json.loads((folder / "deepeval.json").read_text())
    assert [golden["expected_tools"] for golden in goldens] == [[{"name": "get_order", "input_parameters": ORDER}], []]
    goldens[0]["expected_tools"][0]["input_parameters"] = {"order_id": "9"}
    edited = imported(cli, workspace, written(tmp_path / "edited.json", goldens))[0]["a"]
    assert passes(edited, ("get_order", {"order_id": "9"}))
    assert (edited.messages, edited.tools) == (original[0].messages, original[0].tools)


def test_erasure_and_a_later_export_reach_every_format(cli, workspace, tmp_path, export):
    def holding(text):
        return sum(text in path.read_text() for path in (tmp_path / "out" / "formats").iterdir())

    assert holding("mira@example.com") == 5
    (own := tmp_path / "out" / "formats" / "upload.py").write_text("print()")
    own.with_name(".killed.part").write_text("mira@example.com")
    assert cli("erase", "--conversation", "a").code == 0
    assert (holding("mira@example.com"), holding("Thanks")) == (0, 5)
    api.import_set(workspace, DATA / "deepeval.json", "other")
    assert cli("set", "export", tmp_path / "out", "--set", "other").code == 0
    assert (holding("Thanks"), holding("Where is 4417?")) == (0, 5)
    assert own.read_text() == "print()"
    assert "Use one of: deepeval" in cli("set", "export", tmp_path / "new", "--format", "excel").err
    assert not (tmp_path / "new").exists()
