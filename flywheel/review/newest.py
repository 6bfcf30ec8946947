"""Which of a person's imported answers on one step stands. Label Studio lists the newest first, a log last."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from flywheel.core.files import Refuse
from flywheel.review.label_files import Row
from flywheel.store.database import Connection, from_column, given, insert_rows, to_column

_UNDATED = datetime.max.replace(tzinfo=UTC)


def newest_rows(connection: Connection, rows: Sequence[Row], refuse: Refuse) -> list[Row]:
    """Each person's newest row on each step, oldest first, unless an earlier import held a newer answer."""
    by_person: dict[tuple[str, str | None], list[Row]] = defaultdict(list)
    for row in rows:
        by_person[row.step_id, row.annotator].append(row)
    query = "SELECT step_id, author, answered_at FROM imported_answers"
    imported = {(step_id, author): from_column(time) for step_id, author, time in connection.execute(query).fetchall()}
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


def note_times(connection: Connection, rows: Sequence[Row]) -> None:
    if dated := [row for row in rows if row.time]:
        with given(connection, "dated", step_id=[r.step_id for r in dated], author=[r.annotator for r in dated]):
            connection.execute(
                "DELETE FROM imported_answers WHERE (step_id, author) IN (SELECT (step_id, author) FROM dated)"
            )
        times = [{"step_id": r.step_id, "author": r.annotator, "answered_at": to_column(r.time)} for r in dated]
        insert_rows(connection, "imported_answers", times)


def _newest(rows: list[Row]) -> Row | None:
    """By time, or else by Label Studio's rising ids, or else the last. None if the file's own order is in doubt."""
    last_first = rows[::-1]
    if all(row.time for row in rows):
        return max(last_first, key=lambda row: (row.time, row.number or 0))
    if all(row.number is not None for row in rows):
        return max(last_first, key=lambda row: row.number or 0)
    is_in_doubt = any(row.claims_order for row in rows) and len({row.reply for row in rows}) > 1
    return None if is_in_doubt else rows[-1]
