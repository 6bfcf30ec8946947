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


@cache
def shared_server():
    """Not a fixture, since a session fixture is set up again for each conftest.py that imports it."""
    stack = ExitStack()
    atexit.register(stack.close)
    home = Path(tempfile.mkdtemp(prefix="flywheel-argilla-"))
    stack.callback(shutil.rmtree, home)
    server = LocalServer(configured(Workspace(home), "[review]\nport = 0"))
    stack.enter_context(server.running())
    return server


@pytest.fixture
def argilla(monkeypatch):
    """Points Flywheel at the shared server, emptied of datasets, and gives its API as the owner."""
    server = shared_server()
    monkeypatch.setenv("ARGILLA_API_URL", server.url())
    monkeypatch.setenv("ARGILLA_API_KEY", server.api_key)
    api = Api(server.url(), server.api_key)
    for dataset in api.items("/me/datasets"):
        api.call("DELETE", f"/datasets/{dataset['id']}")
    return api
