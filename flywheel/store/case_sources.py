"""What regression sets are made from: labelled steps, conversations with expectations, and the tools on offer."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from flywheel.core.messages import Tool, parse_tools
from flywheel.store.contents import read_contents
from flywheel.store.database import Connection, column, delete_rows, insert_rows, rows_for
from flywheel.store.steps import stored_among
from flywheel.store.tool_usage import offered_tool_lists

_LABELLED = """FROM steps JOIN current_labels USING (step_id)
               WHERE ((source IN ('person', 'imported') AND verdict = 'ok')
                      OR (source != 'model' AND verdict = 'error'))"""


def conversations_of_labelled_steps(connection: Connection, among: Collection[str] | None = None) -> dict[str, str]:
    """By step id, for the steps that a person judged, here or in another tool, or a rule proved faulty."""
    query = f"SELECT step_id, conversation_id {_LABELLED}"
    if among is None:
        return dict(connection.execute(query).fetchall())
    return dict(rows_for(connection, f"{query} AND step_id IN (FROM wanted)", step_id=among))


def labelled_step_versions(connection: Connection) -> dict[str, str]:
    """For each of those steps, a text that changes whenever it or its label does."""
    query = f"SELECT step_id, hash(revision, number, verdict, classes, correction)::VARCHAR {_LABELLED}"
    return dict(connection.execute(query).fetchall())


def read_outlines(connection: Connection, keys: Mapping[str, str]) -> dict[str, tuple[str | None, str | None]]:
    """By step id, the outline or why there is none, where that was stored under the step's key."""
    query = "SELECT step_id, outline, left_out FROM case_outlines SEMI JOIN wanted USING (step_id, key)"
    rows = rows_for(connection, query, step_id=keys, key=keys.values())
    return {step_id: (outline, left_out) for step_id, outline, left_out in rows}


def replace_outlines(connection: Connection, rows: Sequence[dict[str, Any]]) -> None:
    """Those of steps that were erased meanwhile are left out."""
    present = stored_among(connection, [row["step_id"] for row in rows])
    delete_rows(connection, "case_outlines", "step_id", present)
    insert_rows(connection, "case_outlines", [row for row in rows if row["step_id"] in present])


def conversations_with_expectations(connection: Connection) -> list[str]:
    query = """SELECT DISTINCT conversation_id FROM steps
               WHERE json_exists(metadata, '$.expected_actions')
                  OR step_id IN (SELECT step_id FROM current_labels WHERE source = 'person' AND verdict = 'ok')"""
    return column(connection, query)


def offered_tools(connection: Connection) -> list[Tool]:
    """Oldest first, so that a tool's newest definition comes last."""
    ids = [number for number, _ in offered_tool_lists(connection)]
    lists = read_contents(connection, ids)
    return [tool for number in ids for tool in parse_tools(lists[number])]
