"""The filters in a page's address."""

from collections.abc import Mapping
from datetime import date

from flywheel.core.errors import FlywheelError
from flywheel.insights.filters import Filters

CHOSEN = {"service": "Service", "model": "Model", "prompt_version": "Prompt", "agent": "Agent", "tool": "Tool"}
FILTER_NAMES = ("days", "since", "until", *CHOSEN)
# Selects as `tool` does, but on one page only. Links use it, so that no filter follows a reader who chose none.
ONLY_TOOL = "only_tool"

_MOST_DAYS = 36_500


def read_filters(query: Mapping[str, str]) -> Filters:
    since, until = _day(query, "since"), _day(query, "until")
    if since and until and since > until:
        raise FlywheelError(f"The first day, {since}, comes after the last, {until}. Swap them.")
    days = whole_number(query, "days", _MOST_DAYS)
    chosen = {name: query.get(name) for name in CHOSEN} | {"tool": query.get(ONLY_TOOL) or query.get("tool")}
    return Filters(days=None if since else days, since=since, until=until, **chosen)


def whole_number(query: Mapping[str, str], name: str, most: int) -> int | None:
    if (text := query.get(name)) is None:
        return None
    if not (text.isdecimal() and len(text) < 20 and 1 <= int(text) <= most):
        raise FlywheelError(f"In the address, `{name}` must be a whole number from 1 to {most:,}.")
    return int(text)


def _day(query: Mapping[str, str], name: str) -> date | None:
    try:
        day = date.fromisoformat(query[name]) if name in query else None
    except ValueError:
        day = date.min
    if day and not 1970 <= day.year < 3000:
        raise FlywheelError(f"In the address, `{name}` must be a date from 1970 to 2999, such as 2026-01-31.")
    return day
