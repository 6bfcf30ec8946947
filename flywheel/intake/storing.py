"""What spans and chat rows share on their way to the store: default tools, and finding the one that fails."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import duckdb

from flywheel.core.errors import UnavailableError, describe_safely
from flywheel.core.messages import Tool
from flywheel.core.policy import passes_to_an_agent
from flywheel.records import Gap, Step
from flywheel.spans.tool_files import read_tools
from flywheel.spans.tools import has_schema
from flywheel.workspace import Workspace

Item = TypeVar("Item")

# These are no fault of the data, so it waits for another try.
_OUTAGES = (UnavailableError, OSError, ImportError, duckdb.OperationalError, duckdb.FatalException)


def default_tools(workspace: Workspace) -> list[Tool] | None:
    path = workspace.settings.intake.tools_file
    return None if path is None else read_tools(workspace.home / path.expanduser())


def with_tools(steps: list[Step], tools: list[Tool] | None) -> list[Step]:
    """Fill the steps that recorded no tools, or only some."""
    if tools is None:
        return steps
    by_name = {tool.name: tool for tool in tools}
    return [_filled(step, tools, by_name) if step.tools is None or Gap.TOOLS in step.gaps else step for step in steps]


def _filled(step: Step, tools: list[Tool], by_name: dict[str, Tool]) -> Step:
    """A recorded schema outranks the file's. The gap stays if the step shows a real tool that the file lacks."""
    recorded = {tool.name: tool for tool in step.tools or ()}
    worked = {call.name for call in step.calls if call.result and not call.result.is_error}
    # A framework makes its own tools for hand-offs, and may leave their results out of the history.
    worked |= {call.name for call in step.calls if not call.result and passes_to_an_agent(call.name, None)}
    is_whole = (recorded.keys() | worked) <= by_name.keys()
    if own := {name: tool for name, tool in recorded.items() if has_schema(tool.json) or name not in by_name}:
        tools = list((by_name | own).values())
    return replace(step, tools=tools, gaps=tuple(gap for gap in step.gaps if not (is_whole and gap is Gap.TOOLS)))


def store_or_split(
    items: list[Item], store: Callable[[list[Item]], None], on_failure: Callable[[Item, str], None]
) -> None:
    """Store the items together. If that fails, halve them until those at fault stand alone."""
    try:
        store(items)
        return
    except _OUTAGES:
        raise
    except Exception as error:
        problem = describe_safely(error)
    if len(items) == 1:
        on_failure(items[0], problem)
    else:
        store_or_split(items[: len(items) // 2], store, on_failure)
        store_or_split(items[len(items) // 2 :], store, on_failure)
