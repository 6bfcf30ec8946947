"""The manual's examples, run as they stand."""

import asyncio
import json
import os
import subprocess
import sys

import pytest
from pydantic import TypeAdapter

from flywheel import api
from flywheel.core.policy import load_policy
from flywheel.core.taxonomy import load_taxonomy
from flywheel.core.telemetry import TELEMETRY_OFF
from flywheel.intake.receiver import receiving
from flywheel.regression.results import contract_for, scorer_for
from flywheel.review.reviewer import open_reviewer
from flywheel.scoring.expectation import Expectation
from flywheel.scoring.scorer import Situation
from tests.argilla_server import argilla  # noqa: F401
from tests.builders import GET_ORDER, call, configured, free_port, step, write_lines, write_steps
from tests.docs.pages import README, ROOT, commands_in, examples
from tests.fake_model import FakeModel, completion

# What the SDK's examples take for granted.
APPLICATION = """
import sys, types, openai
client = openai.OpenAI(base_url=sys.argv[1], api_key="none")
model, question, tools = "my-model", "Where is order A-1042?", {tools}
messages = [dict(role="user", content=question)]
chat, user = types.SimpleNamespace(id="chat-93"), types.SimpleNamespace(id="customer-4711")
agent = types.SimpleNamespace(run=lambda question: exec({recording!r}, globals()))
"""


def exported(cli):
    return [json.loads(line) for line in cli("export", "steps").out.splitlines()]


@pytest.mark.usefixtures("argilla")
def test_the_readmes_stages_run_on_the_sample(workspace, cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    commands = commands_in(README)
    assert [(command[0], cli(*command).code) for command in commands] == [(command[0], 0) for command in commands]
    status = json.loads(cli("status", "--json").out)
    assert status["steps"] == status["prelabelled"] > 30
    assert len(open_reviewer(workspace).records()) == status["drawn"] > 0


def test_the_readmes_api_example_runs_in_a_fresh_process(workspace):
    program = examples(README, "python")[1] + "import os; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    environment = {name: value for name, value in os.environ.items() if name not in TELEMETRY_OFF}
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *faults, rate, telemetry_off = done.stdout.splitlines()
    assert any("A-8477" in fault for fault in faults)
    assert ("insufficient_evidence" in rate, telemetry_off) == (True, "1")


def test_a_notebook_does_the_whole_job_with_the_api(workspace, monkeypatch, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "notebook_candidate.py").write_text(examples("candidates", "python")[0])
    monkeypatch.chdir(tmp_path)
    candidate = '[regression.candidates.{}]\nprovider = "python"\nmodel = "notebook_candidate:answer"\n'
    configured(workspace, candidate.format("current") + candidate.format("next"))
    names = {"ask_reviewer": lambda step: "ok"}

    async def run_cells():  # a notebook's kernel has a running event loop
        for cell in examples("api", "python"):
            exec(cell, names)

    asyncio.run(run_cells())
    assert names["table"].num_rows == len(names["by_id"]) > 30
    assert "ticket-17" in names["table"]["source_id"].to_pylist()
    assert names["rate"].report["counts"]["reviewed"] == len(names["picks"]) == 20
    assert names["rate"].low <= names["rate"].estimate < names["rate"].high
    assert names["result"].compared == len(names["cases"].cases) > 0
    assert names["result"].verdict == "inconclusive"  # too few cases to tell
    page = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in api.__all__ if f"`{name}" not in page] == []


def test_the_instrumented_agents_reach_the_store(workspace, cli):
    start, recording, feedback, logs = examples("sdk", "python")
    # The call lacks its argument, and a faulty trace is kept whatever the sampling rate.
    with (
        FakeModel(lambda body: completion(("get_order", "{}"))) as model,
        receiving(workspace, "127.0.0.1", port := free_port(), None),
    ):
        application = APPLICATION.format(tools=[GET_ORDER], recording=recording)
        program = "\n".join([application, examples(README, "python")[0], start, feedback, logs])
        environment = os.environ | {"FLYWHEEL_ENDPOINT": f"http://127.0.0.1:{port}"}
        subprocess.run([sys.executable, "-c", program, model.url], env=environment, check=True)
    assert cli("ingest").code == 0
    steps = exported(cli)
    assert [(item["calls"][0]["name"], item["prompt_version"]) for item in steps] == [
        ("get_order", None),
        ("get_order", "v7"),
    ]
    assert steps[-1]["feedback"] == 1


def test_the_chat_row_is_ingested_with_the_tools_file(workspace, cli, tmp_path):
    configured(workspace, *examples("frameworks", "toml"))
    (workspace.home / "tools.json").write_text(json.dumps([GET_ORDER]))
    (tmp_path / "chats.jsonl").write_text(*examples("frameworks", "json"))
    assert cli("ingest", tmp_path / "chats.jsonl").code == 0
    assert [(item["source_id"], item["text"]) for item in exported(cli)] == [("ticket-17", "Hello.")]


def test_the_policy_the_taxonomy_and_the_rule_take_effect(workspace, cli):
    (workspace.home / "policy.yaml").write_text(examples("policy", "yaml")[0])
    (workspace.home / "taxonomy.yaml").write_text(*examples("labelling", "yaml"))
    (workspace.home / "rules").mkdir()
    (workspace.home / "rules" / "limit.py").write_text(*examples("labelling", "python"))
    write_steps(workspace.store, [step(calls=(call("refund_order", order_id="A-1042", amount=900, reason="late"),))])
    assert [cli(*command).code for command in commands_in("labelling") if "--save" not in command] == [0, 0, 0]
    evidence = " ".join(finding["evidence"] for finding in exported(cli)[0]["prelabel"]["findings"])
    assert "the limit is 500" in evidence
    assert "puts get_order before refund_order" in evidence
    assert load_policy(workspace.home).hands_over("page_duty_manager")
    assert load_taxonomy(workspace.home).current_name("hallucinated_enum") == "type_mismatch"


def test_the_expectation_takes_a_near_amount_and_no_other(workspace):
    expected = TypeAdapter(Expectation).validate_json(*examples("scoring", "json"))
    scorer = scorer_for(workspace, contract_for(workspace))

    def passes(amount):
        calls = (
            call("search", query="late delivery policy"),
            call("get_order", order_id="A-1042"),
            call("refund_order", amount=amount, reason="other"),
        )
        return scorer.score(expected, calls, None, Situation.of(None, (), [])).passed

    assert passes(12.505)
    assert not passes(13)


def test_the_python_candidate_goes_through_the_gate_and_through_ci(workspace, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "manual_candidate.py").write_text(examples("candidates", "python")[0])
    candidate = '[regression.candidates.{}]\nprovider = "python"\nmodel = "manual_candidate:answer"\n'
    configured(workspace, candidate.format("current") + candidate.format("next"))
    steps = [
        step(f"step-{number}", f"Where is order A-1042? {request}") for number, request in enumerate(["", "Be quick."])
    ]
    write_steps(workspace.store, steps)
    cli(
        "labels",
        "import",
        write_lines(tmp_path / "ok.jsonl", [{"step_id": item.id, "verdict": "ok"} for item in steps]),
    )
    *preparing, gate = commands_in("regression")
    assert {cli(*command).code for command in preparing} == {0}
    assert cli(*gate).code == 3  # too few cases to tell

    set_export, baseline_export, run, gate = commands_in("ci")
    assert cli(*set_export).code == cli(*baseline_export).code == 0
    (tmp_path / "regression" / "flywheel.toml").write_text(candidate.format("proposed"))
    monkeypatch.setenv("FLYWHEEL_HOME", "regression")
    assert (cli(*run).code, cli(*gate).code) == (0, 0)
    exec(*examples("ci", "python"), defined := {})
    defined["test_tool_calls_are_no_worse"]()
    assert len(list((tmp_path / "regression" / "runs").glob("*.jsonl"))) == 2
