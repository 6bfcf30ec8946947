import shutil

import pytest

from benchmarks.dashboard_store import build
from flywheel.workspace import Workspace


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """Ten days of sampled traffic with daily draws. Tests that write to it take `own_copy` instead."""
    workspace = Workspace(tmp_path_factory.mktemp("simulated"))
    build(workspace, 4000, days=10, daily_budget=80, fault_rate=0.05)
    return workspace


@pytest.fixture
def own_copy(simulated, workspace):
    shutil.copy(simulated.store.path, workspace.store.path)
    return workspace
