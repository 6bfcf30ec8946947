"""Relative dates: a day that the user names becomes "the day after tomorrow", and the answer stays."""

import calendar
import re
from datetime import UTC, date, datetime, time, timedelta
from random import Random
from typing import Any

from flywheel.core.dates import iso_date, relative_days, stated_days, stated_today
from flywheel.core.messages import Message
from flywheel.regression.cases import Case
from flywheel.scoring.expectation import example_of
from flywheel.stress.catalogue import ToolCatalogue
from flywheel.stress.variants import (
    SYSTEM,
    TALK,
    USER,
    Unsound,
    changed,
    expected_values,
    first_sound,
    has_results,
    rewritten,
    text_in,
)

MAX_DAYS_AWAY = 60

_NEAR = {-2: "the day before yesterday", -1: "yesterday", 1: "tomorrow", 2: "the day after tomorrow"}
_ISO = re.compile(r"yyyy-mm-dd|%y-%m-%d|iso.?8601|\d{4}-\d\d-\d\d", re.IGNORECASE)
_PAST = re.compile(r"\b(was|were|did|had|been|happened|histor\w+|past|since|born)\b", re.IGNORECASE)
_OTHER_RELATIVE = re.compile(r"\b(next|last|this) (week|month|year)|\bnow\b|\bcurrent", re.IGNORECASE)
_JOIN = r"\s*(?:-|–|to|and|or|through|until|,)\s*(?:the )?"
_BARE_DAY = r"(?<![\d:/-])\d\d?(?:st|nd|rd|th)?\b"


def wants_iso_date(schema: dict[str, Any]) -> bool:
    return schema.get("format") in ("date", "date-time") or bool(_ISO.search(str(schema.get("description"))))


def today_is(day: date) -> str:
    return f"Today is {calendar.day_name[day.weekday()]}, {day.isoformat()}."


def relative_dates(case: Case, name: str, catalogue: ToolCatalogue, rng: Random) -> Case:
    dated = [(day, schema) for value, schema in expected_values(case, name) if (day := iso_date(example_of(value)))]
    days = sorted({day for day, schema in dated if wants_iso_date(schema) and 1900 < day.year < 9000})
    none = "the schema does not say how a date is written" if dated else "the answer holds no date"
    return first_sound(days, rng, lambda day: _made_relative(case, day, rng), none)


def _made_relative(case: Case, day: date, rng: Random) -> Case:
    said, mention = text_in(case.messages, USER), _mention(day)
    if not re.search(mention, said, re.IGNORECASE):
        raise Unsound("the user does not name the day")
    if re.search(rf"{mention}{_JOIN}{_BARE_DAY}(?![:/-]| ?[ap]m)|{_BARE_DAY}{_JOIN}{mention}", said, re.IGNORECASE):
        raise Unsound("another day is named by way of this one")
    stated = stated_today(text_in(case.messages, (*SYSTEM, *USER)))
    today = stated or _invented_today(case, day, rng)
    if not 0 < abs((day - today).days) <= MAX_DAYS_AWAY:
        raise Unsound(f"the day is today, or more than {MAX_DAYS_AWAY} days from it")
    phrase = _phrase(day, today, rng)
    messages = rewritten(case.messages, lambda text: re.sub(rf"(\bon )?{mention}", phrase, text, flags=re.IGNORECASE))
    if any(found[1:] == (day.month, day.day) for found in stated_days(text_in(messages, (*SYSTEM, *TALK)))):
        raise Unsound("the day also occurs where it cannot be replaced")
    # A candidate's own system prompt takes {{today}} from the clock, so the two must agree.
    clock = datetime.combine(today, time(12), UTC)
    return changed(case, messages=messages if stated else _opened_with(messages, today_is(today)), clock=clock)


def _mention(day: date) -> str:
    month = rf"(?:{calendar.month_name[day.month]}|{calendar.month_abbr[day.month]}\.?)"
    number, weekday = rf"0?{day.day}(?:st|nd|rd|th)?", calendar.day_name[day.weekday()]
    in_words = rf"(?:{month} (?:the )?{number}|(?:the )?{number} (?:of )?{month})(?:,? {day.year})?(?!,? \d{{4}})"
    return rf"(?<![\w-])(?:{weekday},? )?(?:{day.isoformat()}|{in_words})(?![\w-])"


def _invented_today(case: Case, day: date, rng: Random) -> date:
    """Before every day that the answer names, or after them all if the user speaks of the past."""
    talk = text_in(case.messages, TALK)
    rest = re.sub(_mention(day), "", talk, flags=re.IGNORECASE)
    if has_results(case) or relative_days(rest, day) or _OTHER_RELATIVE.search(rest):
        raise Unsound("the conversation depends on a today that it does not state")
    days = [found for value, _ in expected_values(case) if (found := iso_date(example_of(value)))]
    away = timedelta(days=rng.choice([1, 2, 3, 4, 5, 6, 7, 10, 14]))
    if not all(1900 < found.year < 9000 for found in days):
        raise Unsound(f"the day is today, or more than {MAX_DAYS_AWAY} days from it")
    naming = [part for part in re.split(r"(?<=[a-z]{4}[.?!])\s+|\n", talk) if re.search(_mention(day), part, re.I)]
    return max(days) + away if _PAST.search(" ".join(naming)) else min(days) - away


def _phrase(day: date, today: date, rng: Random) -> str:
    """Only phrases with one reading. "Next Friday" has two."""
    days = (day - today).days
    if days in _NEAR:
        return _NEAR[days]
    if 0 < days < 7 and rng.random() < 0.5:
        return f"this coming {calendar.day_name[day.weekday()]}"
    span = "a week" if abs(days) == 7 else f"{abs(days)} days" if days % 7 else f"{abs(days) // 7} weeks"
    return f"{span} from today" if days > 0 else f"{span} ago"


def _opened_with(messages: list[Message], sentence: str) -> list[Message]:
    """In the user's words, since a candidate may bring its own system prompt."""
    first = next(number for number, message in enumerate(messages) if message.role == "user")
    content = messages[first].content or ""
    content = [{"type": "text", "text": sentence}, *content] if isinstance(content, list) else f"{sentence} {content}"
    return [*messages[:first], messages[first].with_fields(content=content), *messages[first + 1 :]]
