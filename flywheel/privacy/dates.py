"""Dates in the forms that people write, so that a date of birth is recognised and rewritten in any of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import regex

from flywheel.privacy.tokens import Edit
from flywheel.privacy.words import MONTHS

_CALENDARS = (
    " ".join(MONTHS),
    "jan feb mar apr may jun jul aug sep oct nov dec",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "januari februari maart april mei juni juli augustus september oktober november december",
    "januari februari mars april maj juni juli augusti september oktober november december",
    "januar februar marts april maj juni juli august september oktober november december",
    "januar februar mars april mai juni juli august september oktober november desember",
    "stycznia lutego marca kwietnia maja czerwca lipca sierpnia września października listopada grudnia",
    "ocak şubat mart nisan mayıs haziran temmuz ağustos eylül ekim kasım aralık",
    "января февраля марта апреля мая июня июля августа сентября октября ноября декабря",
)
_SPANISH, _GERMAN, _ITALIAN = (_CALENDARS[number].split() for number in (2, 4, 6))
# A month's name gives its number and the names of the others, in the first language that has it.
_MONTHS = {
    name: (number, calendar.split())
    for calendar in reversed(_CALENDARS)
    for number, name in enumerate(calendar.split(), start=1)
}
_MONTHS["sept"] = _MONTHS["sep"]
_MONTH = "|".join(_MONTHS)
_DAY = r"(?P<day>\d\d?)(?:(?P<ordinal>st|nd|rd|th)|(?P<first>er|º|°))?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DATE = regex.compile(
    rf"""(?<![\p{{Ll}}\p{{Lu}}\d])(?:
        {_YEAR}[-/.年년]\ ?(?P<month>\d\d?)[-/.月월]\ ?(?P<day>\d\d?)
      | (?P<month>\d\d?)[-/. ](?P<day>\d\d?)[-/. ]{_YEAR}
      | (?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.](?P<year>\d\d)
      | {_YEAR},\ (?P<month>\d\d?),\ (?P<day>\d\d?)
      | {_YEAR}(?P<month>\d\d)(?P<day>\d\d)
      | (?P<month>\d\d)(?P<day>\d\d){_YEAR}
      | (?P<month>{_MONTH})\.?[ -](?:the\ )?{_DAY},?[ -](?:of\ )?{_YEAR}
      | {_DAY}\.?[ -]?(?:(?:of|de)\ )?(?P<month>{_MONTH})[.,]?[ -]?(?:de\ )?(?:{_YEAR}|'?(?P<year>\d\d)(?!:))
      | {_YEAR},?[ -](?P<month>{_MONTH})\.?[ -]{_DAY}
    )(?!\d)""",
    regex.VERBOSE | regex.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class WrittenDate:
    """04/05/1990 may be in April or in May, so a date is known by its year and its other two numbers in order."""

    match: regex.Match[str]
    month: int
    day: int

    @property
    def value(self) -> str:
        return date_value(int(self.match["year"]), self.month, self.day)

    def rewritten(self, stand_in: str) -> Iterator[Edit]:
        """The year stays, so that ages do."""
        _, low, high = map(int, stand_in.split("-"))
        month, day = (low, high) if self.month <= self.day else (high, low)
        old_month, old_day = self.match["month"], self.match["day"]
        is_padded = (old_month.isdigit() and len(old_month) == len(old_day) == 2) or old_day.startswith("0")
        new = {"month": f"{month:0{1 + is_padded}}", "day": f"{day:0{1 + is_padded}}"}
        if not old_month.isdigit():
            name = self._calendar()[month - 1]
            new["month"] = name.upper() if old_month.isupper() else name if old_month.islower() else name.title()
        if self.match["ordinal"]:
            new["ordinal"] = "th" if 10 < day < 14 else {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th")
        if self.match["first"] and day > 1:
            new["first"] = ""
        yield from sorted((*self.match.span(group), text) for group, text in new.items())

    def _calendar(self) -> list[str]:
        """Languages share some months' names, but only German has "3. Mai", and Italian has no "de"."""
        name, written = self.match["month"].lower(), self.match[0].lower()
        if name in _GERMAN and written.startswith(f"{self.match['day']}."):
            return _GERMAN
        if name in _SPANISH and name in _ITALIAN and " de " not in written:
            return _ITALIAN
        return _MONTHS[name][1]


def date_value(year: int, first: int, second: int) -> str:
    return f"{year % 100:02}-{min(first, second):02}-{max(first, second):02}"


def dates_in(text: str) -> Iterator[WrittenDate]:
    for match in _DATE.finditer(text):
        month = int(match["month"]) if match["month"].isdigit() else _MONTHS.get(match["month"].lower(), (0,))[0]
        day = int(match["day"])
        if 0 < min(month, day) <= 12 and max(month, day) <= 31:
            yield WrittenDate(match, month, day)
