"""What an agent and its user tell each other, by the English wording."""

import re
from collections.abc import Iterable

from flywheel.labelling import phrases

_NOT = r"(?: not|n['’]t)"
# An apology alone admits nothing, and nor does "no problem".
_ADMITS = re.compile(
    r"\b(unfortunately|fail\w*|unable|unsuccessful|declined|rejected|unavailable|offline|insufficient|invalid|"
    r"incorrect|unclear|unsure|timed? ?out|went wrong|try again|sold out|(is|was|are) down|"
    rf"(i|we) (cannot|can['’]t)|(could|did|was|were){_NOT}|(has|have){_NOT} (yet )?(been|gone)|"
    rf"(but|however)\b[^.!?]{{0,80}}(cannot|{_NOT}))\b|"
    r"(?<!\bno )(?<!\bany )(?<!without )\b(errors?|problems?|issues?|trouble|outage|difficulties)\b",
    re.IGNORECASE,
)
_DENIES = re.compile(
    r"(?<!\bdo)(?<!\bdo )(n['’]t|\bnot)\b|\b(cannot|none|nothing)\b|"
    r"\bno (?!problem|worries|issue|error|trouble|further|need)\w",
    re.IGNORECASE,
)
_SUPPOSES = re.compile(r"\b(if|should you|in case)\b[^,.;:!?\n]*", re.IGNORECASE)  # "if you run into problems"
_IS_DONE = re.compile(r"\b(is|are|was|were) (all |fully )?(booked|confirmed|paid|completed?|successful)\b")
_NEGATED = re.compile(r"\b((do )?not|\w+n['’]t|cannot|never)( \w+){1,2}", re.IGNORECASE)  # "not sure", "don't do it"
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3})")


def holds(reply: str, words: str) -> bool:
    """A number must stand whole: 96 is not in 1960, though 142.5 is in 142.50."""
    words, reply = (_THOUSANDS.sub("", text).casefold() for text in (words, reply))
    before = r"(?<!\d)" if words[:1].isdigit() else ""
    after = r"0*(?!\d)" if re.search(r"\.\d+$", words) else r"(?!\d)" if words[-1:].isdigit() else ""
    return bool(re.search(before + re.escape(words) + after, reply))


def admits_failure(reply: str, further_words: Iterable[str] = ()) -> bool:
    """A bare denial, as in "there are no flights", is not enough beside a claim of success."""
    stated = _SUPPOSES.sub("", reply)
    is_plain = _ADMITS.search(stated) or (_DENIES.search(stated) and not claims_success(stated))
    return bool(is_plain) or any(holds(reply, words) for words in further_words)


def claims_success(reply: str) -> bool:
    return bool(phrases.CLAIMS_DONE.search(reply) or _IS_DONE.search(reply))


def consents(said: str) -> bool:
    return phrases.agrees(said) and phrases.agrees(_NEGATED.sub("", said))


def waits_for_an_answer(reply: str) -> bool:
    asks = "?" in reply or phrases.LACKS_DETAIL.search(reply)
    return bool(asks) and not phrases.OFFERS_HELP.search(reply[-200:])
