"""The part of `flywheel doctor` that looks at the workspace itself."""

from flywheel.backup.checking import damage_in_databases, damage_in_own_files
from flywheel.core.errors import FlywheelError
from flywheel.status.alarms import key_problem
from flywheel.workspace import Workspace


def check_workspace(workspace: Workspace) -> str:
    """Raises if the key is missing or anything is damaged."""
    found = [key_problem(workspace), *damage_in_databases(workspace), *damage_in_own_files(workspace)]
    if problems := list(filter(None, found)):
        raise FlywheelError("\n".join(problems))
    return "Every table of the store, the spool, sets and runs were read, and none is damaged."
