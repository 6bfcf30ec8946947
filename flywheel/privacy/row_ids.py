"""A row's or a conversation's id that is itself a phone number or a name, as messaging channels make them."""

import re
from collections.abc import Iterator
from itertools import pairwise

import phonenumbers

from flywheel.privacy import kinds
from flywheel.privacy.fields import MAYBE_PERSON, value_in_field
from flywheel.privacy.names import NameRecognizer
from flywheel.privacy.pseudonymising import Value, national_number
from flywheel.privacy.tokens import tokens_of
from flywheel.privacy.words import MOSTLY_NOT_NAMES

_NUMBER = re.compile(r"(?<![A-Za-z\d])\+?\(?\d(?:[ ().-]{0,2}\d){9,13}?(?![A-Za-z\d])")
_DATE_OR_SECONDS = re.compile(r"20[12]\d\W?[01]\d\W?[0-3]\d|1[5-9]\d{8}(?:\d{3})?$|0{3}")
# By its length, the countries whose numbers it may be one of with no country code: North America and China.
_COUNTRIES = {10: ("1", ""), 11: ("", "86")}
_RANDOM = re.compile(r"\d[A-Za-z]+\d+[A-Za-z]|[\da-f]{8}-[\da-f]{4}-")
_OF_A_THING = re.compile(r"(?i)ticket|order|case|invoice|issue|task")
_WRITTEN_AS_NAME = re.compile(r"[^\W\d_]+(?:[ .][^\W\d_]+){1,2}")
_MODELS = frozenset("claude gemini gemma llama mistral kimi hermes nova phi grok falcon sonnet opus haiku".split())


def values_in_id(raw: str, names: NameRecognizer) -> Iterator[Value]:
    if len(raw) > 200 or "@" in raw.replace("@s.whatsapp", "").replace("@c.us", "") or _RANDOM.search(raw):
        return
    for number in () if _OF_A_THING.search(raw) else _NUMBER.findall(raw):
        if not _DATE_OR_SECONDS.match(number) and (national := _phone_number(number)):
            yield kinds.PHONE, national
    if (span := value_in_field(MAYBE_PERSON, raw)) and span.kind == kinds.PERSON:
        yield kinds.PERSON, raw.replace(" ", "")  # in Chinese, Japanese or Korean
    words = [word if _may_be_a_name(word, names) else "" for word in tokens_of(raw)]
    if _WRITTEN_AS_NAME.fullmatch(raw) and all(words):
        found = words if raw.istitle() or not any(map(names.is_ordinary, words)) else []
    elif len(words) == 1:
        found = list(filter(names.is_plainly_name, words))
    else:
        found = [word for pair in pairwise(words) if all(pair) and names.is_plainly_name(pair[0]) for word in pair]
    yield from ((kinds.PERSON, word) for word in found)


def _may_be_a_name(word: str, names: NameRecognizer) -> bool:
    return len(word) > 1 and word.isalpha() and word not in _MODELS | MOSTLY_NOT_NAMES and names.could_be_name(word)


def _phone_number(text: str) -> str | None:
    """Its national digits, if it has a trunk zero or is a number in use."""
    digits = re.sub(r"\D", "", text)
    if text.startswith(("0", "(0")):
        return national_number(text, has_plus=False)
    for international in (f"+{country}{digits}" for country in _COUNTRIES.get(len(digits), ("",))):
        try:
            if phonenumbers.is_valid_number(phonenumbers.parse(international)):
                return national_number(international, has_plus=True)
        except phonenumbers.NumberParseException:
            continue
    return None
