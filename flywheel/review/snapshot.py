"""What draws, reports and plans all start from."""

from datetime import datetime

from flywheel.core.taxonomy import Taxonomy, load_taxonomy
from flywheel.store.draws import Snapshot, read_snapshot, window_of
from flywheel.workspace import Workspace


def take_snapshot(
    workspace: Workspace, days: int | None = None, until: datetime | None = None, *, hints: bool = False
) -> Snapshot:
    """The window's steps with their labels and draws."""
    excused = excused_classes(load_taxonomy(workspace.home))
    with workspace.store.reading() as connection:
        window = window_of(connection, days or workspace.settings.rate.window_days, until)
        return read_snapshot(connection, window, excused, hints=hints)


def excused_classes(taxonomy: Taxonomy) -> list[str]:
    """Those that are not the model's fault, under their old names too."""
    names = [name for current, entry in taxonomy.classes.items() for name in (current, *entry.replaces)]
    return [name for name in names if not taxonomy.blames_model(name)]
