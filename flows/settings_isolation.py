"""Keeps a team's own Prefect settings from the workspace's server, its runner and its flow runs.

Prefect reads PREFECT_* variables, the profiles in its home, and the .env, prefect.toml and pyproject.toml of the
current folder. It has no switch for those files, so its processes run in a folder that has none.
"""

import os
from contextlib import AbstractContextManager, chdir
from pathlib import Path

from flywheel.core.telemetry import turn_off_telemetry

_STARTED_IN = "FLYWHEEL_STARTED_IN"


def isolate_prefect(home: Path) -> None:
    """For this process and its children. Call it before Prefect is imported."""
    for name in list(os.environ):
        if name.upper().startswith("PREFECT_"):
            del os.environ[name]
    turn_off_telemetry()
    os.environ.update({"PREFECT_HOME": str(home), _STARTED_IN: str(Path.cwd())})
    if search_path := os.environ.get("PYTHONPATH"):
        os.environ["PYTHONPATH"] = os.pathsep.join(str(Path(part).absolute()) for part in search_path.split(os.pathsep))
    home.mkdir(mode=0o700, exist_ok=True)
    os.chdir(home)


def in_users_folder() -> AbstractContextManager[None]:
    """Where a stage finds Python candidates and relative paths, as the same command would."""
    return chdir(os.environ.get(_STARTED_IN, "."))
