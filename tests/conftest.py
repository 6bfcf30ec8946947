import subprocess
import sys
from dataclasses import dataclass

import pytest
from hypothesis import settings

from flywheel.cli import main
from flywheel.core.telemetry import turn_off_telemetry
from flywheel.workspace import Workspace

turn_off_telemetry()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SLOW_FOLDERS = ("wheel", "distributed", "erasure", "review")


def pytest_collection_modifyitems(items):
    """The tests that start servers go first, so that no worker is left with one of them at the end."""
    items.sort(key=lambda item: item.path.parent.name not in SLOW_FOLDERS)


@pytest.fixture(autouse=True, scope="session")
def keys_stay_out_of_the_users_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        key = tmp_path_factory.mktemp("keys") / "test.key"
        key.write_text("a fixed key, so that stand-ins are the same in every run")
        patch.setenv("FLYWHEEL_KEY_FILE", str(key))
        for name in ("ARGILLA_API_URL", "ARGILLA_API_KEY", "PREFECT_API_URL", "FLYWHEEL_HOME", "FLYWHEEL_DEBUG"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("FLYWHEEL_HOME", str(tmp_path / "home"))
    return Workspace()


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(workspace, capsys):
    """Runs a command in this process, where the models are already loaded."""

    def run(*arguments):
        capsys.readouterr()
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture
def spawn(workspace):
    """Starts a command as a process of its own, and ends it with the test."""
    processes = []

    def start(*arguments, **options):
        processes.append(subprocess.Popen([sys.executable, "-m", "flywheel", *map(str, arguments)], **options))
        return processes[-1]

    yield start
    for process in processes:
        process.terminate()
        process.wait(60)
