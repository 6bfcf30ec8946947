"""Which tools the stored steps were offered, and which they called."""

from flywheel.records import Gap
from flywheel.store.database import Connection, column


def offered_tool_lists(connection: Connection) -> list[tuple[int, str | None]]:
    """Each whole list's content number, oldest first, with a conversation's id if only one person was offered it."""
    query = """
        SELECT tools, CASE WHEN count(DISTINCT coalesce(user_id, conversation_id)) = 1 THEN min(conversation_id) END
        FROM steps WHERE tools IS NOT NULL AND NOT list_contains(gaps, ?) GROUP BY tools ORDER BY max(time), tools"""
    return connection.execute(query, [Gap.TOOLS.value]).fetchall()


def tools_called_together(connection: Connection) -> list[list[str]]:
    """Each distinct set of tools that one conversation calls."""
    query = "SELECT DISTINCT list_sort(list_distinct(flatten(list(tool_names)))) FROM steps GROUP BY conversation_id"
    return column(connection, query)


def cluster_calls(connection: Connection, cluster_id: str) -> list[tuple[str, str, list[str]]]:
    """Each of the cluster's steps, with the first word of its finding's subject and the tools that it called."""
    query = """
        SELECT step_id, split_part(subject, ' ', 1), tool_names
        FROM prelabels JOIN examinations USING (step_id) JOIN steps USING (step_id) WHERE cluster_id = ?"""
    return connection.execute(query, [cluster_id]).fetchall()
