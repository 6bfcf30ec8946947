import gc
import json
import re
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.models import retries
from flywheel.regression import runner
from flywheel.regression.runner import Selection, run_candidate
from flywheel.regression.runs import find_run
from flywheel.regression.sets import save_set
from flywheel.scoring.expectation import Expectation, ExpectedCall
from tests.builders import configured, tool
from tests.fake_model import Response, completion
from tests.regression.shop import order_case, order_number, order_set, right_answer, with_candidates, wrong_on

ORDER_0 = '{"order_id": "A-0"}'
PRICES = "input_price = 1000\noutput_price = 10000\n"  # 0.2 a request


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_BACKOFF_SECONDS", 0.001)


@pytest.fixture
def ask(workspace, server):
    """Runs one case, and gives the run's summary and the reply."""

    def run(answer, settings="", **fields):
        save_set(workspace, "orders", [order_case(0, **fields)])
        server.answer = answer if callable(answer) else lambda body: answer
        header = run_candidate(with_candidates(workspace, server, settings), "new")
        return header.summary, find_run(workspace, header.id).attempts[0].reply

    return run


def tool_call(id, name="get_order", arguments=ORDER_0):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


HISTORY = [
    {"role": "system", "content": "Be brief."},
    {"role": "assistant", "content": "Hello!"},
    {"role": "user", "content": "Where is order A-0?"},
    {"role": "assistant", "content": None, "tool_calls": [tool_call("x", "shop.find"), tool_call("x"), tool_call("")]},
    {"role": "tool", "tool_call_id": "x", "content": "first", "is_error": True},
    {"role": "tool", "tool_call_id": "x", "content": "second"},
]


def test_arguments_as_an_object_or_an_empty_string_are_accepted_then_validated(ask):
    assert ask(completion(("get_order", {"order_id": "A-0"})))[0]["pass_rate"] == 1
    no_arguments = {"tools": [tool("ping")], "expect": Expectation([[ExpectedCall("ping", {})]])}
    assert ask(completion(("ping", "")), **no_arguments)[0]["pass_rate"] == 1
    assert ask(completion(("get_order", "")))[0]["classes"] == {"missing_arg": 1}


def test_empty_or_repeated_call_ids_become_unique(ask):
    _, reply = ask(completion(("get_order", ORDER_0), ("get_order", "{}")))
    assert [(call.id, call.arguments) for call in reply.calls] == [("call_1", ORDER_0), ("call_2", "{}")]


def test_json_in_the_text_is_an_error_natively_and_a_call_in_prompt_mode(ask, server):
    written = completion(text=f'[{{"name": "get_order", "arguments": {ORDER_0}}}]')
    assert ask(written)[0]["classes"] == {"call_in_text": 1}
    assert ask(written, expect=Expectation([[]]))[0]["classes"] == {"call_in_text": 1}
    assert ask(written, 'mode = "prompt"', messages=HISTORY)[0]["pass_rate"] == 1
    sent = server.requests[-1]
    assert "tools" not in sent
    assert [message["role"] for message in sent["messages"]] == ["system", "assistant", "user", "assistant", "user"]
    assert re.match('Be brief.*"refund_order"', sent["messages"][0]["content"], re.DOTALL)


def test_incomplete_arguments_are_kept_and_marked_malformed(ask):
    summary, reply = ask(completion(("get_order", ORDER_0[:-1])))
    assert (summary["classes"], reply.calls[0].arguments) == ({"malformed_call": 1}, ORDER_0[:-1])


def test_calls_are_trusted_over_a_finish_reason_of_stop_and_the_raw_reply_is_kept(ask):
    raw = completion(("get_order", ORDER_0), finish_reason="stop")
    summary, reply = ask(raw)
    assert (summary["pass_rate"], reply.raw) == (1, raw)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ({"error": {"message": "order A-1 broke us", "code": "overloaded"}}, "HTTP 200 with an error (overloaded)"),
        ({"choices": []}, "HTTP 200 with no choices"),
        (completion(finish_reason="error"), "HTTP 200 with an error in its choice"),
        ({"choices": [{}]}, "HTTP 200 with no readable message"),
        (Response(b"<html>"), "HTTP 200 with a body that is not usable JSON"),
        (Response({"error": {"code": 400, "type": "context_too_long"}}, 400), "HTTP 400 (context_too_long)"),
    ],
)
def test_provider_errors_are_counted_apart(workspace, server, answer, reason):
    order_set(workspace, 3)
    server.answer = wrong_on([1], answer)
    summary = run_candidate(with_candidates(workspace, server), "new").summary
    assert (summary["provider_errors"], summary["scored"], summary["pass_rate"]) == ({reason: 1}, 2, 1)


def test_many_cases_that_are_too_long_are_no_outage(workspace, server):
    order_set(workspace, 12)
    server.answer = wrong_on(range(11), Response({}, 400))
    assert run_candidate(with_candidates(workspace, server, "concurrency = 1"), "new").summary["scored"] == 1
    assert len(server.requests) == 12


def test_only_the_candidates_own_parameters_are_sent(ask, server):
    def picky(body):
        refusal = Response({"error": {"code": "unsupported_value", "param": "temperature"}}, 400)
        return refusal if "temperature" in body else right_answer(body)

    assert ask(picky, "parameters = {seed = 7}")[0]["pass_rate"] == 1
    assert server.requests[0].keys() == {"model", "messages", "tools", "seed"}
    with pytest.raises(UnavailableError, match=r"HTTP 400 \(unsupported_value, temperature\)"):
        ask(picky, "parameters = {temperature = 0}")


def test_ids_and_dotted_names_are_rewritten_on_the_way_out_and_back(ask, server):
    def strict(body):
        names = [item["function"]["name"] for item in body["tools"]]
        assert len(set(names)) == 2
        assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in names)
        return completion((names[0], "{}"))

    expect = Expectation([[ExpectedCall("shop.find", {})]])
    summary, reply = ask(strict, messages=HISTORY, tools=[tool("shop.find"), tool("shop_find")], expect=expect)
    assert (summary["pass_rate"], reply.calls[0].name) == (1, "shop.find")
    [sent] = server.requests
    calls, results = sent["messages"][3]["tool_calls"], sent["messages"][4:]
    assert calls[0]["function"]["name"] == sent["tools"][0]["function"]["name"]
    assert len({call["id"] for call in calls if re.fullmatch("[a-zA-Z0-9]{9}", call["id"])}) == 3
    assert [result["tool_call_id"] for result in results] == [call["id"] for call in calls]
    assert results[0] == {"role": "tool", "tool_call_id": calls[0]["id"], "content": "first"}


def test_anthropic_through_its_own_client(workspace, server, monkeypatch):
    monkeypatch.setenv("CLAUDE_KEY", "sk-test-123")
    save_set(workspace, "orders", [order_case(0, messages=HISTORY)])
    use = {"type": "tool_use", "id": "t", "name": "get_order", "input": {"order_id": "A-0"}}
    usage = {"input_tokens": 5, "cache_read_input_tokens": 95, "output_tokens": 7}
    server.answer = lambda body: {"content": [{"type": "text", "text": "On it."}, use], "usage": usage}
    settings = f'provider = "anthropic"\nmodel = "m"\nbase_url = "{server.origin}"\napi_key_env = "CLAUDE_KEY"'
    summary = run_candidate(configured(workspace, f"[regression.candidates.a]\n{settings}"), "a").summary
    assert (summary["pass_rate"], summary["input_tokens"], summary["output_tokens"]) == (1, 100, 7)
    [sent], [headers] = server.requests, server.headers
    assert (headers["path"], sent["system"]) == ("/v1/messages", "Be brief.")
    assert "sk-test-123" in str(headers)
    assert [turn["role"] for turn in sent["messages"]] == ["user", "assistant", "user", "assistant", "user"]
    uses, results = (turn["content"] for turn in sent["messages"][-2:])
    assert [block["id"] for block in uses] == [block["tool_use_id"] for block in results]
    assert sent["tools"][0]["input_schema"]["required"] == ["order_id"]


def python_agent(request):
    number = order_number({"messages": request.messages})
    if number == 1:
        raise ValueError(request.messages)
    if number == 2:
        time.sleep(5)
    return "No idea." if number == 3 else right_answer({"messages": request.messages})["choices"][0]["message"]


def test_a_python_callable_may_answer_crash_or_hang(workspace):
    order_set(workspace, 4)
    settings = f'provider = "python"\nmodel = "{__name__}:python_agent"\ntimeout_seconds = 0.5\nretries = 0'
    summary = run_candidate(configured(workspace, f"[regression.candidates.a]\n{settings}"), "a").summary
    assert (summary["pass_rate"], summary["cost"], summary["input_tokens"]) == (0.5, None, None)
    crash, hang = summary["provider_errors"]
    assert (hang, "ValueError" in crash, "A-1" in crash) == ("a timeout", True, False)


def test_another_prompt_gets_the_cases_clock_and_tools_get_other_descriptions(ask, workspace, server):
    (workspace.home / "prompt.md").write_text("Today is {{today}}.")
    settings = 'system_prompt_file = "prompt.md"\ntool_descriptions = {get_order = "Find it."}'
    ask(right_answer, settings, messages=HISTORY[:3], clock=datetime(2024, 5, 15, tzinfo=UTC))
    [sent] = server.requests
    assert sent["messages"] == [{"role": "system", "content": "Today is 2024-05-15."}, *HISTORY[1:3]]
    assert sent["tools"][0]["function"]["description"] == "Find it."


def test_keys_come_from_the_environment_and_are_never_stored(ask, workspace, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-usual")
    ask(right_answer)
    assert "sk-usual" not in str(server.headers)
    with pytest.raises(FlywheelError, match="environment variable MY_KEY"):
        ask(right_answer, 'api_key_env = "MY_KEY"')
    monkeypatch.setenv("MY_KEY", "sk-mine")
    with pytest.raises(UnavailableError, match="HTTP 403"):
        ask(Response({"error": {"message": "sk-mine may not"}}, 403), 'api_key_env = "MY_KEY"')
    assert server.headers[-1]["authorization"] == "Bearer sk-mine"
    assert not [path for path in workspace.home.rglob("*") if path.is_file() and b"sk-" in path.read_bytes()]


def test_retry_after_is_honoured(ask):
    times = []

    def busy(body):
        times.append(time.monotonic())
        return Response({}, 429, {"Retry-After": "0.3"}) if len(times) == 1 else right_answer(body)

    assert ask(busy)[0]["pass_rate"] == 1
    assert times[1] - times[0] >= 0.3


def test_a_slow_server_times_out(ask):
    with pytest.raises(UnavailableError, match="a timeout"):
        ask(lambda body: time.sleep(2), "timeout_seconds = 0.1\nretries = 0")


def test_requests_run_together_up_to_the_concurrency_and_keep_to_the_rate(workspace, server):
    order_set(workspace, 6)
    together, open_now, peaks = threading.Barrier(3, timeout=20), [], []

    def answer(body):
        open_now.append(1)
        peaks.append(len(open_now))
        together.wait()
        open_now.pop()
        return right_answer(body)

    server.answer = answer
    start = time.monotonic()
    header = run_candidate(with_candidates(workspace, server, "concurrency = 3\nrequests_per_minute = 600"), "new")
    assert (header.summary["scored"], max(peaks)) == (6, 3)
    assert time.monotonic() - start >= 0.5


def test_the_spending_cap_stops_a_run_which_resumes_once_it_is_raised(workspace, server):
    order_set(workspace, 10)
    with pytest.raises(FlywheelError, match=r"max_cost of 1\.1"):
        run_candidate(with_candidates(workspace, server, PRICES + "max_cost = 1.1"), "new")
    assert 0 < 0.2 * len(server.requests) <= 1.1
    header = run_candidate(with_candidates(workspace, server, PRICES + "max_cost = 3"), "new")
    assert (len(server.requests), header.summary["cost"]) == (10, pytest.approx(2))


def test_a_killed_run_resumes_without_paying_twice_and_the_next_asks_again(workspace, server, spawn):
    order_set(workspace, 8)
    workspace = with_candidates(workspace, server, "concurrency = 1")
    reached, killed = threading.Event(), threading.Event()

    def stall(body):
        if len(server.requests) == 5:
            reached.set()
            killed.wait(60)
        return right_answer(body)

    server.answer = stall
    process = spawn("run", "new")
    assert reached.wait(60)
    process.kill()
    process.wait()
    killed.set()
    [journal] = (workspace.home / "runs").iterdir()
    journal.write_bytes(journal.read_bytes() + b'{"case_id": "cut sho')
    assert run_candidate(workspace, "new").summary["scored"] == 8
    assert [order_number(body) for body in server.requests] == [0, 1, 2, 3, 4, 4, 5, 6, 7]
    run_candidate(workspace, "new")
    assert len(server.requests) == 17


def test_yesterdays_unfinished_run_is_not_reused(workspace, server, monkeypatch):
    order_set(workspace, 3)
    workspace = with_candidates(workspace, server, "concurrency = 1")
    server.answer = wrong_on([2], Response({}, 401))
    with pytest.raises(UnavailableError):
        run_candidate(workspace, "new")
    server.answer = right_answer
    monkeypatch.setattr(runner, "now", lambda: datetime.now(UTC) + timedelta(days=1))
    run_candidate(workspace, "new")
    assert [order_number(body) for body in server.requests] == [0, 1, 2, 0, 1, 2]


def test_one_candidates_outage_ends_soon_and_does_not_stop_the_others(workspace, server, cli):
    order_set(workspace, 30)
    with_candidates(workspace, server, "concurrency = 1\nretries = 1")
    server.answer = lambda body: Response({}, 503) if body["model"] == "old" else right_answer(body)
    outcome = cli("run", "--json")
    assert (outcome.code, [run["candidate"] for run in json.loads(outcome.out)]) == (2, ["new"])
    assert "The candidate old cannot be asked: HTTP 503" in outcome.err
    assert len(server.requests) == 30 + 5 * 2


def test_repeats_give_pass_at_k_and_the_run_records_its_versions(workspace, server):
    cases = order_set(workspace, 2)
    server.answer = lambda body: completion(text="No.") if len(server.requests) == 1 else right_answer(body)
    header = run_candidate(with_candidates(workspace, server, PRICES + "concurrency = 1"), "new", repeats=2)
    summary = header.summary
    assert (summary["pass_at_k"], summary["pass_all_k"]) == ({"1": 0.75, "2": 1}, {"1": 0.75, "2": 0.5})
    assert (summary["input_tokens"], summary["cost"]) == (400, pytest.approx(0.8))
    assert 0 < summary["latency_ms"]["p50"] <= summary["latency_ms"]["p99"]
    assert (header.format, header.set_version, header.contract.title) == (1, cases.version, "default v1")
    assert header.versions.keys() == {"model", "served_models", "prompt", "tools", "flywheel", "environment"}
    assert header.versions["served_models"] == ["fake-2030-01-01"]


def test_saved_replies_are_scored_again_under_another_contract(ask, server, cli):
    assert ask(completion(("get_order", '{"order_id": "a 0"}')))[0]["pass_rate"] == 0
    assert json.loads(cli("runs", "show", "new", "--contract", "bfcl", "--json").out)["summary"]["pass_rate"] == 1
    assert "case-000: wrong_value" in cli("runs", "show", "new").out
    assert (len(server.requests), cli("runs", "list").out.count("0.0% pass")) == (1, 1)


def test_a_few_short_cases_can_be_chosen(workspace, server):
    long = [{"role": "user", "content": "A-9 " * 1000}]
    save_set(workspace, "orders", [order_case(9, messages=long), *map(order_case, range(5))])
    workspace = with_candidates(workspace, server)

    def asked(**selection):
        header = run_candidate(workspace, "new", selection=Selection(**selection))
        return [attempt.case_id for attempt in find_run(workspace, header.id).attempts]

    assert asked(max_characters=2000) == [f"case-00{number}" for number in range(5)]
    assert set(asked(limit=2)) < set(asked(limit=3))
    assert asked(case_ids=["case-009"]) == ["case-009"]
    with pytest.raises(FlywheelError, match="None of the 6 cases"):
        asked(max_characters=10)


def test_cases_that_always_break_the_server_are_no_outage(workspace, server):
    order_set(workspace, 12)
    all_asked = threading.Barrier(12, timeout=20)

    def answer(body):
        all_asked.wait()
        if order_number(body) >= 6:
            return right_answer(body)
        [journal] = (workspace.home / "runs").glob("*.partial")
        while journal.read_text().count('"reply"') < 6:
            time.sleep(0.01)
        return Response({}, 500)

    server.answer = answer
    summary = run_candidate(with_candidates(workspace, server, "concurrency = 12\nretries = 0"), "new").summary
    assert (summary["scored"], summary["provider_errors"]) == (6, {"HTTP 500": 6})


def test_a_resumed_run_gets_past_the_cases_that_stopped_it(workspace, server):
    order_set(workspace, 8)
    workspace, thresholds = with_candidates(workspace, server, "concurrency = 1\nretries = 0"), gc.get_threshold()
    server.answer = wrong_on(range(1, 7), Response({}, 500))
    with pytest.raises(UnavailableError):
        run_candidate(workspace, "new")
    assert run_candidate(workspace, "new").summary["scored"] == 2
    assert gc.get_threshold() == thresholds


def test_a_misspelt_tool_description_is_refused_before_any_request(workspace, server, cli):
    order_set(workspace, 2)
    with_candidates(workspace, server, 'tool_descriptions = {get_ordr = "Finds an order."}')
    refused = cli("run", "new")
    assert (refused.code, server.requests) == (2, [])
    assert "names get_ordr, which no case offers. Write get_order" in refused.err
