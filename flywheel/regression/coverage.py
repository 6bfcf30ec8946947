"""What a set leaves untested, and what has changed under it."""

from collections import Counter
from dataclasses import dataclass

from flywheel.core.messages import Tool, parse_tools
from flywheel.records import Gap
from flywheel.regression.cases import ANY_CALL, NO_CALL
from flywheel.regression.sets import SetVersion
from flywheel.store.contents import read_contents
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
    if tools is None:
        tools = _stored_tools(workspace) if is_promoted else []
    current = {tool.name: tool.parameters for tool in tools}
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


def _stored_tools(workspace: Workspace) -> list[Tool]:
    """Oldest first, so that a tool's newest definition wins."""
    with workspace.store.reading() as connection:
        query = """SELECT tools FROM steps WHERE tools IS NOT NULL AND NOT list_contains(gaps, ?)
                   GROUP BY tools ORDER BY max(time), tools"""
        ids = [number for (number,) in connection.execute(query, [Gap.TOOLS.value]).fetchall()]
        lists = read_contents(connection, ids)
    return [tool for number in ids for tool in parse_tools(lists[number])]
