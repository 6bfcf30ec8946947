"""Copying what the dashboard needs out of the store, a short visit at a time, so that ingest hardly waits."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow
import pyarrow.compute as compute

from flywheel.core.clock import now
from flywheel.core.taxonomy import Taxonomy, load_taxonomy
from flywheel.insights.columns import SEPARATOR
from flywheel.insights.filters import DIMENSIONS, NONE
from flywheel.insights.searching import read_repeated
from flywheel.review.snapshot import excused_classes
from flywheel.review.status import AgreementReport, agreement, review_status
from flywheel.store.database import Store, scalar
from flywheel.store.draws import ANSWERS, STEP_COLUMNS, History, read_history
from flywheel.store.erasures import pending_count
from flywheel.workspace import Workspace

STEPS_PER_VISIT = 100_000

_LAST_OF_VISIT = """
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

_NOTES = r"""
SELECT
    hash(step_id) AS key, findings, p.error_class, cluster_id,
    regexp_matches(findings, '"check": "(corrected|dissatisfied)"') AS was_retried,
    regexp_extract(findings, 'fits (\S+) \([-.\d]+\) better than (\S+) \([-.\d]+\)"', ['due', 'called']) AS mistake
FROM prelabels p WHERE findings != '[]' OR cluster_id IS NOT NULL
"""

_CLUSTERS = """
SELECT cluster_id, clusters.check_name, e.subject, p.error_class, count(*) AS steps
FROM prelabels p JOIN clusters USING (cluster_id) JOIN examinations e USING (step_id)
WHERE cluster_id IS NOT NULL AND step_id NOT IN (SELECT step_id FROM settled_verdicts WHERE settled = 'ok')
GROUP BY ALL
"""


@dataclass(frozen=True, slots=True, kw_only=True)
class Guesses:
    """The labeller's work, which each of its runs replaces whole."""

    run: tuple[object, ...]
    p_errors: pyarrow.Table
    notes: pyarrow.Table  # of the steps that have a finding or a cluster
    clusters: pyarrow.Table


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading:
    """Tables name a step by `key`, the hash of its id. Messages stay in the store, but for short repeated ones."""

    as_of: datetime
    taxonomy: Taxonomy
    revision: int
    steps: pyarrow.Table  # oldest first
    repeated: pyarrow.Table
    answers: pyarrow.Table
    history: History
    guesses: Guesses
    counts: dict[str, int]
    agreement: AgreementReport


def read_store(workspace: Workspace, earlier: Reading | None) -> Reading:
    """Read only what `earlier` lacks."""
    as_of, store, taxonomy = now(), workspace.store, load_taxonomy(workspace.home)
    steps, revision = _read_steps(store, earlier)
    uses = np.concatenate([steps["request"], steps["output"]])
    with store.reading() as connection:
        query = f"SELECT hash(step_id) AS key, * FROM ({ANSWERS})"
        answers = connection.sql(query, params={"excused": excused_classes(taxonomy)}).to_arrow_table()
        history = read_history(connection)
        counts = {"erasures_pending": pending_count(connection), "drawn": len(history.picks)}
        [run] = connection.sql(_LABELLERS_RUN).fetchall()
    return Reading(
        as_of=as_of,
        taxonomy=taxonomy,
        revision=revision,
        steps=steps,
        repeated=read_repeated(store, uses, earlier and earlier.repeated),
        answers=answers.combine_chunks(),
        history=history,
        guesses=earlier.guesses if earlier and earlier.guesses.run == run else _read_guesses(store, run),
        counts=counts | review_status(workspace),
        agreement=agreement(workspace),
    )


def _read_steps(store: Store, earlier: Reading | None) -> tuple[pyarrow.Table, int]:
    steps, revision = (earlier.steps, earlier.revision) if earlier else (None, 0)
    while True:
        with store.reading() as connection:
            last = scalar(connection, _LAST_OF_VISIT, [STEPS_PER_VISIT, revision]) or revision
            new = connection.sql(_STEPS, params=[revision, last]).to_arrow_table()
            [(stored, newest)] = connection.sql("SELECT count(*), coalesce(max(revision), 0) FROM steps").fetchall()
        steps, revision = _merged(steps, new), last
        if newest <= revision:
            break
    if len(steps) != stored:  # some were deleted
        with store.reading() as connection:
            present = connection.sql("SELECT hash(step_id) AS key FROM steps").to_arrow_table()
        steps = steps.filter(compute.is_in(steps["key"], present["key"]))
    if earlier and steps is earlier.steps:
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


def _read_guesses(store: Store, run: tuple[object, ...]) -> Guesses:
    def read(query: str) -> pyarrow.Table:
        with store.reading() as connection:
            table = connection.sql(query).to_arrow_table()
        return table.combine_chunks()

    p_errors = read("SELECT hash(step_id) AS key, p_error FROM prelabels")
    return Guesses(run=run, p_errors=p_errors, notes=read(_NOTES), clusters=read(_CLUSTERS))
