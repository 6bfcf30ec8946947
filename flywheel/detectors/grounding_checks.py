"""Whether a call's values come from the conversation."""

import functools
import itertools
import re
from collections.abc import Iterator
from datetime import date, timedelta
from difflib import get_close_matches

from flywheel.core.dates import iso_date, relative_days, stated_days
from flywheel.core.text import name_words, quote, rounded, squeezed, words, written_numbers
from flywheel.detectors.context import StepContext
from flywheel.detectors.values import Kind, Value, choices_of, default_of
from flywheel.records import Finding

_PLACEHOLDER = re.compile(
    r"^(<.*>|\[[a-z_ ]+\]|\{[a-z_ ]+\}|unknown|n/a|none|null|todo|tbd|string|x{3,}|\?+)$|"
    r"\b(your|my)[_ -]|placeholder|path/to|example\.(com|org)",
    re.IGNORECASE,
)
_GIVES_EXAMPLES = re.compile(r"\be\.?g\b|example|such as|\blike\b|instance|format", re.IGNORECASE)
_QUOTED = re.compile(r"""(?<!\w)(['"\u2018\u201c]).{1,500}?['"\u2019\u201d](?!\w)""")
# Words that move a day, or make it one end of a span.
_SHIFTS = re.compile(
    r"\b(since|before|after|until|till|through|between|past|prior|following|previous|earlier|later|every|"
    r"days|weeks?|weekend|fortnight|months?|years?)\b"
)
_BOUNDS = frozenset("min max since until before after".split())  # in a parameter's name
_FIGURE = re.compile(r"(?<![\w.#/-])(?<!\d:)\d{1,12}(?:,\d{3}){0,3}(?:\.\d{1,6})?(?![\w:/-])")
_MAX_CANDIDATES = 500


def sourceless_values(context: StepContext) -> Iterator[Finding]:
    for value in context.values if context.sees_sources else ():
        is_suspect = value.is_sourceless or _is_placeholder(value)
        if is_suspect and value.kind is not Kind.DATE and (found := _explain(context, value)):
            check, error_class, reason = found
            evidence = f"{value.path} {quote(value.value)} {reason}"
            yield Finding(error_class, evidence, check, f"{value.tool} {value.name}")


def _explain(context: StepContext, value: Value) -> tuple[str, str, str] | None:
    if context.is_foreign and value.kind is not Kind.IDENTIFIER and not _is_placeholder(value):
        return None  # it may be a translation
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
        if not _GIVES_EXAMPLES.search(value.description):
            return None  # the description lists the choices
        return "copied_example", "hallucinated_arg", "occurs only in the parameter's description"
    elif value.kind is Kind.IDENTIFIER:
        return "invented_id", "hallucinated_arg", "occurs nowhere earlier"
    elif value.kind is Kind.NUMBER:
        if _is_worked_out(context, value):
            return None
        if unused := unused_numbers(context):
            return "other_number", "wrong_value", f"occurs nowhere earlier; the user wrote {unused[0]:.12g}"
        if _figures(context):
            return None  # it may be worked out from them in more steps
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
    """Whether the user saw the number, or it follows in one step from those that they or the tools gave."""
    history = context.history
    number = rounded(float(value.value) if isinstance(value.value, str) else value.value)
    asked = sorted(written_numbers(history.request))[:20]
    pairs = itertools.combinations(asked, 2)
    if number in history.assistant.numbers or any(
        number in (rounded(a + b), rounded(b - a), rounded(a * b)) for a, b in pairs
    ):
        return True
    known = _figures(context)
    terms = {*known, *(n for text in history.requests for n in written_numbers(text))}
    factors = [factor for n in asked if n for factor in (n, n / 100)]
    others = [*(number + sign * term for term in terms for sign in (1, -1)), *(number / f for f in factors if f)]
    return any(rounded(other) in known for other in others)


def _figures(context: StepContext) -> set[float]:
    """The numbers in the newest results, without the digits of identifiers, dates and times."""
    results = (call.result.content[:20_000] for call in list(context.history.calls)[-8:] if call.result)
    return {rounded(number) for text in results for number in written_numbers(" ".join(_FIGURE.findall(text)))}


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


def wrong_dates(context: StepContext) -> Iterator[Finding]:
    """Only where one date answers to one phrase: among several, which belongs to which cannot be read."""
    dated = [(value, day) for value in context.values if (day := iso_date(value.value)) and not value.is_default]
    if not dated or not context.sees_history:
        return
    today = context.today
    request = _QUOTED.sub("", _newest_about_dates(context, today or date(2000, 1, 1)).lower())
    passed = {day for _, day in dated}
    meant = relative_days(request, today) if today else {}
    stated = stated_days(request) - ({(today.year, today.month, today.day)} if today else set())
    rest = functools.reduce(lambda text, phrase: text.replace(phrase, ""), meant, request)
    is_plainly_stated = stated and not (meant or _SHIFTS.search(rest) or context.is_foreign)
    turn = [*context.history.turn, *(call for step in context.rest_of_turn for call in step.calls)]
    used = passed | {day for days in meant.values() for day in days if any(str(day) in c.arguments for c in turn)}
    for value, day in dated:
        shown, subject = f"{value.path} is {day}", f"{value.tool} {value.name}"
        is_today = day == today and not value.from_user
        if (value.from_context and not is_today) or any(day in days for days in meant.values()):
            continue
        if len(meant) == len(passed) == 1 and today and not _SHIFTS.search(rest):
            [(phrase, days)] = meant.items()
            if days.isdisjoint(used) and _BOUNDS.isdisjoint(name_words(value.name)):
                check = "date_or_time_zone" if _fits_another_zone(context, phrase, day) else "relative_date"
                expected = " or ".join(map(str, sorted(days)))
                evidence = f"{shown}, but {quote(phrase)} on {today:%A} {today} is {expected}"
                yield Finding("date_error", evidence, check, subject)
        elif is_plainly_stated and {key[1:] for key in stated}.isdisjoint((each.month, each.day) for each in passed):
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


RULES = (sourceless_values, left_out, wrong_dates)
