"""Episodes through the runner and the gate."""

import json

import pytest

from flywheel.regression.decision import decide, decide_smoke
from flywheel.regression.erasure import erase_conversations
from flywheel.regression.pairs import Pair, Tries
from flywheel.regression.sets import load_set, save_set
from flywheel.settings.regression import GateSettings
from tests.builders import call
from tests.episodes.support import ASK, DONE, READ_A, REFUND, serving
from tests.fake_model import FakeModel, Response, completion
from tests.regression.shop import with_candidates

SHORT = [ASK, REFUND, DONE]  # four requests, with the goodbye
LEAVES = [call("get_stock", sku="A-101")]
WIDE = "[regression.gate]\nmargin = 0.5\nclass_margins = {}\n"
PASS, FAIL, LEFT = Tries([frozenset()]), Tries([frozenset({"wrong_value"})]), Tries([], left=1)


def copies(episode, count, start=0, **fields):
    def copy(number):
        messages = [episode.messages[0].with_fields(content=f"Shop {number}."), *episode.messages[1:]]
        changes = {"id": f"e{number}", "conversation_id": f"c{number}", "messages": messages, "question": str(number)}
        return episode.model_copy(update=changes | fields)

    return [copy(number) for number in range(start, start + count)]


def new_does(moves, numbers):
    shops = {f"Shop {number}." for number in numbers}
    return serving(lambda body: moves if body["model"] == "new" and body["messages"][0]["content"] in shops else SHORT)


def gated(workspace, cli, cases, answer):
    save_set(workspace, "tasks", cases)
    with FakeModel(answer) as server:
        with_candidates(workspace, server, rest=WIDE)
        ran = cli("run")
    gate = cli("gate", "new", "--baseline", "old", "--json")
    return ran, gate.code, json.loads(gate.out)["gates"][0]


def test_a_run_keeps_transcripts_and_totals_and_can_be_erased(workspace, cli, episode):
    save_set(workspace, "tasks", copies(episode, 2))
    with FakeModel(serving(lambda body: SHORT)) as server:
        with_candidates(workspace, server, "input_price = 1000\noutput_price = 0")
        summary = json.loads(cli("run", "old", "--repeats", 2, "--json").out)[0]["summary"]
    assert (summary["pass_all_k"]["2"], summary["input_tokens"]) == (1, 1600)
    assert summary["cost"] == pytest.approx(1.6)
    figures = summary["kinds"]["episode"]
    assert (figures["task_success_rate"], figures["calls_per_task"]) == (1, 1)
    assert 0 < figures["call_p50_ms"] < figures["task_p50_ms"]
    asked, answered = next(body["messages"][-2:] for body in server.requests if body["messages"][-1]["role"] == "tool")
    assert asked["tool_calls"][0]["id"] == answered["tool_call_id"]
    assert json.loads(cli("runs", "show", "old", "--json").out)["summary"] == summary
    shown = cli("runs", "show", "old", "--case", "e1").out
    assert (shown.count("  user: Yes, please.\n"), shown.splitlines()[-1]) == (2, "Passed 2 of 2")
    assert cli("runs", "show", "old", "--case", "e9").code == 2
    erased = erase_conversations(workspace, ["c0", "c1"])
    assert (erased.cases, erased.replies) == (2, 4)
    assert not any(b"A-101" in path.read_bytes() for path in workspace.home.rglob("*.json*"))


def test_the_cap_stops_a_task_midway_and_its_cost_is_not_forgotten(workspace, cli, episode):
    save_set(workspace, "tasks", copies(episode, 2))
    prices = "concurrency = 1\ninput_price = 0\noutput_price = 100000\nmax_cost = "
    with FakeModel(serving(lambda body: SHORT)) as server:
        with_candidates(workspace, server, f"{prices}6.5")
        # A reply costs 1. A run's first request goes before it knows that.
        assert [(cli("run", "old").code, len(server.requests)) for _ in range(3)] == [(2, 6), (2, 7), (2, 7)]
        with_candidates(workspace, server, f"{prices}20")
        summary = json.loads(cli("run", "old", "--json").out)[0]["summary"]
    assert (len(server.requests), summary["cost"], summary["pass_rate"]) == (11, pytest.approx(11), 1)


def test_a_provider_error_midway_is_not_the_models_fault(workspace, cli, episode):
    def answer(body):
        fails = body["model"] == "new" and body["messages"][0]["content"] == "Shop 0." and len(body["messages"]) > 3
        return Response({}, 400) if fails else serving(lambda body: SHORT)(body)

    _, _, gate = gated(workspace, cli, copies(episode, 2), answer)
    assert (gate["provider_errors"], gate["broken"], gate["candidate_pass_rate"]) == (1, [], 1)


def test_a_candidate_in_prompt_mode_sees_its_own_call_once(workspace, cli, episode):
    save_set(workspace, "tasks", [episode])
    written = json.dumps([{"name": READ_A.name, "arguments": READ_A.parsed_arguments()}])
    with FakeModel(lambda body: completion(text=written if len(body["messages"]) == 2 else "No.")) as server:
        with_candidates(workspace, server, 'mode = "prompt"')
        cli("run", "old")
    said, result = (message["content"] for message in server.requests[1]["messages"][2:])
    assert (said, '"paid"' in result) == (written, True)


@pytest.mark.parametrize("leaving, critical, code", [(0, False, 0), (4, False, 3), (1, True, 3)])
def test_leaving_the_recording_cannot_pass_the_gate(workspace, cli, episode, leaving, critical, code):
    cases = copies(episode, 8, critical=critical)
    ran, exit_code, gate = gated(workspace, cli, cases, new_does(LEAVES, range(leaving)))
    assert (exit_code, len(gate["left_recording"]), gate["broken"]) == (code, leaving, [])
    assert gate["candidate_pass_rate"] == 1 - leaving / 8
    assert (f"{leaving} left the recording" in ran.out) == bool(leaving)
    assert ("left_recording: call 1, get_stock" in cli("gate", "new", "--baseline", "old").out) == bool(leaving)


def test_a_set_that_both_runs_mostly_leave_shows_nothing(workspace, cli, episode):
    answer = serving(lambda body: SHORT if len(body["messages"][0]["content"]) == len("Shop 0.") else LEAVES)
    _, code, gate = gated(workspace, cli, copies(episode, 21), answer)
    assert (code, "11 of 21" in gate["reasons"][0]) == (3, True)


@pytest.mark.parametrize("rule", [decide, decide_smoke])
def test_leaving_never_does_better_than_failing_would_allow(rule):
    def verdict(old, new):
        sides = [(old, new)] * 60 + [(PASS, PASS)] * 400
        return rule([Pair(str(n), ["refund_order"], *pair) for n, pair in enumerate(sides)], GateSettings()).verdict

    assert [verdict(PASS, new) for new in (PASS, LEFT, FAIL)] == ["pass", "inconclusive", "fail"]
    assert [verdict(LEFT, new) for new in (PASS, LEFT, FAIL)] == ["pass", "pass", "inconclusive"]


def test_synthetic_cases_are_reported_apart_and_do_not_decide(workspace, cli, episode):
    cases = copies(episode, 8) + copies(episode, 8, start=8, synthetic=True)
    ran, code, gate = gated(workspace, cli, cases, new_does(["No."], range(8, 16)))
    assert (code, gate["compared"], gate["candidate_pass_rate"], gate["broken"]) == (0, 8, 1, [])
    assert (gate["synthetic"]["verdict"], len(gate["synthetic"]["broken"])) == ("fail", 8)
    assert "synthetic cases, counted apart: 0.0% of 8 pass" in ran.out


def test_seeded_faults_make_a_synthetic_set_that_is_gated_alone(workspace, cli, episode):
    save_set(workspace, "episodes", copies(episode, 6))
    versions = [json.loads(cli("episodes", "inject", "--seed", seed, "--json").out)["version"] for seed in (1, 2, 1)]
    assert versions[0] == versions[2] != versions[1]
    cases = load_set(workspace, "episodes-faults").cases
    assert len({case.question for case in cases}) == len(cases) == 18
    assert {case.conversation_id for case in cases} == {f"c{number}" for number in range(6)}

    def answer(body):
        if body["model"] == "old" and body["messages"][-1]["content"].startswith(("Error", "[]")):
            return completion(text="That failed, sorry.")
        return serving(lambda body: [READ_A, ASK, REFUND, DONE])(body)

    with FakeModel(answer) as server:
        with_candidates(workspace, server)
        old, new = json.loads(cli("run", "--set", "episodes-faults", "--json").out)
    assert (old["summary"]["pass_rate"], old["summary"]["synthetic"]["pass_rate"]) == (None, 1)
    assert new["summary"]["synthetic"]["origins"]["fault:error"] == {"cases": 6, "pass_rate": 0}
    gate = cli("gate", "new", "--baseline", "old")
    assert (gate.code, "18 synthetic cases" in gate.out) == (1, True)
    assert "would replace" in cli("episodes", "inject", "--name", "episodes").err
