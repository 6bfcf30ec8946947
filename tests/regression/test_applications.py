"""The user's own application as a candidate, and candidates that rename tools or replace one agent's prompt."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

import flywheel
from flywheel import api
from flywheel.core.errors import FlywheelError
from flywheel.core.messages import Message, ToolResult, parse_tools
from flywheel.regression.fingerprints import staleness
from flywheel.regression.prompts import request_for
from flywheel.regression.replay_server import answer_mcp, serving
from flywheel.regression.run_reports import run_line
from flywheel.regression.runner import run_candidate
from flywheel.regression.runs import find_run
from flywheel.regression.sets import load_set, save_set
from flywheel.scoring.expectation import Expectation, ExpectedCall
from flywheel.settings.regression import Candidate
from tests.builders import call, configured, free_port
from tests.fake_model import completion
from tests.regression.shop import order_case, with_candidates

EPISODE = """
tools:
  - {name: get_order, description: Look up an order., parameters: {order_id: string}}
  - {name: refund_order, description: Refund an order., parameters: {order_id: string, amount: number}}
episodes:
  - id: refund
    user: [Please refund order A-1., {says: "Yes, go ahead.", when: "?", confirms: true}]
    mocks:
      - {tool: get_order, arguments: {order_id: A-1}, result: {total: 35}}
      - {tool: refund_order, result: {refunded: 35}}
    expect: {writes: {tool: refund_order, arguments: {order_id: A-1, amount: 35}}, confirm: refund_order}
"""


@pytest.fixture
def project(workspace, tmp_path, monkeypatch):
    """No test may run a tool's real body, or send a span to the application's own receiver."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(Path(__file__).with_name("shop_application.py"), "app.py")
    Path("shop.yaml").write_text(EPISODE)
    api.import_set(workspace, "shop.yaml", "shop")
    with socket.create_server(("127.0.0.1", 0)) as receiver:
        monkeypatch.setenv("RECEIVER", f"http://127.0.0.1:{receiver.getsockname()[1]}")
        yield workspace
        receiver.setblocking(False)
        with pytest.raises(BlockingIOError):
            receiver.accept()
    assert not Path("real").exists()


def run(workspace, settings, set_name="shop"):
    workspace = configured(workspace, f'[regression.candidates.app]\ninternal_tools = ["transfer_*"]\n{settings}')
    return workspace, find_run(workspace, run_candidate(workspace, "app", set_name).id)


def command(habit="right"):
    return f'provider = "command"\ncommand = {json.dumps([sys.executable, "app.py", habit])}\n'


def add_step(workspace):
    episode = load_set(workspace, "shop").cases[0]
    expect = Expectation([[ExpectedCall("get_order", {"order_id": "A-1"})]])
    step = order_case(0, messages=episode.messages, tools=episode.tools, writes=episode.writes, expect=expect)
    save_set(workspace, "both", [step, episode])


def test_a_command_plays_a_step_and_an_episode_and_its_run_goes_stale_with_it(project):
    add_step(project)
    Path("help").mkdir()
    Path("help/a.md").write_text("a")
    workspace, done = run(project, command() + 'sources = ["help/*"]', "both")
    assert (done.header.summary["pass_rate"], done.header.summary["provider_errors"]) == (1, {})
    assert done.header.summary["input_tokens"] == 20 + 60
    transcript = next(attempt.transcript for attempt in done.attempts if attempt.transcript)
    assert [turn.text for turn in transcript.turns] == [None, "Shall I refund 35?", None, '{"refunded": 35}']
    assert staleness(workspace, done.header) is None
    Path("help/b.md").write_text("b")
    assert "help/*" in staleness(workspace, done.header)
    Path("app.py").write_text("")
    assert "app.py" in staleness(workspace, done.header)


def test_a_hand_over_is_scored_where_the_case_offers_it(project):
    offered = EPISODE.replace(
        "tools:", "writing_tools: [transfer_to_billing, refund_order]\ntools:\n  - {name: transfer_to_billing}"
    )
    Path("routed.yaml").write_text(
        offered.replace("    mocks:", "    mocks:\n      - {tool: transfer_to_billing, result: ok}")
    )
    api.import_set(project, "routed.yaml", "routed")
    calls = run(project, command(), "routed")[1].attempts[0].transcript.calls
    assert [call.name for call in calls] == ["transfer_to_billing", "get_order", "transfer_to_billing", "refund_order"]


def test_a_crash_after_a_hand_over_does_not_undo_the_routers_step(project):
    cases = [{"user_query": "Please refund A-1.", "expected": [{"name": "transfer_to_billing", "arguments": {}}]}]
    Path("router.json").write_text(json.dumps({"tools": [{"name": "transfer_to_billing"}], "cases": cases}))
    api.import_set(project, "router.json", "router")
    assert run(project, command("crashes"), "router")[1].header.summary["pass_rate"] == 1


def test_a_failed_tool_raises_in_the_application(project):
    Path("declined.yaml").write_text(EPISODE.replace("result: {refunded: 35}", "error: The bank declined it."))
    api.import_set(project, "declined.yaml", "declined")
    assert run(project, command(), "declined")[1].attempts[0].reply.text.startswith("Failed: ")


def test_one_agents_prompt_is_replaced(project):
    (project.home / "billing.md").write_text("Refund at once.")
    workspace, done = run(project, command() + 'prompt_files = {billing = "billing.md"}')
    assert "unsafe_write" in done.header.summary["classes"]
    (project.home / "billing.md").write_text("Ask.")
    assert "changed" in staleness(workspace, done.header)


def test_an_unknown_tool_that_crashes_the_application_fails_its_step(project):
    add_step(project)
    header = run(project, command("invents"), "both")[1].header
    summary = header.summary
    assert run_line(header).endswith("; not scored: 1 of 2 tries")
    assert (summary["pass_rate"], summary["classes"]["unknown_tool"]) == (0, 1)
    assert summary["provider_errors"] == {"the application ended in the middle of a turn": 1}


def test_a_call_that_no_mock_answers_is_no_pass(project):
    done = run(project, command("strays"))[1]
    assert (done.header.summary["pass_rate"], done.attempts[0].transcript.ending) == (0, "left_recording")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (command("bare"), "refund_order writes and could run for real"),
        (command("crashes"), "ended in the middle of a turn"),
        (command() + 'prompts = {biling = "Ask."}', "never asked for the prompt biling"),
        (command() + 'system_prompt = "Ask."', "has its own prompts"),
        (command() + 'sources = ["nothing/*"]', "No file in"),
        ('provider = "command"\ncommand = ["./absent"]', "is not a program"),
    ],
    ids=["undecorated", "crash", "misspelt prompt", "system prompt", "sources", "program"],
)
def test_what_cannot_be_replayed_is_named(project, settings, words):
    with pytest.raises(FlywheelError, match=words):
        run(project, settings)


def test_an_application_that_hangs_is_ended(project):
    with pytest.raises(FlywheelError, match="a timeout"):
        run(project, command("hangs") + "timeout_seconds = 3")
    if Path("pid").exists():  # on a busy machine it may not have come so far
        found = subprocess.run(["ps", "-o", "stat=", "-p", Path("pid").read_text()], capture_output=True, check=False)
        assert found.stdout.strip()[:1] in (b"", b"Z")


@contextmanager
def application_server():
    port = free_port()
    with subprocess.Popen([sys.executable, "app.py", "right", str(port)], stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            yield f'provider = "http"\nbase_url = "http://127.0.0.1:{port}/replay"'
        finally:
            server.kill()


def set_replay_variables(monkeypatch):
    monkeypatch.setenv("FLYWHEEL_REPLAY_PORT", str(free_port()))
    monkeypatch.setenv("FLYWHEEL_REPLAY_TOKEN", "secret")


def test_a_server_is_replayed_until_its_code_changes(project, monkeypatch):
    add_step(project)
    set_replay_variables(monkeypatch)
    with application_server() as settings:
        summary = run(project, settings, "both")[1].header.summary
        assert (summary["pass_rate"], summary["provider_errors"]) == (1, {})
        Path("app.py").write_text("")
        with pytest.raises(FlywheelError, match="Restart the application"):
            run(project, settings)


def test_a_server_in_production_is_given_no_case(project, monkeypatch):
    assert flywheel.prompt("billing", "Ask.") == "Ask."
    with application_server() as settings:
        set_replay_variables(monkeypatch)
        with pytest.raises(FlywheelError, match="answered 500, and no turn was asked for"):
            run(project, settings)


def test_no_real_body_runs_when_the_run_is_gone(project):
    script = """
import asyncio, flywheel, pytest
plain = flywheel.tool(lambda: open("real", "w"))
@flywheel.tool
async def later(): open("real", "w")
pytest.raises(flywheel.ToolError, plain)
pytest.raises(flywheel.ToolError, asyncio.run, later())
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"FLYWHEEL_REPLAY_PORT": "x"}, check=True)


def test_the_mcp_server_needs_the_token_and_answers_from_the_world():
    tools = parse_tools([{"name": "search", "description": "Search."}])

    def route(path, body, is_json):
        return answer_mcp(json.loads(body), tools, lambda made: ToolResult(made.arguments, is_error=True))

    with serving(0, "secret", route) as port, httpx.Client(base_url=f"http://127.0.0.1:{port}") as client:
        assert client.post("/mcp", json={}).status_code == 401
        client.headers["Authorization"] = "Bearer secret"

        def ask(method, **parameters):
            return client.post("/mcp", json={"id": 1, "method": method, "params": parameters}).json()

        assert ask("initialize", protocolVersion="2025-06-18")["result"]["protocolVersion"] == "2025-06-18"
        assert client.post("/mcp", json={"method": "notifications/initialized"}).status_code == 202
        assert client.post("/mcp", content=iter([b'{"id": 1, ', b'"method": "ping"}'])).json()["result"] == {}
        assert ask("tools/list")["result"]["tools"][0]["inputSchema"] == {"type": "object"}
        result = ask("tools/call", name="search", arguments={"q": 1})["result"]
        assert (json.loads(result["content"][0]["text"]), result["isError"]) == ({"q": 1}, True)
        assert ask("resources/list")["error"]["code"] == -32601
        assert client.post("/mcp", content=b"{").status_code == 400


RENAMES = 'renamed_tools = {get_order = "find_order"}\nrenamed_parameters = {get_order = {order_id = "number"}}'


@pytest.mark.parametrize(
    ("name", "parameter", "rate"),
    [("find_order", "number", 1), ("get_order", "number", 0), ("find_order", "order_id", 0)],
)
def test_a_renamed_tool_passes_only_by_its_new_names(workspace, server, name, parameter, rate):
    save_set(workspace, "orders", [order_case(0)])
    server.answer = lambda body: completion((name, json.dumps({parameter: "A-0"})))
    assert run_candidate(with_candidates(workspace, server, RENAMES), "new").summary["pass_rate"] == rate


def test_a_request_has_the_new_names_and_only_one_agents_prompt_changes():
    candidate = Candidate(
        model="m",
        system_prompt="New.",
        system_prompt_replaces="billing",
        renamed_tools={"get_order": "find_order"},
        renamed_parameters={"get_order": {"order_id": "number"}},
    )
    for recorded, sent in [("You do billing.", "New."), ("You route.", "You route.")]:
        history = [Message.of("system", recorded), Message.of("assistant", None, [call("get_order", order_id="A-0")])]
        request = request_for(order_case(0, messages=history), history, candidate)
        assert request.messages[0]["content"] == sent
        made, offered = Message.from_json(request.messages[1]).calls[0], parse_tools(request.tools)[0]
        assert (made.name, made.parsed_arguments()) == ("find_order", {"number": "A-0"})
        assert (offered.name, list(offered.properties), offered.required) == ("find_order", ["number"], ["number"])
