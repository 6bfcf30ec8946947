"""What a released Flywheel stored opens whole, as a workspace and from a backup. `make.py` says how it was made."""

import json
import lzma
import tarfile
from pathlib import Path

import pytest

from flywheel.cli import main
from tests.builders import write_lines
from tests.released import traffic

RELEASE = Path(__file__).with_name("f200524")
PRINTED = json.loads((RELEASE / "printed.json").read_text())


@pytest.fixture(params=["workspace", "backup"])
def run(request, tmp_path, monkeypatch, capsys):
    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert code == 0, printed.err
        return [json.loads(line) for line in printed.out.splitlines()] if "--json" in arguments else printed.out

    (tmp_path / "key").write_text(traffic.KEY)
    monkeypatch.setenv("FLYWHEEL_KEY_FILE", str(tmp_path / "key"))
    monkeypatch.setenv("FLYWHEEL_HOME", str(tmp_path / "home"))
    if request.param == "workspace":
        with tarfile.open(RELEASE / "workspace.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
    else:
        (tmp_path / "backup.zip").write_bytes(lzma.decompress((RELEASE / "backup.xz").read_bytes()))
        run("restore", tmp_path / "backup.zip", "--no-later-erasures")
    return run


def steps(run):
    return [json.loads(line) for line in run("export", "steps").splitlines()]


def only(record, fields):
    return {field: record[field] for field in fields}


def test_everything_reads_as_the_release_printed_it(run):
    # As JSON text, so that the order of a message's keys counts. Later releases may add fields.
    assert json.dumps([only(step, PRINTED["steps"][0]) for step in steps(run)]) == json.dumps(PRINTED["steps"])
    counts = ("steps", "conversations", "prelabelled", "drawn", "reviewed", "set_versions", "runs", "spans_waiting")
    assert only(run("status", "--json")[0], counts) == only(PRINTED["status"], counts)
    cases = [json.loads(line) for line in PRINTED["set"].splitlines()]
    parts = ("expect", "provenance")
    shown = [case | {part: only(case[part], cases[0][part]) for part in parts} for case in run("set", "show", "--json")]
    assert [only(case, cases[0]) for case in shown] == cases
    assert run("report", "--json")[0]["error_rate"] == pytest.approx(PRINTED["report"]["error_rate"], abs=1e-5)


def test_the_baseline_run_is_scored_as_before(run):
    (shown,) = run("runs", "show", PRINTED["run_id"], "--json")
    fields = ("id", "replies", "passes")
    assert [only(row, fields) for row in shown["rows"]] == [only(row, fields) for row in PRINTED["run"]["rows"]]
    for listed in (run("baseline", "show"), run("runs", "list")):
        assert PRINTED["run_id"] in listed and "%" not in listed  # its stored rate credited unjudged replies
    assert "% pass" in run("runs", "show", PRINTED["run_id"])


def test_the_same_rows_are_not_doubled_and_the_erased_stay_out(run, tmp_path):
    rows = [*map(traffic.row, range(len(traffic.PEOPLE))), traffic.spans("stored-spans", 0)]
    run("ingest", write_lines(tmp_path / "rows.jsonl", rows))
    fields = ("id", "messages", "text", "calls", "label")
    assert [only(step, fields) for step in steps(run)] == [only(step, fields) for step in PRINTED["steps"]]


def test_spans_that_waited_in_the_spool_are_stored(run):
    run("ingest")
    known = {step["id"] for step in PRINTED["steps"]}
    (new,) = [step for step in steps(run) if step["id"] not in known]
    assert new["text"] == "Let me see."
    assert traffic.REQUESTS[1] in new["messages"][0]["content"]
    assert traffic.PEOPLE[1][1] not in json.dumps(new)


def test_conversations_go_on_with_the_same_stand_ins(run, tmp_path):
    # The first turn's words again, so the stand-ins must be the first turn's too.
    longer = traffic.row(2)
    longer["messages"] += [{"role": "user", "content": traffic.question(2)}, {"role": "assistant", "content": "Noted."}]
    run("ingest", write_lines(tmp_path / "rows.jsonl", [longer, traffic.spans("stored-spans", 0, traffic.question(0))]))

    def questions(step):
        return [message["content"] for message in step["messages"] if message["role"] == "user"]

    first = {step["conversation_id"]: questions(step)[0] for step in PRINTED["steps"]}
    later = [step for step in steps(run) if step["text"] == "Noted."]
    assert len(later) == 2
    for step in later:
        assert questions(step) == [first[step["conversation_id"]]] * 2


def test_the_same_labels_give_cases_with_the_same_hashes(run, tmp_path, capsys):
    """But for a reply with no call, whose case gains its words and nothing else. No candidate is asked again."""
    files = tmp_path / "home/sets/cases"
    before, old = set(files.iterdir()), run("set", "show", "--json")
    run("label")
    run("promote")
    texts = {step["id"]: step["text"] for step in PRINTED["steps"] if not step["calls"]}
    spoken = [case for case in old if case["expect"]["answers"] == [[]] and case["provenance"]["step_id"] in texts]
    for case in spoken:
        case["expect"]["said"] = [texts[case["provenance"]["step_id"]]]
    assert run("set", "show", "--json") == old
    assert [case["id"] for case in old] == [row["id"] for row in PRINTED["run"]["rows"]]
    assert before < set(files.iterdir()) and len(set(files.iterdir()) - before) == len(spoken) < len(old)
    main(["gate", "current", "--json"])
    assert json.loads(capsys.readouterr().out)["gates"][0]["compared"] == len(old)


def test_what_was_exported_for_fine_tuning_stays_out_of_sets(run, tmp_path):
    ledger = json.loads((tmp_path / "home/sets/training.json").read_text())["conversations"]
    trained = next(step for step in PRINTED["steps"] if step["conversation_id"] in ledger)
    # The ledger knows this copy by its MinHash alone.
    cases = [{"user_query": query, "expected": []} for query in (trained["messages"][1]["content"], "Hello")]
    (tmp_path / "cases.json").write_text(json.dumps({"tools": traffic.TOOLS, "cases": cases}))
    run("set", "import", tmp_path / "cases.json", "--name", "mine")
    assert [case["messages"][-1]["content"] for case in run("set", "show", "mine", "--json")] == ["Hello"]


def test_a_released_run_is_compared_but_cannot_pass_until_it_is_made_again(run, capsys):
    assert main(["gate", "current"]) == 3
    assert "does not record all that current was made of" in capsys.readouterr().out
