"""Numbers said digit by digit, as a voice agent's transcript has them: read as digits, and written back as words."""

import re
import string
from collections.abc import Iterator

_DIGITS = [
    words.split()
    for words in (
        "zero one two three four five six seven eight nine",
        "cero uno dos tres cuatro cinco seis siete ocho nueve",
        "null eins zwei drei vier fünf sechs sieben acht neun",
        "zéro un deux trois quatre cinq six sept huit neuf",
        "zero uno due tre quattro cinque sei sette otto nove",
        "zero um dois três quatro cinco seis sete oito nove",
        "nul een twee drie vier vijf zes zeven acht negen",
        "零 一 二 三 四 五 六 七 八 九",
    )
]
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_VALUES = {word: str(digit) for words in _DIGITS for digit, word in enumerate(words)}
_VALUES |= {"oh": "0", "nought": "0", "zwo": "2", "〇": "0", "幺": "1"}
_VALUES |= {word: str(10 + number) for number, word in enumerate(_TEENS)}
_VALUES |= {word: str(20 + 10 * number) for number, word in enumerate(_TENS)}
_REPEATS = {"double": 2, "triple": 3}
_HAN = "零〇一幺二三四五六七八九"
_HAN_RUN = re.compile(rf"[{_HAN}](?:[ ，]?[{_HAN}]){{5,}}")
_WORDS = "|".join(sorted((word for word in _VALUES if word not in _HAN), key=len, reverse=True))
_UNIT = re.compile(
    rf"(?i)(?:(?P<repeat>double|triple) )?(?:(?P<tens>{'|'.join(_TENS)})[ -](?P<word>{'|'.join(_DIGITS[0][1:])})\b"
    rf"|(?P<alone>(?:{_WORDS})\b|[{_HAN}]))"
)
_PAUSE = r"(?:[ ,.…-]{1,5}+(?:(?:uh|er|then|and then|dash)[ ,.]{1,4}+)?(?=\w))?"
_RUN = re.compile(rf"(?i)\b(?:(?:double |triple )?(?:{_WORDS})\b{_PAUSE}){{3,}}+")
_CARD_DIGITS = 16
_PUNCTUATION = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
_DISTINCT_WORDS = {word.encode() for word in _VALUES.keys() - {"null", "oh", "un", "um", "een"}}


def spoken_digits(text: str) -> Iterator[list[tuple[str, int, int]]]:
    """Each run of three or more, as its digits with the place of the words that say them."""
    runs = [] if text.isascii() else list(_HAN_RUN.finditer(text))
    words = text.lower().encode(errors="replace").translate(_PUNCTUATION).split()  # bytes, which are quicker
    if len(_DISTINCT_WORDS.intersection(words)) > 1:
        runs += _RUN.finditer(text)
    for run in sorted(runs, key=re.Match.start):
        units = list(_UNIT.finditer(text, *run.span()))
        if any(unit[0].lower() in _DIGITS[0][1:] for unit in units):
            units = [unit for unit in units if unit[0].lower() != "um"]  # a pause in English, and 1 in Portuguese
        digits: list[tuple[str, int, int]] = []
        for unit in units:
            if len(digits) == _CARD_DIGITS and text[digits[-1][2]] in ",.":
                yield digits  # what follows is its expiry, or "one moment"
                digits = []
            said = _value(unit["alone"]) if unit["alone"] else _value(unit["tens"])[:1] + _value(unit["word"])
            digits += [(digit, *unit.span()) for digit in said * _REPEATS.get(str(unit["repeat"]).lower(), 1)]
        if len(digits) > 2:
            yield digits


def _value(word: str) -> str:
    return _VALUES.get(word.lower(), "")


def in_words(digits: str, like: str) -> str | None:
    """The digits in the language of `like`, if that is a number in words."""
    said = [unit[0].lower() for unit in _UNIT.finditer(like)]
    if not said or not digits.isdecimal() or not _UNIT.match(like):
        return None
    words = max(_DIGITS, key=lambda words: sum(word in words for word in said))
    new = ("" if words[1] in _HAN else " ").join(words[int(digit)] for digit in digits)
    new = new.upper() if like.isupper() else new.capitalize() if like[0].isupper() else new
    return new + like[len(like.rstrip(" ,.，-")) :]
