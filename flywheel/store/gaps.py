"""What stored steps lack: summed by sender for `flywheel doctor`, and step by step for choosing between copies."""

from collections.abc import Collection
from typing import Any, NamedTuple

from flywheel.records import Gap
from flywheel.store.database import Connection, dict_rows, rows_for

CONTENT_GAPS = {Gap.HISTORY, Gap.OUTPUT, Gap.ARGUMENTS}

# Only the newest, so that a setting that was mended soon stops being reported.
STEPS_EXAMINED = 200

_CONTENT_GAPS = sorted(gap.value for gap in CONTENT_GAPS)
_BY_SENDER = f"""
WITH senders AS (
    SELECT producer, service, count(*) AS steps, max(time) AS newest,
           unnest(arg_max(rowid, (revision, time), {STEPS_EXAMINED})) AS row_id
    FROM steps GROUP BY producer, service),
examined AS (
    SELECT senders.*, gaps, metadata, tool_names, input_tokens, output_tokens,
           list_contains(gaps, '{Gap.MEDIA}') AS has_media,
           json_extract_string(metadata, '$.length_limit') AS length_limit,
           list_contains(gaps, '{Gap.OUTPUT}') AND NOT list_contains(gaps, '{Gap.HISTORY}') AS no_reply,
           json_exists(metadata, '$.dropped_attributes') AS lost_attributes,
           json_exists(metadata, '$.dropped_events') AS lost_events,
           coalesce(length_limit IS NOT NULL OR lost_attributes OR lost_events, false) AS is_limited
    FROM senders JOIN steps ON steps.rowid = row_id)
SELECT coalesce(producer, '') AS producer, service, steps, newest, count(*) AS examined,
       count(*) FILTER (len(tool_names) > 0) AS with_calls,
       count(*) FILTER (list_has_any(gaps, {_CONTENT_GAPS}) AND NOT (is_limited OR has_media OR no_reply)) AS content,
       count(*) FILTER (no_reply AND NOT is_limited) AS reply,
       count(*) FILTER (list_contains(gaps, '{Gap.TOOLS}') AND NOT is_limited) AS tools,
       count(*) FILTER (list_contains(gaps, '{Gap.RESULTS}') AND NOT list_has_any(gaps, {_CONTENT_GAPS})) AS results,
       count(length_limit) AS cut, max(try_cast(length_limit AS BIGINT)) AS length_limit,
       count(*) FILTER (lost_attributes) AS lost_attributes,
       count(*) FILTER (lost_events) AS lost_events,
       count(*) FILTER (json_exists(metadata, '$.no_conversation_id')) AS conversation,
       count(*) FILTER (input_tokens IS NULL AND output_tokens IS NULL AND NOT is_limited) AS usage,
       sum(try_cast(json_extract_string(metadata, '$.provider_errors') AS INTEGER)) AS provider_errors
FROM examined GROUP BY ALL ORDER BY steps DESC, producer, service
"""


class StoredCopy(NamedTuple):
    step_id: str
    trace_id: str | None
    probability: float
    gaps: list[str]
    lacks_ids: list[bool]  # of the conversation, the user, the prompt's version and the agent


def newest_conversations(connection: Connection, count: int) -> list[str]:
    query = "SELECT conversation_id FROM steps GROUP BY 1 ORDER BY max(revision) DESC, max(time) DESC, 1 LIMIT ?"
    return [name for (name,) in connection.execute(query, [count]).fetchall()]


def gaps_by_sender(connection: Connection) -> list[dict[str, Any]]:
    """For each producer and service, largest first: how many of its newest steps have each gap."""
    return dict_rows(connection, _BY_SENDER)


def stored_copies(connection: Connection, step_ids: Collection[str]) -> list[StoredCopy]:
    query = """SELECT step_id, trace_id, probability, gaps,
                      [coalesce(json_exists(metadata, '$.no_conversation_id'), false),
                       user_id IS NULL, prompt_version IS NULL, agent IS NULL]
               FROM steps SEMI JOIN wanted USING (step_id)"""
    return [StoredCopy(*row) for row in rows_for(connection, query, step_id=step_ids)]
