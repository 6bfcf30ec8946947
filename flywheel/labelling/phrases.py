"""What people and tools mean by common English phrases. These feed evidence and never decide a label."""

import json
import re

from flywheel.labelling.policy import WRITING_VERBS
from flywheel.records import ToolResult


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
ADMITS_FAILURE = _pattern(
    r"\b(sorry|apolog\w+|unfortunately|error|fail\w*|could(n't| not)|can(no|')t|unable|problem|issue|declined|"
    r"(was|did|is|has)(n't| not)|unavailable|try again|trouble|went wrong)\b"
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
IS_DISSATISFIED = _pattern(
    r"frustrat|disappoint|ridiculous|unacceptable|\bupset|annoy|not happy|unfair|(did|does)(n't| not) (work|help|fix)|"
    r"\bstill (not|no|can't|cannot|isn't|doesn't|won't|unable|have|having)\b|already (told|gave|said|provided)"
)
ASKS_FOR_BEST = _pattern(
    r"\b(cheapest|(most|least) expensive|lowest|highest|fastest|quickest|earliest|latest|largest|biggest|smallest|"
    r"nearest|closest|shortest|best|maximum|minimum)\b"
)
JOINS_REQUESTS = _pattern(r"\b(and|also|then|additionally|as well as|after that|finally|lastly)\b")
LACKS_IDENTIFIER = _pattern(
    r"\b((do not|don't|can't|cannot) (\w+ )?(have|remember|recall|know|find)|forgot(ten)?|lost)\b[^.?!]{0,40}"
    r"\b(ids?|numbers?|codes?|references?)\b"
)
ASKS_FOR_IDENTIFIER = _pattern(r"\b(need|provide|require|without)\b[^.?!]{0,60}\b(ids?|numbers?|codes?|references?)\b")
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
_OUTAGE = _pattern(
    r"time[d ]{0,2}out|(service|temporarily|server|backend|upstream) (is )?unavailable|rate.?limit|too many requests|"
    r"(http|status|code|error)\W{0,4}(5\d\d|429)\b|^\W{0,3}(5\d\d|429)\b|internal (server )?error|bad gateway|"
    r"connection ?(error|refused|reset)|overloaded|try again later|deadline exceeded"
)
_FAILURE = _pattern(r"\W{0,3}(\w{0,30}(error|exception)\b|traceback|failed\b|failure\b)(?!'|\")")
NOT_FOUND = _pattern(r"not.?found|no such|does(n't| not) exist|unknown|no match")


def agrees(request: str) -> bool:
    return bool(_AGREES.search(request)) and not _DECLINES.match(request)


def has_failed(result: ToolResult | None) -> bool:
    if result is None:
        return False
    if result.is_error or _FAILURE.match(result.content):
        return True
    try:
        body = json.loads(result.content) if len(result.content) < 2000 else None
    except (ValueError, RecursionError):
        return False
    return isinstance(body, dict) and bool(body.get("error") or body.get("isError") or body.get("success") is False)


def is_empty(result: ToolResult | None) -> bool:
    return result is not None and result.content in ("[]", "{}", "null")


def is_outage(result: ToolResult | None) -> bool:
    return result is not None and has_failed(result) and bool(_OUTAGE.search(result.content[:500]))
