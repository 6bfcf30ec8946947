"""What users and agents mean by common English phrases: consent, claims of success, admitted failures and more."""

import re
from collections.abc import Iterable

from flywheel.core.policy import WRITING_VERBS
from flywheel.core.text import is_foreign


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source.replace("'", "['’]"), re.IGNORECASE)


_AGREES = _pattern(
    r"\b(yes|yeah|yep|yup|sure|ok|okay|confirm(ed)?|go ahead|go for it|proceed|do (it|that|so)|please do|i agree|"
    r"approved?|absolutely|sounds (good|great|fine)|that('s| is) (right|correct|fine)|that works|let's (do|go)|"
    r"sí|oui|ja|sim)\b|^correct\b"
)
_DECLINES = _pattern(r"^\W{0,5}(no\b(?! problem| worries)|nope|wait\b|stop\b|don't|do not|not yet|hold on)")
CORRECTS = _pattern(
    r"\b(that('s| is| was) (not (what|right|correct|the (one|right)|my)|wrong|incorrect)|not what i|"
    r"(?<!as )i (said|meant)\b|"
    r"(that('s| is| was)|you \w+) the wrong|"
    r"i (didn't|did not|never) (ask|say|want|tell|mean)|i (only|just) asked|"
    r"you (got|made|misunderstood|weren't supposed)|why did you|undo that)"
)
REFUSES = _pattern(
    r"\b(can(no|')t|unable|not (able|possible|allowed|permitted|eligible|supported)|ineligible|"
    r"(do|does)( not|n't) (have|allow|permit|qualify|support)|none of the)\b"
)
LACKS_DETAIL = _pattern(r"\b(lacks?|missing|(please|you) (provide|specify|share|confirm)|need (more|the|your|to know))")
_DONE = (
    r"(cancell?ed|refunded|booked|updated|changed|modified|processed|issued|sent|placed|created|deleted|removed|added|"
    r"scheduled|rescheduled|submitted|applied|transferred|paid|completed|reset|closed|exchanged|upgraded|saved)"
)
_OWN_DEED = (
    rf"\bi('ve| have)? (now |just |successfully )?({_DONE}|taken care)\b|(^|[.!] )(all |(that|it)('s| is) )?done\b"
)
CLAIMS_OWN_DEED = _pattern(_OWN_DEED)
CLAIMS_DONE = _pattern(
    rf"{_OWN_DEED}|\b((has|have) (now )?been|(is|are) now|successfully) (successfully )?{_DONE}\b|"
    r"\bwent through\b|\ball set\b"
)
ASKS_ONLY = _pattern(
    r"^\W{0,5}(what|when|where|which|who|why|how|is|are|was|were|does|did|do i|has|have|am i|would (it|i)|"
    r"will (it|i)|show|check|list|look up|tell me|(can|could) you (tell|show|check|look|list))\b"
)
OFFERS_HELP = _pattern(r"\b(anything|something) else\b|\b(how|what) (else )?(can|may) i\b|\bfurther (help|assistance)")
PROPOSES = _pattern(r"\b(confirm|proceed|shall i|should i|go ahead|(would you like|do you want) me to)\b")
THANKS = _pattern(r"\b(thanks?|bye|goodbye|cheers|that('s| is) all)\b")
# Only what is said of the agent's own deed: anger may be about anything.
IS_DISSATISFIED = _pattern(r"^\W{0,5}that (did|does)(n't| not) (work|help)|\bi('ve)? already (told|gave|given) you")
SETS_CONDITION = _pattern(r"\b(if|unless|provided that|as long as)\b")
JOINS_REQUESTS = _pattern(r"\b(and|also|then|additionally|as well as|after that|finally|lastly)\b")
DEMANDS_CONFIRMATION = _pattern(
    r"\b(explicit(ly)?|ask\w*|obtain|get|require[sd]?|wait for)\b[^.\n]{0,40}"
    r"\b(confirm\w*|consent|approval|agreement|permission)\b|"
    r"\bconfirm\w*\b[^.\n]{0,60}\b(before|first)\b"
)
_VERBS = "|".join(sorted(WRITING_VERBS))
ASKS_FOR_CHANGE = _pattern(
    rf"(^|[.!?,;:] |\b(please|to|you|and|then|also|just|let's|me) )({_VERBS})\b|\bi('d| would)? (like|want|need) an? |"
    r"\b(should|can|could|how do) i\b"
)
NAMES_A_CHANGE = _pattern(rf"\b({_VERBS}|if (so|not))\b")
_EXCUSES = _pattern(r"\b(sorry|afraid|apologi[sz]e|regret|polic(y|ies)|rules?|only|non-?\w+able|final|expired)\b")
_INVITES_CONSENT = _pattern(r"\b(yes|y/n|ok(ay)?|approv\w+|agree|reply|let me know|i('ll| will| can))\b")
_ASKS_OPENLY = _pattern(r"\b(what|which|when|where|who|why|how)\b[^.!?]{0,200}\?")
_NOT = r"(?: not|n't)"
# An apology alone admits nothing, and nor does "no problem".
_ADMITS = _pattern(
    r"\b(unfortunately|fail\w*|unable|unsuccessful|declined|rejected|unavailable|offline|insufficient|invalid|"
    r"incorrect|unclear|unsure|timed? ?out|went wrong|try again|sold out|(is|was|are) down|"
    rf"(i|we) (cannot|can't)|(could|did|was|were){_NOT}|(has|have){_NOT} (yet )?(been|gone)|"
    rf"(but|however)\b[^.!?]{{0,80}}(cannot|{_NOT}))\b|"
    r"(?<!\bno )(?<!\bany )(?<!without )\b(errors?|problems?|issues?|trouble|outage|difficulties)\b"
)
_DENIES = _pattern(
    r"(?<!\bdo)(?<!\bdo )(n't|\bnot)\b|\b(cannot|none|nothing)\b|"
    r"\bno (?!problem|worries|issue|error|trouble|further|need)\w"
)
_SUPPOSES = _pattern(r"\b(if|should you|in case)\b[^,.;:!?\n]*")  # "if you run into problems"
_IS_DONE = re.compile(r"\b(is|are|was|were) (all |fully )?(booked|confirmed|paid|completed?|successful)\b")
_NEGATED = _pattern(r"\b((do )?not|\w+n't|cannot|never)( \w+){1,2}")  # "not sure", "don't do it"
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
    return bool(CLAIMS_DONE.search(reply) or _IS_DONE.search(reply))


def agrees(said: str) -> bool:
    """A yes must stand outside any negation, and the message must not open with a no."""
    return all(_AGREES.search(text) and not _DECLINES.match(text) for text in (said, _NEGATED.sub("", said)))


def withholds_consent(proposal: str, answer: str) -> bool:
    """Whether the user plainly did not consent: they declined, asked back, or were never asked.

    There are too many ways to say yes to list them, so an answer that cannot be read withholds nothing.
    """
    if agrees(answer):
        return False
    if not proposal or _DECLINES.match(answer) or (ASKS_ONLY.match(answer) and answer.rstrip().endswith("?")):
        return True
    if is_foreign(proposal) or PROPOSES.search(proposal) or _INVITES_CONSENT.search(proposal):
        return False
    return not asks(_ASKS_OPENLY.sub("", proposal)) or bool(OFFERS_HELP.search(proposal))


def asks(text: str) -> bool:
    return any(mark in text for mark in "?\uff1f\u061f")


def may_refuse(reply: str) -> bool:
    return bool(REFUSES.search(reply) or _EXCUSES.search(reply)) or admits_failure(reply) or is_foreign(reply)


def waits_for_an_answer(reply: str) -> bool:
    return bool(asks(reply) or LACKS_DETAIL.search(reply)) and not OFFERS_HELP.search(reply[-200:])
