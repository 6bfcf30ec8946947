import json
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from flywheel.cli import build_parser
from flywheel.core.errors import UnavailableError
from flywheel.regression.alerts import alert_failure, alert_regression
from flywheel.regression.baseline import load_baseline
from flywheel.regression.gate import gate
from flywheel.regression.outbox import deliver_alerts
from flywheel.regression.promote import promote
from flywheel.regression.reports import as_junit, as_markdown, as_text
from flywheel.regression.sets import load_set, save_set
from flywheel.regression.testing import assert_no_regression
from flywheel.review import alternatives
from flywheel.settings.file import read_settings
from flywheel.store.database import insert_rows
from flywheel.workspace import Workspace
from tests.builders import call
from tests.fake_model import FakeModel, Response, completion
from tests.regression.shop import (
    label,
    order_case,
    order_number,
    order_set,
    order_step,
    store,
    with_candidates,
    wrong_on,
)

WIDE_MARGINS = "[regression.gate]\nmargin = 0.1\nclass_margins = {}\n"


@pytest.fixture
def compare(workspace, server, cli):
    """Runs both candidates, makes "old" the baseline, and gates "new"."""

    def run(answer, *options, rest=WIDE_MARGINS):
        server.answer = answer
        with_candidates(workspace, server, "retries = 0", rest)
        assert cli("run", *options).code == 0
        assert cli("baseline", "set", "old").code == 0
        outcome = cli("gate", "--json", *options)
        return outcome.code, json.loads(outcome.out)["gates"][0]

    return run


def test_a_worse_candidate_fails_with_its_broken_cases_and_their_differences(workspace, compare):
    order_set(workspace, 40)
    code, report = compare(wrong_on(range(8)))
    assert (code, report["verdict"], report["candidate_pass_rate"]) == (1, "fail", 0.8)
    assert [case["id"] for case in report["broken"]] == [f"case-{number:03}" for number in range(8)]
    assert report["broken"][3]["errors"][0]["message"].endswith('get_order, order_id: expected "A-3", got "B-0"')


def test_an_equal_candidate_passes(workspace, compare):
    order_set(workspace, 40)
    code, report = compare(wrong_on([]))
    assert (code, report["verdict"], report["broken"]) == (0, "pass", [])


def test_too_few_cases_are_inconclusive_and_say_how_many_would_do(workspace, compare):
    order_set(workspace, 10)
    code, report = compare(wrong_on([]), rest="")
    assert (code, report["verdict"], report["cases_needed"]) == (3, "inconclusive", 55)


def test_newly_fixed_cases_show_the_baselines_errors(workspace, compare, cli):
    order_set(workspace, 5)
    compare(wrong_on([2]))
    report = json.loads(cli("gate", "old", "--baseline", "new", "--json").out)["gates"][0]
    assert [(case["id"], case["errors"][0]["actual"]) for case in report["fixed"]] == [("case-002", "B-0")]


def test_provider_errors_never_make_a_pass_nor_a_failure(workspace, compare):
    order_set(workspace, 40)
    code, report = compare(wrong_on(range(8), Response({}, 400)))
    assert (code, report["provider_errors"], report["broken"]) == (3, 8, [])


@pytest.mark.parametrize(("wrong", "expected"), [(None, 1), (Response({}, 400), 3)])
def test_a_critical_case_must_pass(workspace, compare, wrong, expected):
    save_set(workspace, "orders", [order_case(number, critical=number == 0) for number in range(20)])
    code, report = compare(wrong_on([0], wrong), rest="[regression.gate]\nmargin = 0.5\nclass_margins = {}")
    assert code == expected
    assert "1 of 1 critical cases" in report["reasons"][0]


@pytest.mark.parametrize(("broken", "expected"), [(1, 0), (2, 1)])
def test_a_smoke_run_is_judged_by_its_count_of_broken_cases(workspace, compare, broken, expected):
    numbers = [int(case.id[-3:]) for case in order_set(workspace, 20).smoke(6)]
    rest = "[regression.sets]\nsmoke_size = 6\n[regression.gate]\nsmoke_max_broken = 1"
    code, report = compare(wrong_on(numbers[:broken]), "--smoke", rest=rest)
    assert (code, report["compared"]) == (expected, 6)


def test_todays_outage_does_not_pass_on_yesterdays_run(workspace, compare, server, cli):
    order_set(workspace, 3)
    compare(wrong_on([]))
    server.answer = lambda body: Response({}, 503)
    assert cli("run", "new").code == 2
    outcome = cli("gate", "new")
    assert outcome.code == 2
    assert "The latest run of new has not finished" in outcome.err


def test_the_first_gate_says_how_to_name_a_baseline_and_later_runs_never_move_it(workspace, server, cli):
    order_set(workspace, 2)
    with_candidates(workspace, server)
    cli("run")
    outcome = cli("gate")
    assert outcome.code == 2
    assert outcome.err.count("flywheel baseline set CANDIDATE") == 1
    cli("baseline", "set", "old")
    chosen = load_baseline(workspace, "orders").header.id
    cli("run")
    cli("gate")
    assert chosen in cli("baseline", "show").out


def test_runs_that_are_not_comparable_are_refused_with_the_reason(workspace, compare, cli):
    order_set(workspace, 3)
    compare(wrong_on([]))
    cli("baseline", "export", workspace.home / "baseline.jsonl")
    cli("run", "new", "--contract", "exact")
    assert "by the contract exact v1, and the baseline by a different one" in cli("gate", "new").err
    assert cli("gate", "new", "--contract", "exact").code == 3
    order_set(workspace, 3, name="other")
    cli("run", "new", "--set", "other")
    outcome = cli("gate", "new", "--baseline", workspace.home / "baseline.jsonl")
    assert outcome.code == 2
    assert "the run is on the set other, the baseline on orders" in outcome.err


def test_ci_needs_only_an_exported_set_and_a_baseline_file(workspace, compare, server, cli, tmp_path, monkeypatch):
    order_set(workspace, 30)
    compare(wrong_on(range(9)))
    cases, baseline, home = tmp_path / "cases", tmp_path / "baseline.jsonl", tmp_path / "ci"
    assert cli("set", "export", cases).code == cli("baseline", "export", baseline).code == 0
    home.mkdir()
    shutil.copy(workspace.settings_path, home)
    shutil.rmtree(workspace.home)
    monkeypatch.setenv("FLYWHEEL_HOME", str(home))
    assert cli("run", "new", "--set", cases).code == 0
    reports = "--junit", tmp_path / "gate.xml", "--markdown", tmp_path / "gate.md"
    assert cli("gate", "new", "--set", cases, "--baseline", baseline, *reports).code == 1
    suite = ElementTree.parse(tmp_path / "gate.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("31", "10")
    assert "## `new`: FAIL" in (tmp_path / "gate.md").read_text()

    assert_no_regression("old", cases=cases, baseline=baseline)
    with pytest.raises(AssertionError, match="Newly broken: 9"):
        assert_no_regression("new", cases=cases, baseline=baseline)
    assert {path.name for path in home.iterdir()} == {".gitignore", "flywheel.toml", "locks", "runs"}

    baseline.write_text("".join(baseline.read_text().splitlines(keepends=True)[:-2]))
    assert "has 28 of its 30 replies" in cli("gate", "new", "--set", cases, "--baseline", baseline).err


def test_the_ci_example_names_real_commands_and_settings():
    example = Path(__file__).parents[2] / "examples" / "ci"
    candidates = read_settings(example / "flywheel.toml").regression.candidates
    steps = yaml.safe_load((example / "github-actions.yml").read_text())["jobs"]["gate"]["steps"]
    commands = [shlex.split(step["run"])[1:] for step in steps if step.get("run", "").startswith("flywheel ")]
    run, gated = (build_parser().parse_args([word for word in words if word != "$SUBSET"]) for words in commands)
    assert run.candidates == gated.runs == list(candidates)


def test_a_valid_but_different_answer_goes_to_review_and_counts_once_accepted(workspace, compare, cli):
    store(workspace, [order_step(number) for number in range(4)])
    first = promote(workspace).version
    invalid = completion(("get_order", '{"order_id": 3}'))
    _, report = compare(lambda body: (wrong_on([3], invalid) if "A-3" in str(body) else wrong_on([1, 2]))(body))
    assert (len(report["broken"]), report["for_review"]) == (3, 2)
    assert [(item.step_id, item.accepted) for item in alternatives.verdicts(workspace)] == [
        ("step-1", None),
        ("step-2", None),
    ]
    assert promote(workspace).version == first

    with workspace.store.writing() as connection:
        keys = dict(connection.execute("SELECT step_id, key FROM proposals").fetchall())
        verdicts = {"step-1": "ok", "step-2": "error"}
        rows = [{"step_id": id, "key": keys[id], "author": "ada", "verdict": verdicts[id]} for id in verdicts]
        insert_rows(connection, "proposal_verdicts", rows)
    assert promote(workspace).version != first
    assert sorted(len(case.expect.answers) for case in load_set(workspace).cases) == [1, 1, 1, 2]
    report = json.loads(cli("gate", "new", "--set", "production", "--json").out)["gates"][0]
    assert (sorted(case["step_id"] for case in report["broken"]), report["for_review"]) == (["step-2", "step-3"], 0)


def test_trace_text_stays_text_in_reports_and_never_reaches_an_alert(workspace, compare, monkeypatch):
    order_set(workspace, 10)
    nasty = "secret\n````\n\x1b[2J<script>\x00\ud83d"
    compare(wrong_on(range(10), completion((nasty, json.dumps({"order_id": nasty})))))
    workspace = Workspace(workspace.home)
    result = gate(workspace, "new")
    assert "secret" in as_text(result)
    assert "\x1b" not in as_text(result)
    outside_fences = as_markdown(result).split("`````")[::2]
    assert "secret" in as_markdown(result)
    assert "secret" not in "".join(outside_fences)
    assert "<script>" in ElementTree.fromstring(as_junit([result]).encode()).findall(".//failure")[1].text

    with FakeModel(lambda body: Response(b"no", 500)) as hook:
        monkeypatch.setenv("FLYWHEEL_WEBHOOK_URL", f"{hook.origin}/token")
        assert alert_regression(workspace, gate(workspace, "old")) == 0
        assert [alert_regression(workspace, result) for _ in range(2)] == [1, 0]
        alert_failure(workspace, "the daily run", ValueError("secret"))
        with pytest.raises(UnavailableError, match="HTTP 500"):
            deliver_alerts(workspace)
    sent = hook.requests[0]["text"]
    assert all(text in sent for text in ("new failed the gate", "Newly broken: 10", "ValueError"))
    kept = (workspace.home / "alerts.jsonl").read_text()
    assert not any(text in sent + kept for text in ("secret", "get_order", "/token"))


def test_the_baselines_provider_errors_do_not_hide_broken_cases(workspace, server, cli):
    order_set(workspace, 50)
    with_candidates(workspace, server, rest=WIDE_MARGINS)
    broken = wrong_on(range(15))
    server.answer = lambda b: Response({}, 400) if b["model"] == "old" and order_number(b) < 15 else broken(b)
    cli("run")
    assert "15 provider errors" in cli("baseline", "set", "old").err
    outcome = cli("gate", "new")
    assert outcome.code == 3
    assert "in either run" in outcome.out


def test_more_repeats_than_the_baseline_had_raise_no_false_alarm(workspace, compare, server, cli):
    order_set(workspace, 12)
    compare(wrong_on([]))
    # An equal model that errs in one try of three is bound to show it in each case, and the baseline need not have.
    asked = len(server.requests)
    server.answer = lambda body: wrong_on(range(12) if len(server.requests) > asked + 24 else [])(body)
    with_candidates(workspace, server, "concurrency = 1", WIDE_MARGINS)
    cli("run", "new", "--repeats", "3")
    outcome = cli("gate", "new")
    assert outcome.code == 3
    assert "Tries compared for each case: 1" in outcome.out


def test_a_resumed_run_is_the_latest_though_another_came_between(workspace, compare, server, cli):
    order_set(workspace, 4)
    compare(wrong_on([]))
    with_candidates(workspace, server, "concurrency = 1")
    server.answer = wrong_on([3], Response({}, 402))
    assert cli("run", "new").code == 2
    server.answer = wrong_on([])
    cli("run", "new", "--limit", "1")
    assert json.loads(cli("runs", "show", "new", "--json").out)["subset"] == "some"
    assert "Resuming" in cli("run", "new").err
    assert json.loads(cli("runs", "show", "new", "--json").out)["subset"] == "all"


def test_a_refused_candidate_is_an_error_in_the_junit_file(workspace, compare, cli, tmp_path):
    order_set(workspace, 40)
    compare(wrong_on([]))
    assert cli("gate", "new", "never-run", "--junit", tmp_path / "reports" / "gate.xml").code == 2
    [error] = ElementTree.parse(tmp_path / "reports" / "gate.xml").findall(".//error")
    assert "never-run" in error.get("message")


def test_alternatives_outlive_a_corrected_label_and_keep_a_required_order(workspace):
    def judge(step, verdict, calls):
        alternatives.ask(workspace, [alternatives.Proposal(step.id, calls)])
        with workspace.store.writing() as connection:
            [(key,)] = connection.execute("SELECT key FROM proposals WHERE step_id = ?", [step.id]).fetchall()
            row = {"step_id": step.id, "key": key, "author": "ada", "verdict": verdict}
            insert_rows(connection, "proposal_verdicts", [row])

    look, refund = call("get_order", order_id="A-1"), call("refund_order", order_id="A-1")
    relabelled, swapped = order_step(0), order_step(1, calls=(refund, look))
    labels = [label(relabelled), label(swapped, "error", classes=("order_swap",), correction=(look, refund))]
    store(workspace, [relabelled, swapped], labels)
    judge(relabelled, "error", [look])
    judge(swapped, "ok", [call("get_order", order_id="a-1"), refund])
    store(workspace, [], [label(relabelled, "error", classes=("wrong_value",))])
    promote(workspace)
    expect = {case.provenance.step_id: case.expect for case in load_set(workspace).cases}
    assert [answer[0].arguments["order_id"] for answer in expect[relabelled.id].forbidden] == ["A-0", "A-1"]
    assert [[call.step for call in answer] for answer in expect[swapped.id].answers] == [[0, 1], [0, 1]]
