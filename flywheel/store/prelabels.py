"""Reading pre-labels."""

import json
from collections.abc import Collection

from flywheel.records import Finding, Prelabel
from flywheel.store.database import Connection, given


def read_prelabels(connection: Connection, step_ids: Collection[str]) -> dict[str, Prelabel]:
    query = "SELECT step_id, p_error, findings, error_class, cluster_id FROM prelabels SEMI JOIN wanted USING (step_id)"
    with given(connection, "wanted", step_id=list(step_ids)):
        rows = connection.execute(query).fetchall()
    return {
        step_id: Prelabel(step_id, p_error, tuple(Finding(**item) for item in json.loads(findings)), *rest)
        for step_id, p_error, findings, *rest in rows
    }
