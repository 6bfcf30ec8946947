"""One real Argilla server for the whole test run. Import `argilla` into a conftest.py to use it."""

import atexit
import shutil
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
from flywheel.connectors.argilla.api import Api
from flywheel.connectors.argilla.local import LocalServer

from flywheel.workspace import Workspace
from tests.builders import configured

PUBLIC_HOST = "review.example.com"  # as in deploy/nginx-argilla.conf


@cache
def shared_server():
    """Not a fixture, since a session fixture is set up again for each conftest.py that imports it."""
    stack = ExitStack()
    atexit.register(stack.close)
    home = Path(tempfile.mkdtemp(prefix="flywheel-argilla-"))
    stack.callback(shutil.rmtree, home)
    server = LocalServer(configured(Workspace(home), f"[review]\nport = 0\npublic_url = 'https://{PUBLIC_HOST}'"))
    stack.enter_context(server.running())
    return server


@pytest.fixture
def argilla(monkeypatch):
    """Points Flywheel at the shared server, emptied of records, and gives its API as the owner."""
    server = shared_server()
    monkeypatch.setenv("ARGILLA_API_URL", server.url())
    monkeypatch.setenv("ARGILLA_API_KEY", server.api_key)
    api = Api(server.url(), server.api_key)
    for dataset in api.items("/me/datasets"):
        _empty(api, dataset)
    return api


def _empty(api, dataset):
    """Making a dataset takes longer than most tests, so one that is as Flywheel made it only loses its records."""
    path = f"/datasets/{dataset['id']}"
    records = api.items(f"{path}/records?limit=100")
    is_common = dataset["name"] in ("review (taxonomy 2)", "review, conversations (taxonomy 2)")
    is_as_made = is_common and dataset["distribution"]["min_submitted"] == 1
    if not (is_as_made and dataset["status"] == "ready" and len(records) < 100):
        api.call("DELETE", path)
    elif records:
        api.call("DELETE", f"{path}/records", params={"ids": ",".join(record["id"] for record in records)})
