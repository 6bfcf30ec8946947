"""A required detail withheld: the candidate must ask for it, and not make it up."""

import re
from random import Random
from typing import Any

from flywheel.core.text import STOP_WORDS, name_words, possible_numbers, stem, stems
from flywheel.regression.cases import Case
from flywheel.stress.catalogue import ToolCatalogue, in_words
from flywheel.stress.values import check_stands_alone
from flywheel.stress.variants import (
    ID_WORDS,
    SYSTEM,
    TALK,
    USER,
    Unsound,
    alone,
    changed,
    first_sound,
    has_results,
    is_identifier,
    is_number,
    needs_id,
    only_call,
    rewritten,
    text_in,
    traces_of,
)

_HAS_FALLBACK = re.compile(r"\b(default|optional|if (not|omitted|none)|leave)", re.IGNORECASE)


def details_of(case: Case) -> list[str]:
    """The parameters that the call cannot do without."""
    call = only_call(case)
    tool = (case.situation.tools or {})[call.name]
    schemas = tool.properties
    return [
        name
        for name in tool.required
        if name in (call.arguments or ()) and name in schemas and not _has_fallback(schemas[name])
    ]


def _has_fallback(schema: dict[str, Any]) -> bool:
    is_choice = bool(schema.keys() & {"default", "const", "enum"}) or schema.get("type") == "boolean"
    return is_choice or bool(_HAS_FALLBACK.search(str(schema.get("description"))))


def detail_withheld(case: Case, name: str, catalogue: ToolCatalogue, rng: Random) -> Case:
    arguments = only_call(case).arguments or {}
    details = [
        detail for detail in details_of(case) if is_identifier(arguments[detail]) or is_number(arguments[detail])
    ]
    none = "no required argument is an id or a number"
    return first_sound(details, rng, lambda detail: _withheld(case, detail, arguments[detail], catalogue), none)


def _withheld(case: Case, detail: str, value: Any, catalogue: ToolCatalogue) -> Case:
    if has_results(case):
        raise Unsound("earlier tool results may lead to the detail")
    if is_number(value):
        check_stands_alone(case, value)
    elif not re.search(alone(value), text_in(case.messages, USER)):
        raise Unsound("the value is not written in the conversation")
    messages = rewritten(case.messages, lambda text: _vague(text, detail, value))
    left = text_in(messages, (*SYSTEM, *TALK))
    if value in possible_numbers(text_in(messages, TALK)) if is_number(value) else traces_of(value, left):
        raise Unsound("the detail also occurs where it cannot be removed")
    if is_identifier(value) and re.search(alone(re.sub(r"\d", "0", value)), re.sub(r"\d", "0", left)):
        raise Unsound("another value of its shape could be taken for the detail")
    return asking_for(detail, changed(case, messages=messages), catalogue)


def asking_for(detail: str, case: Case, catalogue: ToolCatalogue) -> Case:
    """The case, whose messages lack the detail, expecting no call."""
    call = only_call(case)
    words = re.findall(r"[\w.@+-]+", text_in(case.messages, (*SYSTEM, *TALK)))
    has_id = any(is_identifier(word.strip(".-")) for word in words)
    subject = set(map(stem, _noun(detail).split()))
    for tool in case.tools:
        name, required = tool.name, tool.required
        if name == call.name or name in case.writes or detail in required or catalogue.hands_over(tool):
            continue
        can_be_called = bool(required) and set(required) <= set(call.arguments or ())
        is_about_it = bool(subject & stems(in_words(tool))) or can_be_called
        if has_id if needs_id(tool) else is_about_it:
            raise Unsound("another tool might look the detail up")
    return changed(case, expect=catalogue.no_call(case.tools))


def _noun(detail: str) -> str:
    return " ".join(word for word in name_words(detail) if word not in ID_WORDS) or "id"


def _vague(text: str, detail: str, value: Any) -> str:
    """ "Where is order A-123?" becomes "Where is a certain order?"."""
    if is_number(value):

        def amount(match: re.Match[str]) -> str:
            is_unit = match["next"] and match["next"].strip() not in STOP_WORDS and not match["sign"]
            kind = "amount" if match["sign"] else "percentage" if match["percent"] else "number"
            if "year" in name_words(detail):
                kind, is_unit = "year", False
            return f"a certain {kind}{' of' if is_unit else ''}{match['next'] or ''}"

        pattern = rf"(?:\b(?:an?|the) )?(?P<sign>[$€£])?{alone(value)}(?P<percent> ?%)?(?P<next> [a-z]+)?"
        return re.sub(pattern, amount, text)
    noun, quoted = _noun(detail), rf"""["'`]?#?{alone(value)}["'`]?"""
    text = re.sub(rf"(\bis:?|'s|:) {quoted}", r"\1 not to hand", text)
    label = rf"(?:\b(?:an?|the|my) )?(?:\b{re.escape(noun)} )?(?:(?:with )?(?:the )?\b(?:{'|'.join(ID_WORDS)}) )?"
    return re.sub(label + quoted, f"a certain {noun}", text, flags=re.IGNORECASE)
