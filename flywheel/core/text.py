"""Words and numbers in text. The word lists are English; other languages rely on the remaining signals."""

import math
import re
import unicodedata
from functools import lru_cache

STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be been but by can could did do does for from get give had has
    have he hello help her hi his how i if in into is it its just know let like ll m me my need of on one or our out
    please re s she should so some t tell than thank thanks that the their them then there these they this those to up
    us use using ve want was we were what when where which who will with would you your d""".split()
)
# Common words that are not words of other European languages too.
_PLAINLY_ENGLISH = (
    STOP_WORDS - set("a also am an as d do has he in is ll m me on or re s so t us ve was will".split())
) | set("add book calculate change check create find list make near new next not now search show today yes".split())
_COUNTING = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty""".split()
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth".split()
_TENS = "thirty forty fifty sixty seventy eighty ninety hundred".split()
NUMBER_WORDS: dict[str, float] = {
    **{word: number for number, word in enumerate(_COUNTING)},
    **{word: number for number, word in enumerate(_ORDINALS, start=1)},
    **{word: 10 * number for number, word in enumerate(_TENS, start=3)},
} | {"single": 1, "once": 1, "twice": 2, "double": 2, "both": 2, "couple": 2, "pair": 2, "half": 0.5, "dozen": 12}
_SCALES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "b": 1e9, "billion": 1e9}

# Scripts that are written without spaces count each character as a word.
_WORD = re.compile(r"\d+|[\u2e80-\u9fff\u0e00-\u0e7f]|[^\W\d_\u2e80-\u9fff\u0e00-\u0e7f]+")
_NUMBER = re.compile(
    r"(\d{1,3}(?:,\d{3}){1,6}(?!\d)|\d{1,30})(\.\d{1,30})?(e[-+]?\d\d?)?(?: ?(k|m|b|thousand|million|billion)\b)?"
)
_TOKEN = re.compile(r"\w+(?:[-.@+/:]\w+)*")
_ACCENTS = re.compile(r"[\u0300-\u036f]")


def fold(text: str) -> str:
    return text.lower() if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))


def words(text: str) -> list[str]:
    return _WORD.findall(fold(text))


@lru_cache(maxsize=8192)
def name_words(name: str) -> tuple[str, ...]:
    """The words of an identifier, in any case style."""
    return tuple(word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+", name))


@lru_cache(maxsize=16384)
def stem(word: str) -> str:
    return word.lstrip("0") if word.isdigit() else (word.removesuffix("s") or word)[:5]


def stems(text: str) -> set[str]:
    return {stem(word) for word in set(words(text))}


def content_words(text: str) -> list[str]:
    return [word for word in dict.fromkeys(words(text)) if word not in STOP_WORDS and not word.isdigit()]


def is_foreign(text: str) -> bool:
    """Whether it is plainly not English, so that the word lists cannot read it."""
    found = [word for word in words(text[:2000]) if not word.isdigit()]
    if 2 * sum(not word.isascii() for word in found) > len(found):
        return True
    return len(found) >= (
        6 if "".join(filter(str.isalpha, text[:2000])).isascii() else 2
    ) and _PLAINLY_ENGLISH.isdisjoint(found)


def tokens(text: str) -> list[str]:
    """Runs of text that may be identifiers, such as A-977 or an email address."""
    return _TOKEN.findall(text)


def squeezed(text: str) -> str:
    """Letters and digits alone, so that 'A-977' and 'a 977' are equal."""
    return "".join(words(text))


def written_numbers(text: str) -> set[float]:
    """The numbers written in digits, without their signs."""
    return {
        float(whole.replace(",", "") + fraction + exponent) * _SCALES.get(scale, 1)
        for whole, fraction, exponent, scale in _NUMBER.findall(text.lower())
    }


def possible_numbers(text: str) -> set[float]:
    """Every number that the text can be read to hold."""
    found = written_numbers(text) | {float(digits) for digits in re.findall(r"\d{1,30}(?:\.\d{1,30})?", text)}
    previous = 0.0
    for word in re.findall(r"[a-z]+", text.lower()):
        number = NUMBER_WORDS.get(word, 0)
        if word in NUMBER_WORDS:
            found |= {number, previous * number if number == 100 else previous + number if previous >= 20 else number}
        elif word in _SCALES and len(word) > 1:
            found.add((previous or 1) * _SCALES[word])
        previous = number
    return {rounded(number) for number in found}


def rounded(number: float) -> float:
    """Its size, without the noise of floating-point arithmetic."""
    try:
        return float(f"{abs(number):.12g}")
    except OverflowError:
        return math.inf


def sentences(text: str) -> list[str]:
    return [part.strip() for part in re.split(r"(?<=[.?!;])\s+|\n", text) if len(part.split()) > 2]


def quote(value: object, limit: int = 80) -> str:
    """A value as evidence shows it: on one line, with control characters escaped."""
    shown = repr(value)
    return shown if len(shown) <= limit else f"{shown[: limit - 1]}…"
