"""Only a run of today's candidate on today's whole set can pass it."""

import json
import sys

import pytest

from flywheel.dashboard.gating import standings
from flywheel.dashboard.run_history import read_history
from flywheel.episodes.daily import due_runs
from flywheel.regression.baseline import load_baseline
from flywheel.regression.runs import find_run, runs_folder, write_run
from flywheel.regression.sets import PROMOTED, save_set
from flywheel.regression.testing import assert_no_regression
from flywheel.scoring.expectation import Expectation, ExpectedCall
from flywheel.workspace import Workspace
from tests.builders import configured, tool
from tests.fake_model import Response, completion
from tests.regression.shop import order_case, order_number, order_set, with_candidates, wrong_on

SETTINGS = (
    "[regression.gate]\nmargin = 0.25\nclass_margins = {}\nsmoke_max_broken = 1\n[regression.sets]\nsmoke_size = 4\n"
)
CODES = {"pass": 0, "fail": 1, "inconclusive": 3}
AGENT = """
import pathlib, agent_rules

def answer(request):
    with open("calls.log", "a") as log:
        log.write("asked")
    order = pathlib.Path("prefix.txt").read_text() + agent_rules.number(request)
    return {"content": None, "tool_calls": [{"function": {"name": "get_order", "arguments": {"order_id": order}}}]}
"""


@pytest.fixture
def verdict(workspace, cli):
    """The command's verdict on "new", which the dashboard and the metrics must share."""

    def of_new():
        outcome = cli("gate", "new", "--json")
        found = json.loads(outcome.out)["verdict"]
        history = read_history(workspace)
        runs = [run for run in history.runs if run.header.candidate == "new"]
        [(_, shown)] = standings(Workspace(workspace.home), history, runs, in_full=True)
        assert (outcome.code, shown.decision.verdict) == (CODES[found], found)
        return found

    return of_new


@pytest.fixture
def passing(workspace, server, cli, verdict):
    order_set(workspace, 12)
    (workspace.home / "prompt.txt").write_text("Be right.")
    with_candidates(workspace, server, 'retries = 0\nsystem_prompt_file = "prompt.txt"', SETTINGS)
    assert cli("run").code == cli("baseline", "set", "old").code == 0
    assert verdict() == "pass"


def rewrite(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("wrong, expected", [((), "pass"), (range(12, 23), "fail")])
def test_new_cases_count_and_the_baseline_is_asked_only_those(
    workspace, passing, server, cli, verdict, wrong, expected
):
    order_set(workspace, 23)
    assert verdict() == "inconclusive"
    server.answer, asked, before = wrong_on(wrong), len(server.requests), load_baseline(workspace, "orders")
    cli("run", "new")
    assert sorted(order_number(b) for b in server.requests[asked:] if b["model"] == "old") == list(range(12, 23))
    assert load_baseline(workspace, "orders").attempts[:12] == before.attempts
    assert verdict() == expected


def test_a_run_of_every_candidate_extends_the_baseline_at_no_further_cost(workspace, passing, server, cli, verdict):
    order_set(workspace, 13)
    asked = len(server.requests)
    cli("run")
    assert (len(server.requests) - asked, verdict()) == (26, "pass")


def test_a_changed_candidate_cannot_extend_its_baseline(workspace, passing, cli, verdict):
    order_set(workspace, 13)
    rewrite(workspace.settings_path, 'model = "old"', 'model = "other"')
    cli("run")
    assert verdict() == "inconclusive"
    assert "The baseline lacks 1 of the 13 cases" in cli("gate", "new").out
    with pytest.raises(AssertionError, match="The baseline lacks"):
        assert_no_regression("new")


def test_the_daily_flow_runs_the_baselines_candidate_first(workspace, server, cli):
    order_set(workspace, 1, PROMOTED)
    workspace = with_candidates(workspace, server)
    assert cli("run", "new").code == cli("baseline", "set", "new").code == 0
    assert due_runs(workspace) == [("new", PROMOTED), ("old", PROMOTED)]


def test_a_stale_run_does_not_pass(workspace, passing, cli, verdict):
    edits = [
        ("flywheel.toml", 'model = "new"', 'model = "newer"'),
        ("flywheel.toml", 'model = "new"', 'model = "new"\nparameters = {temperature = 2}'),
        ("flywheel.toml", 'model = "new"', 'model = "new"\ntool_descriptions = {get_order = "Never."}'),
        ("flywheel.toml", "[regression.gate]", "[regression]\nrepeats = 3\n[regression.gate]"),
        ("prompt.txt", "right", "wrong"),
    ]
    run_id = find_run(workspace, "new").header.id
    for name, old, new in edits:
        rewrite(workspace.home / name, old, new)
        assert (verdict(), cli("gate", run_id).code) == ("inconclusive", 3), new
        rewrite(workspace.home / name, new, old)
    rewrite(workspace.settings_path, "retries = 0", "retries = 1")
    assert verdict() == "pass"


def test_a_run_with_no_fingerprint_does_not_pass(workspace, passing, verdict):
    run = find_run(workspace, "new")
    run.header.fingerprint = None
    write_run(runs_folder(workspace) / f"{run.header.id}.jsonl", run)
    assert verdict() == "inconclusive"


def test_a_python_candidate_goes_stale_with_any_file_that_it_loads(workspace, cli, verdict, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    rules = 'def number(request):\n    return request.messages[-1]["content"][:-1].partition("-")[2]\n'
    files = {"shop_agent.py": AGENT, "agent_rules.py": rules, "prefix.txt": "A-"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    order_set(workspace, 12)
    table = '[regression.candidates.{}]\nprovider = "python"\nmodel = "shop_agent:answer"\n'
    configured(workspace, table.format("old") + table.format("new") + SETTINGS)
    assert cli("run").code == cli("baseline", "set", "old").code == 0
    del sys.modules["shop_agent"], sys.modules["agent_rules"]
    (tmp_path / "calls.log").unlink()
    for name, text in files.items():
        assert verdict() == "pass"
        (tmp_path / name).write_text(text + "\n")
        assert verdict() == "inconclusive"
        assert f"{name}, which new loads, has changed" in cli("gate", "new").out
        (tmp_path / name).write_text(text)


def test_a_smaller_run_can_fail_a_candidate_but_never_pass_it(workspace, passing, server, cli, verdict):
    server.answer = wrong_on(range(12))
    cli("run", "new", "--smoke")
    assert verdict() == "fail"
    cli("run", "new")
    server.answer = wrong_on([])
    for options in (["--smoke"], ["--limit", "11"], ["--case", "case-000"]):
        cli("run", "new", *options)
        assert (verdict(), cli("gate", find_run(workspace, "new").header.id).code) == ("fail", 3)
    assert cli("gate", "new", "--smoke").code == 1


def test_a_smoke_verdict_must_be_asked_for(workspace, server, cli, verdict):
    order_set(workspace, 12)
    with_candidates(workspace, server, rest=SETTINGS)
    assert cli("run", "old").code == cli("baseline", "set", "old").code == cli("run", "new", "--smoke").code == 0
    assert verdict() == "inconclusive"
    assert "new: PASS (smoke subset only)" in cli("gate", "new", "--smoke").out
    assert_no_regression("new", smoke=True)
    cli("run", "new", "--smoke", "--limit", "3")
    assert cli("gate", "new", "--smoke").code == 3


def test_a_pass_on_another_set_hides_no_failure(workspace, passing, server, cli):
    server.answer = wrong_on(range(12))
    cli("run", "new")
    server.answer = wrong_on([])
    order_set(workspace, 12, "easy")
    assert cli("run", "--set", "easy").code == cli("baseline", "set", "old").code == 0
    assert (cli("gate", "new").code, cli("gate", "new", "--set", "easy").code) == (1, 0)


def test_an_interrupted_run_leaves_no_earlier_pass_standing(workspace, passing, server, cli, tmp_path):
    reports = "--markdown", tmp_path / "gate.md", "--junit", tmp_path / "gate.xml"
    assert cli("gate", "new", *reports).code == 0
    server.answer = lambda body: Response({}, 503)
    cli("run", "new")
    assert cli("gate", "new", *reports).code == 2
    for path in reports[1::2]:
        assert ("PASS" in path.read_text(), "has not finished" in path.read_text()) == (False, True)
    history = read_history(workspace)
    shown = {run.header.candidate: gated for run, gated in standings(workspace, history, history.runs, in_full=True)}
    assert shown["new"].decision.verdict == "inconclusive"


@pytest.fixture
def letters(workspace, server, cli):
    """Runs 24 cases whose tool gives no hint that it writes, with the text that each candidate sends in the first 8."""

    def run(**texts):
        expect = Expectation([[ExpectedCall("notify", {"body": "It is approved."})]])
        cases = [order_case(n, expect=expect, tools=[tool("notify", body="string")]) for n in range(24)]
        save_set(workspace, "letters", cases)
        server.answer = lambda body: completion(
            ("notify", json.dumps({"body": texts[body["model"]] if order_number(body) < 8 else "It is approved."}))
        )
        with_candidates(workspace, server, rest=SETTINGS)
        assert cli("run").code == cli("baseline", "set", "old").code == 0

    return run


@pytest.mark.parametrize(
    "old, expected",
    [("It is approved.", "inconclusive"), ("We approved it.", "inconclusive"), ("It is rejected.", "pass")],
)
def test_unjudged_replies_cancel_out_only_if_they_are_the_same(letters, cli, verdict, old, expected):
    letters(old=old, new="It is rejected.")
    assert verdict() == expected
    [report] = json.loads(cli("gate", "new", "--json").out)["gates"]
    assert (report["unjudged"], report["broken"], report["candidate_pass_rate"]) == (8, [], 16 / 24)


def test_saved_replies_are_judged_by_the_contract_as_it_is_today(workspace, letters, verdict):
    (workspace.home / "own.yaml").write_text("name: own\nversion: 1\nfree_text: {ignored: [notify.body]}")
    letters(old="It is approved.", new="It is rejected.")
    rewrite(workspace.settings_path, "[regression.gate]", '[regression]\ncontract = "own.yaml"\n[regression.gate]')
    assert verdict() == "pass"
    rewrite(workspace.home / "own.yaml", "notify.body", "")
    assert verdict() == "fail"


def test_the_pages_and_the_junit_file_show_unjudged_cases_apart(workspace, letters, cli, tmp_path):
    letters(old="It is approved.", new="It is rejected.")
    cli("gate", "new", "--junit", tmp_path / "gate.xml")
    assert (tmp_path / "gate.xml").read_text().count('<skipped message="unjudged"') == 8
    history = read_history(workspace)
    shown = {run.header.candidate: gated for run, gated in standings(workspace, history, history.runs, in_full=True)}
    assert (len(shown["new"].cases["unjudged"]), shown["new"].cases["failing"]) == (8, [])


def test_the_server_in_the_environment_is_used_and_is_part_of_the_candidate(workspace, server, cli, monkeypatch):
    order_set(workspace, 12)
    table = '[regression.candidates.{}]\nmodel = "m"\n'
    configured(workspace, table.format("old") + table.format("new") + SETTINGS)
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert cli("run").code == cli("baseline", "set", "old").code == cli("gate", "new").code == 0
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/other")
    assert cli("gate", "new").code == 3
