"""What a chat row says about consent."""

from typing import Any, NamedTuple

from flywheel.core.attributes import CONSENT
from flywheel.core.identity import as_consent
from flywheel.spans.chat_rows import content_id, text_field
from flywheel.store.refusals import Standing


class RowAnswer(NamedTuple):
    consent: bool | None
    objection: Standing | None = None
    conversation_ids: tuple[str, ...] = ()  # that the objection covers


def answer_of_row(row: Any) -> RowAnswer:
    """Read apart from the messages, which a withdrawal need not have."""
    if not isinstance(row, dict):
        return RowAnswer(None)
    metadata = row["metadata"] if isinstance(row.get("metadata"), dict) else {}
    values = [row.get("consent"), row.get(CONSENT), metadata.get(CONSENT)]
    answers = {
        as_consent(value) for value in values if value not in (None, "") and value == value
    }  # NaN: an empty cell
    # The application may mean something else by that word in its own metadata, so it never erases.
    if as_consent(metadata.get("consent")) is False:
        answers.add(None)
    if answers <= {True}:
        return RowAnswer(bool(answers) or None)
    # A row with no id is named by its content, in which the answer was missing or another when it was stored.
    earlier = [{key: value for key, value in row.items() if key != "consent"}, row | {"consent": True}]
    names = (name,) if (name := text_field(row, "id")) else tuple(map(content_id, earlier))
    return RowAnswer(False, Standing.CONFIRMED if False in answers else Standing.DOUBTFUL, names)
