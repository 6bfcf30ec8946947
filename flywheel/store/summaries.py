"""Keeping the summaries in step with the store, in the transaction that changes it.

Only conversations that changed are summarised again. migrations/*_summaries.sql describes the tables.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from duckdb import DuckDBPyConnection as Connection

from flywheel.core.progress import say
from flywheel.detectors.checks import FLAGGED
from flywheel.records import Gap
from flywheel.store.lookups import matching

Dimension = Literal["service", "model", "prompt_version", "agent"]
DIMENSIONS: tuple[Dimension, ...] = ("service", "model", "prompt_version", "agent")

# Names what was not recorded, the tool of a step that made no call, and the class of a fault that was given none.
NONE = "(none)"

CONVERSATIONS_PER_BATCH = 30_000
_TABLES = "traffic_summary", "tool_summary", "marked_steps"

# Nobody can judge a decision that was not recorded, so such steps are neither drawn nor in the rate.
IS_INCOMPLETE = f"list_has_any(gaps, ['{Gap.OUTPUT}', '{Gap.ARGUMENTS}'])"

# What filters ask of a row of `steps`.
STEP_NAMES = f"""
    {", ".join(f"coalesce(nullif({name}, ''), '{NONE}') AS {name}" for name in DIMENSIONS)},
    CASE len(tool_names) WHEN 0 THEN ['{NONE}'] WHEN 1 THEN tool_names ELSE list_sort(list_distinct(tool_names)) END
        AS tools"""

# A row for each step that was picked, or that a person or a rule has labelled.
ANSWERS = """
WITH settled AS (FROM current_labels WHERE source IN ('person', 'rule')),
ruled AS (SELECT DISTINCT step_id, true AS by_rule FROM standing_labels WHERE source = 'rule'),
earliest AS (SELECT step_id, min(number) AS first_label FROM labels WHERE source = 'person' GROUP BY step_id)
SELECT step_id, true AS has_answer, verdict, source, classes, correction, by_rule, first_label, draw_id
FROM settled FULL JOIN ruled USING (step_id) FULL JOIN earliest USING (step_id) FULL JOIN picks USING (step_id)
"""
_NO_ANSWERS = """
SELECT step_id, has_answer, verdict, source, classes, '' AS correction, by_rule, first_label, draw_id
FROM marked_steps LIMIT 0
"""

_COUNTS = """
    min(time) AS first_time, max(time) AS last_time, max(stored_at) AS last_stored, min(arrival) AS arrival,
    count(*)::INTEGER AS steps,
    sum(made_call AND NOT is_incomplete)::INTEGER AS calls,
    sum(NOT made_call AND NOT is_incomplete)::INTEGER AS replies,
    sum(has_tool_error AND NOT is_incomplete)::INTEGER AS tool_errors,
    count(p_error)::INTEGER AS prelabelled,
    count(judge_chance)::INTEGER AS judge_read,
    count(nullif(judge_chance, 0))::INTEGER AS judge_picked,
    coalesce(sum(1 / nullif(judge_chance, 0)), 0) AS judge_expansion"""
_KEYS = f"""conversation_id, conversation, answered_step, {", ".join(DIMENSIONS)}, weight, conversation_weight, day"""

# Both read the table `facts`.
PARTS = {
    "traffic_summary": f"""
        SELECT
            {_KEYS}, is_dated, has_wrong_clock, {_COUNTS}, min(stored_at) AS first_stored,
            sum(is_flagged AND NOT is_incomplete)::INTEGER AS flagged,
            sum((is_flagged OR made_call) AND NOT is_incomplete)::INTEGER AS decisions,
            sum(was_retried)::INTEGER AS retried,
            min(revision) AS first_revision, min(change) AS first_change, max(change) AS last_change,
            count(*) OVER (PARTITION BY conversation) = 1 AS is_only_part
        FROM facts GROUP BY {_KEYS}, is_dated, has_wrong_clock, after_cut, after_draw""",
    "tool_summary": f"""
        SELECT
            {_KEYS}, tool, other_tools, {_COUNTS}, count(*) OVER (PARTITION BY conversation, tool) = 1 AS is_only_part
        FROM (
            SELECT *, if(len(tools) > 1, list_filter(tools, lambda other: other != tool), NULL) AS other_tools
            FROM (SELECT *, unnest(tools) AS tool FROM facts)
        )
        GROUP BY {_KEYS}, tool, other_tools, after_cut, after_draw""",
}

# A reviewed step's mistakes come from its correction, never from the labeller.
_MARKED = rf"""
SELECT
    step_id, conversation_id, md5_number_lower(step_id) AS step, conversation, arrival, time, day, stored_at,
    {", ".join(DIMENSIONS)}, tools, thread, message_count, output, weight, made_call, is_incomplete,
    answered_step NOT NULL AS has_answer,
    verdict, source, classes, by_rule, first_label, draw_id,
    CASE WHEN verdict = 'error' THEN source WHEN cluster_id NOT NULL AND verdict IS DISTINCT FROM 'ok' THEN 'model' END
        AS found_by,
    CASE
        WHEN found_by = 'model' AND guess.due != '' THEN [{{'called': guess.called, 'due': guess.due}}]
        WHEN found_by = 'person' AND made_call THEN flatten([
            [{{'called': wrong, 'due': name}} FOR name IN due_tools IF name NOT IN tools]
            FOR wrong IN tools IF wrong NOT IN due_tools
        ])
    END AS mistakes,
    p_error, unjudged_p_error, judge_chance, f.error_class, cluster_id,
    coalesce(f.check_name, e.check_name) AS check_name, subject, f.cause, is_policy, e.error_class AS found_class
FROM (
    SELECT
        *,
        regexp_extract(findings, 'fits (\S+) \([-.\d]+\) better than (\S+) \([-.\d]+\)"', ['due', 'called']) AS guess,
        -- Half a surrogate pair in an argument would fail DuckDB's JSON reader.
        list_distinct(try(replace(correction, '\ud', '\u0') ->> '$[*].name')) AS due_tools
    FROM facts WHERE answered_step NOT NULL OR cluster_id NOT NULL
) f
LEFT JOIN (
    SELECT step_id, check_name, subject, is_policy, error_class
    FROM {matching("examinations", "step_id", "(SELECT step_id FROM facts WHERE cluster_id NOT NULL)")}
) e USING (step_id)
"""


class _Marks(NamedTuple):
    """The columns of `summarised`."""

    revision: int
    prelabel: int
    label: int
    withdrawal: int
    pick: int
    draw: int


_STATE = """
SELECT
    *,
    (SELECT max(revision) FROM steps), (SELECT max(change) FROM prelabels), (SELECT max(number) FROM labels),
    (SELECT max(change) FROM withdrawals), (SELECT max(draw_id) FROM picks), (SELECT max(draw_id) FROM draws)
FROM summarised"""
_HAS_LOST_STEPS = "SELECT (SELECT count(*) FROM steps) != (SELECT coalesce(sum(steps), 0) FROM traffic_summary)"

# For each mark, the steps that changed after it.
_CHANGED_STEPS = {
    "prelabel": "SELECT step_id FROM prelabels WHERE change > {}",
    "label": "SELECT step_id FROM labels WHERE number > {} AND source IN ('person', 'rule')",
    "withdrawal": "SELECT step_id FROM withdrawals WHERE change > {}",
    "pick": "SELECT step_id FROM picks WHERE draw_id > {}",
}
_CUT_BY_DRAWS = """
SELECT conversation_id, first_revision FROM traffic_summary SEMI JOIN (FROM draws WHERE draw_id > {})
ON (first_time < epoch_us(since) AND epoch_us(since) <= last_time)
OR (first_stored <= epoch_us(stored_by) AND epoch_us(stored_by) < last_stored)"""
_MISCOUNTED = """
SELECT conversation_id, 0 FROM (
    SELECT conversation_id, steps FROM traffic_summary UNION ALL SELECT conversation_id, -1 FROM steps
) GROUP BY 1 HAVING sum(steps) != 0"""


def steps_of(conversations: str, bounds: str) -> str:
    """Their steps, all of which meet `bounds`. Unlike DuckDB's own hash, MD5 is the same in every version."""
    return f"""
    SELECT
        step_id, conversation_id, md5_number_lower(conversation_id) AS conversation, revision,
        (revision << 32) + (steps.rowid - first_row) AS arrival, epoch_us(time) AS time,
        time::DATE - DATE '1970-01-01' AS day, epoch_us(stored_at) AS stored_at,
        steps.time != steps.stored_at AS is_dated, has_wrong_clock, {STEP_NAMES}, 1 / probability AS weight,
        coalesce(1 / conversation_probability, 0) AS own_conversation_weight,
        len(tool_names) > 0 AS made_call, {IS_INCOMPLETE} AS is_incomplete, has_tool_error,
        thread, message_count, output
    FROM steps JOIN (SELECT revision, min(rowid) AS first_row FROM steps WHERE {bounds} GROUP BY 1) USING (revision)
    WHERE {bounds} AND conversation_id IN ({conversations})"""


def facts(steps: str, prelabels: str, answers: str, cuts: Sequence[int] = ()) -> str:
    """A row for each step of whole conversations, with all that its parts are made from. No part spans a cut."""
    return f"""
    SELECT
        s.*, a.* EXCLUDE (step_id), if(has_answer, md5_number_lower(step_id), NULL) AS answered_step,
        min(own_conversation_weight) OVER (PARTITION BY conversation) AS conversation_weight, after_cut, after_draw,
        p_error, coalesce(p.unjudged_p_error, p_error) AS unjudged_p_error, judge_chance, change, findings,
        error_class, cluster_id, check_name, cause,
        coalesce(p.unjudged_p_error, p_error, 0) >= {FLAGGED} AS is_flagged,
        coalesce(regexp_matches(findings, '"check": "(corrected|dissatisfied)"'), false) AS was_retried
    FROM {steps} s
    LEFT JOIN (
        SELECT step_id, p_error, unjudged_p_error, judge_chance, change, findings, error_class, cluster_id,
               check_name, cause
        FROM prelabels WHERE {prelabels} AND step_id IN (SELECT step_id FROM {steps})
    ) p USING (step_id)
    LEFT JOIN ({answers}) a USING (step_id)
    ASOF LEFT JOIN (
        SELECT epoch_us(since) AS after_cut FROM draws UNION ALL SELECT unnest({list(cuts)}::BIGINT[])
    ) ON time >= after_cut
    ASOF LEFT JOIN (SELECT epoch_us(stored_by) AS after_draw FROM draws) ON stored_at > after_draw"""


def is_behind(connection: Connection) -> bool:
    """True after a migration, or if the store was written to by another program."""
    taken, newest = _marks(connection)
    return taken != newest or _is_true(connection, _HAS_LOST_STEPS)


def update_summaries(connection: Connection) -> None:
    taken, newest = _marks(connection)
    changed = _changed(taken, newest)
    if changed:
        _summarise(connection, changed, taken)
    if _is_true(connection, _HAS_LOST_STEPS):
        # Steps were deleted, or moved to another conversation and took their pre-labels along.
        _summarise(connection, [*changed, _MISCOUNTED], None)
    if changed:
        connection.execute(f"DELETE FROM summarised; INSERT INTO summarised VALUES {tuple(newest)}")


def _marks(connection: Connection) -> tuple[_Marks, _Marks]:
    [row] = connection.execute(_STATE).fetchall()
    taken = _Marks(*row[: len(_Marks._fields)])
    pairs = zip(taken, row[len(taken) :], strict=True)
    return taken, _Marks(*(old if new is None else max(old, new) for old, new in pairs))


def _is_true(connection: Connection, query: str) -> bool:
    return bool(connection.execute(query).fetchall()[0][0])


def _changed(taken: _Marks, newest: _Marks) -> list[str]:
    """Queries for conversations, each with a revision that tells roughly how old it is."""
    steps = [
        query.format(getattr(taken, mark))
        for mark, query in _CHANGED_STEPS.items()
        if getattr(newest, mark) > getattr(taken, mark)
    ]
    found = []
    if newest.revision > taken.revision:
        found.append(f"SELECT conversation_id, revision FROM steps WHERE revision > {taken.revision}")
    if steps:
        found.append(f"SELECT conversation_id, revision FROM steps WHERE step_id IN ({' UNION ALL '.join(steps)})")
    if newest.draw > taken.draw:
        found.append(_CUT_BY_DRAWS.format(taken.draw))
    return found


def _summarise(connection: Connection, changed: Sequence[str], taken: _Marks | None) -> None:
    """With `taken`, the conversations' old rows tell how far back their steps and pre-labels lie."""
    connection.execute(
        f"""CREATE OR REPLACE TEMP TABLE changed AS
            SELECT
                conversation_id, md5_number_lower(conversation_id) AS conversation,
                (row_number() OVER (ORDER BY min(revision)) - 1) // {CONVERSATIONS_PER_BATCH} AS batch
            FROM ({" UNION ALL ".join(changed)}) AS found(conversation_id, revision) GROUP BY conversation_id"""
    )
    [(batches, old_rows, revision, change)] = connection.execute(
        """SELECT (SELECT coalesce(max(batch) + 1, 0) FROM changed), count(*), min(first_revision), min(first_change)
           FROM traffic_summary SEMI JOIN changed USING (conversation)"""
    ).fetchall()
    steps = prelabels = "true"
    if taken and taken.revision >= 0:
        steps = f"revision >= {taken.revision + 1 if revision is None else revision}"
        prelabels = f"change >= {taken.prelabel + 1 if change is None else change}"
    if old_rows:
        for table in _TABLES:
            connection.execute(f"DELETE FROM {table} WHERE conversation IN (SELECT conversation FROM changed)")
    for batch in range(batches):
        if batches > 1:
            say(f"Summarising stored conversations: part {batch + 1} of {batches}")
        _insert(connection, steps_of(f"SELECT conversation_id FROM changed WHERE batch = {batch}", steps), prelabels)


def _insert(connection: Connection, steps: str, prelabels: str) -> None:
    connection.execute(f"CREATE OR REPLACE TEMP TABLE changed_steps AS {steps}")
    query = facts("changed_steps", prelabels, _answers(connection))
    connection.execute(f"CREATE OR REPLACE TEMP TABLE facts AS {query}")
    for table, query in PARTS.items():
        connection.execute(f"INSERT INTO {table} BY NAME {query} ORDER BY first_time")
    if _is_true(connection, "SELECT EXISTS (FROM facts WHERE answered_step NOT NULL OR cluster_id NOT NULL)"):
        connection.execute(f"INSERT INTO marked_steps BY NAME {_MARKED} ORDER BY time")


def _answers(connection: Connection) -> str:
    """Working out which label stands takes long, and new steps have none."""
    has_answers = """SELECT EXISTS (
        FROM (SELECT step_id FROM labels WHERE source IN ('person', 'rule') UNION ALL SELECT step_id FROM picks)
        SEMI JOIN changed_steps USING (step_id))"""
    return ANSWERS if _is_true(connection, has_answers) else _NO_ANSWERS
