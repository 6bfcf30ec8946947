"""What a chat row says about consent."""

from contextlib import suppress
from typing import Any, NamedTuple

from flywheel.core.attributes import CONSENT
from flywheel.core.errors import FlywheelError
from flywheel.core.identity import as_consent
from flywheel.core.json_values import Json, as_dict
from flywheel.records import Step
from flywheel.spans.chat_rows import content_id, steps_of_row, text_field, user_of
from flywheel.store.refusals import Standing

_KEYS = ("consent", CONSENT)


class Objection(NamedTuple):
    """A row that says no, or gives an answer that is not understood."""

    standing: Standing
    conversation_ids: tuple[str, ...]
    user: str | None
    steps: list[Step] | None  # None if it has messages that make no step, which cannot be compared with a stored row


def answer_of_row(row: Any) -> Objection | bool:
    """True for a clear yes, and False if the user was not asked."""
    metadata = as_dict(as_dict(row).get("metadata"))
    answers = _answers(as_dict(row), *_KEYS) | _answers(metadata, CONSENT)
    # The application may mean something else by that word in its own metadata, so it neither consents nor erases.
    if _answers(metadata, "consent") - {True}:
        answers.add(None)
    if answers <= {True}:
        return bool(answers)
    steps: list[Step] | None = None if row.get("messages") or row.get("input") else []
    with suppress(Exception):  # a refusal must take effect even if its messages cannot be read
        steps = steps_of_row(row, "") or steps
    standing = Standing.CONFIRMED if False in answers else Standing.DOUBTFUL
    if name := text_field(row, "id"):
        return Objection(standing, (name,), user_of(row), steps)
    if steps == []:
        raise FlywheelError(
            "this row withholds consent but has neither id nor messages, so it withdraws nothing. "
            "Give it the conversation's `id`, or run `flywheel erase --user ID`."
        )
    # A row with no id is named by its content, in which the answer was missing or a yes when it was stored.
    unasked = {key: value for key, value in row.items() if key.strip().lower() not in _KEYS}
    agreed = {key: unasked.get(key, True) for key in row}
    return Objection(standing, (content_id(unasked), content_id(agreed)), user_of(row), steps)


def _answers(fields: Json, *keys: str) -> set[bool | None]:
    values = (value for key, value in fields.items() if key.strip().lower() in keys)
    return {as_consent(value) for value in values if value not in (None, "") and value == value}  # NaN: an empty cell
