"""The compose file's receiver, dashboard, Prefect and Dask, for real, against the same work on one machine."""

import json
import shutil
from dataclasses import replace

import httpx
import psutil

from flywheel.distributed.client import open_client
from flywheel.intake.health import intake_status
from flywheel.intake.ingest import drain_spool
from flywheel.labelling.stage import label_steps
from flywheel.review.reviewer import open_reviewer
from flywheel.status.flow_runs import last_runs
from flywheel.workspace import Workspace
from tests.builders import configured
from tests.erasure.places import files_with, tables_with
from tests.intake.traffic import model_span, receive, stored, tool_span, traces
from tests.operations.watching import last_state, start_flow, until

NAMES = ["Dana Whitfield", "Ingrid Solberg", "Ravi Venkatesan", "Marisol Quintero"]
RAW = [*(name.split()[1] for name in NAMES), "quillon"]
NO_SCHEDULES = '\n[schedules]\ningest = ""\nlabel = ""\nreview = ""\nregression = ""\nerase = ""\n'


def turn(number, request):
    trace, options = f"{number}-{len(request)}", {"conversation": f"chat-{number}", "user": f"user-{number}"}
    result = json.dumps({"email": f"quillon{number}@mailbox.example"})
    return traces(model_span(trace, request, **options), tool_span(trace, result, is_error=number % 5 == 0, **options))


FIRST = [turn(number, f"This is {NAMES[number % 4]}, about {number + 2} parcels.") for number in range(24)]
# Only what was remembered of the first turn shows that this is a name.
LATER = [turn(number, f"ref {NAMES[number % 4].split()[1].lower()}_{number}") for number in range(24)]
# The workers, which can download nothing, need a third model for this.
LATER[0] = turn(0, "Guten Tag, meine Schwester Marisol Quintero hat ihre Bestellung leider noch nicht erhalten.")


def contents(workspace):
    tables = ["remembered_values", "embeddings", "prelabels", "detections", "examinations"]
    with workspace.store.reading() as connection:
        rows = {table: connection.execute(f"FROM {table} ORDER BY ALL").fetchall() for table in tables}
    return rows | {"steps": [replace(step, stored_at=None) for step in stored(workspace)]}


def test_two_workers_give_the_store_of_one_machine_though_one_is_killed(stack, tmp_path, monkeypatch):
    monkeypatch.setenv("FLYWHEEL_KEY_FILE", stack.environment("receiver")["FLYWHEEL_KEY_FILE"])
    intake = "\n[intake]\nidle_seconds = 0\nlate_seconds = 0\n"
    local = configured(Workspace(tmp_path / "local"), intake)
    workspace = configured(Workspace(stack.folder / "workspace"), stack.settings() + intake + NO_SCHEDULES)
    services = [stack.start(name) for name in ("prefect-server", "dask-scheduler", "receiver", "dashboard")]
    assert all(until(service.is_healthy) for service in services)
    workers = [stack.start("dask-worker", "--name", name) for name in ("lives", "dies")]
    runner = stack.start("prefect-worker")
    assert all(until(service.is_healthy) for service in [*workers, runner])

    links = [link for service in stack.started for link in psutil.Process(service.process.pid).net_connections()]
    assert {link.laddr.ip.removeprefix("::ffff:") for link in links} == {"127.0.0.1"}

    def url(port, path):
        return f"http://127.0.0.1:{stack.ports[port]}{path}"

    def bearer(variable):
        return {"Authorization": f"Bearer {stack.variables[variable]}"}

    web = httpx.Client(trust_env=False, timeout=60)
    prefect = httpx.Client(
        base_url=url(4200, "/api"), auth=("flywheel", stack.variables["PREFECT_PASSWORD"]), trust_env=False, timeout=60
    )
    assert web.post(url(4200, "/api/flows/filter")).status_code == 401
    assert web.post(url(4318, "/v1/traces"), json=FIRST[0]).status_code == 401
    for request in FIRST:
        receive(local, request)
        web.post(url(4318, "/v1/traces"), json=request, headers=bearer("FLYWHEEL_TOKEN")).raise_for_status()
    drain_spool(local, only_idle=False)

    with open_client(workspace) as dask:
        until(lambda: len(dask.nthreads()) == 2)
        [doomed] = [address for address, item in dask.scheduler_info(-1)["workers"].items() if item["name"] == "dies"]
        run = start_flow(prefect, "ingest")
        until(lambda: dask.processing()[doomed], pause=0.1)
        workers[1].process.kill()
        assert last_state(prefect, run)["type"] == "COMPLETED"
        story = dask.run_on_scheduler(lambda dask_scheduler: [item[:3] for item in dask_scheduler.transition_log])
        assert ("processing", "released") in {item[1:] for item in story}  # a batch was taken from the dead worker
        assert "prefect.task_runner.dask" in (runner.folder / "log").read_text()

    # The commands' functions use the cluster too.
    for request in LATER:
        receive(local, request)
        receive(workspace, request)
    assert drain_spool(workspace, only_idle=False) == drain_spool(local, only_idle=False)
    assert label_steps(workspace) == label_steps(local)
    assert contents(workspace) == contents(local)
    assert all(contents(local).values()) and len(stored(workspace)) == 48
    assert intake_status(workspace)["spans_waiting"] == 0
    assert len(list(workers[0].folder.glob("cache/received-models/*/model.onnx"))) == 3
    assert last_runs(workspace)["ingest"].state == "succeeded"

    assert not web.get(url(8765, "/")).is_success
    assert web.get(url(8765, "/"), headers=bearer("FLYWHEEL_DASHBOARD_TOKEN")).is_success
    for name, value in stack.environment("dashboard").items():
        monkeypatch.setenv(name, value.replace("127.0.0.1", "argilla") if name == "ARGILLA_API_URL" else value)
    assert open_reviewer(workspace).link("dataset", "step", False).startswith(url(6900, "/dataset/"))

    stack.close()
    assert runner.process.returncode == 0
    for model in stack.folder.glob("*/cache/received-models"):
        shutil.rmtree(model)  # a vocabulary has surnames
    assert files_with(stack.folder, "flywheel-ingest") != []
    assert files_with(stack.folder, *RAW) == tables_with(workspace, *RAW) == []
    assert files_with(stack.folder, workspace.key.secret.decode()) == ["secrets/flywheel.key"]
