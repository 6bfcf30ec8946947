"""What the daily flow does with the sets that `regression.daily_sets` names."""

from flywheel.episodes.promotion import EPISODES, ORIGINS, promote_episodes
from flywheel.regression.baseline import list_baselines
from flywheel.regression.promote import Promotion
from flywheel.regression.sets import PROMOTED, current_versions, load_set
from flywheel.workspace import Workspace


def promote_daily_episodes(workspace: Workspace) -> Promotion | None:
    """Written cases that were imported under that name are not replaced."""
    if EPISODES not in workspace.settings.regression.daily_sets:
        return None
    cases = load_set(workspace, EPISODES).cases if EPISODES in current_versions(workspace) else []
    return promote_episodes(workspace) if all(case.provenance.origin in ORIGINS for case in cases) else None


def due_runs(workspace: Workspace) -> list[tuple[str, str]]:
    """Each candidate with each set.

    A baseline's candidate comes first, since its run gives the baseline the set's new cases. Production comes last,
    since `baseline set` takes the latest run if it is given no set.
    """
    settings = workspace.settings.regression
    named = [name for name in dict.fromkeys(settings.daily_sets) if name != PROMOTED]
    # A promoted set may have no version yet. Any other that is missing is misspelt, and its run must say so.
    awaited = {PROMOTED, EPISODES} - current_versions(workspace).keys()
    first = {(header.candidate, header.set_name) for header in list_baselines(workspace)}
    return [
        job
        for name in [*named, PROMOTED]
        if name not in awaited
        for job in sorted(((candidate, name) for candidate in settings.candidates), key=lambda job: job not in first)
    ]
