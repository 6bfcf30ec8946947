"""A row's or a conversation's id that is itself a phone number or a name, as messaging channels make them."""

import re
from collections.abc import Iterator
from itertools import pairwise

import phonenumbers

from flywheel.privacy import kinds
from flywheel.privacy.names import NameRecognizer
from flywheel.privacy.pseudonymising import Value, national_number
from flywheel.privacy.tokens import tokens_of
from flywheel.privacy.words import MOSTLY_NOT_NAMES

_NUMBER = re.compile(r"(?<![A-Za-z\d])\+?\(?\d(?:[ ().-]{0,2}\d){9,13}?(?![A-Za-z\d])")
_DATE_OR_SECONDS = re.compile(r"20[12]\d\W?[01]\d\W?[0-3]\d|1[5-9]\d{8}(?:\d{3})?$|0{3}")
_RANDOM = re.compile(r"\d[A-Za-z]+\d+[A-Za-z]")
_MODELS = frozenset("claude gemini gemma llama mistral kimi hermes nova phi grok falcon sonnet opus haiku".split())


def values_in_id(raw: str, names: NameRecognizer) -> Iterator[Value]:
    if len(raw) > 200 or "@" in raw.replace("@s.whatsapp", "").replace("@c.us", "") or _RANDOM.search(raw):
        return
    for number in _NUMBER.findall(raw):
        if not _DATE_OR_SECONDS.match(number) and (national := _phone_number(number)):
            yield kinds.PHONE, national
    words = [word if _may_be_a_name(word, names) else "" for word in tokens_of(raw)]
    is_written_as_name = all(word.istitle() and word.isalpha() for word in raw.split()) and " " in raw
    found = [
        word
        for first, last in pairwise(words)
        if first and last
        if names.is_plainly_name(first) or (is_written_as_name and not names.is_ordinary(last))
        for word in (first, last)
    ]
    if len(words) == 1 and names.is_plainly_name(words[0]):
        found = words
    yield from ((kinds.PERSON, word) for word in found)


def _may_be_a_name(word: str, names: NameRecognizer) -> bool:
    return len(word) > 1 and word.isalpha() and word not in _MODELS | MOSTLY_NOT_NAMES and names.could_be_name(word)


def _phone_number(text: str) -> str | None:
    """Its national digits, if it has a trunk zero or is in use with a country code or in North America."""
    digits = re.sub(r"\D", "", text)
    if text.startswith(("0", "(0")):
        return national_number(text, has_plus=False)
    for international in (f"+1{digits}", f"+{digits}") if len(digits) == 10 else (f"+{digits}",):
        try:
            if phonenumbers.is_valid_number(phonenumbers.parse(international)):
                return national_number(international, has_plus=True)
        except phonenumbers.NumberParseException:
            continue
    return None
