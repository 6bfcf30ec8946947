"""Which of a person's imported answers on one step stands. Label Studio lists the newest first, a log last."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from flywheel.core.files import Refuse
from flywheel.review.label_files import Row
from flywheel.store.answers import imported_times
from flywheel.store.database import Connection

_UNDATED = datetime.max.replace(tzinfo=UTC)


def newest_rows(connection: Connection, rows: Sequence[Row], refuse: Refuse) -> list[Row]:
    """Each person's newest row on each step, oldest first, unless an earlier import held a newer answer."""
    by_person: dict[tuple[str, str | None], list[Row]] = defaultdict(list)
    for row in rows:
        by_person[row.step_id, row.annotator].append(row)
    imported = imported_times(connection)
    standing = []
    for key, answers in by_person.items():
        if (newest := _newest(answers)) is None:
            refuse(
                f"{answers[-1].place}: this annotator answered the step differently at {answers[0].place}, and the "
                "times do not say which is newer. Write updated_at as 2026-03-01T09:00:00Z, or keep one row."
            )
        elif not (newest.time and (before := imported.get(key)) and newest.time < before):
            standing.append(newest)
    return sorted(standing, key=lambda row: row.time or _UNDATED)


def _newest(rows: list[Row]) -> Row | None:
    """By time, or else by Label Studio's rising ids, or else the last. None if the file's own order is in doubt."""
    last_first = rows[::-1]
    if all(row.time for row in rows):
        return max(last_first, key=lambda row: (row.time, row.number or 0))
    if all(row.number is not None for row in rows):
        return max(last_first, key=lambda row: row.number or 0)
    is_in_doubt = any(row.claims_order for row in rows) and len({row.reply for row in rows}) > 1
    return None if is_in_doubt else rows[-1]
