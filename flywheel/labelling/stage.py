"""The labelling stage."""

import json
from dataclasses import asdict, dataclass

from flywheel.records import Finding, Label
from flywheel.schemas import find_tool, violations
from flywheel.store.database import insert_rows
from flywheel.store.labels import append_labels
from flywheel.store.steps import conversation_batches
from flywheel.workspace import Workspace


@dataclass(slots=True)
class LabelCounts:
    labelled: int = 0
    flagged: int = 0


def label_steps(workspace: Workspace) -> LabelCounts:
    """Pre-label every step by its schema."""
    rows, labels = [], []
    for batch in conversation_batches(workspace.store):
        for step in (step for steps in batch for step in steps):
            found = []
            for call in () if step.gaps else step.calls:
                tool, arguments = find_tool(step.tools, call.name), call.parsed_arguments()
                if arguments is None:
                    found.append(Finding("malformed_call", "the arguments are not a JSON object", "invalid_json"))
                elif tool:
                    found += [Finding(v.error_class, v.reason, "schema") for v in violations(tool, arguments)]
                elif step.tools is not None:
                    found.append(Finding("unknown_tool", f"{call.name!r} was not offered", "unknown_tool"))
            if certain := tuple(finding.error_class for finding in found if finding.check != "schema"):
                labels.append(Label(step_id=step.id, verdict="error", source="rule", author="rules", classes=certain))
            name = found[0].error_class if found else None
            row = {"step_id": step.id, "p_error": 0.9 if found else 0.02, "error_class": name, "cluster_id": name}
            rows.append(row | {"findings": json.dumps([asdict(finding) for finding in found])})
    with workspace.store.writing() as connection:
        connection.execute("DELETE FROM prelabels")
        insert_rows(connection, "prelabels", rows)
        append_labels(connection, labels)
    return LabelCounts(len(rows), sum(row["error_class"] is not None for row in rows))
