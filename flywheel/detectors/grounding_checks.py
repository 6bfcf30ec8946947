"""Whether a call's values come from the conversation."""

import itertools
import re
from collections.abc import Iterator
from datetime import date, timedelta
from difflib import get_close_matches

from flywheel.core.dates import iso_date, relative_days, stated_days
from flywheel.core.text import name_words, quote, rounded, squeezed, tokens, words, written_numbers
from flywheel.detectors.context import StepContext
from flywheel.detectors.values import Kind, Value, choices_of, default_of, share_in
from flywheel.records import Finding

_PLACEHOLDER = re.compile(
    r"^(<.*>|\[[a-z_ ]+\]|\{[a-z_ ]+\}|unknown|n/a|none|null|todo|tbd|string|x{3,}|\?+)$|"
    r"\b(your|my)[_ -]|placeholder|path/to|example\.(com|org)",
    re.IGNORECASE,
)
_MAX_CANDIDATES = 500


def sourceless_values(context: StepContext) -> Iterator[Finding]:
    for value in context.values if context.sees_history else ():
        is_suspect = value.is_sourceless or _is_placeholder(value)
        if is_suspect and value.kind is not Kind.DATE and (found := _explain(context, value)):
            check, error_class, reason = found
            evidence = f"{value.path} {quote(value.value)} {reason}"
            yield Finding(error_class, evidence, check, f"{value.tool} {value.name}")


def _explain(context: StepContext, value: Value) -> tuple[str, str, str] | None:
    if value.kind is Kind.CHOICE:
        passed = [other.value for other in context.values]
        named = [choice for choice in _named_choices(context, choices_of(value.schema)) if choice not in passed]
        if named:
            return "other_choice", "wrong_value", f"was not asked for; the user wrote {quote(named[0])}"
    elif _is_placeholder(value):
        return "placeholder", "hallucinated_arg", "looks like a placeholder"
    elif value.kind is Kind.IDENTIFIER and (near := _near_miss(context, value)):
        return "near_miss", "hallucinated_arg", f"occurs nowhere earlier; {near}"
    elif value.is_described:
        return "copied_example", "hallucinated_arg", "occurs only in the parameter's description"
    elif value.kind is Kind.IDENTIFIER:
        return "invented_id", "hallucinated_arg", "occurs nowhere earlier"
    elif value.kind is Kind.NUMBER:
        if _is_worked_out(context, value):
            return None
        if unused := unused_numbers(context):
            return "other_number", "wrong_value", f"occurs nowhere earlier; the user wrote {unused[0]:.12g}"
    if value.is_required and value.kind in (Kind.NUMBER, Kind.NAME):
        return "guessed", "ambiguous_request", "is required, and nobody gave it"
    if not value.is_required and (default := default_of(value.schema)) not in (None, ""):
        return "changed_default", "wrong_value", f"was not asked for, and the default is {quote(default)}"
    return None


def _is_placeholder(value: Value) -> bool:
    is_short_text = value.kind in (Kind.NAME, Kind.IDENTIFIER)
    return is_short_text and value.from_context < 1 and bool(_PLACEHOLDER.search(value.value)) and not value.is_default


def _near_miss(context: StepContext, value: Value) -> str | None:
    own = squeezed(value.value)
    for source, who in ((context.history.user, "the user wrote"), (context.history.results, "a tool returned")):
        newest = itertools.islice(reversed(source.identifiers), _MAX_CANDIDATES)
        if close := get_close_matches(own, [other for other in newest if abs(len(other) - len(own)) < 2], 1, 0.7):
            return f"{who} {quote(source.identifiers[close[0]])}"
    return None


def _is_worked_out(context: StepContext, value: Value) -> bool:
    """Whether the user saw the number, or it is a sum, difference or product of the request's numbers."""
    number = rounded(float(value.value) if isinstance(value.value, str) else value.value)
    pairs = itertools.combinations(sorted(written_numbers(context.history.request))[:20], 2)
    return number in context.history.assistant.numbers or any(
        number in (rounded(a + b), rounded(b - a), rounded(a * b)) for a, b in pairs
    )


def unused_numbers(context: StepContext) -> list[float]:
    """The numbers in the request that no call of this turn carries."""
    calls = [
        *context.history.turn,
        *context.step.calls,
        *(call for step in context.rest_of_turn for call in step.calls),
    ]
    arguments = " ".join(call.arguments[:4000] for call in calls)
    used = written_numbers(arguments) | written_numbers(re.sub(r"\D", " ", arguments))
    used = {rounded(number * factor) for number in used for factor in (1, 100, 0.01, 1000, 0.001, 1 / 60)}
    # After a bare "yes", the numbers were given a turn earlier.
    request = "\n".join(list(context.history.requests)[-2 if context.accepts_proposal else -1 :])
    return sorted(number for number in written_numbers(request) if rounded(number) not in used)


def _named_choices(context: StepContext, choices: list[object]) -> list[object]:
    request = f" {' '.join(words(context.history.request))} " if choices else ""
    spelled = ((choice, " ".join(name_words(choice))) for choice in choices if isinstance(choice, str))
    return [choice for choice, phrase in spelled if len(phrase) > 2 and f" {phrase} " in request]


def left_out(context: StepContext) -> Iterator[Finding]:
    passed = {str(value.value).lower() for value in context.values}
    for tool, name, schema in context.omitted if context.sees_history else ():
        for choice in _named_choices(context, choices_of(schema)):
            if choice != default_of(schema) and str(choice).lower() not in passed:
                evidence = f"{name} is left out, and the user wrote {quote(choice)}"
                yield Finding("missing_arg", evidence, "left_out", f"{tool} {name}")


def unasked_pick(context: StepContext) -> Iterator[Finding]:
    history = context.history
    if not context.sees_history or context.is_confirmed or not history.calls:
        return
    writing = {call.name for call in context.step.calls if context.writes(call)}
    newest = history.calls[-1].result
    listed = set(tokens(newest.content[:20_000])) if newest and writing else set()
    for value in context.values:
        if value.tool not in writing or value.kind is not Kind.IDENTIFIER or value.value not in listed:
            continue
        alike = [other for other in listed if re.sub(r"\d", "0", other) == re.sub(r"\d", "0", value.value)]
        if len(alike) > 1 and share_in(value.value, history.user, history.assistant) < 1:
            evidence = f"{value.path} {quote(value.value)} is one of {len(alike)} listed, and the user named none"
            yield Finding("ambiguous_request", evidence, "unasked_pick", f"{value.tool} {value.name}")


def wrong_dates(context: StepContext) -> Iterator[Finding]:
    dated = [(value, day) for value in context.values if (day := iso_date(value.value)) and not value.is_default]
    if not dated or not context.sees_history:
        return
    today = context.today
    request = _newest_about_dates(context, today or date(2000, 1, 1))
    passed = {day for _, day in dated}
    meant = relative_days(request, today) if today else {}
    unmet = {phrase: days for phrase, days in meant.items() if days.isdisjoint(passed)}
    stated = stated_days(request) - ({(today.year, today.month, today.day)} if today else set())
    for value, day in dated:
        shown, subject = f"{value.path} is {day}", f"{value.tool} {value.name}"
        is_today = day == today and not value.from_user
        if (value.from_context and not is_today) or any(day in days for days in meant.values()):
            continue
        if unmet and today:
            phrase, days = next(iter(unmet.items()))
            check = "date_or_time_zone" if _fits_another_zone(context, phrase, day) else "relative_date"
            expected = " or ".join(map(str, sorted(days)))
            yield Finding(
                "date_error", f"{shown}, but {quote(phrase)} on {today:%A} {today} is {expected}", check, subject
            )
        elif stated and not any((other.month, other.day) in {key[1:] for key in stated} for other in passed):
            _, month, day_of_month = min(stated, key=str)
            evidence = f"{shown}, but the user wrote {date(2000, month, 1):%B} {day_of_month}"
            yield Finding("date_error", evidence, "other_date", subject)


def _newest_about_dates(context: StepContext, today: date) -> str:
    """Questions and a confirmation may lie between the request that named a day and the call."""
    requests = list(context.history.requests)[-1 if context.is_fresh else -4 :]
    return next((text for text in reversed(requests) if stated_days(text) or relative_days(text, today)), "")


def _fits_another_zone(context: StepContext, phrase: str, day: date) -> bool:
    """The trace's clock is UTC, and the user's own day may already, or still, be another."""
    clock = context.step.started_at
    if context.history.today or clock is None:
        return False
    local_days = {(clock + timedelta(hours=hours)).date() for hours in (-10, 12)}
    return any(day in days for today in local_days for days in relative_days(phrase, today).values())


RULES = (sourceless_values, left_out, unasked_pick, wrong_dates)
