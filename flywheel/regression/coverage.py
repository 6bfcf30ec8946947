"""What a set leaves untested, and what has changed under it."""

from collections import Counter
from dataclasses import dataclass

from flywheel.core.messages import Tool
from flywheel.regression.cases import ANY_CALL, NO_CALL
from flywheel.regression.sets import SetVersion
from flywheel.store.case_sources import offered_tools
from flywheel.workspace import Workspace


@dataclass(frozen=True)
class Coverage:
    tools: dict[str, int]  # cases by tool
    classes: dict[str, int]
    thin: list[str]  # tools with too few cases
    changed_schemas: dict[str, list[str]]  # case ids, by the tool whose parameters are no longer as they froze them


def coverage(workspace: Workspace, cases: SetVersion, tools: list[Tool] | None = None) -> Coverage:
    """Today's tools are the given ones, or else each tool as the newest stored step that offers it has it."""
    is_promoted = any(case.provenance.step_id for case in cases.cases)
    if tools is None and is_promoted:
        with workspace.store.reading() as connection:
            tools = offered_tools(connection)
    current = {tool.name: tool.parameters for tool in tools or ()}
    counts = Counter(dict.fromkeys(current, 0))
    changed: dict[str, list[str]] = {}
    for case in cases.cases:
        frozen = case.situation.tools or {}
        counts.update(dict.fromkeys(frozen, 0))
        counts.update(name for name in case.tool_names if name in frozen or name in (NO_CALL, ANY_CALL))
        for name in case.tool_names:
            if name in frozen and name in current and frozen[name].parameters != current[name]:
                changed.setdefault(name, []).append(case.id)
    minimum = workspace.settings.regression.sets.min_cases_per_tool
    return Coverage(
        tools=dict(counts.most_common()),
        classes=dict(Counter(name for case in cases.cases for name in case.classes).most_common()),
        thin=sorted(name for name, count in counts.items() if count < minimum and name not in (NO_CALL, ANY_CALL)),
        changed_schemas=changed,
    )
