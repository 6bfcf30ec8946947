"""Shows Flywheel's tasks in Prodigy, with boxes for a correction and a note.

Run, where Prodigy is installed: prodigy flywheel DATASET tasks.jsonl -F prodigy_recipe.py
"""

from typing import Any

import prodigy
from prodigy.components.loaders import JSONL


@prodigy.recipe("flywheel")
def review(dataset: str, source: str) -> dict[str, Any]:
    blocks = [
        {"view_id": "choice"},
        {"view_id": "text_input", "field_id": "correction", "field_label": "The right call", "field_rows": 3},
        {"view_id": "text_input", "field_id": "note", "field_label": "Note"},
    ]
    config = {"blocks": blocks, "choice_style": "multiple"}
    return {"dataset": dataset, "stream": JSONL(source), "view_id": "blocks", "config": config}
