"""Identifiers in a user's reply that only the assistant's question shows to be identifiers."""

import re
from collections.abc import Iterator

from flywheel.privacy import kinds
from flywheel.privacy.credentials import FOREIGN_PASSWORD, is_password
from flywheel.privacy.cued_numbers import asked_for, find_cued_numbers, is_number_of_a_thing
from flywheel.privacy.dates import dates_in
from flywheel.privacy.kinds import Span
from flywheel.privacy.names import NameRecognizer
from flywheel.privacy.patterns import ANOTHER_EVENT, BIRTH
from flywheel.privacy.tokens import fold
from flywheel.privacy.words import MOSTLY_NOT_NAMES, NEVER_NAMES

_ASKS_FOR_NAME = re.compile(r"(?i)\byour (?:\w+ )?name\b|\bwho am I (?:speak|talk|chatt)ing")
_ASKS_FOR_SECRET = re.compile(
    r"(?i)maiden name|security (?:question|answer)|name of (?:your|the) (?:\w+ )?pet|pet'?s name"
)
# A word that opens the reply or follows "it's", and ends a clause.
_GIVEN = re.compile(r"(?i)(?:^\W*|\b(?:it['’]?s|is|was|i['’]?m|am) )([^\W\d_]{3,30})(?=\s*(?:[.,!;]|$)| \d)")
_NO_ANSWER = frozenset("sorry forgot forgotten unsure nope yeah okay why what wait nothing hmm private".split())
_SENTENCE_END = re.compile(r"[.!?] (?=\w)")
_ASKS_FOR_PASSWORD = re.compile(rf"(?i)password|{FOREIGN_PASSWORD}|密码|密碼|パスワード|비밀번호")
_ASKS_FOR_POSTCODE = re.compile(
    r"(?i)\bzip\b|post ?code|postal|postleitzahl|\bplz\b|\bc[ae]p\b|postnummer|pocztow|индекс|邮编|郵便番号|우편번호"
)
_ASKS_FOR_STREET = re.compile(r"(?i)\b(?:adres(?:se)?|anschrift|dirección|endereço|morada|indirizzo|адрес)\b")
_LIKE_PASSWORD = re.compile(r"(?<![!-~])(?=[!-~]*[A-Za-z])(?=[!-~]*\d)[!-?A-~]{6,64}(?<![.,;)])(?=[.,;)]?(?![!-~]))")
_POSTCODE = re.compile(r"(?<![\w#$€£.-])(?:\d{4} ?[A-Z]{2}|\d{2,5}-\d{3,4}|\d{5,6})(?![\w-]|[.,]\d)")
_STREET = re.compile(r"(?:[^\W\d]{2,30}\.?,? ){1,3}\d{1,4}[^\W\d]?(?:, [^\W\d]{1,8}\.? \d{1,4})?(?=,|\.?$)")
_MOST_WORDS_WITH_PASSWORD = 10


def find_answers(text: str, question: str, names: NameRecognizer) -> Iterator[Span]:
    last = _SENTENCE_END.split(question)[-1]
    spans = [*_birth_date(text, last), *_by_layout(text, last), *_words(text, question, names)]
    if asked := asked_for(last):
        spans += find_cued_numbers(text, asked)
    end = 0
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if span.start >= end:
            end = span.end
            yield span


def _birth_date(text: str, question: str) -> Iterator[Span]:
    """The first date, unless the reply says that it is something else's."""
    is_asked = BIRTH.search(question) and not ANOTHER_EVENT.search(question)
    if is_asked and (date := next(dates_in(text), None)) and not ANOTHER_EVENT.search(text, 0, date.match.start()):
        yield Span(*date.match.span(), kinds.BIRTH_DATE, is_guess=True)


def _by_layout(text: str, question: str) -> Iterator[Span]:
    found: list[tuple[re.Match[str], str]] = []
    if _ASKS_FOR_PASSWORD.search(question) and len(text.split()) <= _MOST_WORDS_WITH_PASSWORD:
        found += [(match, kinds.SECRET) for match in _LIKE_PASSWORD.finditer(text) if is_password(match[0])]
    if _ASKS_FOR_POSTCODE.search(question):
        found += [(match, kinds.POSTCODE) for match in _POSTCODE.finditer(text)]
    if _ASKS_FOR_STREET.search(question) and (street := _STREET.match(text)):
        found.append((street, kinds.ADDRESS))
    for match, kind in found:
        if not is_number_of_a_thing(text, match.start()):
            yield Span(*match.span(), kind, is_guess=True)


def _words(text: str, question: str, names: NameRecognizer) -> Iterator[Span]:
    is_secret = bool(_ASKS_FOR_SECRET.search(question))
    for given in _GIVEN.finditer(text) if is_secret or _ASKS_FOR_NAME.search(question) else ():
        word = fold(given[1])
        is_name = word in names.model.names or names.is_unfamiliar(word) or (is_secret and not given.start())
        if is_name and word not in MOSTLY_NOT_NAMES | NEVER_NAMES | _NO_ANSWER:
            yield Span(*given.span(1), kinds.PERSON, is_guess=True)
