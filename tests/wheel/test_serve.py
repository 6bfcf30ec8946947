"""`flywheel serve` with its real dashboard, receiver, Argilla and Prefect server."""

import html
import json
import random
import re
import signal
import subprocess
import sys
from datetime import date

import httpx
import psutil
import pytest

from flywheel.backup.restore import restore
from flywheel.core.errors import FlywheelError
from flywheel.demo.customers import Customer
from flywheel.demo.model import SimulatedModel
from flywheel.demo.model_server import serving_models
from flywheel.demo.reviewers import answer_records
from flywheel.demo.traffic import send_traffic
from flywheel.regression.baseline import set_baseline
from flywheel.regression.runner import run_candidate
from flywheel.review.reviewer import open_reviewer
from flywheel.review.sync import pull
from flywheel.status.counts import workspace_status
from flywheel.status.flow_runs import last_runs
from flywheel.status.parts import PartState, part_states
from flywheel.workspace import Workspace
from tests.builders import configured, free_port
from tests.dashboard.reading import text_of
from tests.erasure.places import files_with
from tests.fake_model import FakeModel, Response, completion
from tests.operations.scraping import samples
from tests.operations.watching import ask, last_state, listeners, start_flow, still_running, until

SETTINGS = """
[dashboard]
port = 0
[intake]
port = 0
grpc_port = 0
idle_seconds = 0
[review]
port = 0
daily_budget = 40
daily_unit = "steps"
[schedules]
prefect_port = 0
ingest = ""
label = ""
judge = ""
review = ""
erase = ""
regression = "0 3 29 2 *"
"""
CANDIDATES = """
[regression.candidates]
keyless = {{model = "good", base_url = "{models}", api_key_env = "KEY_THAT_IS_NOT_SET"}}
recovers = {{model = "recovers", base_url = "{recovers}", concurrency = 1}}
good = {{model = "good", base_url = "{models}"}}
bad = {{model = "bad", base_url = "{models}"}}
"""
MODELS = [SimulatedModel("good", 0), SimulatedModel("bad", 1)]


def start_serving(spawn, log, words="Serving."):
    with log.open("w") as file:
        process = spawn("serve", stderr=file)
    until(lambda: words in log.read_text() or process.poll() is not None, 600)
    assert process.poll() is None, log.read_text()
    return process


def address_of(part, log):
    return re.findall(rf"^{part}.*? (http://[^/\s]+)", log.read_text(), re.MULTILINE)[-1]


def dashboard_page(cli, log, path):
    headers = {"Authorization": f"Bearer {cli('token', 'dashboard').out.strip()}"}
    return httpx.get(address_of("Dashboard", log) + path, headers=headers, timeout=60)


def run_flow(prefect, name):
    return last_state(prefect, start_flow(prefect, name))


def kill_every_part(workspace, process, log):
    """The process that holds each port, which for Argilla and Prefect is not the one that `serve` started."""
    children = psutil.Process(process.pid).children(recursive=True)
    ports = {httpx.URL(address_of(part, log)).port for part in ("Dashboard", "Receiving", "Review", "Flows")}
    holders = {holder for address, holder in listeners(children) if address.port in ports}
    assert len(holders) == 4
    for holder in holders:
        holder.kill()
    until(lambda: list(part_states(workspace).values()) == [PartState(is_up=True, restarts=1)] * 4)
    until(lambda: not still_running(children), 60)


@pytest.fixture
def webhook(monkeypatch):
    with FakeModel(lambda body: {}) as server:
        monkeypatch.setenv("FLYWHEEL_WEBHOOK_URL", server.url)
        yield server


def test_the_wheel_turns_though_every_part_is_killed(workspace, spawn, cli, webhook, tmp_path):
    log = tmp_path / "serve.log"
    outage, reply = [Response({}, 401)], completion(text="Hello.")  # a 401 ends a run at once
    with serving_models(MODELS) as models, FakeModel(lambda body: outage.pop() if outage else reply) as recovers:
        workspace = configured(workspace, SETTINGS + CANDIDATES.format(models=models, recovers=recovers.url))
        process = start_serving(spawn, log)
        assert log.read_text().startswith("Dashboard: http://127.0.0.1:")
        login = tuple(cli("token", "prefect").out.strip().split(":"))
        prefect = httpx.Client(base_url=f"{address_of('Flows', log)}/api", auth=login, timeout=60)
        [schedule] = ask(prefect, "GET", "/deployments/name/flywheel-regression/default")["schedules"]
        assert (schedule["active"], schedule["schedule"]["cron"]) == (True, "0 3 29 2 *")

        second = spawn("serve", stderr=subprocess.PIPE, text=True)
        assert "already being served" in second.communicate()[1]

        planted = send_traffic(address_of("Receiving", log), SimulatedModel("live", 0.1), 40, date.today())
        with workspace.exclusively("drain"):  # so that the run is under way when its scheduler dies
            start_flow(prefect, "ingest")
            until(lambda: last_runs(workspace)["ingest"])
            kill_every_part(workspace, process, log)
        prefect.base_url = f"{address_of('Flows', log)}/api"
        for name in ("ingest", "label", "review"):
            assert run_flow(prefect, name)["type"] == "COMPLETED"
        reviewer = open_reviewer(workspace)
        health = text_of(dashboard_page(cli, log, "/health"))
        assert "Waiting for people 40" in health
        assert len(re.findall("is up, 1 restart", health)) == 4
        step_page = dashboard_page(cli, log, f"/conversation?id={reviewer.records()[0].step_id}").text
        link = html.unescape(re.search('href="([^"]*)">Open in Argilla', step_page)[1])
        assert link.startswith(f"{address_of('Review', log)}/dataset/")  # its port has changed with the restart
        assert httpx.get(link, timeout=60).status_code == 200
        answer_records(workspace, reviewer, planted, [record.step_id for record in reviewer.records()])
        assert cli("backup", tmp_path / "backup.zip").code == 0
        assert "is being served" in cli("restore", "--replace", tmp_path / "backup.zip").err
        for name in ("review", "promote"):
            assert run_flow(prefect, name)["type"] == "COMPLETED"
        status = workspace_status(workspace)
        assert (status["drawn"], status["reviewed"], status["set_versions"]) == (40, 40, 1)

        set_baseline(workspace, run_candidate(workspace, "good").id)
        state = run_flow(prefect, "regression")

    assert state["type"] == "FAILED"
    assert "keyless on production" in state["message"] and "recovers" not in state["message"]
    assert (workspace.home / "logs" / "scheduler.log").read_text().count("Retry 1/2") == 1
    reports = {item["key"]: item["data"] for item in ask(prefect, "POST", "/artifacts/filter", json={})}
    assert "FAIL" in reports["gate-production-bad"]
    assert "FAIL" not in reports["gate-production-good"]
    alerts = json.dumps(webhook.requests)
    assert "bad failed the gate" in alerts
    assert "keyless on production did not finish" in alerts

    token = cli("token", "dashboard").out.strip()

    def scrape():
        headers = {"Authorization": f"Bearer {token}"}
        return samples(httpx.get(f"{address_of('Dashboard', log)}/metrics", headers=headers, timeout=60).text)

    until(lambda: scrape().get("gate_verdict bad production fail"))
    wanted = {
        "steps": status["steps"],
        "steps_reviewed": 40,
        "flow_last_run_failed regression": 1,
        "flow_last_run_failed ingest": 0,
        "part_restarts_total receiver": 1,
        "part_up scheduler": 1,
    }
    assert wanted.items() <= scrape().items()
    health = text_of(dashboard_page(cli, log, "/health"))
    assert re.search(
        "The regression flow failed .* Scrubs and stores Succeeded .* Failed .*keyless on production", health
    )
    assert "in Flywheel itself" in text_of(dashboard_page(cli, log, "/"))

    emails = [Customer(random.Random(f"chat-{number}"), date.today()).email for number in range(40)]
    assert "prefect/prefect.db" in " ".join(files_with(workspace.home, "flywheel-regression"))
    link_codes = re.findall(r"login=(\w+)", log.read_text())
    assert files_with(workspace.home, *emails, reviewer.login().password, token, login[1], *link_codes) == []
    for folder in ("prefect", "logs"):
        assert files_with(workspace.home / folder, "support agent of an online shop") == []

    children = psutil.Process(process.pid).children(recursive=True)
    assert {address.ip.removeprefix("::ffff:") for address, _ in listeners(children)} == {"127.0.0.1"}
    process.kill()
    until(lambda: not still_running(children), 120)
    assert "Traceback" not in log.read_text()
    assert part_states(workspace) == {}

    restore(tmp_path / "backup.zip", tmp_path / "restored")
    restored = Workspace(tmp_path / "restored")
    assert (workspace_status(restored)["steps"], workspace_status(restored)["reviewed"]) == (status["steps"], 0)
    assert pull(restored).labels >= 40  # the answers were only in Argilla


def test_a_task_that_fails_hands_prefect_no_trace_text(workspace):
    from flywheel.flows.stage_task import stage_task

    with pytest.raises(FlywheelError, match="unexpected ValueError") as caught:
        stage_task(lambda workspace: int("Dana Whitfield")).fn()
    assert "Dana" not in str(caught.value)
    assert (caught.value.__context__, caught.value.__cause__) == (None, None)


def test_two_parts_answer_while_the_others_start_and_ctrl_c_stops_them_all(workspace, spawn, tmp_path):
    configured(workspace, SETTINGS)
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # as a script's `flywheel serve &` inherits it
    try:
        process = start_serving(spawn, log := tmp_path / "serve.log", "Starting Argilla")
    finally:
        signal.signal(signal.SIGINT, handler)
    for part in ("Dashboard", "Receiving"):
        assert httpx.get(f"{address_of(part, log)}/healthz", timeout=60).status_code == 200
    assert "Flows:" not in log.read_text()
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert process.wait(120) == 0
    until(lambda: not still_running(children), 120)
    assert "Traceback" not in log.read_text()


def test_a_prefect_server_that_is_down_is_named(workspace, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{free_port()}/api")
    monkeypatch.setenv("PREFECT_HOME", str(workspace.home / "prefect"))
    monkeypatch.setenv("PREFECT_CLIENT_MAX_RETRIES", "0")
    scheduler = subprocess.run([sys.executable, "-m", "flywheel.flows"], capture_output=True, text=True, timeout=300)
    assert scheduler.returncode == 1
    assert "Check PREFECT_API_URL" in scheduler.stderr.splitlines()[-1]  # the line that `serve` gives as the reason
