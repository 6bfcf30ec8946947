"""Identifiers in a user's reply that only the assistant's question shows to be identifiers."""

import re
from collections.abc import Iterator

from flywheel.privacy import kinds
from flywheel.privacy.cued_numbers import asked_for, find_cued_numbers
from flywheel.privacy.kinds import Span
from flywheel.privacy.names import NameRecognizer
from flywheel.privacy.tokens import fold
from flywheel.privacy.words import MOSTLY_NOT_NAMES, NEVER_NAMES

_ASKS_FOR_NAME = re.compile(r"(?i)\byour (?:\w+ )?name\b|\bwho am I (?:speak|talk|chatt)ing")
_ASKS_FOR_SECRET = re.compile(
    r"(?i)maiden name|security (?:question|answer)|name of (?:your|the) (?:\w+ )?pet|pet'?s name"
)
# A word that opens the reply or follows "it's", and ends a clause.
_GIVEN = re.compile(r"(?i)(?:^\W*|\b(?:it['’]?s|is|was|i['’]?m|am) )([^\W\d_]{3,30})(?=\s*(?:[.,!;]|$)| \d)")
_NO_ANSWER = frozenset("sorry forgot forgotten unsure nope yeah okay why what wait nothing hmm private".split())


def find_answers(text: str, question: str, names: NameRecognizer) -> Iterator[Span]:
    if asked := asked_for(question):
        yield from find_cued_numbers(text, asked)
    is_secret = bool(_ASKS_FOR_SECRET.search(question))
    for given in _GIVEN.finditer(text) if is_secret or _ASKS_FOR_NAME.search(question) else ():
        word = fold(given[1])
        is_name = word in names.model.names or names.is_unfamiliar(word) or (is_secret and not given.start())
        if is_name and word not in MOSTLY_NOT_NAMES | NEVER_NAMES | _NO_ANSWER:
            yield Span(*given.span(1), kinds.PERSON, is_guess=True)
