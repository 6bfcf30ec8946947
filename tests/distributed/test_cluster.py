"""Replay on a cluster, and what happens when the cluster or a worker is not as it should be."""

import os
import subprocess
import threading
from functools import partial

import httpx
import pytest

from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.distributed import worker
from flywheel.distributed.admission import check_links
from flywheel.distributed.client import open_client
from flywheel.distributed.cluster import Cluster, WorkersDiedError
from flywheel.distributed.encryption import decrypt, encrypt
from flywheel.distributed.models import open_model
from flywheel.intake.health import intake_status
from flywheel.regression.runner import run_candidate
from flywheel.regression.runs import find_run
from flywheel.settings.dask import DaskSettings
from flywheel.settings.regression import Candidate
from flywheel.workspace import Workspace
from tests.builders import configured, free_port
from tests.distributed.stack import make_secrets
from tests.erasure.places import files_with
from tests.fake_model import FakeModel, Response
from tests.intake.traffic import model_span, receive, stored, traces
from tests.operations.watching import until
from tests.regression.shop import order_number, order_set, right_answer, with_candidates

PRICED = 'api_key_env = "MODEL_KEY"\ninput_price = 1000\noutput_price = 10000\nconcurrency = 4\n'
# Past its limit, the worker writes each result to its disk, and does nothing else about it.
ONLY_SPILLING = {f"DASK_DISTRIBUTED__WORKER__MEMORY__{action}": "False" for action in ("PAUSE", "SPILL")}


def test_replay_and_failures_on_a_real_cluster(stack, workspace, monkeypatch, tmp_path):
    scheduler = stack.start("dask-scheduler", DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES="0")
    until(scheduler.is_healthy)
    impatient = configured(workspace, stack.settings() + "wait_seconds = 5")  # which is also the time to connect
    with pytest.raises(UnavailableError, match="has no worker"):
        Cluster(impatient)

    only = stack.start("dask-worker", "--memory-limit", "10", MODEL_KEY="on the worker", **ONLY_SPILLING)
    until(only.is_healthy)
    order_set(workspace, 12)
    together, refused = threading.Barrier(4, timeout=120), []

    def answer(body):
        if order_number(body) < 4 and len(server.requests) <= 4:
            together.wait()  # on a worker of one thread
        if order_number(body) == 7 and not refused:
            refused.append(body)
            return Response({}, 429, {"Retry-After": "0"})
        return Response({"error": {"code": "too_long"}}, 400) if order_number(body) == 9 else right_answer(body)

    def replies(settings):
        run = find_run(workspace, run_candidate(with_candidates(workspace, server, PRICED, settings), "new").id)
        return [(item.case_id, item.reply, item.cost, item.error, item.error_body) for item in run.attempts]

    with FakeModel(answer) as server:
        monkeypatch.setenv("MODEL_KEY", "here")
        assert replies(stack.settings()) == replies("")
        keys = [headers["authorization"] for headers in server.headers]
        assert keys == ["Bearer on the worker"] * 13 + ["Bearer here"] * 12
        monkeypatch.setenv("OTHER_KEY", "here")
        with pytest.raises(FlywheelError, match=r"On the Dask worker .* OTHER_KEY"):
            run_candidate(with_candidates(workspace, server, 'api_key_env = "OTHER_KEY"', stack.settings()), "new")

    workspace = configured(workspace, stack.settings())
    with monkeypatch.context() as patch:
        patch.setitem(worker.versions(), "presidio-analyzer", "1.0")
        with pytest.raises(UnavailableError, match=r"other results: presidio-analyzer is \S+ there and 1.0 here"):
            Cluster(workspace)

    (tmp_path / "strangers").mkdir()
    make_secrets(tmp_path / "strangers")
    stranger = stack.settings().replace(str(stack.folder), str(tmp_path / "strangers")) + "wait_seconds = 1"
    with pytest.raises(UnavailableError, match="certificates match"):
        Cluster(configured(workspace, stranger))

    with Cluster(workspace) as cluster, open_client(workspace) as dask:
        with pytest.raises(FlywheelError, match="unexpected ValueError") as caught:
            cluster.run([partial(int, "Dana Whitfield")])
        assert "Dana" not in str(caught.value) and not isinstance(caught.value, UnavailableError)

        call = encrypt(cluster.session.secret, partial(str.upper, "Whitfield"))
        held = dask.submit(worker.perform, cluster.session.id, call)
        assert decrypt(cluster.session.secret, held.result()) == "WHITFIELD" and b"Whitfield" not in call
        assert any(held.result() in path.read_bytes() for path in only.folder.rglob("storage/*"))
        assert files_with(only.folder, "Whitfield") == []
        held.release()

        # As if it had joined after the start.
        dask.run(exec, "from flywheel.distributed import worker; worker._secrets.clear()")
        assert cluster.run([partial(str.upper, "Whitfield"), os.getpid]) == ["WHITFIELD", only.process.pid]

        with pytest.raises(WorkersDiedError, match="more memory"):
            cluster.run([partial(os._exit, 1)])
        threading.Timer(1, scheduler.process.kill).start()
        with pytest.raises(UnavailableError, match="no answer from the Dask cluster"):
            cluster.run([os.getpid])
    assert files_with(stack.folder, "Whitfield") == []


def test_the_local_cluster_admits_only_its_workspace_and_shows_no_page(workspace, spawn, cli, monkeypatch, tmp_path):
    assert "tls://127.0.0.1:8786" in cli("dask").err
    settings = f'[dask]\naddress = "tls://127.0.0.1:{free_port()}"\n'
    workspace = configured(workspace, settings)
    process = spawn("dask", "--workers", 1, stderr=subprocess.PIPE, text=True)
    assert any(line.startswith("Dask: tls://") for line in process.stderr)
    with Cluster(workspace) as cluster, open_client(workspace) as dask:
        assert cluster.run([partial(str.upper, "Whitfield")]) == ["WHITFIELD"]
        scheduler = dask.scheduler_info()
    for node in (scheduler, *scheduler["workers"].values()):
        pages = f"http://127.0.0.1:{node['services']['dashboard']}"
        assert {httpx.get(pages + path, trust_env=False).status_code for path in ("/health", "/metrics")} == {404}

    monkeypatch.setenv("FLYWHEEL_KEY_FILE", str(tmp_path / "another.key"))
    with pytest.raises(UnavailableError, match="certificates match"):
        Cluster(configured(Workspace(tmp_path / "another"), settings + "wait_seconds = 1"))
    process.terminate()
    assert process.wait(60) == 0


def test_a_cluster_that_is_down_is_named_and_nothing_is_lost(workspace, cli):
    receive(workspace, traces(model_span("t", "I am Dana Whitfield")))
    configured(workspace, f'[dask]\naddress = "tls://127.0.0.1:{free_port()}"\nwait_seconds = 0.2')
    outcome = cli("ingest")
    assert outcome.code == 2 and "no answer from the Dask cluster at tls://127.0.0.1" in outcome.err
    assert (intake_status(workspace)["spans_waiting"], intake_status(workspace)["traces_set_aside"]) == (1, 0)
    configured(workspace, "")
    assert cli("ingest").code == 0 and len(stored(workspace)) == 1


@pytest.mark.parametrize(
    ("address", "problem"),
    [
        ("tcp://dask.example:8786", "unencrypted"),
        ("tcp://127.0.0.1.example:8786", "unencrypted"),
        ("tcp://127.0.0.1:8786", "flywheel dask"),
        ("dask.example:8786", "tls://HOST:PORT"),
        ("tls://dask.example", "tls://HOST:PORT"),
    ],
)
def test_an_unsafe_or_malformed_address_is_refused(workspace, address, problem):
    with pytest.raises(FlywheelError, match=problem):
        configured(workspace, f'[dask]\naddress = "{address}"')


def test_only_a_waiver_allows_a_plain_link():
    with pytest.raises(UnavailableError, match=r"127\.0\.0\.1:4000, unencrypted"):
        check_links(DaskSettings(address="tls://localhost:8786"), ["tls://127.0.0.1:8786", "tcp://127.0.0.1:4000"])
    check_links(DaskSettings(address="tcp://dask.example:8786", allow_unencrypted=True), ["tcp://192.0.2.7:4000"])


@pytest.mark.parametrize(
    ("host", "files"), [("dask.invalid", ""), ("127.0.0.1", 'tls_ca_file = "none.crt"\ntls_cert = "none.crt"')]
)
def test_missing_certificates_are_named(workspace, host, files):
    with pytest.raises(UnavailableError, match="tls_ca_file, tls_cert and tls_key"):
        Cluster(configured(workspace, f'[dask]\naddress = "tls://{host}:{free_port()}"\n{files}'))


def test_a_python_candidate_is_asked_here_and_that_is_said(workspace, capsys):
    workspace = configured(workspace, f'[dask]\naddress = "tls://127.0.0.1:{free_port()}"')
    open_model(workspace, Candidate(provider="python", model="builtins:repr")).close()
    assert "asked from here" in capsys.readouterr().err
