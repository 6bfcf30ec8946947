"""The run that candidates are compared with. Each set has one, and it moves only when told to."""

from pathlib import Path

from flywheel.errors import FlywheelError
from flywheel.regression.runs import Run, RunHeader, baselines_folder, find_run, read_header, read_run, write_run
from flywheel.workspace import Workspace


def set_baseline(workspace: Workspace, run: str | Path, set_name: str | None = None) -> RunHeader:
    """Make a run, or a candidate's latest, the baseline of its set."""
    with workspace.exclusively("baselines"):
        chosen = find_run(workspace, run, set_name)
        write_run(_path(workspace, chosen.header.set_name), chosen)
    return chosen.header


def has_baseline(workspace: Workspace, set_name: str) -> bool:
    return _path(workspace, set_name).exists()


def load_baseline(workspace: Workspace, set_name: str) -> Run:
    if not has_baseline(workspace, set_name):
        raise FlywheelError(
            f"The set {set_name} has no baseline yet. Run the candidate that is in production, then name it with "
            "`flywheel baseline set CANDIDATE`. In CI, give --baseline FILE."
        )
    return read_run(_path(workspace, set_name))


def list_baselines(workspace: Workspace) -> list[RunHeader]:
    return [read_header(path) for path in sorted(baselines_folder(workspace).glob("*.jsonl"))]


def _path(workspace: Workspace, set_name: str) -> Path:
    return baselines_folder(workspace) / f"{set_name}.jsonl"
