"""For commands that seldom leave anything to erase. Importing the stage would be a third of a small ingest's time."""

from flywheel.erasure.record import update_record
from flywheel.store.erasures import pending_count
from flywheel.workspace import Workspace


def finish_any_erasures(workspace: Workspace) -> None:
    with workspace.exclusively("erasure"):
        update_record(workspace)
        with workspace.store.reading() as connection:
            if not pending_count(connection):
                return
    from flywheel.erasure.stage import finish_erasures

    finish_erasures(workspace)
