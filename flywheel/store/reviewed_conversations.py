"""The conversations that people have reviewed, or have been asked to."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, get_args

from flywheel.store.database import Connection
from flywheel.store.selection import Selection

Kind = Literal["all", "faulty", "whole", "waiting"]

# A conversation is selected by any step of it that was drawn or answered, and is then counted whole.
_CONVERSATIONS = """
WITH answers AS (SELECT step_id, verdict, classes FROM current_labels WHERE source = 'person'),
asked AS (SELECT step_id FROM answers UNION SELECT step_id FROM picks)
SELECT
    conversation_id,
    min(time) AS started,
    count(*) AS steps,
    count(verdict) AS reviewed,
    count(*) FILTER (verdict = 'error') AS faults,
    count(*) FILTER (verdict = 'cannot_tell') AS undecided,
    count(*) FILTER (draw_id NOT NULL AND verdict IS NULL) AS waiting,
    list_sort(list_distinct(flatten(coalesce(list(classes) FILTER (verdict = 'error'), [])))) AS classes,
    coalesce(bool_or(is_audit), false) AS is_audit,
    count(draw_id) > 0 AS is_drawn,
    list_sort(list_distinct(flatten(list(tool_names)))) AS tools
FROM steps
SEMI JOIN (SELECT conversation_id FROM selected SEMI JOIN asked USING (step_id)) USING (conversation_id)
LEFT JOIN answers USING (step_id) LEFT JOIN picks USING (step_id)
GROUP BY conversation_id"""
_CONDITIONS: dict[Kind, str] = {
    "all": "true",
    "faulty": "faults > 0",
    "whole": "reviewed = steps",
    "waiting": "waiting > 0",
}


@dataclass(frozen=True, slots=True)
class ReviewedConversation:
    id: str
    started: datetime
    steps: int
    reviewed: int
    faults: int
    undecided: int  # "cannot tell", or disputed
    waiting: int  # drawn, and not answered
    classes: list[str]
    is_audit: bool
    is_drawn: bool
    tools: list[str]


def count_conversations(connection: Connection, selection: Selection) -> dict[Kind, int]:
    counts = ", ".join(f"count(*) FILTER ({_CONDITIONS[kind]})" for kind in get_args(Kind))
    [row] = selection.rows(connection, f"SELECT {counts} FROM ({_CONVERSATIONS})")
    return dict(zip(get_args(Kind), row, strict=True))


def list_conversations(
    connection: Connection, selection: Selection, kind: Kind, limit: int, offset: int
) -> list[ReviewedConversation]:
    """The newest first."""
    query = f"""FROM ({_CONVERSATIONS}) WHERE {_CONDITIONS[kind]}
                ORDER BY started DESC, conversation_id LIMIT $limit OFFSET $offset"""
    rows = selection.rows(connection, query, limit=limit, offset=offset)
    return [ReviewedConversation(id, started.replace(tzinfo=UTC), *rest) for id, started, *rest in rows]
