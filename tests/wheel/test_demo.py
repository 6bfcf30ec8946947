import random
from datetime import date

import httpx

from benchmarks.judge_audit import conversation
from flywheel.core.messages import Message, parse_messages
from flywheel.core.schemas import violations
from flywheel.demo.customers import AGREEMENTS, Customer
from flywheel.demo.judge import judge_traffic
from flywheel.demo.model_server import serving_models
from flywheel.demo.playbook import SYSTEM_PROMPT, right_move
from flywheel.demo.run import PRODUCTION, WITH_NEW_PROMPT
from flywheel.demo.shop import TOOLS
from flywheel.demo.traffic import recall_traffic
from flywheel.store.judgements import read_judgements
from tests.builders import step, write_steps

TODAY = date(2026, 3, 1)


def test_the_playbook_reaches_a_valid_call_for_every_request():
    assert len(TOOLS) >= 50
    for seed in range(8):
        for tool in TOOLS.values():
            customer = Customer(random.Random(seed), TODAY)
            messages = [
                Message.of("system", SYSTEM_PROMPT.format(today=TODAY)),
                Message.of("user", customer.request(tool, is_first=seed % 2)),
            ]
            while (move := right_move(messages)).tool != tool.name:
                assert move.asks_for or move.tool == tool.after, messages
                if move.tool:
                    messages.append(Message.of("tool", "{}"))
                else:
                    words = AGREEMENTS[0] if move.asks_for == "agreement" else customer.detail(move.asks_for)
                    messages.append(Message.of("user", words))
            assert violations(tool.definition, move.arguments) == []


def test_the_demo_keeps_out_of_a_workspace_in_use(workspace, cli):
    write_steps(workspace.store, [step()])
    settings = workspace.settings_path.read_text()
    outcome = cli("demo", "--once")
    assert outcome.code == 2
    assert "FLYWHEEL_HOME=" in outcome.err
    assert workspace.settings_path.read_text() == settings


def test_the_simulated_models_answer_no_other_site():
    with serving_models([PRODUCTION]) as url:
        for foreign in ({"Host": "other.test"}, {"Origin": "http://other.test"}):
            assert httpx.post(f"{url}/chat/completions", headers=foreign, trust_env=False).status_code == 403


def test_the_same_faults_and_a_worse_prompt_are_planted_on_any_day():
    planted, later = (recall_traffic(PRODUCTION, 120, day, WITH_NEW_PROMPT) for day in (TODAY, date(2031, 7, 9)))
    assert planted == later
    old, new = planted.rollout["v1"], planted.rollout["v2"]
    for name in ("faults", "retries", "hand_overs"):
        assert new[name] / new["conversations"] > old[name] / old["conversations"]


def test_the_simulated_judge_finds_most_faults_from_the_request_alone(workspace):
    faults, steps, names = {}, [], [f"chat-{number}" for number in range(80)]
    for name in names:
        messages = parse_messages(conversation(name, faults)["messages"])
        for length, said in enumerate(messages):
            if said.role == "assistant":
                fields = {"messages": messages[:length], "text": said.text, "calls": tuple(said.calls), "tools": None}
                steps.append(step(f"{name} {length}", conversation_id=name, index=length, **fields))
    write_steps(workspace.store, steps)
    judge_traffic(workspace)
    with workspace.store.reading() as connection:
        judgements = read_judgements(connection, names)
    found = {(id, mark.error_class) for id, judgement in judgements.items() for mark in judgement.marks}
    planted = {(f"{name} {length}", kind) for (name, length), kind in faults.items()}
    assert len(judgements) == len(steps)
    assert 0.7 * len(planted) < len(found & planted) < len(planted)
    assert len(found - planted) <= 2
    assert workspace.settings.judge.model == ""
