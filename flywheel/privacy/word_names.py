"""Names that are also words, such as Price and Bill: where such a word means the person, and where it does not."""

import re

from flywheel.privacy import kinds
from flywheel.privacy.documents import Field
from flywheel.privacy.locations import NOTE, Source

STARTS_SENTENCE = re.compile(r"(?:\A|[.!?:\n\"])[\s*>#-]*\Z")
POLICY = (Source.INSTRUCTIONS, Source.TOOLS)

_AFTER_DETERMINER = re.compile(r"(?i)\b(?:the|an?|my|your|our|his|her|their|this|that|each|every|any|no) \Z")
_AFTER_TITLE = re.compile(r"(?i)\b(?:mrs?|ms|mx|miss|dr|prof|name(?: is|:)|named|i am|i['’]?m)\.? \Z")
_AFTER_CUE = re.compile(r"(?i)\b(?:under|ask|tell|it['’]?s|this is|thanks,?|hi|hello) \Z")
_IN_SENTENCE = re.compile(r"(?:\b[a-z]+|[a-z],|\b(?:Hi|Hello|Hey|Dear|Thanks|Ask|Tell),?) \Z")
_IN_HEADING = re.compile(r":|\*| [A-Z][a-z]")
_IN_COMPOUND = re.compile(r"[\w@/=]|[.-]\w")
_IN_USER_NAME = re.compile(r"@|[_.]?\d")


def means_the_person(field: Field, start: int, end: int, mark: str) -> bool:
    """`mark` is what the vault says of the name. One from a note may be a colleague's, whom the trace never names."""
    text, is_policy = field.leaf.text, field.location.source in POLICY
    word, before, after = text[start:end], text[max(0, start - 12) : start], text[end : end + 3]
    if _AFTER_TITLE.search(before):
        return True
    if mark == kinds.WORD_IN_NOTE:
        if field.location == NOTE:
            return word.istitle()
        if not word.istitle():
            return not is_policy and bool(_AFTER_CUE.search(before)) and after[:1] in ".,!?\n"
        return not is_policy and bool(_IN_SENTENCE.search(before)) and not _IN_HEADING.match(after)
    if not word.islower():
        return not (is_policy and STARTS_SENTENCE.search(before) and not before.rstrip("* ").endswith(":"))
    if mark == kinds.WORD_OF_POLICY:
        return bool(_IN_USER_NAME.match(after) or (_AFTER_CUE.search(before) and not is_policy))
    if field.leaf.is_key or _IN_COMPOUND.match(after) or _IN_COMPOUND.match(before[::-1]) or word == text:
        return not field.leaf.is_key
    return not is_policy and not _AFTER_DETERMINER.search(before)
