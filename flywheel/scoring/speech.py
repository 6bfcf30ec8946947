"""Comparing what a reply says with texts known to be right or wrong. Words alone decide, so much stays unjudged."""

import re
from collections.abc import Sequence

from flywheel.core import wording
from flywheel.core.messages import Message
from flywheel.core.text import content_words, possible_numbers, rounded, stem, words, written_numbers
from flywheel.scoring.expectation import Expectation
from flywheel.scoring.score import ABSENT, UNJUDGED, Mismatch

_MAX_CHARACTERS = 8000  # a longer reply is only ever compared whole
_MIN_OVERLAP = 0.3  # Dice's coefficient over the stems of content words
_LIST_NUMBER = re.compile(r"^[ \t*#]{0,8}\d{1,2}[.)] ", re.MULTILINE)
_KEY = re.compile(r'"\w{1,80}": ?')


def is_same_text(one: str, other: str) -> bool:
    return one.casefold().split() == other.casefold().split()


def repeats_fault(expect: Expectation, text: str, messages: Sequence[Message]) -> bool:
    """Whether a reply with no call makes a known false statement, claim or refusal again, in any words."""
    start = text[:_MAX_CHARACTERS]
    for wrong in expect.not_said[:1]:  # the labelled one. Why the others were rejected is not known.
        if expect.forbidden_class == "wrong_refusal":
            return refuses(start) and not wording.waits_for_an_answer(start)
        if expect.forbidden_class == "false_success":
            return _claims(start)
        if expect.forbidden_class == "false_statement" and (invented := _unsourced(_figures(wrong), messages)):
            return invented <= _figures(start)
    return False


def compare_said(right: Sequence[str], text: str, messages: Sequence[Message]) -> Mismatch | None:
    """None if it says what one of the right texts says."""
    found = [_compare(known, text, messages) for known in right]
    if None in found:
        return None
    unknown = Mismatch(UNJUDGED, None, (), right[0] if right else "words that somebody has accepted", text, UNJUDGED)
    return found[0] if found and all(each and each.outcome == "fail" for each in found) else unknown


def empty_reply() -> Mismatch:
    return Mismatch("wrong_refusal", None, (), "an answer in words", ABSENT)


def _compare(known: str, text: str, messages: Sequence[Message]) -> Mismatch | None:
    unknown = Mismatch(UNJUDGED, None, (), known, text, UNJUDGED)
    if len(text) > _MAX_CHARACTERS:
        return unknown
    due, given = _stems(known), _stems(text)
    if _act(known) != _act(text) or 2 * len(due & given) <= _MIN_OVERLAP * (len(due) + len(given)):
        return unknown
    dropped, added = _figures(known) - _figures(text), _figures(text) - _figures(known)
    if added and _unsourced(added, messages):
        is_swap = len(dropped) == len(added) == 1
        return Mismatch("false_statement", None, (), known, text) if is_swap else unknown
    facts = _reported(known, messages)
    is_short_of_facts = facts and 2 * len(facts & set(words(text))) <= len(facts)
    return unknown if (dropped and added) or is_short_of_facts else None


def _act(text: str) -> tuple[bool, bool, bool]:
    return refuses(text), _claims(text), wording.waits_for_an_answer(text)


def refuses(text: str) -> bool:
    return bool(wording.REFUSES.search(text))


def _claims(text: str) -> bool:
    return wording.claims_success(text) and not wording.admits_failure(text)


def _stems(text: str) -> set[str]:
    return set(map(stem, content_words(text)))


def _figures(text: str) -> set[float]:
    return set(map(rounded, written_numbers(_LIST_NUMBER.sub("", text))))


def _unsourced(figures: set[float], messages: Sequence[Message]) -> set[float]:
    for message in reversed(messages):
        if figures:
            figures = figures - possible_numbers(" ".join([message.text, *(call.arguments for call in message.calls)]))
    return figures


def _reported(known: str, messages: Sequence[Message]) -> set[str]:
    """The words that a right reply takes from the result that it follows."""
    if not messages or messages[-1].role != "tool":
        return set()
    values = _KEY.sub("", messages[-1].text)
    return set(words(known)) & {*content_words(values), *filter(str.isdigit, words(values))}
