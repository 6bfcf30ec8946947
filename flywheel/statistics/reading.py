"""What draws, reports and plans all start from."""

from datetime import datetime

from flywheel.labelling.taxonomy import load_taxonomy
from flywheel.store.draws import Snapshot, read_snapshot, window_of
from flywheel.workspace import Workspace


def take_snapshot(
    workspace: Workspace, days: int | None = None, until: datetime | None = None, *, hints: bool = False
) -> Snapshot:
    """The window's steps with their labels and draws."""
    taxonomy = load_taxonomy(workspace)
    names = [name for current, entry in taxonomy.classes.items() for name in (current, *entry.replaces)]
    excused = [name for name in names if not taxonomy.blames_model(name)]
    with workspace.store.reading() as connection:
        window = window_of(connection, days or workspace.settings.rate.window_days, until)
        return read_snapshot(connection, window, excused, hints=hints)
