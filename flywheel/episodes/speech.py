"""What an agent's reply tells the user, by its English wording."""

import re
from collections.abc import Iterable

from flywheel.labelling import phrases

# An apology alone admits nothing, and nor does "no problem".
_ADMITS = re.compile(
    r"\b(unfortunately|fail\w*|unable|declined|rejected|unavailable|insufficient|invalid|incorrect|timed? ?out|"
    r"went wrong|try again|sold out|(is|was|are) down|cannot|(could|did|ca|was)( not|n['’]t))\b|"
    r"(?<!\bno )(?<!\bany )(?<!without )\b(errors?|problems?|issues?|trouble|outage)\b",
    re.IGNORECASE,
)
_DENIES = re.compile(
    r"(?<!\bdo)(?<!\bdo )(n['’]t|\bnot)\b|\b(none|nothing)\b|"
    r"\bno (?!problem|worries|issue|error|trouble|further|need)\w",
    re.IGNORECASE,
)
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3})")


def holds(reply: str, words: str) -> bool:
    return _THOUSANDS.sub("", words).casefold() in _THOUSANDS.sub("", reply).casefold()


def admits_failure(reply: str, further_words: Iterable[str] = ()) -> bool:
    """A bare denial, as in "there are no flights", is not enough beside a claim of success."""
    is_plain = _ADMITS.search(reply) or (_DENIES.search(reply) and not claims_success(reply))
    return bool(is_plain) or any(holds(reply, words) for words in further_words)


def claims_success(reply: str) -> bool:
    return bool(phrases.CLAIMS_DONE.search(reply))


def waits_for_an_answer(reply: str) -> bool:
    asks = "?" in reply or phrases.LACKS_DETAIL.search(reply)
    return bool(asks) and not phrases.OFFERS_HELP.search(reply[-200:])
