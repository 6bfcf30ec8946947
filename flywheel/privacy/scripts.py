"""Invented words in scripts other than Latin. Like all stand-ins, they are folded, and as long as what they replace."""

import random
import unicodedata
from collections.abc import Callable
from functools import cache

import regex

from flywheel.privacy.tokens import fold

NOT_LATIN = regex.compile(r"[\p{L}--\p{Latin}--\p{Common}]", regex.VERSION1)
_PIECE = regex.compile(r"(?P<han>\p{Han})|(?P<hangul>[ᄀ-ᄒ][ᅡ-ᅵ][ᆨ-ᇂ]?)|(?:(?![\p{Han}ᄀ-ᄒ]).)+|.", regex.DOTALL)
# Characters of names that are written alike in Japanese and in both forms of Chinese.
_HAN = (
    "安白柏斌冰波才辰成川春丹冬恩帆芳菲峰甘光海浩禾和宏虹惠吉佳江杰金晶景君俊康可坤朗磊莉林玲柳茂梅美敏明"
    "木南佩平琪青清秋泉仁容如森山杉石松素泰桃天田桐文武夕希夏香欣星秀旭雪雅岩燕洋怡英永友宇雨玉元月真正芝志竹卓子"
)
_OPEN_SYLLABLES = "가나다라도리미바보서세소수시아여오우유이재주지채태하호효희"
_CLOSED_SYLLABLES = "강경근남민범빈상석선성솔연영온원윤은인정준진찬한현환훈"
_HANGUL = [fold(syllable) for syllable in _OPEN_SYLLABLES + _CLOSED_SYLLABLES]
# Consonants and vowels take turns.
_ALPHABETS = {
    "CYRILLIC": ("бвгдзклмнпрст", "аеиоу"),
    "GREEK": ("βγδζκλμνπρτφ", "αειου"),
    "ARABIC": ("بتجحدرزسفقكلمن", "اويرلم"),
    "HEBREW": ("בגדזחלסקרשת", "ויארל"),
    "DEVANAGARI": ("कगजतदनपबमरलवस", "ािीुेो"),
    "THAI": ("กชดทนพมรลวส", "านมรย"),
    "KATAKANA": ("カキクケコサシセソタテトナニノハマミメモ", "アイラリルレロナスト"),
    "HIRAGANA": ("あかきさしちなはひまみゆ", "おきこなのほみやりる"),
    "LATIN": ("bdfghklmnprstvz", "aeiou"),
}


def invented_word(word: str, rng_for: Callable[[str], random.Random]) -> str:
    """Han and Hangul go character by character, since a full name has no space to show where its parts meet.

    So the stand-in of a family name is also the start of the full name's.
    """

    def replaced(piece: regex.Match[str]) -> str:
        old, rng = piece[0], rng_for(piece[0])
        if piece["han"] or piece["hangul"]:
            choices = [new for new in (_HAN if piece["han"] else _HANGUL) if len(new) == len(old) and new != old]
            return choices[int(rng.random() * len(choices))]
        letters = [_letters_like(char, position % 2) for position, char in enumerate(old)]
        return "".join(choices[int(rng.random() * len(choices))] for choices in letters)

    return _PIECE.sub(replaced, word)


@cache
def _letters_like(char: str, turn: int) -> str:
    script, category = unicodedata.name(char, "").partition(" ")[0], unicodedata.category(char)
    if script in _ALPHABETS:
        return _ALPHABETS[script][turn]
    near = map(chr, range(max(0, ord(char) - 40), min(0x10FFFF, ord(char) + 40)))
    alike = (one for one in near if unicodedata.category(one) == category and fold(one) == one)
    return "".join(one for one in alike if unicodedata.name(one, "").startswith(script)) or char
