"""The workspace's Prefect, started among a team's own Prefect settings and behind a proxy."""

import logging
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from flywheel.access.logins import prefect_login
from flywheel.status.flow_runs import FLOWS, last_runs
from flywheel.workspace import Workspace
from tests.builders import configured
from tests.operations.watching import ask, last_state, start_flow, until
from tests.recording_proxy import recording_proxy

SCHEDULER = [sys.executable, "-m", "flywheel.flows"]
SETTINGS = "[schedules]\nprefect_port = 0\nhang_minutes = 0.3\n" + "".join(f'{flow} = ""\n' for flow in FLOWS)


@dataclass
class Served:
    folder: Path
    link: str
    address: str
    login: str
    api: httpx.Client
    process: psutil.Popen
    proxied: list


def write_team_settings(folder):
    """Each place has a setting that would stop the flows, or leave a file named team-*."""
    database = f"sqlite+aiosqlite:///{folder}/team-prefect.db"
    (folder / ".env").write_text(f"PREFECT_API_DATABASE_CONNECTION_URL={database}\nPREFECT_CLIENT_MAX_RETRIES=many\n")
    (folder / "prefect.toml").write_text('[server.api]\nbase_path = "/team"\n[client]\nretry_jitter_factor = "x"\n')
    (folder / "pyproject.toml").write_text('[tool.prefect.runner]\npoll_frequency = "often"\n')
    (folder / ".prefect").mkdir()
    profiles = folder / ".prefect" / "profiles.toml"
    profiles.write_text(f'active = "team"\n[profiles.team]\nPREFECT_API_DATABASE_CONNECTION_URL = "{database}"\n')
    return {
        "HOME": str(folder),
        "PREFECT_PROFILES_PATH": str(profiles),
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": database,
        "prefect_server_memo_store_path": str(folder / "team-memo.toml"),
        "PREFECT_API_AUTH_STRING": "team:password",
    }


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    workspace, log = configured(Workspace(folder / ".flywheel"), SETTINGS), folder / "log"
    with recording_proxy("HTTP_PROXY", "https_proxy", "All_Proxy") as proxied:
        with log.open("w") as file:
            environment = os.environ | write_team_settings(folder)
            process = psutil.Popen(SCHEDULER, cwd=folder, env=environment, stdout=file, stderr=file)
        try:
            until(lambda: "Flows: " in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            link, address = re.search(r"Flows: ((\S+)/\?\S+)", log.read_text()).groups()
            login = prefect_login(workspace.key)
            auth = tuple(login.split(":"))
            with httpx.Client(base_url=f"{address}/api", auth=auth, trust_env=False, timeout=60) as api:
                yield Served(folder, link, address, login, api, process, proxied)
        finally:
            process.terminate()
            process.wait(60)


def test_flows_run_with_no_outside_setting_and_no_proxy(served):
    assert last_state(served.api, start_flow(served.api, "erase"))["type"] == "COMPLETED"
    assert until(lambda: ask(served.api, "POST", "/task_runs/filter", json={}))  # these arrive by websocket
    assert (served.folder / ".flywheel" / "prefect" / "prefect.db").exists()
    assert (list(served.folder.glob("team-*")), served.proxied) == ([], [])
    arguments = [word for process in served.process.children(recursive=True) for word in process.cmdline()]
    assert served.login.partition(":")[2] not in " ".join(arguments) + (served.folder / "log").read_text()


def test_a_run_that_died_with_its_server_is_ended_so_that_prefect_deletes_it(served, tmp_path):
    flow = ask(served.api, "POST", "/flows/", json={"name": "killed"})
    run = ask(served.api, "POST", "/flow_runs/", json={"flow_id": flow["id"], "state": {"type": "RUNNING"}})
    reach = {"PREFECT_API_URL": f"{served.address}/api", "PREFECT_API_AUTH_STRING": served.login}
    script = "from flywheel.flows.pruning import end_abandoned_runs; end_abandoned_runs()"
    unproxied = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    subprocess.run([sys.executable, "-c", script], env=unproxied | reach | {"PREFECT_HOME": str(tmp_path)}, check=True)
    assert ask(served.api, "GET", f"/flow_runs/{run['id']}")["state_type"] == "CRASHED"


def test_it_needs_the_login_and_answers_no_other_site(served):
    deployment = ask(served.api, "GET", "/deployments/name/flywheel-erase/default")
    pause = f"/deployments/{deployment['id']}/pause_deployment"
    assert served.api.post(pause, auth=None).status_code == 401
    assert served.api.get(f"{served.address}/?login=0", auth=None).status_code == 401
    for foreign in ({"Host": "other.test"}, {"Origin": "http://other.test"}, {"Origin": "http://127.0.0.1:1"}):
        assert served.api.post(pause, headers=foreign).status_code == 403
    events = f"{served.address.replace('http', 'ws')}/api/events/in"
    for options in ({}, {"subprotocols": ["prefect"], "origin": "http://other.test"}):
        with pytest.raises(InvalidStatus, match="403"), connect(events, proxy=None, **options):
            pass


def test_the_printed_link_signs_the_browser_in(served):
    with sync_playwright() as playwright:
        unproxied = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        quiet = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet, env=unproxied)
        page = browser.new_page(locale="en-US")
        page.route(lambda url: not url.startswith(served.address), lambda route: route.abort())
        page.goto(served.link, wait_until="commit", timeout=120_000)
        page.get_by_role("link", name="Deployments", exact=True).click(timeout=120_000)
        expect(page.get_by_text("flywheel-erase").first).to_be_visible(timeout=120_000)
        assert "login=" not in page.url + page.evaluate("document.referrer")


def test_a_second_workspace_does_not_take_over_the_deployments_of_a_shared_server(served, tmp_path):
    environment = os.environ | {
        "FLYWHEEL_KEY_FILE": str(tmp_path / "key"),
        "PREFECT_HOME": str(tmp_path),
        "PREFECT_API_URL": f"{served.address}/api",
        "PREFECT_API_AUTH_STRING": served.login,
    }
    second = subprocess.run(SCHEDULER, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
    assert "flywheel-ingest/default that is not this workspace's" in second.stderr.splitlines()[-1]
    assert ask(served.api, "GET", "/deployments/name/flywheel-ingest/default")["schedules"] == []
    assert served.proxied == []


def test_a_stage_runs_in_the_folder_where_serving_began(workspace, tmp_path, monkeypatch):
    from flywheel.flows import stage_task

    monkeypatch.setenv("FLYWHEEL_STARTED_IN", str(tmp_path))
    monkeypatch.setattr(stage_task, "get_run_logger", logging.getLogger)
    assert stage_task.stage_task(lambda workspace: Path.cwd()).fn() == tmp_path != Path.cwd()


def test_a_flow_that_hangs_is_ended_and_started_again(served):
    workspace = Workspace(served.folder / ".flywheel")
    with workspace.exclusively("label"):  # so that the run is under way when it is frozen
        first = start_flow(served.api, "label")
        psutil.Process(until(lambda: last_runs(workspace)["label"]).process).suspend()
    assert last_state(served.api, first)["type"] == "CRASHED"
    until(lambda: last_runs(workspace)["label"].state in ("succeeded", "failed"))
    run = last_runs(workspace)["label"]
    assert (run.state, run.hangs) == ("succeeded", 1)
