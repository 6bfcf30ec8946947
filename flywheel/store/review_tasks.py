"""What waits for a person, and what of it was sent to the review tool."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from flywheel.store.database import Connection, column, given, insert_rows, rows_for

# The record of a whole conversation also shows steps that it does not ask about, so it changes with any of them.
_SHOWN_REVISIONS = """
SELECT step_id, if(unit = 'conversations', max(revision) OVER (PARTITION BY conversation_id), revision) AS revision
FROM steps LEFT JOIN picks USING (step_id) LEFT JOIN draws USING (draw_id)
WHERE conversation_id IN (SELECT conversation_id FROM steps SEMI JOIN {asked} USING (step_id))"""


class SentTask(NamedTuple):
    step_id: str
    queue: str
    key: str
    dataset: str
    revision: int  # of the step, as it was shown
    answers: int  # submitted, as of the last pull


def waiting_tasks(connection: Connection) -> list[tuple[str, str, str, str]]:
    """The step id, queue, key and group of each task that has no answer, sent or not: by urgency, then by draw.

    The picks of a conversation that was drawn whole share a group, and come in its order. Other tasks' is ''.
    """
    return connection.execute(
        """SELECT step_id, queue, key,
               if(queue = 'review' AND unit = 'conversations', concat(draw_id, ':', conversation_id), '') AS whole
           FROM (
               SELECT step_id, 'review' AS queue, step_id AS key FROM picks ANTI JOIN settled_verdicts USING (step_id)
               UNION SELECT step_id, 'tie-break', step_id FROM settled_verdicts WHERE settled IS NULL
               UNION SELECT step_id, 'correction', key FROM returned_corrections JOIN current_labels USING (step_id)
                   ANTI JOIN (FROM review_tasks WHERE answers > 0) USING (key)
                   WHERE source = 'person' AND verdict = 'error' AND correction IS NULL
                       AND coalesce(attempt_key != '' AND starts_with(key, attempt_key), true)
               UNION SELECT step_id, 'alternative', key FROM proposals ANTI JOIN proposal_verdicts USING (key)
           ) JOIN steps USING (step_id) LEFT JOIN picks USING (step_id) LEFT JOIN draws USING (draw_id)
           LEFT JOIN (SELECT key, urgency FROM proposals) USING (key)
           ORDER BY urgency NULLS FIRST, draw_id,
               min(picks.position) OVER (PARTITION BY coalesce(nullif(whole, ''), step_id)),
               queue, started_at, steps.position, key"""
    ).fetchall()


def sent_tasks(connection: Connection, step_ids: Collection[str] | None = None) -> list[SentTask]:
    query = f"SELECT {', '.join(SentTask._fields)} FROM review_tasks"
    if step_ids is not None:
        query += " WHERE step_id IN (FROM wanted)"
    return [SentTask(*row) for row in rows_for(connection, query, step_id=step_ids or ())]


def add_sent_tasks(connection: Connection, tasks: Sequence[SentTask]) -> None:
    insert_rows(connection, "review_tasks", [task._asdict() for task in tasks])


def forget_sent_tasks(connection: Connection, but_in_datasets: Collection[str] = ()) -> None:
    query = "DELETE FROM review_tasks WHERE NOT list_contains(?::VARCHAR[], dataset)"
    connection.execute(query, [list(but_in_datasets)])


def step_revisions(connection: Connection, step_ids: Collection[str]) -> dict[str, int]:
    query = f"FROM ({_SHOWN_REVISIONS.format(asked='wanted')}) WHERE step_id IN (FROM wanted)"
    return dict(rows_for(connection, query, step_id=step_ids))


def steps_changed_since_sent(connection: Connection) -> set[str]:
    shown = _SHOWN_REVISIONS.format(asked="review_tasks")
    query = f"SELECT step_id FROM review_tasks t JOIN ({shown}) s USING (step_id) WHERE t.revision != s.revision"
    return set(column(connection, query))


def set_shown_revisions(connection: Connection, revisions: Mapping[str, int]) -> None:
    with given(connection, "shown", step_id=list(revisions), revision=list(revisions.values())):
        connection.execute("UPDATE review_tasks t SET revision = s.revision FROM shown s WHERE t.step_id = s.step_id")
