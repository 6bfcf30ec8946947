"""Dates that a text states, and those that it implies from a given day."""

import calendar
import re
from datetime import date, timedelta

from flywheel.core.text import NUMBER_WORDS

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTH = rf"\b({'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DAY = r"(\d\d?)(?:st|nd|rd|th)?\b"
_YEAR = r"(?:,? (\d{4}))?"
_YEAR_FIRST = re.compile(r"(?<!\d)(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)(?!\d)")
_MONTH_FIRST = re.compile(rf"{_MONTH} (?:the )?{_DAY}{_YEAR}")
_DAY_FIRST = re.compile(rf"\b{_DAY} (?:of )?{_MONTH}{_YEAR}")
_EITHER_FIRST = re.compile(r"(?<![\d/.-])(\d\d?)[-/.](\d\d?)(?:[-/.](\d{4}))?(?!\d)")
_TODAY_IS = re.compile(r"\b(?:today(?:'s date)?|current (?:date|time)(?: and time)?|date today|now)(?: is|:|,| \()")
_OFFSETS = {
    "day after tomorrow": 2,
    "day before yesterday": -2,
    "tomorrow": 1,
    "yesterday": -1,
    "today": 0,
    "tonight": 0,
}
_COUNT = rf"(\d{{1,3}}|an?|{'|'.join(NUMBER_WORDS)})"
_RELATIVE = re.compile(
    rf"\b(?:(in )?{_COUNT} (day|week)s?( ago| from (?:now|today))?|({'|'.join(_OFFSETS)})|"
    rf"(?:(next|last|this) )?({'|'.join(_WEEKDAYS)}))\b"
)

Day = tuple[int | None, int, int]  # the year if it is stated, the month and the day


def iso_date(value: object) -> date | None:
    try:
        return date.fromisoformat(value[:10]) if isinstance(value, str) and value[4:5] == "-" else None
    except ValueError:
        return None


def stated_days(text: str) -> set[Day]:
    text = text.lower()
    found = [(year, int(month), day) for year, month, day in _YEAR_FIRST.findall(text)]
    found += [(year, _MONTHS.index(month) + 1, day) for month, day, year in _MONTH_FIRST.findall(text)]
    found += [(year, _MONTHS.index(month) + 1, day) for day, month, year in _DAY_FIRST.findall(text)]
    for first, second, year in _EITHER_FIRST.findall(text):
        found += [(year, int(first), second), (year, int(second), first)]
    return {(int(year) if year else None, month, int(day)) for year, month, day in found if 1 <= month <= 12}


def stated_today(text: str) -> date | None:
    """The day that a phrase such as 'Today is 3 March 2025' names."""
    text = text.lower()
    for match in _TODAY_IS.finditer(text):
        for year, month, day in sorted(stated_days(text[match.end() : match.end() + 32]), key=str):
            if year and 1900 < year < 9000 and 1 <= day <= calendar.monthrange(year, month)[1]:
                return date(year, month, day)
    return None


def relative_days(text: str, today: date) -> dict[str, set[date]]:
    """Each relative phrase, and every day that people may mean by it."""
    found: dict[str, set[date]] = {}
    text = _TODAY_IS.sub("", text.lower())
    for match in _RELATIVE.finditer(text):
        within, count, unit, direction, fixed, which, weekday = match.groups()
        if fixed:
            offsets = [_OFFSETS[fixed]]
        elif weekday:
            ahead = (_WEEKDAYS.index(weekday) - today.weekday()) % 7
            by_word = {"last": [ahead - 7, ahead - 14], "next": [ahead or 7, ahead + 7]}
            offsets = by_word.get(which, [ahead, ahead or 7, ahead - 7])
        elif within or direction:
            days = int(count if count.isdigit() else NUMBER_WORDS.get(count, 1)) * (7 if unit == "week" else 1)
            offsets = [-days if direction == " ago" else days]
        else:
            continue
        found[match.group()] = {today + timedelta(days=offset) for offset in offsets}
    return found
