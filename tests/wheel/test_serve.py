"""`flywheel serve` with its real dashboard, receiver, Argilla and Prefect server."""

import json
import random
import re
import signal
import subprocess
import time
from datetime import date

import httpx
import psutil
import pytest

from flywheel.demo.customers import Customer
from flywheel.demo.model import SimulatedModel
from flywheel.demo.model_server import serving_models
from flywheel.demo.reviewers import answer_records
from flywheel.demo.traffic import send_traffic
from flywheel.errors import FlywheelError
from flywheel.operations.flow_runs import last_runs
from flywheel.operations.restore import restore
from flywheel.operations.supervisor import PartState, part_states
from flywheel.regression.baseline import set_baseline
from flywheel.regression.runner import run_candidate
from flywheel.review.reviewer import open_reviewer
from flywheel.review.sync import pull
from flywheel.status import workspace_status
from flywheel.workspace import Workspace
from tests.builders import configured, free_port
from tests.erasure.places import files_with
from tests.fake_model import FakeModel, Response
from tests.operations.scraping import samples

SETTINGS = """
[dashboard]
port = 0
[intake]
port = {port}
grpc_port = 0
idle_seconds = 0
[review]
port = 0
daily_budget = 40
[schedules]
prefect_port = 0
ingest = ""
label = ""
review = ""
erase = ""
regression = "0 3 29 2 *"
[regression.candidates]
down = {{model = "down", base_url = "{down}"}}
good = {{model = "good", base_url = "{models}"}}
bad = {{model = "bad", base_url = "{models}"}}
"""
MODELS = [SimulatedModel("good", 0), SimulatedModel("bad", 1)]


def until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return value


def start_serving(spawn, log, words="Serving."):
    with log.open("w") as file:
        process = spawn("serve", stderr=file)
    until(lambda: words in log.read_text() or process.poll() is not None, 600)
    assert process.poll() is None, log.read_text()
    return process


def address_of(part, log):
    return re.findall(rf"^{part}.*? (http\S+)", log.read_text(), re.MULTILINE)[-1]


def start_flow(prefect, name):
    deployment = prefect.get(f"/deployments/name/flywheel-{name}/default").json()
    # Prefect answers 503 while its SQLite file is locked, and its own client then tries again.
    while (reply := prefect.post(f"/deployments/{deployment['id']}/create_flow_run", json={})).status_code == 503:
        time.sleep(1)
    return reply.raise_for_status().json()


def run_flow(prefect, name):
    run, ends = start_flow(prefect, name), ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
    until(lambda: prefect.get(f"/flow_runs/{run['id']}").json().get("state_type") in ends)
    return prefect.get(f"/flow_runs/{run['id']}").json()["state"]


def still_running(processes):
    return [item for item in processes if item.is_running() and item.status() != psutil.STATUS_ZOMBIE]


def kill_every_part(workspace, process, log):
    """The process that holds each port, which for Argilla and Prefect is not the one that `serve` started."""
    children = psutil.Process(process.pid).children(recursive=True)
    ports = {httpx.URL(address_of(part, log)).port for part in ("Dashboard", "Receiving", "Review", "Flows")}
    listeners = [child for child in children if any(link.laddr.port in ports for link in child.net_connections())]
    assert len(listeners) == 4
    for listener in listeners:
        listener.kill()
    until(lambda: list(part_states(workspace).values()) == [PartState(is_up=True, restarts=1)] * 4)
    assert still_running(children) == []


@pytest.fixture
def webhook(monkeypatch):
    with FakeModel(lambda body: {}) as server:
        monkeypatch.setenv("FLYWHEEL_WEBHOOK_URL", server.url)
        yield server


def test_the_wheel_turns_though_every_part_is_killed(workspace, spawn, cli, webhook, tmp_path):
    log = tmp_path / "serve.log"
    with serving_models(MODELS) as models, FakeModel(lambda body: Response({}, 401)) as down:
        workspace = configured(workspace, SETTINGS.format(port=(port := free_port()), models=models, down=down.url))
        process = start_serving(spawn, log)
        assert log.read_text().startswith("Dashboard: http://127.0.0.1:")
        prefect = httpx.Client(base_url=f"{address_of('Flows', log)}/api", timeout=60)
        [schedule] = prefect.get("/deployments/name/flywheel-regression/default").json()["schedules"]
        assert (schedule["active"], schedule["schedule"]["cron"]) == (True, "0 3 29 2 *")

        second = spawn("serve", stderr=subprocess.PIPE, text=True)
        assert "already being served" in second.communicate()[1]

        planted = send_traffic(f"http://127.0.0.1:{port}", SimulatedModel("live", 0.1), 40, date.today())
        with workspace.exclusively("drain"):  # so that the run is under way when its scheduler dies
            start_flow(prefect, "ingest")
            until(lambda: last_runs(workspace)["ingest"])
            kill_every_part(workspace, process, log)
        prefect.base_url = f"{address_of('Flows', log)}/api"
        for name in ("ingest", "label", "review"):
            assert run_flow(prefect, name)["type"] == "COMPLETED"
        reviewer = open_reviewer(workspace)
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
    assert "down on production" in state["message"]
    reports = {item["key"]: item["data"] for item in prefect.post("/artifacts/filter", json={}).json()}
    assert "FAIL" in reports["gate-production-bad"]
    assert "FAIL" not in reports["gate-production-good"]
    alerts = json.dumps(webhook.requests)
    assert "bad failed the gate" in alerts
    assert "down on production did not finish" in alerts

    def scrape():
        return samples(httpx.get(f"{address_of('Dashboard', log)}/metrics", timeout=60).text)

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

    emails = [Customer(random.Random(f"chat-{number}"), date.today()).email for number in range(40)]
    assert "prefect/prefect.db" in " ".join(files_with(workspace.home, "flywheel-regression"))
    assert files_with(workspace.home, *emails, reviewer.login().password) == []
    for folder in ("prefect", "logs"):
        assert files_with(workspace.home / folder, "support agent of an online shop") == []

    children = psutil.Process(process.pid).children(recursive=True)
    listening = {link.laddr.ip for child in children for link in child.net_connections() if link.status == "LISTEN"}
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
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
    configured(workspace, SETTINGS.partition("[regression.candidates]")[0].format(port=0))
    process = start_serving(spawn, log := tmp_path / "serve.log", "Starting Argilla")
    assert [httpx.get(f"{address_of(part, log)}/healthz").status_code for part in ("Dashboard", "Receiving")] == [
        200
    ] * 2
    assert "Flows:" not in log.read_text()
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert process.wait(120) == 0
    until(lambda: not still_running(children), 120)
    assert "Traceback" not in log.read_text()


def test_a_prefect_server_that_is_down_is_named(workspace, spawn, monkeypatch):
    configured(workspace, SETTINGS.partition("[regression.candidates]")[0].format(port=0))
    monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{free_port()}/api")
    monkeypatch.setenv("PREFECT_HOME", str(workspace.home / "prefect"))
    monkeypatch.setenv("PREFECT_CLIENT_MAX_RETRIES", "0")
    process = spawn("serve", stderr=subprocess.PIPE, text=True)
    assert "Check PREFECT_API_URL" in process.communicate(timeout=300)[1]
    assert process.returncode == 2
