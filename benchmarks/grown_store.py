"""Grow a labelled workspace in SQL: python benchmarks/grown_store.py SEED TARGET STEPS DAYS

TARGET gets copies of SEED's conversations under new ids, evenly spread over the DAYS up to now, with their own rows in
every table that ingest and `label` write. The prompt version changes every 20 days. Each day but the last ends with a
draw of about 100 steps, which a simulated reviewer answers. TARGET opens with SEED's key.
"""

import shutil
import sys
from pathlib import Path

from flywheel.core.clock import now
from flywheel.core.taxonomy import load_taxonomy
from flywheel.labelling.detection import detectors_of, scores_version
from flywheel.labelling.fit import fit_to
from flywheel.store.database import column, connected_to_write, scalar, to_column
from flywheel.store.estimates import read_answers, write_fit
from flywheel.workspace import Workspace

_STEPS_PER_WRITE = 125_000
_AUDITS, _TARGETED = 80, 20  # in a day's draw

_PREPARE = """
CREATE TEMP MACRO renamed(id, copy) AS left(md5(id || copy), 24);
CREATE TEMP TABLE shared AS SELECT list(id) AS ids FROM (
    SELECT id FROM (SELECT unnest(messages) AS id, conversation_id FROM seed.threads
                    UNION SELECT tools, conversation_id FROM seed.steps)
    WHERE id IS NOT NULL GROUP BY id HAVING count(*) >= 5);
CREATE TEMP MACRO moved(id, ids, shift) AS if(list_contains(ids, id), id, id + shift);
CREATE TEMP TABLE places AS SELECT step_id, row_number() OVER (ORDER BY first, position) - 1 AS place
FROM (SELECT *, min(rowid) OVER (PARTITION BY conversation_id) AS first FROM seed.steps);
CREATE TEMP TABLE truths (step_id VARCHAR, is_fault BOOLEAN);
"""
_STEP = "renamed(step_id, {copy}) AS step_id"
_CONVERSATION = "renamed(conversation_id, {copy}) AS conversation_id"
_THREAD = "xor(thread, (hash({copy}) >> 1)::BIGINT) AS thread"
_COPY = f"""
INSERT INTO steps BY NAME SELECT * EXCLUDE (place, ids) REPLACE (
    {_STEP}, {_CONVERSATION}, {_THREAD}, renamed(source_id, {{copy}}) AS source_id,
    moved(output, ids, {{shift}}) AS output, moved(tools, ids, {{shift}}) AS tools, {{copy}} + 1 AS revision,
    {{time}} AS time, {{time}} AS started_at, {{time}} AS stored_at, '{{prompt}}' AS prompt_version
) FROM seed.steps JOIN places USING (step_id), shared ORDER BY place;
INSERT INTO threads SELECT * EXCLUDE (ids) REPLACE (
    {_CONVERSATION}, {_THREAD}, [moved(id, ids, {{shift}}) FOR id IN messages] AS messages) FROM seed.threads, shared;
INSERT INTO contents SELECT id + {{shift}}, if({{copy}} = 0, hash, unhex(md5(id || ' ' || {{copy}}))), body
FROM bodies WHERE {{copy}} = 0 OR id NOT IN (SELECT unnest(ids) FROM shared) ORDER BY id;
INSERT INTO chat_rows SELECT * REPLACE ({_CONVERSATION}) FROM seed.chat_rows;
INSERT INTO remembered_values SELECT * REPLACE ({_CONVERSATION}) FROM seed.remembered_values;
INSERT INTO embeddings SELECT * REPLACE ({_CONVERSATION}, (hash(hash, {{copy}}) >> 1)::BIGINT AS hash)
FROM seed.embeddings;
INSERT INTO detections SELECT * REPLACE (
    {_STEP}, {_CONVERSATION}, regexp_replace(key, ' \\d+ (\\d+ \\S*)$', ' ' || ({{copy}} + 1) || ' \\1') AS key
) FROM seed.detections;
INSERT INTO examinations SELECT * REPLACE ({_STEP}, {_CONVERSATION}, {{copy}} + 1 AS revision) FROM seed.examinations;
INSERT INTO prelabels BY NAME SELECT * EXCLUDE (change) REPLACE ({_STEP}) FROM seed.prelabels;
INSERT INTO labels BY NAME SELECT * EXCLUDE (number) REPLACE ({_STEP}) FROM seed.labels WHERE source = 'rule';
INSERT INTO truths SELECT {_STEP}, hash(step_id) / 2 ** 64 < p_error FROM seed.prelabels;
"""
_REVIEW = f"""
CREATE TEMP TABLE frame AS SELECT
    step_id, p_error, is_fault, error_class, 1 + (epoch(time - TIMESTAMP '{{start}}') // 86400)::INT AS draw_id,
    least(1, {_AUDITS} / {{daily}}) AS audit_probability, hash(step_id, 1) / 2 ** 64 AS coin,
    least(1, audit_probability + if(p_error >= 0.3, {_TARGETED} / {{suspects}}, 0)) AS probability
FROM (SELECT step_id, time FROM steps) JOIN prelabels USING (step_id) JOIN truths USING (step_id)
ANTI JOIN labels USING (step_id) WHERE coin < probability AND draw_id < {{days}};
INSERT INTO picks BY NAME SELECT
    draw_id, row_number() OVER (PARTITION BY draw_id ORDER BY hash(step_id)) - 1 AS position, step_id, probability,
    audit_probability, coin < audit_probability AS is_audit, p_error
FROM frame ORDER BY draw_id, position;
INSERT INTO labels BY NAME SELECT
    step_id, if(is_fault, 'error', 'ok') AS verdict, 'person' AS source, 'simulated' AS author,
    if(is_fault, [coalesce(error_class, 'wrong_value')], []) AS classes,
    TIMESTAMP '{{start}}' + to_days(draw_id) AS created_at
FROM frame ORDER BY draw_id, step_id;
INSERT INTO draws BY NAME SELECT
    draw_id, TIMESTAMP '{{start}}' + to_days(draw_id) AS created_at, created_at AS stored_by,
    created_at - INTERVAL 30 DAY AS since, {_AUDITS + _TARGETED} AS budget, max(audit_probability) AS audit_level,
    min(number) - 1 AS last_label
FROM frame JOIN (SELECT step_id, number FROM labels) USING (step_id) GROUP BY draw_id ORDER BY draw_id;
"""


def grow(seed: Workspace, target: Path, steps: int, days: float) -> Workspace:
    target.mkdir(mode=0o700)
    for name in ("flywheel.toml", "key.fingerprint"):
        shutil.copy(seed.home / name, target)
    workspace = Workspace(target)
    for store in (seed.store, workspace.store):
        with store.reading():  # migrates it
            pass
    with connected_to_write(workspace.store.path) as connection:
        connection.execute(f"ATTACH '{seed.store.path}' AS seed (READ_ONLY)")
        connection.execute(_PREPARE + "CREATE TEMP TABLE bodies AS FROM seed.contents")
        size, contents, suspects = (
            scalar(connection, f"SELECT {figure}")
            for figure in (
                "count(*) FROM seed.steps",
                "max(id) FROM seed.contents",
                "count(*) FROM seed.prelabels WHERE p_error >= 0.3",
            )
        )
        copies = -(-steps // size)
        start = scalar(connection, f"SELECT ?::TIMESTAMP - to_seconds({days * 86400})", [to_column(now())])
        pause = days * 86400e6 / (copies * size)
        for first in range(0, copies, max(1, _STEPS_PER_WRITE // size)):
            connection.begin()
            for copy in range(first, min(copies, first + max(1, _STEPS_PER_WRITE // size))):
                time = f"TIMESTAMP '{start}' + to_microseconds(((place + {copy * size}) * {pause})::BIGINT)"
                prompt = f"v{100 - int(days * (1 - copy / copies)) // 20}"
                connection.execute(_COPY.format(copy=copy, shift=copy * contents, time=time, prompt=prompt))
            connection.commit()
        daily = copies * size / days
        connection.execute(_REVIEW.format(start=start, days=days, daily=daily, suspects=suspects * copies / days))
        column(connection, f"SELECT nextval('revisions') FROM range({copies})")
    _keep_prelabels(workspace)
    with workspace.store.writing():  # summarises it
        pass
    return workspace


def _keep_prelabels(workspace: Workspace) -> None:
    """Store the fit to the simulated answers, and let the copied pre-labels stand in for the ones that it gives."""
    taxonomy = load_taxonomy(workspace.home)
    with workspace.store.reading() as connection:
        answers = read_answers(connection)
    fit = fit_to(workspace, answers, taxonomy, scores_version(detectors_of(workspace, taxonomy), taxonomy))
    with workspace.store.writing() as connection:
        write_fit(connection, fit.digest, fit.stored())


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    grow(Workspace(Path(sys.argv[1])), Path(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
