"""What regression sets are made from: labelled steps, conversations with expectations, and the tools on offer."""

from flywheel.core.messages import Tool, parse_tools
from flywheel.store.contents import read_contents
from flywheel.store.database import Connection, column
from flywheel.store.tool_usage import offered_tool_lists


def conversations_of_labelled_steps(connection: Connection) -> dict[str, str]:
    """By step id, for the steps that a person judged, here or in another tool, or a rule proved faulty."""
    query = """SELECT step_id, conversation_id FROM steps JOIN current_labels USING (step_id)
               WHERE (source IN ('person', 'imported') AND verdict = 'ok')
                  OR (source != 'model' AND verdict = 'error')"""
    return dict(connection.execute(query).fetchall())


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
