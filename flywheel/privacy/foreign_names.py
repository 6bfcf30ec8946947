"""Names in languages other than English, from the multilingual model's score for each token."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

import regex

from flywheel.models.name_model import NameModel, TokenScore
from flywheel.privacy.kinds import PERSON, Span
from flywheel.privacy.languages import FOREIGN_GRAMMAR
from flywheel.privacy.tokens import UNSPACED, WORD, edited, fold
from flywheel.privacy.words import FOREIGN_OPENERS, FOREIGN_TITLES, NEVER_NAMES, PARTICLES

# A name has a word that is sure, and takes in the neighbours that are likely.
_LIKELY, _SURE_WITH_CAPITAL, _SURE, _SURE_IN_LOWER_CASE = 0.15, 0.35, 0.5, 0.7
_LIKELY_WITHOUT_CASE, _SURE_WITHOUT_CASE = 0.25, 0.8
_BY_TOKEN = rf"{UNSPACED}\p{{Hangul}}ー"  # where words run into each other, or into their particles
_UNIT = regex.compile(
    rf"(?P<run>[ァ-ヺー]++)|(?P<piece>[{_BY_TOKEN}]\p{{M}}*+)"
    rf"|(?<![\p{{Latin}}\d_\\@])(?:(?![{_BY_TOKEN}])[\p{{L}}\p{{M}}])++(?![\d_@(])"
)
_GAP = regex.compile(rf"[-'’·・•=＝]?| (?:\p{{Lu}}\.? |(?:{'|'.join(sorted(PARTICLES))}|y|e) ){{0,2}}")
_HONORIFIC = regex.compile(
    r"(?<=..)(?:先生|女士|小姐|さん|さま|ちゃん|くん|[様氏殿のはがを님씨]"
    r"|입니다|에게|한테|께서|[는를의가와과]|(?<=[가-힣]{3})(?:[이은을예]|예요|이에요?|이고|이?라고))$"
)
_KOREAN_ENDING = regex.compile(r"[가-힣]{2,3} ")
_HAS_CAPITALS = regex.compile(r"(?<=\w\W+)\p{Lu}\p{Ll}")


def foreign_suspects(text: str, *, is_typed: bool) -> set[str]:
    """The words that could be names, folded. Where capitals tell nothing, that is any word, which "" stands for."""
    words = [word for word in WORD.findall(text) if not _is_never_a_name(word)]
    if any(word.lower() == word.upper() for word in words) or (words and is_typed and not _is_cased(text)):
        return {""}
    return {fold(word) for word in words if not word.islower() and len(word) > 1}


def foreign_names(model: NameModel, texts: Sequence[str], threads: int) -> list[list[Span]]:
    scores = model.score([_with_capitals(text, model) for text in texts], threads)
    return [list(_names(*pair)) for pair in zip(texts, scores, strict=True)]


def _with_capitals(text: str, model: NameModel) -> str:
    """Text all in one case, with a capital on each word that the model knows only so, and on a rare word beside it."""
    if _is_cased(text) or len(text.lower()) != len(text):
        return text
    words = list(WORD.finditer(text.lower() if text.isupper() else text))
    is_rare = [word[0].islower() and word[0] not in model.words for word in words]
    is_proper = [rare and word[0] in model.proper_nouns for rare, word in zip(is_rare, words, strict=True)]
    edits = [
        (word.start(), word.end(), word[0].title())
        for at, word in enumerate(words)
        if is_rare[at] and any(is_proper[max(0, at - 1) : at + 2]) and len(word[0].title()) == len(word[0])
    ]
    return edited(words[0].string, edits) if words else text


def _names(text: str, scores: list[TokenScore]) -> Iterator[Span]:
    scores = sorted(scores)
    ends = [end - 1 for _, end, _ in scores]
    is_cased = _is_cased(text)
    runs: list[list[tuple[regex.Match[str], bool]]] = []
    for unit in _UNIT.finditer(text):
        word, first = unit[0], bisect_left(ends, unit.start())
        pieces = [score for start, _, score in scores[first : bisect_left(ends, unit.end()) + 1] if start < unit.end()]
        has_case = word.lower() != word.upper()
        if not pieces or (has_case and (len(word) < 2 or _is_never_a_name(word))):
            continue
        if not unit.start() and fold(word) in FOREIGN_OPENERS:
            continue
        score = sum(pieces) / len(pieces)
        if word.islower():
            is_sure = score > _SURE_IN_LOWER_CASE and not is_cased
            is_likely = score > _SURE
        elif has_case:
            is_telling = unit.start() > 0 and not word.isupper()  # a sentence's first word has a capital anyway
            is_sure = score > (_SURE_WITH_CAPITAL if is_telling else _SURE)
            is_likely = score > (_LIKELY if is_telling else _SURE_WITH_CAPITAL)
        else:
            is_sure, is_likely = score > _SURE_WITHOUT_CASE, score > _LIKELY_WITHOUT_CASE
        if is_likely:
            if not runs or not _GAP.fullmatch(text, runs[-1][-1][0].end(), unit.start()) or _opens_item(unit):
                runs.append([])
            runs[-1].append((unit, is_sure))
    for run in runs:
        start, end = run[0][0].start(), run[-1][0].end()
        if start and (ending := _KOREAN_ENDING.match(text, start - 1, end)):
            start = ending.end()  # of the word before
        if honorific := _HONORIFIC.search(text[start:end]):
            end -= len(honorific[0])
        if end - start > 1 and any(is_sure for _, is_sure in run):
            yield Span(start, end, PERSON, is_guess=True)


def _opens_item(unit: regex.Match[str]) -> bool:
    """A middle dot joins the parts of a name in katakana, and lists names in Han."""
    return bool(unit["piece"]) and unit.string[unit.start() - 1] == "・"


def _is_cased(text: str) -> bool:
    """Whether the writer would have given a name its capital."""
    return not text[0].islower() and bool(_HAS_CAPITALS.search(text))


def _is_never_a_name(word: str) -> bool:
    folded = fold(word)
    is_grammar = folded in NEVER_NAMES or word.lower() in FOREIGN_GRAMMAR
    return is_grammar or folded in FOREIGN_TITLES or (word.islower() and word in PARTICLES)
