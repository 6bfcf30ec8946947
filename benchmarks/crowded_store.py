"""Crowd a store from grown_store.py into one window, in place: python benchmarks/crowded_store.py WORKSPACE

All its steps then lie in the last 29 days, so that every page is about all of them, and were sampled at a half, which
the intervals must allow for. Its draws are merged into one for each day, and keep all their picks.
"""

import sys
from pathlib import Path

from flywheel.store.database import connected_to_write
from flywheel.workspace import Workspace

_CROWD = """
CREATE TEMP TABLE span AS
SELECT max(epoch_us(time)) AS last, (last - min(epoch_us(time))) / (29 * 86400e6) AS factor FROM steps;
CREATE TEMP MACRO moved(time) AS make_timestamp(
    ((SELECT last FROM span) - ((SELECT last FROM span) - epoch_us(time)) / (SELECT factor FROM span))::BIGINT);
CREATE TEMP MACRO merged(draw_id) AS ceil(draw_id / ceil((SELECT factor FROM span)));
UPDATE steps SET
    time = moved(time), started_at = moved(started_at), stored_at = moved(stored_at),
    probability = 0.5, conversation_probability = 0.5, revision = revision + (SELECT max(revision) FROM steps);
UPDATE picks SET draw_id = merged(draw_id), position = hash(step_id) % 1000000;
CREATE TEMP TABLE daily AS SELECT
    merged(draw_id) AS draw_id, moved(max(created_at)) AS created_at, sum(budget) AS budget,
    max(audit_level) / 2 AS audit_level, moved(max(created_at)) - INTERVAL 30 DAY AS since,
    moved(max(stored_by)) AS stored_by, min(last_label) AS last_label
FROM draws GROUP BY 1;
DELETE FROM draws;
INSERT INTO draws BY NAME FROM daily ORDER BY draw_id;
SELECT max(nextval('revisions')) FROM (SELECT unnest(range(max(revision))) FROM steps);
"""

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with connected_to_write(Workspace(Path(sys.argv[1])).store.path) as connection:
        connection.execute(_CROWD)
