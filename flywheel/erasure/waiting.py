"""For ingest, which seldom leaves anything to erase. Importing the stage would be a third of a small ingest's time."""

from flywheel.core.locks import describe_holder, is_locked
from flywheel.core.progress import say
from flywheel.erasure.record import update_record
from flywheel.store.erasures import pending_count
from flywheel.workspace import YIELDING_STAGES, Workspace


def finish_any_erasures(workspace: Workspace) -> None:
    """Unless that means waiting, or making a stage start over, which could then happen at every ingest."""
    update_record(workspace)
    with workspace.store.reading() as connection:
        if not pending_count(connection):
            return
    if busy := next(filter(is_locked, map(workspace.lock_path, ("erasure", *YIELDING_STAGES))), None):
        say(f"Not waiting for {describe_holder(busy)}. The next ingest or `flywheel erase` finishes the erasures.")
        return
    from flywheel.erasure.stage import finish_erasures

    finish_erasures(workspace)
