"""Steps, answers and pre-labels as Arrow tables, read in short batches so that ingest hardly waits.

A table names a step by `key`, the hash of its id.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pyarrow
import pyarrow.compute as compute

from flywheel.store.database import Connection, Store, scalar
from flywheel.store.draws import ANSWERS, STEP_COLUMNS

Dimension = Literal["service", "model", "prompt_version", "agent"]
DIMENSIONS: tuple[Dimension, ...] = ("service", "model", "prompt_version", "agent")

# Names what was not recorded, the tool of a step that made no call, and the class of a fault that was given none.
NONE = "(none)"

SEPARATOR = "\x1f"  # between the names of a step's tools
STEPS_PER_BATCH = 100_000

_LAST_OF_BATCH = """
SELECT coalesce(min(revision) FILTER (steps_so_far >= ?), max(revision)) FROM (
    SELECT revision, sum(count(*)) OVER (ORDER BY revision) AS steps_so_far FROM steps WHERE revision > ? GROUP BY 1
)"""

_STEPS = f"""
SELECT
    {STEP_COLUMNS}, hash(step_id) AS key, conversation_id, hash(source_id) AS source_key,
    (revision << 32) + steps.rowid AS row, output, coalesce(messages[message_count], 0) AS request,
    {", ".join(f"coalesce(nullif({name}, ''), '{NONE}') AS {name}" for name in DIMENSIONS)},
    coalesce(nullif(array_to_string(tool_names, '{SEPARATOR}'), ''), '{NONE}') AS tool
FROM steps LEFT JOIN (SELECT thread, messages FROM threads) USING (thread) WHERE revision > $1 AND revision <= $2
"""

# A late discovery rewrites findings in place.
_LABELLERS_RUN = """
SELECT count(*), (SELECT max(state) FROM labeller), (SELECT max(noticed_at) FROM pending_purges) FROM prelabels
"""

_P_ERRORS = """
SELECT hash(step_id) AS key, p_error, coalesce(unjudged_p_error, p_error) AS unjudged_p_error, judge_chance
FROM prelabels
"""

_NOTES = r"""
SELECT
    hash(step_id) AS key, findings, p.error_class, cluster_id, check_name, cause,
    regexp_matches(findings, '"check": "(corrected|dissatisfied)"') AS was_retried,
    regexp_extract(findings, 'fits (\S+) \([-.\d]+\) better than (\S+) \([-.\d]+\)"', ['due', 'called']) AS mistake
FROM prelabels p WHERE findings != '[]' OR cluster_id IS NOT NULL
"""

_CLUSTERS = """
SELECT
    cluster_id, coalesce(p.check_name, e.check_name) AS check_name, subject, p.cause, is_policy,
    e.error_class AS found_class, p.error_class, count(*) AS steps, count(DISTINCT e.conversation_id) AS conversations,
    min(time) AS first_time
FROM prelabels p JOIN examinations e USING (step_id) JOIN steps USING (step_id)
WHERE cluster_id IS NOT NULL AND step_id NOT IN (SELECT step_id FROM settled_verdicts WHERE settled = 'ok')
GROUP BY ALL ORDER BY first_time, p.cause, subject, 2
"""


@dataclass(frozen=True, slots=True, kw_only=True)
class PrelabelTables:
    """The labeller's work, which each of its runs replaces whole."""

    run: tuple[object, ...]
    p_errors: pyarrow.Table
    notes: pyarrow.Table  # of the steps that have a finding or a cluster
    clusters: pyarrow.Table


def key_of(connection: Connection, name: str) -> int:
    return int(scalar(connection, "SELECT hash(?::VARCHAR)", [name]))


def read_answer_table(connection: Connection, excused: Sequence[str]) -> pyarrow.Table:
    query = f"SELECT hash(step_id) AS key, * FROM ({ANSWERS})"
    return connection.sql(query, params={"excused": excused}).to_arrow_table()


def read_step_table(store: Store, earlier: pyarrow.Table | None, revision: int) -> tuple[pyarrow.Table, int]:
    """All steps, oldest first, and the newest revision. `earlier` holds those up to `revision`."""
    steps = earlier
    while True:
        with store.reading() as connection:
            last = scalar(connection, _LAST_OF_BATCH, [STEPS_PER_BATCH, revision]) or revision
            new = connection.sql(_STEPS, params=[revision, last]).to_arrow_table()
            [(stored, newest)] = connection.sql("SELECT count(*), coalesce(max(revision), 0) FROM steps").fetchall()
        steps, revision = _merged(steps, new), last
        if newest <= revision:
            break
    if len(steps) != stored:  # some were deleted
        with store.reading() as connection:
            present = connection.sql("SELECT hash(step_id) AS key FROM steps").to_arrow_table()
        steps = steps.filter(compute.is_in(steps["key"], present["key"]))
    if steps is earlier:
        return steps, revision
    return steps.combine_chunks().sort_by([("time", "ascending"), ("row", "ascending")]), revision


def _merged(old: pyarrow.Table | None, new: pyarrow.Table) -> pyarrow.Table:
    if old is not None and not len(new):
        return old
    for name in (*DIMENSIONS, "tool"):
        new = new.set_column(new.column_names.index(name), name, new[name].dictionary_encode())
    if old is None:
        return new
    is_replaced = compute.is_in(old["key"], new["key"])
    kept = old.filter(compute.invert(is_replaced)) if compute.any(is_replaced).as_py() else old
    return pyarrow.concat_tables([kept, new])


def read_prelabel_tables(store: Store, earlier: PrelabelTables | None) -> PrelabelTables:
    """`earlier` itself, unless the labeller has run since."""

    def read(query: str) -> pyarrow.Table:
        with store.reading() as connection:
            table = connection.sql(query).to_arrow_table()
        return table.combine_chunks()

    with store.reading() as connection:
        [run] = connection.sql(_LABELLERS_RUN).fetchall()
    if earlier and earlier.run == run:
        return earlier
    p_errors = read(_P_ERRORS)
    return PrelabelTables(run=run, p_errors=p_errors, notes=read(_NOTES), clusters=read(_CLUSTERS))
