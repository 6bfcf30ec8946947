"""Which reviewed steps are the judge's examples."""

from collections.abc import Sequence

from flywheel.core.clock import now
from flywheel.store.database import Connection, column, insert_rows, rows_for, scalar, to_column


def newest_edition(connection: Connection) -> int:
    return int(scalar(connection, "SELECT coalesce(max(edition), 0) FROM judge_editions"))


def example_steps(connection: Connection) -> list[str]:
    query = "SELECT step_id FROM judge_examples WHERE edition = ? ORDER BY 1"
    return column(connection, query, [newest_edition(connection)])


def add_edition(connection: Connection, step_ids: Sequence[str]) -> None:
    edition = newest_edition(connection) + 1
    row = {"edition": edition, "examples": len(step_ids), "chosen_at": to_column(now())}
    insert_rows(connection, "judge_editions", [row])
    query = "INSERT INTO judge_examples SELECT ?, step_id, conversation_id FROM steps SEMI JOIN wanted USING (step_id)"
    rows_for(connection, query, [edition], step_id=step_ids)


def reviewed_judged_steps(connection: Connection) -> list[tuple[str, str, str]]:
    """The id, conversation and first tool of each step that both people and the judge have decided.

    Conversations with no audit come first, since an example's conversation can no longer measure the judge. Then come
    answers with a note, and the newest.
    """
    query = """
        SELECT step_id, conversation_id, coalesce(tool_names[1], '')
        FROM current_labels JOIN steps USING (step_id) SEMI JOIN judgements USING (step_id)
        WHERE source = 'person' AND verdict != 'cannot_tell'
        ORDER BY conversation_id IN (SELECT conversation_id FROM steps JOIN picks USING (step_id) WHERE is_audit),
                 note IS NULL, number DESC"""
    return connection.execute(query).fetchall()
