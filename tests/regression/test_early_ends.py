"""Replies that were cut off or filtered, and calls that the provider rejected."""

import json

import pytest

from flywheel.regression.results import score_run, summarise_run
from flywheel.regression.runner import run_candidate
from flywheel.regression.runs import find_run, read_run, runs_folder
from flywheel.regression.sets import save_set
from flywheel.scoring.expectation import Expectation
from tests.builders import call, configured
from tests.episodes.conftest import episode  # noqa: F401
from tests.episodes.support import ASK, DONE, READ_A, REFUND, SCORER
from tests.fake_model import Response, completion
from tests.regression.shop import order_case, order_set, with_candidates, wrong_on

CUT = completion(text="", finish_reason="length")
ERROR = {"error": {"message": "Failed", "code": "tool_use_failed", "failed_generation": "<function=get_order{"}}
REJECTED = Response(ERROR, 400)
CASES = [order_case(0), order_case(1, expect=Expectation([[]]))]


def summary_of(workspace, server, answer, provider="openai"):
    save_set(workspace, "orders", CASES)
    server.answer = lambda body: answer
    return run_candidate(with_candidates(workspace, server, f'provider = "{provider}"'), "new").summary


def incomplete(reason):
    return {"status": "incomplete", "incomplete_details": {"reason": reason}, "output": []}


@pytest.mark.parametrize(
    ("provider", "answer", "end"),
    [
        ("openai", CUT, "cut_off"),
        ("openai", completion(("get_order", '{"order_id": "A-0"}'), finish_reason="length"), "cut_off"),
        ("openai", {"choices": [{"finish_reason": "content_filter"}]}, "filtered"),
        ("anthropic", {"content": [], "stop_reason": "max_tokens"}, "cut_off"),
        ("anthropic", {"content": [], "stop_reason": "refusal"}, "filtered"),
        ("anthropic", {"content": [], "stop_reason": "model_context_window_exceeded"}, "context_full"),
        ("openai_responses", incomplete("max_output_tokens"), "cut_off"),
        ("openai_responses", incomplete("content_filter"), "filtered"),
    ],
)
def test_a_cut_or_filtered_reply_is_neither_a_missing_call_nor_a_pass(workspace, server, provider, answer, end):
    summary = summary_of(workspace, server, answer, provider)
    assert (summary["pass_rate"], summary["outcomes"]["unjudged"], summary["classes"]) == (0, 2, {})
    assert summary["early_ends"] == {end: 2}


@pytest.mark.parametrize(
    "answer",
    [
        REJECTED,
        completion(finish_reason="function_call_filter: MALFORMED_FUNCTION_CALL"),
        {"choices": [{"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]},
    ],
)
def test_a_rejected_call_is_the_models_fault(workspace, server, answer):
    summary = summary_of(workspace, server, answer)
    assert (summary["classes"], summary["provider_errors"], summary["early_ends"]) == ({"malformed_call": 2}, {}, {})


def test_the_reports_count_cut_replies_and_name_the_setting(workspace, server, cli):
    order_set(workspace, 5)
    with_candidates(workspace, server, rest="[regression.gate]\nmargin = 0.9\nclass_margins = {}")
    server.answer = lambda body: wrong_on([0, 1], CUT)(body | {"model": "new"})
    advice = "Unjudged: 2 replies cut off. Raise max_completion_tokens"
    assert advice in cli("run").out
    cli("baseline", "set", "old")
    gated = cli("gate", "new").out
    assert (advice in gated, "Pass rate 60.0%" in gated, "until somebody judges" in gated) == (True, True, False)
    assert "2 cut or filtered replies" in cli("baseline", "set", "new").err
    assert "Unjudged in the baseline: 2 replies cut off. Raise" in cli("gate", "old").out


class ClientError(Exception):
    body = ERROR["error"]


def python_agent(request):
    form = request.parameters["form"]
    if form == "raised":
        raise ClientError
    return {"message": {"content": "", "finish_reason": "length"}, "choice": CUT["choices"][0], "whole": CUT}[form]


@pytest.mark.parametrize("form", ["message", "choice", "whole", "raised"])
def test_a_python_candidate_may_give_a_finish_reason(workspace, form):
    save_set(workspace, "orders", CASES)
    settings = f'provider = "python"\nmodel = "{__name__}:python_agent"\nparameters = {{form = "{form}"}}'
    summary = run_candidate(configured(workspace, f"[regression.candidates.a]\n{settings}"), "a").summary
    assert summary["outcomes"]["fail" if form == "raised" else "unjudged"] == 2


def played(workspace, server, case, moves):
    def answer(body):
        move = moves[len(server.requests) - 1]
        if isinstance(move, dict | Response):
            return move
        return completion(text=move) if isinstance(move, str) else completion((move.name, move.arguments))

    save_set(workspace, "tasks", [case])
    server.answer = answer
    return find_run(workspace, run_candidate(with_candidates(workspace, server), "new").id)


@pytest.mark.parametrize(
    ("moves", "outcome", "classes"),
    [
        ([completion((REFUND.name, REFUND.arguments), finish_reason="length")], "unjudged", []),
        ([READ_A, ASK, REFUND, CUT], "unjudged", []),
        ([READ_A, REJECTED], "fail", ["malformed_call"]),
    ],
)
def test_an_episode_ends_at_such_a_reply(workspace, server, episode, moves, outcome, classes):  # noqa: F811
    run = played(workspace, server, episode, moves)
    assert (run.header.summary["outcomes"][outcome], list(run.header.summary["classes"])) == (1, classes)
    assert run.attempts[0].transcript.turns[-1].calls == ()
    assert run.header.summary["kinds"]["episode"]["task_success_rate"] == 0


def test_a_cut_reply_does_not_hide_an_episodes_wrong_call(workspace, server, episode):  # noqa: F811
    run = played(workspace, server, episode, [call("no_such_tool"), READ_A, ASK, REFUND, REFUND, CUT])
    assert run.header.summary["outcomes"]["fail"] == 1


def test_runs_saved_without_finish_reasons_are_read_from_their_raw_replies(workspace, server, episode):  # noqa: F811
    header = played(workspace, server, episode, [READ_A, ASK, REFUND, DONE, "Goodbye."]).header
    assert header.summary["pass_rate"] == 1
    path = runs_folder(workspace) / f"{header.id}.jsonl"
    first, task = map(json.loads, path.read_text().splitlines())
    del task["reply"]["finish_reason"]
    task["transcript"]["turns"][1]["raw"] = CUT
    rejected = {"error": "HTTP 400 (tool_use_failed)", "error_body": json.dumps(ERROR)[:50]}
    saved = [(episode, rejected), (CASES[0], rejected), (CASES[1], {"reply": {"text": None, "calls": [], "raw": CUT}})]
    lines = [{"case_id": c.id, "conversation_id": "c", "question": c.question, "repeat": 1} | rest for c, rest in saved]
    path.write_text("".join(json.dumps(line) + "\n" for line in [first | {"requests": 4}, task, *lines]))
    summary = summarise_run(list(score_run(read_run(path), [episode, *CASES], SCORER).values()), SCORER.contract, 1)
    assert (summary["early_ends"], summary["classes"]) == ({"cut_off": 2}, {"malformed_call": 2})
    assert summary["provider_errors"] == {}
