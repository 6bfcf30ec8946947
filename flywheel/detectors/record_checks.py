"""Whether a write picks, among the records that a look-up listed, the one that the user described."""

import re
from collections.abc import Iterator

from flywheel.core.dates import iso_date
from flywheel.core.json_values import Json, decoded
from flywheel.core.text import content_words, quote
from flywheel.detectors.context import StepContext
from flywheel.detectors.values import Kind
from flywheel.records import Finding

_MAX_CHARACTERS = 100_000
_MAX_RECORDS = 200
_MAX_FIELD = 60  # characters, of a field that a user may name
_IS_A_STAMP = re.compile(r"ed(?![a-z])|sent|last|birth|since|order_?date")  # such as created_at: past for any record
_NO_SPAN = r"(?! (\d|few|two|three|couple|day|week|month|year|name|(mon|tues|wednes|thurs|fri|satur|sun)day))"
_WHEN = re.compile(
    rf"\b(?:upcoming|future|(?:my|the|our) (?P<soonest>next)|(?P<newest>latest|newest|most recent)){_NO_SPAN}\b",
    re.IGNORECASE,
)


def other_record(context: StepContext) -> Iterator[Finding]:
    if not context.sees_history or context.is_foreign:
        return
    writing = {call.name for call in context.step.calls if context.writes(call)}
    for value in context.values[:20]:
        is_own_pick = value.kind is Kind.IDENTIFIER and value.from_user < 1 and not _was_shown(context, value.value)
        listing = _listing(context, value.value) if value.tool in writing and is_own_pick else None
        if listing and (reason := _misfit(context, *listing)):
            evidence = f"{value.path} {quote(value.value)} {reason}"
            yield Finding("wrong_value", evidence, "other_record", f"{value.tool} {value.name}")


def _was_shown(context: StepContext, identifier: str) -> bool:
    """A user who saw the record, or agreed to a proposal, may have taken it in words that name none of its fields."""
    return context.accepts_proposal or any(identifier in reply for reply in context.history.replies)


def _listing(context: StepContext, identifier: str) -> tuple[Json, list[Json]] | None:
    """The one record with this identifier in the newest result that lists it, and the others in that list."""
    for call in reversed(context.history.calls):
        if call.result and identifier in call.result.content:
            found = decoded(call.result.content, _MAX_CHARACTERS)
            for items in [found, *(found.values() if isinstance(found, dict) else ())]:
                records = [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
                own = [record for record in records if identifier in record.values()]
                if len(own) == 1 and len(records) <= _MAX_RECORDS:
                    return own[0], [record for record in records if record is not own[0]]
    return None


def _misfit(context: StepContext, own: Json, others: list[Json]) -> str | None:
    request = " ".join(context.history.requests)
    # What the write sets a field to does not describe the record.
    asked = _words(request) - _words(" ".join(str(value.value)[:2000] for value in context.values))
    fitting = _described(own, asked)
    for other in others:
        if (better := _described(other, asked)) > fitting and (name := min(better - fitting)) in own:
            return f"has the {name} {quote(own[name])}, and the user wrote {quote(other[name])}, as another record has"
    return _out_of_time(context, own, [other for other in others if _described(other, asked) == fitting])


def _out_of_time(context: StepContext, own: Json, alike: list[Json]) -> str | None:
    """The user picked by time, and the record's one date says that this is not the record."""
    when, dates = _WHEN.search(context.history.request), [name for name, field in own.items() if iso_date(field)]
    if not (when and context.today and len(dates) == 1):
        return None
    [name], today = dates, str(context.today)
    rivals = [other[name] for other in alike if iso_date(other.get(name))]
    fact = f"has the {name} {quote(own[name])}, but the user wrote {quote(when.group())}"
    if when["newest"]:
        better = max((day for day in rivals if day > own[name]), default=None)
    elif own[name][:10] < today and not _IS_A_STAMP.search(name):
        return f"{fact} on {today}"
    else:
        better = min((day for day in rivals if when["soonest"] and today < day[:10] and day < own[name]), default=None)
    return f"{fact}, and another has {quote(better)}" if better else None


def _described(record: Json, asked: set[str]) -> set[str]:
    """The names of the fields whose every word the user wrote."""
    return {
        name
        for name, field in record.items()
        if isinstance(field, str) and len(field) < _MAX_FIELD and (own := _words(field)) and own <= asked
    }


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in content_words(text)}


RULES = (other_record,)
