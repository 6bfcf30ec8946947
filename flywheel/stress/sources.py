"""Which cases are varied, and for which tools."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

from flywheel.core.errors import FlywheelError
from flywheel.regression.cases import STEP, Case
from flywheel.regression.coverage import coverage
from flywheel.regression.holdout import TrainingLedger
from flywheel.regression.sets import PROMOTED, SetVersion, current_versions, find_set, has_version, load_set
from flywheel.store.tool_usage import cluster_calls, tools_called_together
from flywheel.stress.catalogue import ToolCatalogue
from flywheel.workspace import Workspace


def source_cases(workspace: Workspace, reference: str | None, name: str) -> list[Case]:
    """The real steps of a set. By default it is the promoted set, or the only other one, or none."""
    current = current_versions(workspace)
    if name == PROMOTED or (name in current and not all(case.synthetic for case in load_set(workspace, name).cases)):
        raise FlywheelError(f"The name {name} belongs to a set of real cases. Choose another --name.")
    if reference is None and PROMOTED not in current:
        found = {other: cases for other in current if other != name and (cases := _real_steps(workspace, other))}
        if len(found) > 1:
            raise FlywheelError(f"Several sets could be varied. Choose one with --set: {', '.join(sorted(found))}.")
        return next(iter(found.values()), [])
    # The workspace's own copy, since an export still holds the people who were erased after it.
    version = find_set(workspace, reference or PROMOTED)[0].version
    if not has_version(workspace, version):
        raise FlywheelError(f"{reference} is an export from another workspace. Make the stress cases there.")
    return _real_steps(workspace, version)


def _real_steps(workspace: Workspace, reference: str) -> list[Case]:
    cases = [case for case in load_set(workspace, reference).cases if case.kind == STEP and not case.synthetic]
    return TrainingLedger(workspace).untrained(cases)


def thin_tools(workspace: Workspace, cases: list[Case], catalogue: ToolCatalogue) -> list[str]:
    tools = [offer.tools[name] for name, offer in catalogue.offers.items()]
    return [name for name in coverage(workspace, SetVersion("", "", cases), tools).thin if name in catalogue.offers]


def named_tools(patterns: Sequence[str], catalogue: ToolCatalogue) -> list[str]:
    names = []
    for pattern in patterns:
        if not (found := [name for name in catalogue.offers if name == pattern or fnmatchcase(name, pattern)]):
            raise FlywheelError(f"No tool is called {pattern!r}. See `flywheel set coverage`, or give --tools.")
        names += found
    return names


def cluster_members(
    workspace: Workspace, cluster: str, cases: Sequence[Case], catalogue: ToolCatalogue
) -> tuple[set[str], list[str]]:
    """Its steps, and the tools that they should have called or, where nobody has said, did call."""
    with workspace.store.reading() as connection:
        rows = cluster_calls(connection, cluster)
    if not rows:
        raise FlywheelError(f"There is no cluster {cluster!r}. Choose an id from `flywheel clusters`.")
    due = {case.provenance.step_id: case.tool_names for case in cases if any(case.expect.answers)}
    names: Counter[str] = Counter()
    for step_id, subject, called in rows:
        names.update(due.get(step_id) or ([subject] if subject in catalogue.offers else called))
    if not (tools := [name for name in names if name in catalogue.offers]):
        raise FlywheelError(
            f"The steps of {cluster} concern no offered tool. Have them corrected and run `flywheel promote`, "
            "or give --tool."
        )
    return {step_id for step_id, _, _ in rows}, tools


def seen_together(workspace: Workspace, cases: Sequence[Case]) -> dict[str, set[str]]:
    """For each tool, those that some conversation calls too."""
    with workspace.store.reading() as connection:
        groups = tools_called_together(connection)
    for case in cases:
        called = [call.name for message in case.messages for call in message.calls]
        groups.append([*called, *case.tool_names])
    together: dict[str, set[str]] = defaultdict(set)
    for names in groups:
        for name in names:
            together[name].update(names)
    return together
