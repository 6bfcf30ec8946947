"""What must be mended before any other advice holds. Neither check reads the store."""

from flywheel.access.keys import fingerprint_of, load_key
from flywheel.core.errors import FlywheelError, describe_safely
from flywheel.store.damage import WAY_BACK, known_damage
from flywheel.workspace import Workspace


def alarms(workspace: Workspace) -> list[str]:
    return list(filter(None, (key_problem(workspace), store_problem(workspace))))


def key_problem(workspace: Workspace) -> str | None:
    """Read anew, since a process that has the key in memory would be the last to miss it."""
    try:
        if fingerprint_of(workspace.home):
            load_key(workspace.home)
    except (FlywheelError, OSError) as error:
        return (
            "The key is missing, so nothing can be received, ingested, reviewed, erased, backed up or restored. "
            + describe_safely(error)
        )
    return None


def store_problem(workspace: Workspace) -> str | None:
    damage = known_damage(workspace.store.path)
    return damage and f"{damage} {WAY_BACK} `flywheel doctor` checks it again."
