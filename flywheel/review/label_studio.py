"""Label Studio's tasks, for the interface in deploy/label-studio.xml, and the answers in its full JSON export."""

from collections.abc import Sequence
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.taxonomy import Taxonomy
from flywheel.review.marks import step_names


def task_of(step_ids: Sequence[str], text: str, taxonomy: Taxonomy) -> dict[str, Any]:
    options = [{"value": name, "hint": entry.definition} for name, entry in taxonomy.classes.items()]
    steps = [{"value": name} for name in step_names(step_ids)]
    return {"data": {"step_id": " ".join(step_ids), "text": text, "class_options": options, "step_options": steps}}


def is_task(record: dict[str, Any]) -> bool:
    has_annotations = isinstance(record.get("annotations"), list)
    return isinstance(record.get("data"), dict) and (has_annotations or len(record) == 1)


def answers_in(task: dict[str, Any]) -> list[dict[str, Any]]:
    """Each annotation as a row of its CSV export, or else one row with no verdict."""
    step = {"step_id": task["data"].get("step_id")}
    try:
        answers = [
            step
            | {"annotator": annotation.get("completed_by"), "annotation_id": annotation.get("id")}
            | {name: annotation.get(name) for name in ("created_at", "updated_at")}
            | {result["from_name"]: result["value"] for result in annotation["result"]}
            for annotation in task.get("annotations", [])
            if not annotation.get("was_cancelled")
        ]
    except (AttributeError, KeyError, TypeError):
        raise FlywheelError("an annotation is not as Label Studio exports it. Export the project again.") from None
    return answers or [step]
