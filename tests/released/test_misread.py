"""Steps that 0.1.0 misread are put right. `make_reports.py` says how the workspace was made."""

import json
import tarfile

import pytest

from tests.builders import write_lines
from tests.released import traffic
from tests.released.make_reports import FILES
from tests.released.test_released import RELEASE

PRINTED = json.loads((RELEASE / "reports.json").read_text())
FAULTY = {"adk-3281-any-of", "vllm-46924-stringified"}
NEVER_STORED = {"openai-tool-search"}


@pytest.fixture
def run(tmp_path, monkeypatch, request):
    with tarfile.open(RELEASE / "reports.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / "key").write_text(traffic.KEY)
    monkeypatch.setenv("FLYWHEEL_KEY_FILE", str(tmp_path / "key"))
    cli = request.getfixturevalue("cli")

    def run(*arguments, code=0):
        outcome = cli(*arguments)
        assert outcome.code == code, outcome.err
        return [json.loads(line) for line in outcome.out.splitlines() if line.startswith("{")] or outcome.err

    return run


def state(run):
    """After labelling and promoting: the steps, the senders with a label, the faults in the rate, and the cases."""
    run("label")
    run("promote")
    steps = run("export", "steps")
    faults = run("report", "--json")[0]["counts"]["faults_by_rule"]
    return steps, {step["service"] for step in steps if step["label"]}, faults, run("set", "show", "--json")


def test_labelling_mends_what_was_stored_and_the_files_mend_the_rest(run, tmp_path):
    assert len(PRINTED["labelled"]) == PRINTED["faults_by_rule"] == PRINTED["cases"] == 3
    steps, labelled, faults, cases = state(run)
    assert (labelled, faults, len(cases)) == (NEVER_STORED, 1, 1)
    assert {step["service"] for step in steps if step["prelabel"]["p_error"] >= 0.5} == FAULTY | NEVER_STORED

    # Another conversation under a misread row's id is still refused.
    (other,) = (json.loads(path.read_text()) for path in FILES if "namespaces" in path.name)
    other = write_lines(tmp_path / "other.jsonl", [other | {"input": "Where is parcel PX-1?"}])
    assert "an earlier row has this id" in run("ingest", other, code=2)

    run("ingest", *FILES)
    by_service = {step["service"]: step["id"] for step in run("export", "steps")}
    sound = ["openai-namespaces", "openai-shell-call", "openai-tool-search", "pydantic-ai-native-tool"]
    answers = write_lines(tmp_path / "ok.jsonl", [{"step_id": by_service[name], "verdict": "ok"} for name in sound])
    run("labels", "import", answers, "--annotator", "simulated")
    steps, labelled, faults, cases = state(run)
    assert PRINTED["steps"].items() <= {step["id"]: step["service"] for step in steps}.items()
    assert len(steps) == len(PRINTED["steps"]) + 4  # a search, a shell command and two rejected calls
    assert (labelled - {*sound}, faults) == ({"gemini-malformed-function-call", "groq-tool-use-failed"}, 2)

    confirmed = {case["provenance"]["step_id"]: case for case in cases if case["provenance"]["origin"] == "confirmed"}
    assert confirmed.keys() == {by_service[name] for name in sound}
    for case in confirmed.values():
        offered = {tool["function"]["name"] for tool in case["tools"]}
        assert {call["name"] for call in case["expect"]["answers"][0]} <= offered
    assert confirmed[by_service["pydantic-ai-native-tool"]]["messages"][-1]["content"] == "No strike today."


def test_a_misread_row_can_still_withdraw_its_consent(run, tmp_path):
    (row,) = (json.loads(path.read_text()) for path in FILES if "namespaces" in path.name)
    run("ingest", write_lines(tmp_path / "refusal.jsonl", [row | {"consent": False}]))
    assert "openai-namespaces" not in {step["service"] for step in run("export", "steps")}
