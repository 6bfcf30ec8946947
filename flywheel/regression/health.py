"""Counts for `flywheel status`."""

from flywheel.regression.runs import runs_folder
from flywheel.regression.sets import manifest_paths
from flywheel.workspace import Workspace


def regression_status(workspace: Workspace) -> dict[str, int]:
    return {"set_versions": len(manifest_paths(workspace)), "runs": len(list(runs_folder(workspace).glob("*.jsonl")))}
