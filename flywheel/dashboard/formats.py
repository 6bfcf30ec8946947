"""Figures and sentences as the pages show them. Each is a filter in the templates. An undefined figure is a dash."""

import re
from datetime import UTC, date, datetime

from markupsafe import Markup

from flywheel.core.clock import now
from flywheel.review import wording
from flywheel.store.summaries import NONE

UNDEFINED = "–"


def percent(rate: float | None) -> str:
    return UNDEFINED if rate is None else wording.percent(rate)


def share(rate: float | None) -> str:
    """A rough part of a whole, which is never rounded to none or all of it."""
    if rate is None:
        return UNDEFINED
    return "<1%" if 0 < rate < 0.005 else ">99%" if 0.995 <= rate < 1 else f"{rate:.0%}"


def number(value: float | None, digits: int = 0) -> str:
    return UNDEFINED if value is None else f"{value:,.{digits}f}"


def rounded(estimate: float) -> str:
    return wording.rounded(estimate)


def count(value: float, noun: str) -> str:
    return f"{value:,.0f} {noun if round(value) == 1 else noun + 's'}"


def day(value: date | str) -> str:
    when = date.fromisoformat(value[:10]) if isinstance(value, str) else value
    return f"{when.day} {when:%b}"


def moment(value: datetime | str | None) -> str:
    """In UTC, which a time without a zone already is."""
    if value is None:
        return UNDEFINED
    when = datetime.fromisoformat(value) if isinstance(value, str) else value
    when = when.astimezone(UTC) if when.tzinfo else when
    return f"{day(when)} {when:%Y, %H:%M}"


def span(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 1.5 * length:
            return count(seconds / length, unit)
    return count(max(seconds, 0), "second")


def ago(when: datetime) -> str:
    return f"{span((now() - when).total_seconds())} ago"


def words(name: str) -> str:
    """A class's or another of Flywheel's own names."""
    return "No class given" if name == NONE else name.replace("_", " ").capitalize()


def named(value: str | None, dimension: str) -> str:
    """A tool, model, prompt, agent or service."""
    return value if value and value != NONE else "(no call)" if dimension == "tool" else "(not recorded)"


def shortened(name: str, most: int = 40) -> str:
    """In the middle, since the names of two versions often differ only at the end."""
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-(most // 2) :]}"


def schedule(cron: str) -> str:
    """The common forms in words, and any other as it is."""
    if found := re.fullmatch(r"\*/(\d+) \* \* \* \*", cron):
        return f"Every {count(int(found[1]), 'minute')}"
    if found := re.fullmatch(r"([\d,]+) \* \* \* \*", cron):
        return "Hourly at " + ", ".join(f":{minute:0>2}" for minute in found[1].split(","))
    if found := re.fullmatch(r"(\d+) (\d+) \* \* \*", cron):
        return f"Daily at {found[2]:0>2}:{found[1]:0>2}"
    return cron or "On request"


def prose(text: str) -> Markup:
    """One of Flywheel's own sentences, with its `commands` set as code."""
    parts = text.split("`")
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in enumerate(parts))


def href(url: str | None) -> Markup:
    """The attribute, or nothing: an <a> without one reads as plain text."""
    return Markup('href="{}"').format(url) if url else Markup()


FILTERS = {
    each.__name__: each
    for kind in (
        (percent, share, number, rounded, count),
        (day, moment, span, ago, schedule),
        (words, named, shortened, prose, href),
    )
    for each in kind
}
