"""Names that the words round them announce."""

import re
from collections.abc import Iterator
from itertools import takewhile

import regex

from flywheel.privacy.kinds import PERSON, USER_ID, Span
from flywheel.privacy.names import BETWEEN_NAMES, NameRecognizer
from flywheel.privacy.tokens import UNSPACED, WORD, fold, has_only_ascii_letters
from flywheel.privacy.words import GRAMMAR, ID_PREFIXES, NEVER_NAMES, PARTICLES, TITLES

_NAME_WORD = r"\p{L}[\p{L}\p{M}'’-]{0,30}+"
_KOREAN_SURNAMES = "김이박최정강조윤장임한오서신권황안송류전홍고문양손배백허유남심노하곽성차주우구민"
_INTRODUCTION = regex.compile(
    rf"""(?:\b(?i:(?:my|his|her|their|your|first|last|full|middle|maiden|family|given|(?:customer|passenger|patient
                |wife|husband|son|daughter|friend)(?:['’]s)?)\ (?:sur)?name(?:\ is|['’]s|\ was|\*{{0,2}}[:?])
            |surname(?:\ is|:)|me\ llamo|mi\ nombre\ es|je\ m['’]appelle|mon\ nom\ est
            |ich\ hei(?:ß|ss)e|mein\ name\ ist|mi\ chiamo|meu\ nome\ é|me\ chamo|mijn\ naam\ is|nazywam\ się
            |chamo-me|il\ mio\ nome\ è|ik\ heet|jag\ heter|mitt\ namn\ är|jeg\ hed[dt]er|jeg\ heter
            |(?:nombre|apellidos?|(?:pré)?nom|(?:cog|sobre)?nome|(?:vor|nach)name|(?:voor|achter)?naam|(?:för|efter)?namn
                |imię|nazwisko|soyadı?|имя|фамилия|фио)\ ?:(?=\ +(?-i:\p{{Lu}}\p{{Ll}}))
            |mam\ na\ imię|benim\ adım
            |меня\ зовут|tên\ tôi\ là|اسمي|मेरा\ नाम)
          |\b(?:[Mm]rs?|Ms|(?<!\d\ )ms\.|Mx|[Dd]r\.(?<!\d\ [\w\ ]{{1,30}}\.)|Prof|Herr|Frau|Mme|Señora?)\.?(?=\ )
        )[\ *"']{{1,4}}+(?P<name>{_NAME_WORD}(?:\.?\ {_NAME_WORD}){{0,4}})
      | (?:我叫|我的名字是|姓名[:：]\ ?|名前は)(?P<unspaced>[{UNSPACED}--\p{{Hiragana}}]{{2,4}})
      | (?:[제내]\ 이름은|성함은)\ (?P<unspaced>[가-힣]{{2,4}}?)(?=이?(?:에요|예요|고|라고|며|야)\b|입니다|$|[.,!])
      | \b(?P<unspaced>[{_KOREAN_SURNAMES}][가-힣]{{2}})(?<!자)(?=\ (?:고객)?님|\ ?씨[가는의에께를도]?\b)""",
    regex.VERBOSE | regex.VERSION1,
)
# For text in lower case. Each pattern is slow, and can match only where its quick test does.
_MAY_INTRODUCE = re.compile(
    r"name(?: i|['’]s| was|\*{0,2} ?[:?])|na(?:am|mn|zw)|nom(?:e|bre)?(?: ?:| es)|llam|chi?am|"
    r"appelle|apellido|he(?:iss|et|ter|d[dt]er)|soyad"
    r"|m(?:rs?|s|x|me)(?<!\w{4})\.? |dr\.|prof\.? |herr|frau"
)
# What follows these is a name if it is no known word. The name model misses many such names, above all in lower case.
_HINT = regex.compile(
    rf"""\b(?i:(?:hi|hey|hello)(?:\ there)?[,!.]?\ (?:this\ is|it['’]?s|i['’]?m)|dr|doctor|attn:?|c/o
            |(?:thanks|cheers|regards),?(?=\s[\p{{L}}\ ]{{2,40}}+\W{{0,3}}$)
            |(?:my|our|his|her)\ (?:wife|husband|son|daughter|mother|mum|mom|father|dad|brother|sister|friend
                |colleague|neighbou?r|landlord),?
            |the\ (?:driver|courier|nurse|technician),
            |(?P<needs_two_words>i['’]?m|i\ am|(?:transfer|send|pay|wire)\ \p{{Sc}}?\d[\d.,]*+(?:\ \p{{L}}{{3,7}})?\ to)
        )\s(?P<name>{_NAME_WORD}(?:\ {_NAME_WORD})?)(?![\w@]|\.\w)
      | \b(?:TODO|FIXME)\((?P<name>{_NAME_WORD})\)
      | ^(?i:(?:hi|hey|hello),?\ )?(?P<name>{_NAME_WORD}(?:\ {_NAME_WORD})??)\ here[,.!]""",
    regex.VERBOSE,
)
_MAY_HINT = re.compile(
    r"h(?:i|ey|ello)(?: there)?[,!.]? (?:this|it)|i(?<!\wi)(?:['’]?| a)m\s|dr\s|doctor|attn|c/o|thanks|cheers|regards"
    r"|wife|husband|son\b|daughter|(?:mo|fa|bro)ther|m[ou]m|dad|sister|friend|colleague|neighbo|landlord|driver"
    r"|courier|nurse|technician|(?:transfer|send|pay|wire) \W?\d|todo|fixme| here[,.!]"
)
# With a space after it, "@" usually means "at", so what follows must be spelled as only handles are.
_HANDLE = regex.compile(
    r"(?<![\w.@]|^[ \t]+)@(?: (?=\w*?(?:[\d_]|\p{Ll}\p{Lu})))?(?P<handle>\p{L}\w{2,29}+)(?![(/@]|[.-]\w)",
    regex.MULTILINE,
)
_MAY_BE_COMPOUND = re.compile(r"[_.][^\W\d]{2}")
_COMPOUND = regex.compile(r"(?<![\w.@/-])(\p{L}{2,20}+)([_.])(\p{L}{2,20}+)(?:\2?\d{1,8}+)?(?![\w@(]|\.\w)")


def announced_names(names: NameRecognizer, text: str) -> Iterator[Span]:
    """Names that need no model: after an introduction or a title, in a handle, or joined into an id."""
    lowered = text.lower()
    may_introduce = not has_only_ascii_letters(text) or _MAY_INTRODUCE.search(lowered)
    for match in _INTRODUCTION.finditer(text) if may_introduce else ():
        if match["unspaced"]:
            yield Span(*match.span("unspaced"), PERSON)
        elif end := _end_of_name(names, text, *match.span("name")):
            yield Span(match.start("name"), end, PERSON)
    for match in _HINT.finditer(text) if names.knows_words and _MAY_HINT.search(lowered) else ():
        words = takewhile(lambda word: names.is_unfamiliar(fold(word[0])), WORD.finditer(text, *match.span("name")))
        name = list(words)
        if len(name) > bool(match["needs_two_words"]):
            yield Span(name[0].start(), name[-1].end(), PERSON, is_guess=True)
    if "@" in text:
        for match in _HANDLE.finditer(text):
            if names.could_be_name(fold(match["handle"])):
                yield Span(*match.span("handle"), USER_ID, is_guess=True)
    for match in _COMPOUND.finditer(text) if _MAY_BE_COMPOUND.search(text) else ():
        first, last = fold(match[1]), fold(match[3])
        is_numbered = match[0][-1].isdigit()
        is_known = names.is_plainly_name(first) and last in names.model.names
        if (is_known or is_numbered) and all(names.could_be_name(w) and w not in ID_PREFIXES for w in (first, last)):
            yield Span(*match.span(), USER_ID, is_guess=not is_known)


def _end_of_name(names: NameRecognizer, text: str, start: int, limit: int) -> int | None:
    end, is_capitalised = None, text[start].isupper()
    for number, match in enumerate(WORD.finditer(text, start, limit)):
        word, gap = fold(match[0]), text[end or start : match.start()]
        if len(word) == 1 or word in TITLES or (word in PARTICLES and match[0].islower()):
            continue
        if is_capitalised:
            fits = match[0][0].isupper() and word not in NEVER_NAMES
        else:
            fits = number < 3 and names.could_be_name(word) and not (end and word in GRAMMAR)
        if not fits or (end and not BETWEEN_NAMES.fullmatch(gap)):
            break
        end = match.end()
    return end
